"""One use of the store, and its deadline."""

import math
import time
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager
from functools import partial
from threading import Thread, local
from typing import TYPE_CHECKING, Generic, TypeVar

from checkrein.store.backend import Backend, NoAnswer

if TYPE_CHECKING:
    from sqlalchemy import Connection

S = TypeVar("S")


class Operation(local, Generic[S]):
    """This thread's use of the store. What it calls meanwhile shares its session and its deadline."""

    is_running = False
    session: S | None = None
    deadline = math.inf

    @contextmanager
    def untimed(self) -> Iterator[None]:
        """Stop the clock for a migration, or for imports, which are slow on a busy machine."""
        left, self.deadline = self.deadline - time.monotonic(), math.inf
        try:
            yield
        finally:
            self.deadline = time.monotonic() + left

    def connect(self, backend: Backend, *, create: bool) -> "Connection":
        """A server is reached from another thread, since nothing can interrupt the look-up of a name."""
        connect = partial(backend.connect, create=create, deadline=lambda: self.deadline)
        if not backend.shared:
            return connect()
        attempt, deadline = futures.Future["Connection"](), self.deadline

        def work() -> None:
            self.is_running, self.deadline = True, deadline
            try:
                attempt.set_result(connect())
            except BaseException as error:  # noqa: BLE001 - the waiting thread raises it
                attempt.set_exception(error)

        try:
            Thread(target=work, name="checkrein-connect", daemon=True).start()
        except RuntimeError:  # the interpreter is shutting down
            return connect()
        if futures.wait([attempt], deadline - time.monotonic()).done:
            return attempt.result()
        attempt.add_done_callback(_close_late)
        raise NoAnswer


def _close_late(attempt: "futures.Future[Connection]") -> None:
    if attempt.exception() is None:
        attempt.result().invalidate()
