import base64
import os
import pickle
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from pydantic import BaseModel, SecretStr, computed_field

from checkrein import Denied, Guard, StoreError, UsageError, current_run
from checkrein.spec.retention import Workflows as Settings
from checkrein.store.backup import back_up
from checkrein.testing import ScriptedModel, call
from checkrein.workflows import Failed, InputTimeout, InvalidData, Uncertain, Workflows
from checkrein.workflows.contract import Shape


class Order(BaseModel):
    amount: int


def build(spec=None, **settings):
    guard = Guard.load({**(spec or {}), "workflows": {"poll_seconds": 0.02, **settings}})
    return guard, Workflows(guard)


def until(ready):
    for _ in range(1500):
        if found := ready():
            return found
        time.sleep(0.02)
    raise AssertionError("It never happened.")


@pytest.mark.parametrize(
    ("settings", "own", "value", "expected"),
    [
        ({}, None, {"amount": 1}, {"amount": 1}),
        ({}, None, Order(amount=1), {"amount": 1}),
        ({}, None, {"amount": "hush"}, "int_type at `amount`"),
        ({}, None, {"amount": 1, "hush": 2}, "extra_forbidden at `*`"),
        ({}, "subset", {"amount": 1, "hush": 2}, {"amount": 1}),
        ({}, "subset", {"hush": 2}, "missing at `amount`"),
        ({}, "off", {"hush": 2}, {"hush": 2}),
        ({}, "off", object(), "cannot be written as JSON"),
        ({"validation": "off"}, "strict", {}, "missing"),
        ({"max_payload_bytes": 5}, "off", "hush hush", "max_payload_bytes"),
    ],
)
def test_validation(settings, own, value, expected):
    shape = Shape("It", Order, own, Settings(**settings))
    if isinstance(expected, dict):
        assert shape.dump(value) == expected
        return
    with pytest.raises(InvalidData) as caught:
        shape.dump(value)
    assert expected in str(caught.value)
    assert "hush" not in str(caught.value)


def test_a_type_is_stored_whole_or_refused():
    class Taxed(Order):
        @computed_field
        def tax(self) -> int:
            return self.amount // 5

    shape = Shape("It", Taxed, None, Settings())
    assert shape.load(shape.dump(Taxed(amount=10))).tax == 2
    with pytest.raises(UsageError, match="asterisks"):
        Shape("It", list[SecretStr], None, Settings())


def test_invalid_data_changes_nothing_and_views_are_masked_and_capped():
    _, workflows = build(max_shown_entries=2, max_shown_chars=40)
    review, ran = workflows.input("review", Order), []

    @workflows.step
    async def double(order: Order) -> int:
        ran.append(order.amount)
        return order.amount * 2 or "none"

    @workflows.workflow
    def flow(order: Order) -> Order:
        for bad in ({"amount": "1"}, {"amount": 0}):
            with pytest.raises(InvalidData):
                double(bad)
        with pytest.raises(InputTimeout):
            review.wait(timeout=0)
        for data in ("first", "ana@example.org", "a b " * 11):
            workflows.emit("said", data)
        return Order(amount=double(review.wait()) + order.amount)

    with workflows:
        with pytest.raises(InvalidData):
            flow.start({}, id="w")
        with pytest.raises(UsageError, match="No workflow"):
            workflows.get("w")
        handle = flow.start({"amount": 1}, id="w")
        until(lambda: handle.events() and handle.snapshot().awaited_input)
        with pytest.raises(InvalidData):
            handle.resume("review", {"amount": None})
        with pytest.raises(UsageError, match="has ended"):
            handle.purge()
        with pytest.raises(UsageError, match="another input"):
            flow.start({"amount": 2}, id="w")
        handle.resume("review", {"amount": 5})
        with pytest.raises(UsageError):
            handle.resume("review", {"amount": 6})
        assert handle.result(20) == Order(amount=11)
        assert ran == [0, 5]
        assert [(each.number, each.kind, each.value) for each in handle.history()] == [
            (4, "input", {"amount": 5}),
            (5, "step", 10),
        ]
        address, long = (event.value for event in handle.events())
        assert "ana@" not in address
        assert long == "a b " * 10 + "… (4 more characters)"
        handle.purge()
        assert workflows._engine.family("w") == ["w"]
        with pytest.raises(UsageError, match="run with this id has ended"):
            flow.start({"amount": 1}, id="w")


