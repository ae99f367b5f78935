import subprocess
import sys
import time

import pytest

from checkrein import Guard, UsageError
from checkrein.workflows import Workflows


def application(executor):
    guard = Guard.load({"workflows": {"poll_seconds": 0.02}})
    workflows = Workflows(guard, executor=executor)
    go = workflows.input("go", str)

    @guard.tool(effect="spend", targets={}, approval="always")
    def pay(memo: str) -> None:
        with open("ledger", "a") as file:
            file.write(f"{executor}:{memo}\n")

    @workflows.workflow(trusted_input=True)
    def flow(_: None) -> None:
        pay(go.wait())

    return guard, workflows, flow


def test_two_live_executors_share_workflows_and_each_runs_once(state):
    with subprocess.Popen(
        [sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as other:
        assert other.stdout.readline() == "started\n"
        with pytest.raises(UsageError, match="Another live process"), application("north")[1]:
            pass
        guard, workflows, flow = application("south")
        with workflows:
            for handle in (flow.start(None, id="theirs"), flow.start(None, id="ours")):
                for _ in range(1000):
                    if handle.snapshot().awaited_input:
                        break
                    time.sleep(0.02)
                handle.resume("go", handle.id)
                for _ in range(1000):
                    if asked := handle.snapshot().approval_ids:
                        break
                    time.sleep(0.02)
                guard.approvals.approve(asked[0], by="ana")
                handle.result(20)
            other.stdin.close()
    with open("ledger") as file:
        assert file.read().split() == ["north:theirs", "south:ours"]


if __name__ == "__main__":
    _, workflows, flow = application("north")
    with workflows:
        flow.start(None, id="theirs")
        print("started", flush=True)
        sys.stdin.read()
