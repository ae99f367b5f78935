"""A store that is locked, full or out of reach."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest

from checkrein.core.errors import StoreError
from checkrein.store import Store, backlog, database

sqlite_only = pytest.mark.parametrize("state", ["sqlite"], indirect=True)


def calls(store):
    return [record["call"] for record in store.audit.records()]


def test_a_locked_store_refuses_and_then_recovers_in_order(store, locked, caplog):
    store.audit.append({"call": 1}, content=b"same")
    with locked():
        store.audit.append_eventually({"call": 2}, content=b"same")
        with pytest.raises(StoreError, match="locked"):
            store.audit.append({"call": "refused"})
        store.audit.append_eventually({"call": 3})
        assert calls(store) == [1]
        released = datetime.now(UTC)
    store.audit.append({"call": 4})
    first, second, third, _ = store.audit.records()
    assert calls(store) == [1, 2, 3, 4]
    assert second["args_hash"] == first["args_hash"]
    assert datetime.fromisoformat(third["time"]) <= released
    assert store.audit.verify() == 4
    assert [record.levelname for record in caplog.records] == ["WARNING"]


@sqlite_only
def test_a_short_lock_is_waited_out(store, locked, monkeypatch):
    store.audit.append({"call": 1})
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 60)
    retried = threading.Event()
    monkeypatch.setattr(database.time, "sleep", lambda seconds: retried.set())
    writer = threading.Thread(target=store.audit.append, args=({"call": 2},))
    with locked():
        writer.start()
        assert retried.wait(60)
    writer.join()
    assert calls(store) == [1, 2]


@sqlite_only
def test_opening_waits_longer_for_a_migration(store, monkeypatch):
    from checkrein.store import migrations

    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 1)
    monkeypatch.setattr(database, "DEADLINE_SECONDS", 60)
    migrating, upgrade = threading.Event(), migrations.upgrade
    monkeypatch.setattr(migrations, "upgrade", lambda to: (migrating.set(), time.sleep(2.5), upgrade(to)))
    with closing(Store()) as other, ThreadPoolExecutor() as pool:
        first = pool.submit(other.audit.append, {"run": "first"})
        assert migrating.wait(30)
        store.audit.append({"run": "second"})
        first.result()
    assert store.audit.verify() == 2


def test_append_eventually_does_not_wait_again_after_a_failure(store, locked, monkeypatch):
    store.audit.append({"call": 1})
    with locked():
        with pytest.raises(StoreError):
            store.audit.append({"call": "refused"})
        monkeypatch.setattr(database.time, "sleep", lambda seconds: pytest.fail("it waited"))
        store.audit.append_eventually({"call": 2})
    store.close()
    assert calls(store) == [1, 2]


@sqlite_only
def test_a_waiting_record_holds_no_content(store, locked):
    store.audit.append({"call": 1})
    content = bytes(100)
    references = sys.getrefcount(content)
    with locked():
        store.audit.append_eventually({"call": 2}, content=content)
        assert sys.getrefcount(content) == references


@sqlite_only
def test_records_wait_for_a_store_that_has_never_opened(store):
    store.backend.folder.write_text("in the way")
    store.audit.append_eventually({"call": 1}, content=b"same")
    with pytest.raises(StoreError, match="File exists"):
        store.audit.append({"call": "refused"})
    store.backend.folder.unlink()
    store.audit.append({"call": 2}, content=b"same")
    assert calls(store) == [1, 2]
    assert len({record["args_hash"] for record in store.audit.records()}) == 1


@pytest.mark.parametrize(("limit", "value"), [("MAX_RECORDS", 2), ("MAX_BYTES", 300)])
@sqlite_only
def test_overflow_is_logged_without_content(store, locked, monkeypatch, caplog, limit, value):
    monkeypatch.setattr(backlog, limit, value)
    store.audit.append({"call": 1})
    with locked():
        for call in (2, 3, 4):
            store.audit.append_eventually({"call": call}, content=b"marker")
    store.close()
    assert calls(store) == [1, 2, 3]
    [lost] = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert '"call":4' in lost
    assert "marker" not in caplog.text


@pytest.mark.parametrize("state", ["postgresql"], indirect=True)
def test_a_stopped_server_refuses_and_then_recovers_in_order(store, postgres):
    store.audit.append({"call": 1})
    postgres.stop()
    try:
        store.audit.append_eventually({"call": 2})
        with pytest.raises(StoreError, match="cannot be used"):
            store.audit.append({"call": "refused"})
        with pytest.raises(StoreError, match="cannot be used"):
            store.write(lambda session: pytest.fail("it ran"))
    finally:
        postgres.start()
    store.audit.append({"call": 3})
    assert (calls(store), store.audit.verify()) == ([1, 2, 3], 3)


@pytest.mark.parametrize("state", ["postgresql"], indirect=True)
def test_a_restart_between_two_uses_goes_unnoticed(store, postgres):
    store.audit.append({"call": 1})
    postgres.stop()
    postgres.start()
    store.audit.append({"call": 2})
    assert calls(store) == [1, 2]


# A limit on file size makes writes fail as they do on a full disk.
FILL_THE_DISK = """
import itertools, resource
from checkrein import StoreError

store.audit.append({"call": 0})
roomy = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, roomy[1]))
try:
    for call in itertools.count(1):
        store.audit.append({"call": call})
except StoreError as error:
    print(call, error)
store.audit.append_eventually({"call": call}, content=b"marker")
"""
MAKE_ROOM = "resource.setrlimit(resource.RLIMIT_FSIZE, roomy)\n"


@pytest.mark.parametrize(
    ("then", "written_later"),
    [
        pytest.param(MAKE_ROOM + "store.audit.append({'call': call + 1})", 2, id="next append"),
        pytest.param(MAKE_ROOM + "store.close()", 1, id="close"),
        pytest.param(MAKE_ROOM, 1, id="exit"),
        pytest.param(MAKE_ROOM + "import os\nif os.fork(): os.wait()", 1, id="once after a fork"),
        pytest.param("", 0, id="still full at exit"),
    ],
)
@sqlite_only
def test_a_full_disk_loses_nothing(store, python, then, written_later):
    [(output, log)] = python(FILL_THE_DISK + then)
    committed = int(output.split()[0])
    assert "the disk is full" in output
    assert calls(store) == list(range(committed + written_later))
    assert store.audit.verify() == committed + written_later
    assert (f'The record: {{"call":{committed},' in log) == (written_later == 0)
    assert "marker" not in log
