"""Workflows across a replacement of the master key."""

import os
import time
from contextlib import closing, contextmanager

import pytest

from checkrein import Guard
from checkrein.store.key_replacement import replace_key
from checkrein.store.keys import Keys, Retired, Tampered
from checkrein.workflows import Workflows
from checkrein.workflows.sealing import Sealer


@contextmanager
def application(paid):
    with closing(Guard.load({"workflows": {"poll_seconds": 0.02}})) as guard:
        workflows = Workflows(guard)
        go = workflows.input("go", str)

        @guard.tool(effect="write", targets={})
        def pay(memo: str) -> str:
            paid.append(memo)
            return memo

        @workflows.workflow(trusted_input=True)
        def flow(memo: str) -> list[str]:
            return [pay(memo), pay(go.wait())]

        with workflows:
            yield flow


def waiting(handle):
    deadline = time.monotonic() + 20
    while not handle.snapshot().awaited_input:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return handle


def test_a_workflow_that_waits_under_the_old_key_finishes_under_the_new(state, monkeypatch):
    paid = []
    with application(paid) as flow:
        waiting(flow.start("first", id="order"))
        if in_variable := "CHECKREIN_MASTER_KEY" in os.environ:
            monkeypatch.setenv("CHECKREIN_NEW_MASTER_KEY", "n" * 64)
        replace_key(None, by="ana")
        time.sleep(0.2)  # the executor polls on, and must not end the workflow
    if in_variable:
        monkeypatch.setenv("CHECKREIN_MASTER_KEY", "n" * 64)
    with application(paid) as flow:
        handle = waiting(flow.start("first", id="order"))
        handle.resume("go", "second")
        assert handle.result(20) == paid == ["first", "second"]


def test_the_old_key_cannot_read_what_is_written_under_the_new():
    old = Keys(b"o" * 32, source="a test")
    new = Keys(b"n" * 32, source="a test", retired=(Retired(old, (0, b""), memory_is_trusted=True),))
    with pytest.raises(Tampered, match="newer master key"):
        Sealer(old).deserialize(Sealer(new).serialize("text"))
