"""An application that pays an invoice: `payer.py LEDGER DIE_AT`. It prints what happens."""

import os
import signal
import sys
import time

from checkrein import Guard
from checkrein.workflows import Uncertain, Workflows

MARKER = "zq-marker-7731"
ledger, die_at = sys.argv[1:]
guard = Guard.load({"workflows": {"poll_seconds": 0.02}})
workflows = Workflows(guard)
note = workflows.input("note", str)


def reach(point):
    if point == die_at:
        os.kill(os.getpid(), signal.SIGKILL)


@guard.tool(effect="spend", targets={}, approval="always")
def pay(memo: str) -> str:
    with open(ledger, "a") as file:
        file.write(f"{memo}\n")
    if memo.endswith("2"):
        reach("in_payment")
    return f"receipt {memo}"


@workflows.step
def settle(memo: str) -> str:
    receipt = pay(memo)
    reach("after_payment")
    return receipt


@workflows.step
def fail(text: str) -> None:
    raise ValueError(text)


@workflows.workflow(trusted_input=True)
def invoice(memo: str) -> None:
    workflows.emit("began", memo)
    said = [settle(f"{memo}-1")]
    try:
        pay(f"{memo}-2")
    except Uncertain:
        said.append("uncertain")
    fail(" ".join([*said, note.wait()]))


with workflows:
    handle = invoice.start(MARKER, id="invoice-1", prompt=f"Pay {MARKER}.")
    while (seen := handle.snapshot()).state in ("running", "waiting"):
        for request in guard.approvals.pending():
            if request.id in seen.approval_ids:
                reach("approval")
                guard.approvals.approve(request.id, by="ana")
        if seen.awaited_input:
            reach("input")
            handle.resume("note", MARKER)
            while handle.snapshot().awaited_input:
                time.sleep(0.02)
        time.sleep(0.02)
    print(seen.error, seen.output)
