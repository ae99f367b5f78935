from datetime import UTC, datetime

import pytest

from checkrein import Guard
from checkrein.spec.load import load_spec
from checkrein.store import Store


class Clock:
    def __init__(self):
        self.now = datetime(2031, 1, 30, 12, tzinfo=UTC).timestamp()

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def load(state, clock):
    """Each guard is a replica on the same store. `pay` has the given manifest keys."""
    guards = []

    def make(pay=None, tools=None, **spec):
        plain = {"effect": "spend", "trusted": True, "private": False, "targets": {}}
        tools = {name: plain | keys for name, keys in {"pay": pay or {}, **(tools or {})}.items()}
        guards.append(Guard(load_spec({"tools": tools, **spec}), Store(state), clock=clock))
        return guards[-1]

    yield make
    for guard in guards:
        guard.close()


@pytest.fixture
def attempt():
    """A call's result, or else the code of its gravest reason, or the name of its error."""

    def call(run, args=None, handler=lambda **args: "ran", tool="pay"):
        try:
            return run.call(tool, args or {}, handler)
        except Exception as error:  # noqa: BLE001
            return error.decision.reasons[0].code if hasattr(error, "decision") else type(error).__name__

    return call
