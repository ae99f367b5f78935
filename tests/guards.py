"""Fixtures that the tests of the engine, the model layer and the runtime share."""

import asyncio
from contextlib import ExitStack, closing

import pytest

from checkrein import Guard
from checkrein.spec.load import load_spec
from checkrein.store import Store

TOOLS = {
    "read": {"effect": "read"},
    "send": {"effect": "write", "intent": ["send"], "targets": {"to": "email"}},
    "refund": {"effect": "spend", "approval": "always", "targets": {}},
}


@pytest.fixture
def load():
    """A guard with three tools. The keywords are top-level keys of its spec."""
    with ExitStack() as stack:

        def load(state=None, **spec):
            guard = Guard.load({"version": 1, "tools": TOOLS, **spec}, state=state)
            return stack.enter_context(closing(guard))

        yield load


@pytest.fixture
def guard(load):
    return load()


@pytest.fixture(params=["sync", "async"])
def call(request):
    """`run.call` and `run.acall`, which must behave alike."""
    if request.param == "sync":
        return lambda run, *args, **options: run.call(*args, **options)
    return lambda run, *args, **options: asyncio.run(run.acall(*args, **options))


class Handler:
    def __init__(self):
        self.calls = []

    def __call__(self, **args):
        self.calls.append(args)
        return "done"


@pytest.fixture
def handler():
    return Handler()


@pytest.fixture
def trail():
    """A guard's audit log, as one word for each record."""
    return lambda guard: [
        record.get("verdict") or record.get("outcome") or record["answer"]
        for record in guard.store.audit.records()
    ]


@pytest.fixture
def codes():
    return lambda decision: [reason.code for reason in decision.objections]


class Clock:
    now = 1_900_000_000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def process(state, clock):
    """Each guard that this makes stands for another process on one store."""
    with ExitStack() as stack:

        def process(**spec):
            guard = Guard(load_spec({"tools": TOOLS, **spec}), Store(state), clock=clock)
            return stack.enter_context(closing(guard))

        yield process
