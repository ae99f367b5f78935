import hashlib
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta

import pytest

from checkrein.core.decision import Reason
from checkrein.core.errors import UsageError
from checkrein.store import BrokenChain, Store
from checkrein.store.audit_table import PAGE_ROWS

sqlite_only = pytest.mark.parametrize("state", ["sqlite"], indirect=True)


def fill(store, count):
    def work(session):
        for call in range(1, count + 1):
            store.audit.append({"call": call, "run": "odd" if call % 2 else "even", "tenant": "ab"[call > 3]})

    store.write(work)


def test_a_record_is_its_entry_with_a_number_and_a_time(store):
    reason = Reason.ask("flow.untraced_target", "Untraced.", suggestion="Approve it.", argument="to")
    store.audit.append({"tool": "send", "tenant": None, "enforced": False, "reasons": [reason]})
    [record] = store.audit.records()
    assert datetime.fromisoformat(record.pop("time")).utcoffset() == timedelta(0)
    assert record == {
        "seq": 1,
        "tool": "send",
        "enforced": False,
        "reasons": [
            {
                "verdict": "ask",
                "code": "flow.untraced_target",
                "message": "Untraced.",
                "suggestion": "Approve it.",
                "location": None,
                "argument": "to",
            }
        ],
    }


@pytest.mark.parametrize(
    "text", ["\ud800", "a\udfffb", "送金", "\x00\x1b[2J\n", "'; DROP TABLE audit; --", ""]
)
def test_any_text_comes_back_unchanged(store, text):
    store.audit.append({"run": text})
    store.audit.append({"run": "other"})
    assert [record["run"] for record in store.audit.records(run=text)] == [text]
    assert store.audit.verify() == 2


@sqlite_only
def test_content_is_kept_only_as_a_keyed_hash(store, tmp_path):
    content = b'{"to":"marker@example.org"}'
    for each in (content, content, b""):
        store.audit.append({}, content=each)
    first, again, empty = (record["args_hash"] for record in store.audit.records())
    with closing(Store(tmp_path)) as other:
        other.audit.append({}, content=content)
        elsewhere = next(other.audit.records())["args_hash"]
    assert first == again
    assert len({first, empty, elsewhere, hashlib.sha256(content).hexdigest()}) == 4
    assert not any(b"marker" in file.read_bytes() for file in store.backend.folder.iterdir())


@pytest.mark.parametrize(
    ("query", "calls"),
    [
        ({}, [1, 2, 3, 4, 5]),
        ({"limit": 2}, [4, 5]),
        ({"limit": 0}, []),
        ({"limit": 9}, [1, 2, 3, 4, 5]),
        ({"limit": 10**30}, [1, 2, 3, 4, 5]),
        ({"run": "even"}, [2, 4]),
        ({"run": "odd", "limit": 2}, [3, 5]),
        ({"run": "%"}, []),
        ({"tenant": "b"}, [4, 5]),
        ({"tenant": "a", "run": "odd"}, [1, 3]),
        ({"since": 0, "until": 1e12}, [1, 2, 3, 4, 5]),
        ({"since": 1e12}, []),
        ({"until": 0}, []),
    ],
)
def test_records_filters(store, query, calls):
    fill(store, 5)
    assert [record["call"] for record in store.audit.records(**query)] == calls


def test_a_negative_limit_is_refused(store):
    with pytest.raises(UsageError, match="negative"):
        store.audit.records(limit=-1)


def test_reading_crosses_pages(store):
    count = 2 * PAGE_ROWS + 1
    fill(store, count)
    assert [record["seq"] for record in store.audit.records()] == list(range(1, count + 1))
    assert [record["seq"] for record in store.audit.records(limit=count - 1)] == list(range(2, count + 1))


