import random
import re
import threading
from datetime import UTC, date, datetime, timedelta

import pytest

from checkrein.store import BrokenChain, audit_index, audit_search, audit_table, chain_watch, database
from checkrein.store.audit_index import BLOCK_RECORDS
from checkrein.store.audit_query import AuditQuery
from checkrein.store.chain_watch import ChainWatch
from checkrein.store.record import time_of
from checkrein.store.session import Session
from tests.store.conftest import connect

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
    return append(store, ENTRIES)


@pytest.fixture
def long_log(store, monkeypatch):
    """Five full blocks and ten records. The first is the only one of its kind, and the others take turns."""
    monkeypatch.setattr(audit_search, "_BLOCKS_AT_ONCE", 2)
    rare = {"agent": "old", "tool": "wipe", "verdict": "ask", "id": "dec_1", "approval": "apr_1"}
    turns = [
        {"agent": "a", "tool": "read", "verdict": "allow"},
        {"agent": "b", "tool": "send", "verdict": "deny"},
    ]
    entries = [rare, *(turns[seq % 2] for seq in range(2, 5 * BLOCK_RECORDS + 11))]
    return append(
        store, [{"type": "decision", "run": f"r{seq}", **one} for seq, one in enumerate(entries, 1)]
    )


@pytest.fixture
def queries(monkeypatch):
    """Each query that the store runs: its statement, its values and the rows that it gave."""
    seen, rows = [], Session.rows

    def watched(session, statement, **values):
        seen.append((statement, values, found := rows(session, statement, **values)))
        return found

    monkeypatch.setattr(Session, "rows", watched)
    return seen


def append(store, entries):
    store.write(lambda _: [store.audit.append(entry) for entry in entries])
    return store


def records_read(queries):
    count = sum(len(rows) for statement, _, rows in queries if statement is audit_table._BODIES)
    queries.clear()
    return count


def indexed_blocks(store, table="audit_blocks"):
    with connect(store) as connection:
        return sorted({block for (block,) in connection.execute(f"SELECT block FROM {table}")})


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
    found = log.audit.search(AuditQuery(fields), limit=10)
    assert (numbers(found.records), found.older) == (expected, None)
    assert [seq for batch in log.audit.batches(AuditQuery(fields)) for seq in numbers(batch)] == expected


def test_days_are_included(log):
    today, day = datetime.now(UTC).date(), timedelta(days=1)
    for first, last, count in [
        (today - day, today, 6),
        (today + day, date.max, 0),
        (date.min, today - 2 * day, 0),
    ]:
        assert len(log.audit.search(AuditQuery.in_days({}, first, last), limit=10).records) == count


def test_pages_neither_skip_nor_repeat(log):
    first = log.audit.search(AuditQuery(), limit=3)
    log.audit.append({"type": "switch"})
    second = log.audit.search(AuditQuery(), before=first.older, limit=3)
    assert (numbers(first.records), numbers(second.records), second.older) == ([6, 5, 4], [3, 2, 1], None)


def test_the_index_finds_what_reading_everything_does(store, monkeypatch):
    monkeypatch.setattr(audit_search, "_BLOCKS_AT_ONCE", 2)
    chance = random.Random(1)
    names = ["a", "", "a=b", "\ud800", "\0", "zürich", "%", "x" * 5000, None]
    fields = ["run", "tenant", "principal", "agent", "tool", "type", "verdict"]
    for _ in range(3):
        append(store, [{name: chance.choice(names) for name in fields} for _ in range(300)])
        every = list(store.audit.records())
        for _ in range(15):
            wanted = {name: chance.choice(names[:-1]) for name in chance.sample(fields, chance.randrange(3))}
            since, until = sorted(time_of(chance.choice(every)) for _ in range(2))
            expected = [
                one for one in every if wanted.items() <= one.items() and since <= time_of(one) < until
            ]
            assert list(store.audit.records(**wanted, since=since, until=until)) == expected
            paged, before = [], len(every) + 1
            while before:
                page, before = store.audit.search(AuditQuery(wanted, since, until), before=before, limit=70)
                paged += page
            assert paged == expected[::-1]
    assert indexed_blocks(store) == [0, 1, 2]


@pytest.mark.parametrize("first", ["search", "update"])
def test_a_search_reads_only_its_matches_and_the_unfilled_block(long_log, queries, first):
    audit = long_log.audit
    list(audit.records(tool="any")) if first == "search" else audit.update_index()
    assert records_read(queries) == 5 * BLOCK_RECORDS + 10
    for filters, expected in [
        *(
            ({name: "absent"}, [])
            for name in ("agent", "run", "tool", "verdict", "tenant", "principal", "type")
        ),
        *((one, [1]) for one in ({"agent": "old"}, {"run": "r1"}, {"tool": "wipe"}, {"verdict": "ask"})),
        ({"agent": "a", "tool": "send"}, []),
        ({"agent": "a", "run": "r700"}, [700]),
        ({"until": 0}, []),
    ]:
        assert numbers(audit.records(**filters)) == expected
        assert records_read(queries) == len(expected) + 10
    for name, read in (("dec_1", 11), ("apr_1", 11), ("1", 1)):
        assert (audit.decision(name)["seq"], records_read(queries)) == (1, read)


