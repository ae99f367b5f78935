"""`replica.py EXECUTOR`. For each line of input, it starts ten workflows and prints their results.

They pay into the file `ledger`, again and again, until a file with that line's name exists.
"""

import json
import os
import sys
import time

from checkrein import Denied, Guard, current_run
from checkrein.testing import ScriptedModel, call
from checkrein.workflows import Workflows

WORKFLOWS = 10


def book(memo):
    with open("ledger", "a") as file:
        file.write(f"{current_run().id} {memo}\n")
    time.sleep(0.5)
    return memo


def denial():
    try:
        return current_run().call("unknown", {}, lambda: book("never"))
    except Denied as denied:
        return denied.decision.reasons[0].code


def application(executor):
    guard = Guard.load({"workflows": {"poll_seconds": 0.2}})
    workflows = Workflows(guard, executor=executor)
    go = workflows.input("go", str)

    @guard.tool(effect="write", targets={})
    def pay(memo: str) -> str:
        return book(memo)

    @guard.tool(effect="write", targets={}, approval="always")
    async def pay_more(memo: str) -> str:
        return book(memo)

    @workflows.step
    def is_over(round: str) -> bool:
        return os.path.exists(round)

    @workflows.step
    async def large_payment() -> str:
        return await pay_more("approved")

    @workflows.step
    def pay_by_chat(memo: str) -> str:
        model = ScriptedModel(call("pay", memo=memo), memo)
        return current_run().chat(model, model="gpt-4o", messages=f"Pay {memo}.", tools=[pay]).text

    def keep_paying(round, way):
        paid = [way("first")]
        while not is_over(round):
            paid.append(way(f"number-{len(paid)}"))
        return paid

    payments = workflows.workflow(lambda round: keep_paying(round, pay), name="payments", trusted_input=True)

    @workflows.workflow(trusted_input=True)
    def flow(given: tuple[str, int]) -> list[str]:
        round, number = given
        kinds = {
            0: lambda: [pay("first"), large_payment()],
            1: lambda: [pay("first"), pay(go.wait())],
            2: lambda: payments.child(round).result(),
            3: lambda: keep_paying(round, pay_by_chat),
        }
        return [*kinds.get(number, lambda: keep_paying(round, pay))(), denial()]

    return guard, workflows, flow


if __name__ == "__main__":
    executor = sys.argv[1]
    _, workflows, flow = application(executor)
    with workflows:
        for round in map(str.strip, sys.stdin):
            handles = [flow.start((round, n), id=f"{round}-{executor}-{n}") for n in range(WORKFLOWS)]
            print("started", flush=True)
            print(json.dumps({handle.id: handle.result(90) for handle in handles}), flush=True)
