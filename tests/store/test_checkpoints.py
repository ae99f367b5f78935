"""Checkpoints and pruning."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from math import inf, nan

import pytest

from checkrein.core.errors import UsageError
from checkrein.store import BrokenChain, Store, audit_table
from checkrein.store.audit_table import PAGE_ROWS
from checkrein.store.chain import read_signed
from checkrein.store.record import time_of


def fill(store, count):
    store.write(lambda session: [store.audit.append({}) for _ in range(count)])


def numbers(store):
    return [record["seq"] for record in store.audit.records()]


def prune_through(store, seq):
    return store.audit.prune(next(time_of(record) for record in store.audit.records() if record["seq"] > seq))


@pytest.fixture
def checkpoint(store):
    fill(store, 5)
    return store.audit.checkpoint()


def test_a_checkpoint_fits_as_the_log_grows_and_is_pruned(store, checkpoint):
    assert store.audit.verify(checkpoint) == 5
    fill(store, 3)
    for through in (2, 5, 7):
        prune_through(store, through)
        assert store.audit.verify(checkpoint) == 8 - through


@pytest.mark.parametrize(
    ("kept", "added", "seq", "fault"),
    [
        (4, 0, 5, "missing"),
        (0, 0, 1, "missing"),
        (2, 1, 4, "missing"),
        (3, 4, 5, "cut"),
        (0, 9, 1, "not the log"),
    ],
)
def test_a_checkpoint_shows_truncation(store, sql, checkpoint, kept, added, seq, fault):
    sql(f"DELETE FROM audit WHERE seq > {kept}")
    fill(store, added)
    assert store.audit.verify() == kept + added
    with pytest.raises(BrokenChain, match=f"at record {seq}: .*{fault}"):
        store.audit.verify(checkpoint)


def test_an_altered_or_foreign_checkpoint_is_refused(store, checkpoint, tmp_path, monkeypatch):
    fields = json.loads(checkpoint)
    altered = [json.dumps(fields | {name: 4}) for name in ("log", "seq", "mac", "time", "signature")]
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", "k" * 32)
    with closing(Store(tmp_path)) as other:
        fill(other, 1)
        foreign = other.audit.checkpoint()
    for text in (*altered, foreign, "", "[]", "{}", "null", b"\xff", "[" * 100_000):
        with pytest.raises(UsageError, match="not a checkpoint"):
            store.audit.verify(text)


def test_the_public_key_alone_checks_a_checkpoint(checkpoint):
    assert read_signed("checkpoint", checkpoint, bytes.fromhex(json.loads(checkpoint)["public_key"])).seq == 5


def test_an_empty_log_has_no_checkpoint(store):
    fill(store, 0)
    with pytest.raises(UsageError, match="empty"):
        store.audit.checkpoint()


def test_pruning_takes_only_what_is_older(store):
    fill(store, 5)
    assert [store.audit.prune(before) for before in (0, -inf, nan)] == [0, 0, 0]
    assert (prune_through(store, 2), numbers(store), store.audit.verify()) == (2, [3, 4, 5], 3)
    assert (store.audit.prune(inf), store.audit.verify()) == (3, 0)
    fill(store, 1)
    assert (numbers(store), store.audit.verify()) == ([6], 1)


def test_pruning_goes_in_batches(store, monkeypatch):
    fill(store, 2 * PAGE_ROWS + 1)
    left = []
    monkeypatch.setattr("checkrein.store.audit.let_others_write", lambda: left.append(store.audit.verify()))
    assert (store.audit.prune(inf), left) == (2 * PAGE_ROWS + 1, [PAGE_ROWS + 1, 1, 0])


@pytest.mark.parametrize(
    ("script", "seq"),
    [
        ("DELETE FROM audit WHERE seq = 3", 3),
        ("DELETE FROM properties WHERE name = 'audit_anchor'", 1),
        ("UPDATE properties SET value = replace(value, '\"seq\": 2', '\"seq\": 3')", 1),
        ("DELETE FROM audit; UPDATE properties SET value = '{checkpoint}' WHERE name = 'audit_anchor'", 1),
        ('UPDATE audit SET body = \'{{"time": "2001-01-01"}}\' WHERE seq = 4', 4),
    ],
)
def test_a_change_does_not_pass_for_pruning_and_is_not_pruned_away(store, sql, checkpoint, script, seq):
    prune_through(store, 2)
    sql(script.format(checkpoint=checkpoint.replace("-checkpoint", "-anchor")))
    before = numbers(store)
    for use in (store.audit.verify, lambda: store.audit.prune(inf)):
        with pytest.raises(BrokenChain, match=f"at record {seq}:"):
            use()
    assert numbers(store) == before


@pytest.mark.parametrize("through", [1, 3, 5])
def test_a_writer_with_a_stale_head_continues_the_chain(store, through):
    fill(store, 1)
    with closing(Store()) as other:
        fill(other, 4)
        assert (other.audit.prune(inf) if through == 5 else prune_through(other, through)) == through
    store.audit.append({})
    assert (numbers(store), store.audit.verify()) == (list(range(through + 1, 7)), 6 - through)


def test_pruning_during_verification_raises_no_alarm(store, checkpoint, monkeypatch):
    def page_after_pruning(*arguments, **options):
        monkeypatch.setattr(audit_table, "page", page)
        prune_through(store, 3)
        return page(*arguments, **options)

    page = audit_table.page
    monkeypatch.setattr(audit_table, "page", page_after_pruning)
    assert store.audit.verify(checkpoint) == 2


def test_writers_and_pruners_race_on_one_chain(store):
    def work(_):
        with closing(Store()) as own:
            return sum(
                own.audit.append({}) or (own.audit.prune(inf) if step % 5 == 0 else 0) for step in range(50)
            )

    with ThreadPoolExecutor(4) as pool:
        pruned = sum(pool.map(work, range(4)))
    assert pruned + store.audit.verify() == 200
