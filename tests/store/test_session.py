"""Opening a store: its place, its schema, its key and its permissions."""

import os
import stat
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from checkrein.core.errors import StoreError
from checkrein.store import Store, migrations, schema
from checkrein.store.keys import Keys
from checkrein.store.sqlite import connect

USES = [
    pytest.param(lambda store: store.audit.append({}), id="append"),
    pytest.param(lambda store: list(store.audit.records()), id="records"),
    pytest.param(lambda store: store.audit.verify(), id="verify"),
]


@pytest.fixture
def used(store):
    """A closed store that holds one record."""
    store.audit.append({})
    store.close()
    return store


def test_the_folder_is_the_argument_then_the_variable_then_the_users(monkeypatch, tmp_path):
    assert Store("here").folder == Path.cwd() / "here"
    assert Store().folder == Path(os.environ["CHECKREIN_STATE"])
    monkeypatch.setenv("CHECKREIN_STATE", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    assert Store().folder.is_relative_to(tmp_path)
    assert Store("~/state").folder == tmp_path / "state"


@pytest.mark.parametrize("name", ["a b", "100%", "what?mode=ro#x", "状態"])
def test_any_folder_name_works(name):
    with closing(Store(name)) as store:
        store.audit.append({})
        assert store.audit.verify() == 1
    assert os.listdir() == [name]


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg"])
def test_a_url_is_refused_without_repeating_its_password(scheme):
    with pytest.raises(StoreError, match="Name a folder") as caught:
        Store(f"{scheme}://ana:marker@db.example/state")
    assert "marker" not in str(caught.value)


def test_heavy_libraries_load_only_when_needed(used, python):
    [(output, _)] = python("""
        import sys
        print("sqlalchemy" in sys.modules)
        store.audit.append({})
        print("sqlalchemy" in sys.modules, "alembic" in sys.modules)
    """)
    assert output.split() == ["False", "True", "False"]


@pytest.mark.parametrize("read", USES[1:])
@pytest.mark.parametrize("files", [None, [], ["checkrein.db"]])
def test_reading_creates_no_store(store, read, files):
    if files is not None:
        store.folder.mkdir()
        for name in files:
            (store.folder / name).touch()
    with pytest.raises(StoreError, match="no store at"):
        read(store)
    store.close()
    assert (os.listdir(store.folder) if store.folder.exists() else None) == files


def test_the_migrations_build_the_declared_schema(used):
    scripts = ScriptDirectory(Path(migrations.__file__).parent)
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == schema.REVISIONS
    with connect(used.folder / "checkrein.db") as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("UPDATE alembic_version SET version_num = '9999'", "newer version"),
        ("DROP TABLE alembic_version", "not a Checkrein store"),
        ("DROP TABLE audit", "no such table"),
        ("DELETE FROM properties", "does not match"),
    ],
)
def test_a_store_that_is_not_as_expected_is_refused(used, sql, use, script, message):
    sql(script)
    with pytest.raises(StoreError, match=message):
        use(used)


@pytest.mark.parametrize("use", USES)
def test_a_damaged_file_is_refused_and_left_alone(used, use):
    file = used.folder / "checkrein.db"
    file.write_text("not a database " * 100)
    with pytest.raises(StoreError, match="damaged"):
        use(used)
    assert file.read_text() == "not a database " * 100


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(("key", "message"), [(None, "missing"), ("k" * 64, "does not match"), ("", "short")])
def test_a_wrong_or_missing_key_never_forks_the_chain(used, use, key, message):
    file = used.folder / "master.key"
    right = file.read_text()
    file.unlink()
    if key is not None:
        file.write_text(key)
    with pytest.raises(StoreError, match=message):
        use(used)
    assert (file.read_text() if file.exists() else None) == key
    file.write_text(right)
    assert used.audit.verify() == 1


def test_a_key_file_saved_by_an_editor_still_fits(used):
    file = used.folder / "master.key"
    file.write_text(f"{file.read_text()}\n", encoding="utf-8-sig", newline="\r\n")
    assert used.audit.verify() == 1


def test_the_key_can_move_to_the_environment(used, monkeypatch):
    file = used.folder / "master.key"
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", "k" * 32)
    with pytest.raises(StoreError, match="CHECKREIN_MASTER_KEY does not match"):
        used.audit.verify()
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", file.read_text())
    file.unlink()
    assert used.audit.verify() == 1


def test_a_key_from_the_environment_is_checked_and_never_saved(store, monkeypatch):
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", "")
    with pytest.raises(StoreError, match="too short"):
        store.audit.append({})
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", "marker" * 6)
    store.audit.append({})
    store.close()
    assert os.listdir(store.folder) == ["checkrein.db"]
    assert b"marker" not in (store.folder / "checkrein.db").read_bytes()


def test_each_purpose_has_its_own_key():
    keys = Keys(b"k" * 32, source="a test")
    assert len({b"k" * 32, keys.audit_chain, keys.content_hash, bytes.fromhex(keys.fingerprint)}) == 4


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("folder_exists", [False, True])
def test_only_the_owner_can_read_the_state(store, python, folder_exists):
    if folder_exists:
        store.folder.mkdir(mode=0o755)
    python("import os; os.umask(0); store.audit.append({}); os._exit(0)")
    assert mode(store.folder) == 0o700
    assert {file.name: mode(file) for file in store.folder.iterdir()} == dict.fromkeys(
        ["checkrein.db", "checkrein.db-shm", "checkrein.db-wal", "master.key"], 0o600
    )


def test_restored_files_are_tightened_and_a_shared_folder_is_not(used):
    for path in (used.folder, *used.folder.iterdir()):
        path.chmod(0o755)
    used.audit.append({})
    assert {mode(file) for file in used.folder.iterdir()} == {0o600}
    assert mode(used.folder) == 0o755