def test_no_query_of_a_search_scans_the_records_or_the_terms(long_log, queries):
    long_log.audit.update_index()
    queries.clear()
    assert numbers(long_log.audit.records(agent="old", tool="wipe")) == [1]
    dialect, plans = long_log.read(lambda session: session.connection.dialect), ""
    explain = "EXPLAIN" if long_log.backend.shared else "EXPLAIN QUERY PLAN"
    with connect(long_log) as connection:
        connection.execute("ANALYZE")
        for statement, values, _ in queries:
            text, constants = statement.compiled(dialect)
            plans += "".join(
                f"{row[-1]}\n" for row in connection.execute(f"{explain} {text}", constants | values)
            )
    assert re.search("SEARCH audit_terms USING PRIMARY KEY|Scan (using|on) audit_terms_pkey", plans)
    assert not re.search(r"(SCAN|Seq Scan on) audit(_terms)?\b", plans), plans


def test_a_changed_index_gives_no_wrong_record_and_can_be_made_again(long_log, sql):
    audit = long_log.audit
    audit.update_index()
    sql("UPDATE audit_terms SET offsets = ?", bytes(range(256)))
    assert numbers(audit.records(agent="old")) == [1]
    sql("DELETE FROM audit_terms WHERE block = 0")
    assert (numbers(audit.records(agent="old")), audit.verify()) == ([], 5 * BLOCK_RECORDS + 10)
    assert numbers(audit.records(agent="old", use_index=False)) == [1]
    sql("DELETE FROM audit_blocks")
    assert [numbers(audit.records(agent="old")) for _ in range(2)] == [[1], [1]]


def test_pruning_removes_index_rows(long_log):
    audit = long_log.audit
    audit.update_index()
    kept = list(audit.records(agent="a"))[300:]
    audit.prune(time_of(kept[0]))
    assert list(audit.records(agent="a")) == kept
    assert indexed_blocks(long_log) == indexed_blocks(long_log, "audit_terms") == [3, 4]
    audit.prune(float("inf"))
    assert indexed_blocks(long_log) == indexed_blocks(long_log, "audit_terms") == []


def test_a_block_pruned_while_it_is_read_is_not_indexed(long_log, monkeypatch):
    def build_after_pruning(*arguments):
        long_log.audit.prune(float("inf"))
        return build(*arguments)

    build = audit_index.build
    monkeypatch.setattr(audit_index, "build", build_after_pruning)
    long_log.audit.update_index()
    assert indexed_blocks(long_log) == indexed_blocks(long_log, "audit_terms") == []


def test_searches_index_side_by_side(long_log, python):
    outputs = python("print(len(list(store.audit.records(agent='a'))))", copies=3)
    assert ([out for out, _ in outputs], indexed_blocks(long_log)) == (["645\n"] * 3, [0, 1, 2, 3, 4])


def test_a_store_that_cannot_be_written_is_searched(long_log, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)
    long_log.audit.chain_queued()
    with connect(long_log) as other:
        other.execute(
            "BEGIN; LOCK audit_blocks IN SHARE MODE" if long_log.backend.shared else "BEGIN IMMEDIATE"
        )
        assert numbers(long_log.audit.records(agent="old")) == [1]
    assert indexed_blocks(long_log) == []


def test_damage_is_not_indexed_away(long_log, sql):
    sql("UPDATE audit SET body = ? WHERE seq = 300", b"[")
    long_log.audit.update_index()
    assert numbers(long_log.audit.search(AuditQuery({"agent": "old"}), limit=5).records) == [1]
    with pytest.raises(BrokenChain, match="at record 300"):
        list(long_log.audit.records(agent="old"))


def test_a_wild_number_does_not_stall_a_search(log, sql):
    sql(f"UPDATE audit SET seq = {2**63 - 1} WHERE seq = 3; UPDATE audit SET seq = {-(2**62)} WHERE seq = 1")
    assert numbers(log.audit.records(tenant="acme")) == [-(2**62), 2**63 - 1]
    assert numbers(log.audit.search(AuditQuery({"tenant": "acme"}), limit=5).records) == [2**63 - 1, -(2**62)]


def test_a_damaged_record_hides_no_other(log, sql):
    sql("UPDATE audit SET body = ? WHERE seq = 5", b"[")
    kinds = [record["type"] for record in log.audit.search(AuditQuery(), limit=3).records]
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
    assert (watch.latest().state, watch.latest().state) == ("checking", "checking")
    go.set()
    for thread in threading.enumerate():
        if thread.name == "checkrein-chain":
            thread.join()
    assert len(started) == 1
    assert watch.latest().result.records == 6


def test_verifying_now_does_not_rest_on_a_check_that_began_earlier(log, sql, monkeypatch):
    monkeypatch.setattr(chain_watch, "PATIENCE_SECONDS", 0)
    read, go, examine = threading.Event(), threading.Event(), log.audit.examine

    def held():
        verified = examine()
        read.set()
        go.wait()
        return verified

    monkeypatch.setattr(log.audit, "examine", held)
    watch = ChainWatch(log)
    watch.latest()
    assert read.wait(30)
    sql("UPDATE audit SET body = ? WHERE seq = 2", b"{}")
    threading.Timer(0.05, go.set).start()
    assert watch.verify_now().fault.seq == 2
