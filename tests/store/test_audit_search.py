import threading
from datetime import UTC, date, datetime, timedelta

import pytest

from checkrein.store import BrokenChain, audit_search, audit_table, chain_watch
from checkrein.store.audit_search import AuditQuery, batches, search
from checkrein.store.chain_watch import ChainWatch

ENTRIES = [
    {"type": "decision", "tenant": "acme", "verdict": "allow"},
    {"type": "decision", "tenant": "acme2", "verdict": "deny"},
    {"type": "decision", "tenant": "acme", "verdict": "deny", "reasons": [{"verdict": "allow"}]},
    {"type": "decision", "tenant": "zürich", "principal": "\ud800"},
    {"type": "outcome", "tenant": "zürich", "principal": '"tenant":"acme"'},
    {"type": "switch"},
]


@pytest.fixture
def log(store):
    for entry in ENTRIES:
        store.audit.append(entry)
    return store


def numbers(records):
    return [record["seq"] for record in records]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [6, 5, 4, 3, 2, 1]),
        ({"tenant": "acme"}, [3, 1]),
        ({"tenant": "acme", "verdict": "allow"}, [1]),
        ({"tenant": "zürich"}, [5, 4]),
        ({"principal": "\ud800"}, [4]),
        ({"tenant": "%"}, []),
    ],
)
def test_fields_match_exactly(log, fields, expected):
    found = search(log, AuditQuery(fields), limit=10)
    assert (numbers(found.records), found.older) == (expected, None)
    assert [seq for batch in batches(log, AuditQuery(fields)) for seq in numbers(batch)] == expected


def test_days_are_included(log):
    today, day = datetime.now(UTC).date(), timedelta(days=1)
    for first, last, count in [
        (today - day, today, 6),
        (today + day, date.max, 0),
        (date.min, today - 2 * day, 0),
    ]:
        assert len(search(log, AuditQuery({}, first, last), limit=10).records) == count


def test_pages_neither_skip_nor_repeat(log):
    first = search(log, AuditQuery(), limit=3)
    log.audit.append({"type": "switch"})
    second = search(log, AuditQuery(), before=first.older, limit=3)
    assert (numbers(first.records), numbers(second.records), second.older) == ([6, 5, 4], [3, 2, 1], None)


def test_a_long_search_stops_and_can_be_continued(store, monkeypatch):
    monkeypatch.setattr(audit_search, "MOST_EXAMINED", audit_table.PAGE_ROWS)
    store.audit.append({"tenant": "rare"})
    store.write(lambda _: [store.audit.append({"tenant": "busy"}) for _ in range(audit_table.PAGE_ROWS)])
    assert search(store, AuditQuery({"tenant": "rare"}), limit=5) == ([], 2)
    assert numbers(search(store, AuditQuery({"tenant": "rare"}), before=2, limit=5).records) == [1]


def test_a_damaged_record_hides_no_other(log, sql):
    sql("UPDATE audit SET body = ? WHERE seq = 5", b"[")
    kinds = [record["type"] for record in search(log, AuditQuery(), limit=3).records]
    assert kinds == ["switch", "unreadable", "decision"]


def test_the_watch_sees_an_edit(log, sql, monkeypatch):
    monkeypatch.setattr(chain_watch, "PATIENCE_SECONDS", 30)
    watch = ChainWatch(log)
    assert watch.latest().result.records == 6
    sql("UPDATE audit SET body = ? WHERE seq = 2", b"{}")
    broken = watch.latest().result
    assert isinstance(broken, BrokenChain)
    assert broken.seq == 2


def test_a_slow_check_is_not_waited_for_or_doubled(log, monkeypatch):
    monkeypatch.setattr(chain_watch, "PATIENCE_SECONDS", 0)
    go, started, examine = threading.Event(), [], log.audit.examine

    def held():
        started.append(threading.current_thread())
        go.wait()
        return examine()

    monkeypatch.setattr(log.audit, "examine", held)
    watch = ChainWatch(log)
    assert (watch.latest(), watch.latest()) == (None, None)
    go.set()
    for thread in threading.enumerate():
        if thread.name == "checkrein-chain":
            thread.join()
    assert len(started) == 1
    assert watch.latest().result.records == 6
