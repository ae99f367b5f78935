"""Short steps of async calls are done on the event loop, and whatever could wait goes to a thread."""

import asyncio
import sqlite3
import threading
from contextlib import closing, contextmanager
from unittest import mock

import pytest

from checkrein import ApprovalRequired, Denied, Guard
from checkrein.core.approval import Answer
from checkrein.core.haste import WouldWait, hastily, is_small, may_wait
from checkrein.runtime.journal import Journal
from checkrein.store.sqlite import DATABASE_FILE

TOOLS = {
    "fetch": {"effect": "read"},
    "view": {"effect": "read", "targets": {"path": "path"}},
}


@pytest.fixture
def guard(tmp_path):
    with closing(Guard.load({"tools": TOOLS}, state=tmp_path / "state")) as guard:
        yield guard


@pytest.fixture
def on_loop(monkeypatch):
    """For each record written, whether the event loop's thread wrote it."""
    places = []

    def watch(write):
        def watched(*args, **kwargs):
            result = write(*args, **kwargs)
            places.append(threading.current_thread() is threading.main_thread())
            return result

        return watched

    for name in ("decision", "outcome"):
        monkeypatch.setattr(Journal, name, watch(getattr(Journal, name)))
    return places


def returning(result):
    async def handler(**args):
        return result

    return handler


async def warmed(guard, id=None):
    run = guard.run("Fetch it", id=id)
    await run.acall("fetch", {}, returning("A page."))
    guard.pipeline.upkeep.wait()
    return run


def stored_records(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state" / DATABASE_FILE)) as connection:
        return connection.execute("SELECT count(*) FROM audit").fetchone()[0]


@contextmanager
def held_by_thread(lock):
    taken, done = threading.Event(), threading.Event()

    def hold():
        with lock:
            taken.set()
            done.wait(10)

    (thread := threading.Thread(target=hold)).start()
    taken.wait()
    yield
    done.set()
    thread.join()


@contextmanager
def held_by_connection(file):
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize("id", [None, "stored"])
@pytest.mark.parametrize(
    ("tool", "args", "result", "expected"),
    [
        ("fetch", {}, "A page.", [True, True]),
        ("fetch", {}, {"rows": [1, None, "a"]}, [True, True]),
        ("fetch", {}, "word " * 2000, [True, False]),
        ("fetch", {}, {1, 2}, [True, False]),
        ("fetch", {"query": "word " * 2000}, "A page.", [False, False]),
        ("view", {"path": "README.md"}, "A page.", [False, True]),
    ],
    ids=["text", "data", "large result", "object", "large arguments", "path"],
)
def test_only_short_steps_are_done_on_the_loop(guard, on_loop, id, tool, args, result, expected):
    async def main():
        run = await warmed(guard, id)
        assert on_loop == [False, False]
        for _ in range(2):
            await run.acall(tool, args, returning(result))

    asyncio.run(main())
    assert on_loop[-2:] == expected


def test_hooks_keep_a_call_off_the_loop(guard, on_loop):
    for point in ("pre_tool", "post_tool"):
        guard.hook(point)(lambda event: None)

    async def main():
        await (await warmed(guard)).acall("fetch", {}, returning("A page."))

    asyncio.run(main())
    assert on_loop == [False] * 4


def test_the_record_is_committed_before_the_handler_starts(guard, on_loop, tmp_path):
    async def count():
        return stored_records(tmp_path)

    async def main():
        run, before = await warmed(guard), stored_records(tmp_path)
        assert await run.acall("fetch", {}, count) == before + 1

    asyncio.run(main())
    assert on_loop[-2:] == [True, True]


@pytest.mark.parametrize("id", [None, "stored"])
@pytest.mark.parametrize("half", ["begin", "finish"])
@pytest.mark.parametrize("lock", ["run", "store", "file"])
def test_the_loop_goes_on_while_a_lock_is_held(guard, on_loop, tmp_path, id, half, lock):
    async def main():
        run = await warmed(guard, id)
        events, records = run.last, stored_records(tmp_path)
        permit = await run.abegin("fetch", {}) if half == "finish" else None
        holding = {
            "run": held_by_thread(run.history.lock),
            "store": held_by_thread(guard.store._database.lock),
            "file": held_by_connection(tmp_path / "state" / DATABASE_FILE),
        }
        with holding[lock]:
            step = asyncio.create_task(permit.afinish("A page.") if permit else run.abegin("fetch", {}))
            await asyncio.sleep(0.05)
            assert not step.done()
        result = await step
        assert not on_loop[-1]
        assert (result if permit else await result.afinish("A page.")) == "A page."
        assert (run.last, stored_records(tmp_path)) == (events + 2, records + 2)

    asyncio.run(main())


def test_a_store_that_stays_locked_denies(guard, tmp_path, monkeypatch):
    async def main():
        run = await warmed(guard)
        monkeypatch.setattr("checkrein.store.database.LOCK_WAIT_SECONDS", 0.05)
        with held_by_connection(tmp_path / "state" / DATABASE_FILE), pytest.raises(Denied) as denied:
            await run.acall("fetch", {}, pytest.fail)
        assert denied.value.decision.reasons[0].code == "store.unavailable"

    asyncio.run(main())


def test_a_series_of_calls_lets_other_tasks_run_and_keeps_the_log_short(guard, tmp_path):
    async def main():
        run = await warmed(guard)
        other = asyncio.create_task(returning("done")())
        await run.acall("fetch", {}, returning("A page."))
        assert other.done()
        for _ in range(1500):
            await run.acall("fetch", {}, returning(1))

    asyncio.run(main())
    assert (tmp_path / "state" / f"{DATABASE_FILE}-wal").stat().st_size < 2000 * 4096
    assert guard.store.audit.verify() >= 3004


def test_a_value_that_holds_itself_is_not_small():
    value = []
    value.append(value)
    assert not is_small(value)


@pytest.mark.parametrize(("network", "expected"), [({}, True), ({"bind": ["example.org"]}, False)])
def test_a_request_is_checked_on_the_loop_unless_headers_are_added(tmp_path, on_loop, network, expected):
    async def main(run):
        async with run.async_http_client() as client:
            for _ in range(2):
                with pytest.raises(Denied):
                    await client.get("https://unlisted.invalid/")

    spec = {"network": {"allow": ["example.org"], **network}}
    with closing(Guard.load(spec, state=tmp_path / "state", resolver=lambda host, port: [])) as guard:
        asyncio.run(main(guard.run("Fetch it")))
    assert on_loop == [False, expected]


def test_an_edit_is_not_used_up_by_a_step_that_may_be_abandoned(load):
    guard = load(tools={"note": {"effect": "write", "approval": "always"}})
    run, args = guard.run(id="stored"), {"text": "Draft."}
    with pytest.raises(ApprovalRequired) as asked:
        run.begin("note", args)
    guard.approvals.answer(asked.value.approval_id, Answer(approved=True, args={"text": "Final."}))
    guard.pipeline.upkeep.wait()
    stopped, looks = guard.pipeline.controls.stopped, []

    def busy_after_the_edit(*about):
        if looks:
            may_wait()
        looks.append(about)
        return stopped(*about)

    with mock.patch.object(guard.pipeline.controls, "stopped", busy_after_the_edit):
        with pytest.raises(WouldWait):
            hastily(lambda: run.begin("note", args))
        with pytest.raises(ApprovalRequired) as asked:  # afresh, as an adapter starts again
            run.begin("note", args)
    assert guard.approvals.get(asked.value.approval_id).args == {"text": "Final."}
