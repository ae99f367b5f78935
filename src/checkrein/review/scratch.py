"""A guard for trying a spec out, which neither reads nor changes the real store."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from tempfile import TemporaryDirectory

from checkrein.policy.custom import Customs
from checkrein.runtime.guard import Guard
from checkrein.spec.load import Spec
from checkrein.store import Store


@contextmanager
def scratch_guard(
    spec: Spec, customs: Customs | None = None, clock: Callable[[], float] = time.time
) -> Iterator[Guard]:
    """Its store starts empty and is thrown away, so no kill switch, counter or vault has a say."""
    with (
        TemporaryDirectory(prefix="checkrein-scratch-") as folder,
        closing(Guard(spec, Store(folder), clock=clock, customs=customs, offline=True)) as guard,
    ):
        yield guard