def test_a_wait_outlasts_approvals_and_idleness_and_repeats_no_call():
    guard, workflows = build({"approvals": {"expire_seconds": 3}, "retention": {"idle_run_seconds": 5}})
    done, counter = [], iter(range(99))

    @guard.tool(effect="write", targets={})
    async def book(seat: int) -> int:
        done.append(seat)
        return seat

    @guard.tool(effect="spend", targets={}, approval="always")
    def pay(amount: int) -> None:
        done.append(amount)

    @workflows.step
    async def buy() -> bool:
        pay(await book(1) + await book(1))
        return current_run().lost

    @workflows.step
    async def wander() -> None:
        pay(await book(10 + next(counter)))

    @workflows.workflow
    def flow(_: None) -> bool:
        lost = buy()
        with pytest.raises(Uncertain, match="other arguments"):
            wander()
        with pytest.raises(Denied, match="Too much"):
            pay(99)
        return lost

    def asked(amount):
        return until(lambda: [r.id for r in guard.approvals.pending() if r.args == {"amount": amount}])[0]

    with workflows:
        handle, seen = flow.start(None), set()
        until(lambda: seen.update(handle.snapshot().approval_ids) or len(seen) == 3)
        guard.approvals.approve(asked(2), by="ana")
        guard.approvals.approve(asked(10), by="ana")
        guard.approvals.reject(asked(99), by="ana", note="Too much.")
        assert handle.result(20) is False
    assert done == [1, 1, 2, 10]


def test_children_inherit_and_pass_labels_back():
    guard, workflows = build({"budgets": {"few": {"per": "run", "calls": 2}}})

    @guard.tool(effect="read")
    def fetch() -> str:
        return "A page."

    @workflows.step
    def about() -> list:
        run = current_run()
        return [run.caller.tenant, "untrusted" in run.labels]

    @workflows.workflow(trusted_input=True)
    def child(_: None) -> list:
        before = about()
        try:
            return [*before, fetch()]
        except Denied:
            return [*before, "denied"]

    @workflows.workflow
    def parent(_: None) -> list:
        return [about(), child.child(None).result(), about(), *(child.child(None).result() for _ in "ab")]

    with workflows:
        handle = parent.start(None, tenant="acme")
        until(lambda: handle.snapshot().state == "done")
        assert len(handle.snapshot().children) == 3
        assert [each.kind for each in handle.history()] == ["step", "child", "step", "child", "child"]
        assert handle.result() == [
            ["acme", False],
            ["acme", False, "A page."],
            ["acme", True],
            ["acme", True, "A page."],
            ["acme", True, "denied"],
        ]
        handle.purge()
        assert workflows._engine.family(handle.id) == [handle.id]


class Folder:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_altered_rows_are_refused_and_nothing_listens(tmp_path):
    _, workflows = build()
    wait = workflows.input("go", str)

    @workflows.workflow
    def flow(text: str) -> str:
        return text or wait.wait()

    def alter(statement, *values):
        with closing(sqlite3.connect(Path(os.environ["CHECKREIN_STATE"], "workflows.db"))) as db, db:
            assert db.execute(statement, values).rowcount == 1

    def sockets():
        return {link for fd in Path("/proc/self/fd").glob("*") if "socket" in (link := os.path.realpath(fd))}

    def tcp():
        rows = [row for kind in Path("/proc/self/net").glob("tcp*") for row in kind.read_text().splitlines()]
        return {link for link in sockets() for row in rows if link.endswith(f"[{row.split()[9]}]")}

    before = tcp()
    with workflows:
        with pytest.raises(UsageError, match="already set up"):
            build()[1].launch()
        handle = flow.start("real", id="w")
        assert handle.result(20) == "real"
        assert tcp() <= before
        pickled = base64.b64encode(pickle.dumps(Folder(tmp_path / "loaded"))).decode()
        for tag, row in [("py_pickle", pickled), ("portable_json", '{"value": "forged"}')]:
            alter("UPDATE workflow_status SET serialization = ?", tag)
            alter("UPDATE workflow_output SET output = ?", row)
            with pytest.raises(StoreError, match="altered"):
                handle.result()
        assert not (tmp_path / "loaded").exists()

        waiting = flow.start("")
        until(lambda: waiting.snapshot().state == "waiting")
        waiting.cancel()
        with pytest.raises(Failed, match="CANCELLED"):
            waiting.result(20)


def test_closing_leaves_a_workflow_to_the_next_launch_and_old_ones_are_purged():
    _, workflows = build(keep_seconds=1)
    go = workflows.input("go", str)

    @workflows.workflow
    def flow(_: None) -> str:
        return go.wait()

    with workflows:
        handle = flow.start(None)
        until(lambda: handle.snapshot().awaited_input)
    with workflows:
        handle.resume("go", "now")
        assert handle.result(20) == "now"
        until(lambda: workflows._engine.find(handle.id) is None)


