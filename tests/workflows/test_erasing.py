import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from checkrein import Guard, UsageError
from checkrein.spec.retention import DAY, Retention
from checkrein.store.pruning import Pruning
from checkrein.store.retention import delete_run
from checkrein.workflows import Failed, Workflows
from tests.postgres import wait_until


def stored(state):
    """Every row of DBOS's, in any of its tables, by the workflow that it belongs to."""
    if state.startswith("postgresql"):
        connection = psycopg.connect(state)
        tables = (
            "SELECT table_schema || '.' || table_name FROM information_schema.columns"
            " WHERE column_name = 'workflow_uuid'"
        )
    else:
        connection = sqlite3.connect(Path(state, "workflows.db"))
        tables = (
            "SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE c.name = 'workflow_uuid'"
        )
    rows = {}
    with closing(connection):
        for (table,) in connection.execute(tables).fetchall():
            for id, *values in connection.execute(f"SELECT workflow_uuid, * FROM {table}"):
                rows.setdefault(id, []).extend(values)
    return rows


def application():
    guard = Guard.load({"workflows": {"poll_seconds": 0.02}})
    workflows = Workflows(guard)
    go = workflows.input("go", str)

    @workflows.workflow
    def child(text: str) -> str:
        return text or go.wait()

    @workflows.workflow
    def flow(text: str) -> str:
        workflows.emit("began", text)
        return child.child(text).result()

    return guard, workflows, flow


def waiting_child(workflows, handle):
    wait_until(lambda: handle.snapshot().children)
    child = workflows.get(handle.snapshot().children[0])
    wait_until(lambda: child.snapshot().awaited_input)
    return child


def test_the_command_line_and_pruning_erase_workflows_while_no_application_runs(state):
    guard, workflows, flow = application()
    with workflows:
        handle = flow.start("", id="w_1")
        waiting_child(workflows, handle).resume("go", "now")
        assert handle.result(20) == "now"
        for id in ("W_1", "w_12"):
            assert flow.start("text", id=id).result(20) == "text"
        waiting_child(workflows, flow.start("", id="open"))
    before = stored(state)

    subprocess.run([sys.executable, "-m", "checkrein", "runs", "delete", "w_1"], check=True)
    others = {id for name in ("W_1", "w_12", "open") for id in (name, f"{name}/child-1")}
    assert set(stored(state)) == others
    if not state.startswith("postgresql"):
        sealed = [each for id in set(before) - others for each in before[id] if len(str(each)) > 80]
        file = Path(state, "workflows.db").read_bytes()
        assert sealed
        assert not [each for each in sealed if each[:80].encode() in file]

    for days, removed, left in [(29, 0, others), (31, 2, {"open", "open/child-1"})]:
        pruning = Pruning(guard.store, Retention(), lambda: time.time() + days * DAY)  # noqa: B023
        assert pruning.begin(only_if_due=False)
        pruning.run()
        assert (pruning.removed["workflows"], set(stored(state))) == (removed, left)


def test_a_deleted_workflow_stops_and_cannot_start_again(state):
    guard, workflows, flow = application()
    paid, release = [], threading.Event()

    @guard.tool(effect="write", targets={})
    def pay() -> str:
        paid.append(threading.current_thread())
        release.wait(20)
        return "receipt"

    twice = workflows.workflow(lambda _: [pay(), pay()], name="twice", trusted_input=True)
    with workflows:
        handle, parent = twice.start(None, id="w"), flow.start("", id="parent")
        wait_until(lambda: paid)
        delete_run(guard.store, "w", by="ana")
        release.set()
        with pytest.raises(UsageError, match="No workflow"):
            handle.result()
        with pytest.raises(UsageError, match="has ended"):
            twice.start(None, id="w")

        delete_run(guard.store, waiting_child(workflows, parent).id, by="ana")
        with pytest.raises(Failed, match="DELETED"):
            parent.result(20)
        wait_until(lambda: any(each.get("outcome") == "ok" for each in guard.store.audit.records(run="w")))
    paid[0].join(20)
    assert (len(paid), set(stored(state)), guard.run(id="w").events) == (1, {"parent"}, ())
