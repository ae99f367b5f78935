"""Fixtures for pytest. Opt in with `pytest_plugins = ["checkrein.testing.plugin"]` in the top conftest.py."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path
from typing import Any

import pytest

from checkrein.confine.connect import Resolver, system_resolver
from checkrein.policy.custom import Custom, Customs
from checkrein.runtime.guard import Guard
from checkrein.runtime.model_reader import ModelReader, Reader
from checkrein.spec.load import load_spec
from checkrein.store import Store
from checkrein.testing.clock import FakeClock
from checkrein.testing.mode import offline


@pytest.fixture(autouse=True)
def checkrein_state(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """Test mode, and an empty state folder, for the test and for the processes that it starts."""
    state = tmp_path_factory.mktemp("checkrein") / "state"
    with offline(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHECKREIN_STATE", str(state))
        patch.setenv("CHECKREIN_TEST_MODE", "1")
        yield state


@pytest.fixture
def fake_clock() -> FakeClock:
    """The clock of every guard from `make_guard`."""
    return FakeClock()


@pytest.fixture
def make_guard(checkrein_state: Path, fake_clock: FakeClock) -> Iterator[Callable[..., Guard]]:
    """`Guard.load` on the test's state folder and clock. The guards are closed after the test."""
    with ExitStack() as guards:

        def make(
            source: str | PathLike[str] | Mapping[str, Any] | None = None,
            *,
            profile: str | None = None,
            predicates: Mapping[str, Custom] | None = None,
            functions: Mapping[str, Custom] | None = None,
            resolver: Resolver = system_resolver,
            reader: Reader | ModelReader | None = None,
        ) -> Guard:
            spec = load_spec(source, profile=profile)
            customs = Customs(dict(predicates or {}), dict(functions or {}))
            store = Store(checkrein_state)
            guard = Guard(spec, store, clock=fake_clock, customs=customs, resolver=resolver, reader=reader)
            return guards.enter_context(closing(guard))

        yield make