@pytest.mark.parametrize(
    ("script", "seq", "fault"),
    [
        ("UPDATE audit SET body = (SELECT body FROM audit WHERE seq = 1) WHERE seq >= 3", 3, "edited"),
        ("UPDATE audit SET body = body || ' ' WHERE seq = 5", 5, "edited"),
        ("UPDATE audit SET mac = '' WHERE seq = 4", 4, "edited"),
        ("UPDATE audit SET mac = 'é' WHERE seq = 5", 5, "edited"),
        ("UPDATE audit SET seq = 9 WHERE seq = 5", 5, "missing"),
        ("DELETE FROM audit WHERE seq = 1", 1, "missing"),
        ("DELETE FROM audit WHERE seq = 3", 3, "missing"),
        ("DELETE FROM audit WHERE seq = 4; UPDATE audit SET seq = 4 WHERE seq = 5", 4, "moved"),
        (
            "UPDATE audit SET seq = -seq WHERE seq IN (2, 3); UPDATE audit SET seq = 5 + seq WHERE seq < 0",
            2,
            "moved",
        ),
        ("INSERT INTO audit SELECT 6, body, mac FROM audit WHERE seq = 5", 6, "forged"),
        ("INSERT INTO audit SELECT 0, body, mac FROM audit WHERE seq = 1", 0, "forged"),
    ],
)
def test_verify_names_the_first_bad_record(store, sql, script, seq, fault):
    fill(store, 5)
    assert store.audit.verify() == 5
    sql(script)
    with pytest.raises(BrokenChain, match=f"at record {seq}: .*{fault}") as caught:
        store.audit.verify()
    assert pickle.loads(pickle.dumps(caught.value)).seq == seq


@sqlite_only
@pytest.mark.parametrize("value", ["7", "CAST(x'ff' AS TEXT)"])
def test_verify_names_a_record_of_another_type(store, sql, value):
    fill(store, 3)
    sql(f"UPDATE audit SET body = {value} WHERE seq = 2")
    with pytest.raises(BrokenChain, match="at record 2"):
        store.audit.verify()


def test_a_record_in_a_failed_transaction_is_undone_with_it(store):
    def work(session):
        store.audit.append({"call": "undone"})
        raise KeyError

    fill(store, 1)
    with pytest.raises(KeyError):
        store.write(work)
    fill(store, 2)
    assert ([record["call"] for record in store.audit.records()], store.audit.verify()) == ([1, 1, 2], 3)


@pytest.mark.parametrize("body", [b"{", b"[1]", b"\xff", b"[" * 100_000], ids=range(4))
def test_listing_names_an_unreadable_record(store, sql, body):
    fill(store, 3)
    sql("UPDATE audit SET body = ? WHERE seq = 2", body)
    with pytest.raises(BrokenChain, match="at record 2"):
        list(store.audit.records())


def test_verify_takes_no_more_memory_for_a_longer_log(store):
    peaks = []
    for added in (3 * PAGE_ROWS, 12 * PAGE_ROWS):
        fill(store, added)
        tracemalloc.start()
        store.audit.verify()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def assert_one_chain(store, *, writers, each):
    calls = {}
    for record in store.audit.records():
        calls.setdefault(record["run"], []).append(record["call"])
    assert list(calls.values()) == [list(range(each))] * writers
    assert store.audit.verify() == writers * each


def test_threads_on_two_stores_write_one_chain(store):
    with closing(Store()) as second, ThreadPoolExecutor(8) as pool:

        def write(writer):
            for call in range(200):
                (store, second)[writer % 2].audit.append({"run": writer, "call": call})

        list(pool.map(write, range(8)))
    assert_one_chain(store, writers=8, each=200)


def test_processes_that_open_a_fresh_store_at_once_write_one_chain(store, python):
    script = """
        import os
        for call in range(200):
            store.audit.append({"run": os.getpid(), "call": call})
    """
    python(script, copies=8)
    assert_one_chain(store, writers=8, each=200)


def test_a_forked_child_keeps_writing_after_its_parent_closes(store, python):
    python("""
        import os
        to_child, to_parent = os.pipe(), os.pipe()
        store.audit.append({"run": "parent", "call": 0})
        if os.fork() == 0:
            store.audit.append({"run": "child", "call": 0})
            os.write(to_parent[1], b".")
            os.read(to_child[0], 1)
            store.audit.append({"run": "child", "call": 1})
            os._exit(0)
        os.read(to_parent[0], 1)
        store.audit.append({"run": "parent", "call": 1})
        store.close()
        os.write(to_child[1], b".")
        os.wait()
    """)
    assert_one_chain(store, writers=2, each=2)
