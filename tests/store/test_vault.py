from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from checkrein.core.errors import StoreError, UsageError
from checkrein.store import Store
from checkrein.store.vault import MAX_SECRET_BYTES, Vault


@pytest.fixture
def store(state):
    with closing(Store(state)) as store:
        yield store


@pytest.fixture
def vault(store):
    vault = Vault(store)
    vault.set("mail", "first-marker", by="ana")
    vault.set("bank", "zweite\nZeile ü")
    return vault


def query(store, text):
    return store.read(lambda session: [*map(tuple, session.connection.exec_driver_sql(text))])


def change(store, text):
    store.write(lambda session: session.connection.exec_driver_sql(text))


def changes(store):
    return [(each["outcome"], each.get("secret"), each.get("by")) for each in store.audit.records()]


def test_secrets_are_set_replaced_and_deleted_and_each_change_is_audited(vault, store):
    assert (vault.names(), vault.values()) == (["bank", "mail"], ["zweite\nZeile ü", "first-marker"])
    vault.set("mail", "second-marker")
    vault.delete("bank", by="ben")
    with closing(Store()) as other:
        assert (Vault(other).names(), Vault(other).get("mail")) == (["mail"], "second-marker")
    assert changes(store) == [
        ("set", "mail", "ana"),
        ("set", "bank", None),
        ("set", "mail", None),
        ("deleted", "bank", "ben"),
    ]
    assert b"marker" not in query(store, "SELECT sealed FROM vault_secrets")[0][0]
    assert "marker" not in str(list(store.audit.records()))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda vault: vault.get("absent"), "no secret `absent`"),
        (lambda vault: vault.delete("absent"), "no secret `absent`"),
        (lambda vault: vault.get(""), "not the name"),
        (lambda vault: vault.set("ghp_" + "marker" * 6, "mail"), "looks like a secret's value"),
        (lambda vault: vault.set("mail", " \n"), "empty"),
        (lambda vault: vault.set("mail", b"marker"), "not bytes"),
        (lambda vault: vault.set("mail", "marker\ud800"), "UTF-8"),
        (lambda vault: vault.set("mail", "x" * (MAX_SECRET_BYTES + 1)), "larger"),
    ],
)
def test_bad_input_changes_nothing_and_is_not_repeated(vault, store, use, message):
    with pytest.raises(UsageError, match=message) as caught:
        use(vault)
    assert "marker" not in str(caught.value)
    assert (vault.get("mail"), len(changes(store))) == ("first-marker", 2)


def test_rotation_replaces_the_data_key(vault, store):
    values = vault.values()
    assert [vault.rotate(), vault.rotate(by="ana")] == [2, 3]
    assert vault.values() == values
    assert query(store, "SELECT version FROM vault_keys") == [(3,)]
    assert changes(store)[-1] == ("rotated", None, "ana")


def test_a_rotation_that_cannot_be_audited_does_not_happen(vault, store):
    before = query(store, "SELECT * FROM vault_secrets, vault_keys ORDER BY name")
    change(store, "ALTER TABLE audit RENAME TO elsewhere")
    with pytest.raises(StoreError):
        vault.rotate()
    assert query(store, "SELECT * FROM vault_secrets, vault_keys ORDER BY name") == before


def test_readers_are_not_disturbed_by_rotation(vault):
    with closing(Store()) as other, ThreadPoolExecutor() as pool:
        rotations = pool.submit(lambda: [Vault(other).rotate() for _ in range(10)])
        while not rotations.done():
            assert vault.get("mail") == "first-marker"
    assert rotations.result() == list(range(2, 12))


def test_a_value_does_not_open_under_another_name(vault, store):
    change(store, "UPDATE vault_secrets SET name = 'shop' WHERE name = 'mail'")
    for use in (lambda: vault.get("shop"), vault.values, vault.rotate):
        with pytest.raises(StoreError, match=r"`shop`.*altered"):
            use()
    vault.delete("shop")
    assert vault.rotate() == 2


@pytest.mark.parametrize("state", ["sqlite"], indirect=True)
def test_the_old_key_leaves_the_files(vault, store, state):
    [(old,)] = query(store, "SELECT wrapped FROM vault_keys")
    vault.rotate()
    assert [file.name for file in Path(state).iterdir() if old in file.read_bytes()] == []