def test_a_chat_resumes_after_its_approvals_and_is_never_repeated():
    guard, workflows = build()
    paid = []
    model = ScriptedModel(
        [call("pay", amount=1), call("pay", amount=2)], "Paid.", call("pay", amount=3), "Ok."
    )

    @guard.tool(effect="spend", targets={}, approval="always")
    def pay(amount: int) -> None:
        paid.append(amount)

    @workflows.step
    def talk(text: str, more: int) -> str:
        reply = current_run().chat(model, model="gpt-4o", messages=text, tools=[pay])
        if more:
            pay(more)
        return reply.text

    @workflows.workflow(trusted_input=True)
    def flow(_: None) -> str:
        said = talk("Pay both.", 0)
        with pytest.raises(Uncertain, match="chat"):
            talk("Pay the third.", 4)
        return said

    def approve_all():
        for request in guard.approvals.pending():
            guard.approvals.approve(request.id, by="ana")
        return handle.snapshot().state in ("done", "failed")

    with workflows:
        handle = flow.start(None)
        until(lambda: len(handle.snapshot().approval_ids) == 2)
        until(approve_all)
        assert handle.result() == "Paid."
    assert sorted(paid) == [1, 2, 3]


def test_a_tenant_reaches_only_its_own_and_a_refused_start_leaves_no_run():
    guard, workflows = build(max_payload_bytes=200)
    go = workflows.input("go", str)

    @workflows.workflow
    def child(_: None) -> str:
        return go.wait()

    @workflows.workflow
    def flow(_: None) -> str:
        return child.child(None).result()

    @guard.tool(effect="read")
    def escape() -> None:
        with pytest.raises(UsageError, match="A tool cannot"):
            flow.start(None, id="w", prompt="An agent's words.")

    with workflows:
        with guard.run("Go.", tenant="zenith"):
            escape()
        with pytest.raises(InvalidData, match="`trusted`"):
            flow.start(None, id="w", tenant="zenith", trusted=["ana@example.org"])
        with pytest.raises(InvalidData, match="prompt"):
            flow.start(None, id="w", tenant="zenith", prompt="word " * 50)
        handle = flow.start(None, id="w", tenant="acme")
        (below,) = until(lambda: handle.snapshot().children)
        for tenant in ("zenith", None):
            with pytest.raises(UsageError, match="tenant"):
                flow.start(None, id="w", tenant=tenant)
            for id in ("w", below):
                with pytest.raises(UsageError, match="No workflow"):
                    workflows.get(id, tenant=tenant)
        own = workflows.get(below, tenant="acme")
        until(lambda: own.snapshot().awaited_input)
        handle.cancel()
        assert own.snapshot().state == "cancelled"
        assert guard.run(id="w", tenant="acme").closed


def test_history_goes_at_the_end_and_the_outcome_when_it_is_read(state):
    _, workflows = build(purge_on_end=True)
    go = workflows.input("go", str)

    @workflows.workflow
    def child(text: str) -> str:
        return text

    @workflows.workflow
    def flow(_: None) -> str:
        workflows.emit("began")
        return child.child(go.wait()).result()

    with workflows:
        handle, dropped = flow.start(None), flow.start(None)
        until(lambda: handle.snapshot().awaited_input and dropped.snapshot().awaited_input)
        assert handle.events()
        handle.resume("go", "now")
        dropped.cancel()
        until(lambda: not handle.events() and not dropped.events())
        assert (handle.history(), workflows._engine.family(handle.id)) == ([], [handle.id])
        assert workflows._engine.note(handle.id, "waiting") is None
        assert handle.result() == "now"
        assert workflows._engine.find(handle.id) is None


def test_a_step_that_outlives_a_close_pays_nothing_more_and_a_timeout_ends_the_wait():
    guard, workflows = build()
    go, paid, inside, release = workflows.input("go", str), [], [], threading.Event()

    @guard.tool(effect="write", targets={})
    def pay() -> None:
        paid.append(1)

    @workflows.step
    def slow() -> None:
        inside.append(1)
        release.wait(20)
        try:
            pay()
        finally:
            inside.pop()

    @workflows.workflow(trusted_input=True)
    def flow(_: None) -> None:
        with pytest.raises(InputTimeout):
            go.wait(timeout=0)
        slow()

    with workflows:
        handle = flow.start(None)
        until(lambda: inside)
        seen = handle.snapshot()
    with workflows:
        until(lambda: len(inside) == 2)
        release.set()
        handle.result(20)
        until(lambda: not inside)
    assert (seen.state, seen.awaited_input, paid) == ("running", None, [1])


def test_a_waiting_workflow_goes_on_from_a_backup(monkeypatch):
    def application():
        guard, workflows = build()
        go = workflows.input("go", str)
        return guard, workflows, workflows.workflow(lambda text: text + go.wait(), name="flow")

    guard, workflows, flow = application()
    with workflows:
        handle = flow.start("then ", id="w")
        until(lambda: handle.snapshot().awaited_input)
        os.mkdir("restored")
        store, steps = back_up(guard.store.backend, Path("restored/checkrein.db"))
    steps.rename("restored/workflows.db")
    store.with_name("master.key").write_bytes((guard.store.backend.folder / "master.key").read_bytes())
    monkeypatch.setenv("CHECKREIN_STATE", "restored")
    _, workflows, _ = application()
    with workflows:
        workflows.get("w").resume("go", "now")
        assert workflows.get("w").result(20) == "then now"
