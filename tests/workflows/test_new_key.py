"""Workflows across a replacement of the master key."""

import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from checkrein import Guard
from checkrein.store.key_replacement import replace_key
from checkrein.store.keys import Keys, Retired, Tampered
from checkrein.workflows import Workflows
from checkrein.workflows.sealing import Sealer


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def application(executor):
    with closing(Guard.load({"workflows": {"poll_seconds": 0.02}})) as guard:
        workflows = Workflows(guard, executor=executor)
        go = workflows.input("go", str)

        @guard.tool(effect="write", targets={})
        def pay(memo: str) -> str:
            with open("ledger", "a") as file:
                print(memo, file=file)
            return memo

        @workflows.workflow(trusted_input=True)
        def asks(_: None) -> list[str]:
            return [pay("asks"), pay(go.wait())]

        @workflows.workflow(trusted_input=True)
        def busy(_: None) -> list[str]:
            first = pay("busy")
            Path("begun").touch()
            until(Path("replaced").exists)
            return [first, pay("later")]

        with workflows:
            yield asks, busy


def test_workflows_outlive_an_executor_that_was_left_running_with_the_old_key(state, monkeypatch):
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, __file__], stdin=pipe, stdout=pipe, text=True) as stale:
        assert stale.stdout.readline() == "started\n"
        if in_variable := "CHECKREIN_MASTER_KEY" in os.environ:
            monkeypatch.setenv("CHECKREIN_NEW_MASTER_KEY", "n" * 64)
        replace_key(None, by="ana")
        if in_variable:
            monkeypatch.setenv("CHECKREIN_MASTER_KEY", "n" * 64)
        Path("replaced").touch()
        with application("south") as (asks, _):
            asks.start(None, id="asks").resume("go", "answer")
        time.sleep(0.5)  # it meets the answer, which it cannot read
        stale.stdin.close()
    assert sorted(Path("ledger").read_text().split()) == ["asks", "busy"]
    with application("north") as (asks, busy):
        assert asks.start(None, id="asks").result(20) == ["asks", "answer"]
        assert busy.start(None, id="busy").result(20) == ["busy", "later"]
    assert sorted(Path("ledger").read_text().split()) == ["answer", "asks", "busy", "later"]


def test_the_old_key_cannot_read_what_is_written_under_the_new():
    old = Keys(b"o" * 32, source="a test")
    new = Keys(b"n" * 32, source="a test", retired=(Retired(old, (0, b""), memory_is_trusted=True),))
    with pytest.raises(Tampered):
        Sealer(old).deserialize(Sealer(new).serialize("text").removeprefix("1:"))


if __name__ == "__main__":
    with application("north") as (asks, busy):
        handle = asks.start(None, id="asks")
        busy.start(None, id="busy")
        until(lambda: handle.snapshot().awaited_input and Path("begun").exists())
        print("started", flush=True)
        sys.stdin.read()
