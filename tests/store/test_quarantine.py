from contextlib import closing
from pathlib import Path

import pytest

from checkrein.core.errors import UsageError
from checkrein.spec.retention import Retention
from checkrein.store import Store, quarantine, retention
from checkrein.store.keys import Tampered
from checkrein.store.pruning import Pruning


@pytest.fixture
def store(state):
    with closing(Store(state)) as store:
        yield store


def put(store, *, run="one", seconds=60):
    given = {"run": run, "tenant": "acme", "tool": "read", "content": b"marker", "now": 100.25}
    return store.write(lambda session: quarantine.put(session, **given, seconds=seconds))


def kept(store, now=0):
    return [item.id for item in store.read(lambda session: quarantine.items(session, now))]


def test_an_item_expires_before_it_is_pruned(store):
    id = put(store)
    item, content = quarantine.reveal(store, id, now=160, by="ana")
    assert (item, content) == ((id, "one", "acme", "read", 100.25, 160.25), b"marker")
    assert [kept(store, 160), kept(store, 160.25)] == [[id], []]
    with pytest.raises(UsageError, match="expired"):
        quarantine.reveal(store, id, now=160.25, by="ana")


@pytest.mark.parametrize("state", ["sqlite"], indirect=True)
def test_the_files_hold_no_plain_text(store, state):
    put(store)
    assert [file.name for file in Path(state).iterdir() if b"marker" in file.read_bytes()] == []


@pytest.mark.parametrize("change", [{"expires": 1e9}, {"run": "another"}])
def test_an_edited_row_does_not_open(store, change):
    id = put(store)
    store.write(lambda session: session.connection.execute(quarantine.quarantine.update().values(change)))
    with pytest.raises(Tampered):
        quarantine.reveal(store, id, now=101, by="ana")


def test_pruning_removes_every_expired_item_and_no_other(store):
    expired, later = [put(store) for _ in range(quarantine.PRUNE_ROWS + 1)], put(store, seconds=600)
    pruning = Pruning(store, Retention(), lambda: 200)
    assert pruning.begin(only_if_due=False)
    pruning.run()
    assert (+pruning.removed, kept(store)) == ({"quarantined": len(expired)}, [later])


def test_deleting_a_run_that_left_nothing_else_erases_its_items(store):
    _, other = put(store), put(store, run="two")
    retention.delete_run(store, "one", by="ana")
    assert kept(store) == [other]
