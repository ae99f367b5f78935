"""Opening a store: its place, its schema, its key and its permissions."""

import hmac
import os
import pkgutil
import stat
import traceback
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import bindparam, inspect, select

import checkrein.store
from checkrein.core.errors import StoreError, UsageError
from checkrein.store import Store, migrations, schema
from checkrein.store.keys import Keys
from checkrein.store.schema import Statement

sqlite_only = pytest.mark.parametrize("state", ["sqlite"], indirect=True)
postgres_only = pytest.mark.parametrize("state", ["postgresql"], indirect=True)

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
    assert Store("here").backend.folder == Path.cwd() / "here"
    assert Store().backend.folder == Path(os.environ["CHECKREIN_STATE"])
    monkeypatch.setenv("CHECKREIN_STATE", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    assert Store().backend.folder.is_relative_to(tmp_path)
    assert Store("~/state").backend.folder == tmp_path / "state"


@pytest.mark.parametrize("name", ["a b", "100%", "what?mode=ro#x", "状態"])
def test_any_folder_name_works(name):
    with closing(Store(name)) as store:
        store.audit.append({})
        assert store.audit.verify() == 1
    assert os.listdir() == [name]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://ana:marker@{server}/absent", "does not exist"),
        (" postgres://ana:marker@{server}/absent\n", "does not exist"),
        ("postgresql://ana@{server}/absent?password=marker", "does not exist"),
        ("postgresql://ana:x@marker@{server}/absent", "malformed"),
        ("postgresql://127.0.0.1:x/marker@{server}/absent", "malformed"),
        ("postgresql://ana:%marker@{server}/absent", "malformed"),
        ("postgresql://ana:marker\ud800@{server}/absent", "malformed"),
        ("postgresql+psycopg://ana:marker@{server}/absent", "starts with postgresql://"),
        ("jdbc:postgresql://{server}/absent?password=marker", "starts with postgresql://"),
        ("postgresql:/ana:marker@{server}/absent", "starts with postgresql://"),
        ("user=ana password=marker", "starts with postgresql://"),
    ],
    ids=range(11),
)
def test_a_password_is_never_shown(postgres, monkeypatch, url, message):
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", "k" * 32)
    with pytest.raises(StoreError, match=message) as caught:
        Store(url.format(server=f"127.0.0.1:{postgres.port}")).audit.append({})
    assert "marker" not in "".join(traceback.format_exception(caught.value))
    assert os.listdir() == []


@postgres_only
@pytest.mark.parametrize(("key", "message"), [(None, "needs"), ("k" * 64, "does not match"), ("", "short")])
def test_postgres_needs_the_right_key_at_start_up(used, monkeypatch, key, message):
    monkeypatch.delenv("CHECKREIN_MASTER_KEY")
    if key is not None:
        monkeypatch.setenv("CHECKREIN_MASTER_KEY", key)
    with pytest.raises(StoreError, match=message):
        Store()


@postgres_only
def test_the_key_is_checked_later_if_the_server_is_down_at_start_up(used, postgres, monkeypatch):
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", "k" * 64)
    postgres.stop()
    try:
        late = Store()
    finally:
        postgres.start()
    with pytest.raises(StoreError, match="does not match"):
        late.audit.append({})
    assert used.audit.verify() == 1


def test_a_wrong_key_migrates_nothing(used, sql, monkeypatch):
    sql("UPDATE alembic_version SET version_num = '0001'")
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", "k" * 64)
    monkeypatch.setattr(migrations, "upgrade", lambda connection: pytest.fail("it migrated"))
    with pytest.raises(StoreError, match="does not match"):
        Store().audit.append({})


@pytest.mark.parametrize("use", [*USES, pytest.param(lambda store: store.audit.prune(0), id="prune")])
def test_without_create_nothing_makes_a_store(state, use):
    with pytest.raises(StoreError, match="no store at"):
        use(Store(create=False))


ADD = Statement(schema.properties.insert())
FIND = select(schema.properties.c.value).where(schema.properties.c.name == bindparam("name"))
WAYS = [
    pytest.param(lambda session, text: session.change(ADD, name=text, value=""), id="change"),
    pytest.param(lambda session, text: session.rows(Statement(FIND), name=text), id="rows"),
    pytest.param(lambda session, text: session.connection.scalar(FIND, {"name": text}), id="connection"),
]


@pytest.mark.parametrize("way", WAYS)
def test_text_that_either_database_cannot_hold_is_refused_by_both(store, way):
    for text in ("marker\0", "marker\ud800", "\udfffmarker"):
        with pytest.raises(UsageError, match="`name`: it has a NUL character or a lone surrogate") as caught:
            store.write(lambda session, text=text: way(session, text))
        assert "marker" not in str(caught.value)
    assert store.write(lambda session: way(session, "送金 😀 %s '\x01")) in (1, [], None)


@postgres_only
def test_a_transaction_that_was_undone_does_not_pass_for_committed(used):
    def work(session):
        used.audit.append({})
        with suppress(Exception):
            session.change(ADD, name="key_fingerprint", value="taken")

    with pytest.raises(StoreError, match="aborted"):
        used.write(work)
    assert used.audit.verify() == 1


def test_a_connection_that_an_interrupt_closed_is_opened_again(used):
    used.read(lambda session: session.connection.invalidate())
    used.audit.append({})
    assert used.audit.verify() == 2


@sqlite_only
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
@sqlite_only
def test_reading_creates_no_store(store, read, files):
    if files is not None:
        store.backend.folder.mkdir()
        for name in files:
            (store.backend.folder / name).touch()
    with pytest.raises(StoreError, match="no store at"):
        read(store)
    store.close()
    assert (os.listdir(store.backend.folder) if store.backend.folder.exists() else None) == files


def test_the_migrations_build_the_declared_schema(used):
    scripts = ScriptDirectory(Path(migrations.__file__).parent)
    assert [script.revision for script in scripts.walk_revisions()][::-1] == schema.REVISIONS
    for module in pkgutil.iter_modules(checkrein.store.__path__):
        import_module(f"checkrein.store.{module.name}")

    def compare(session):
        context = MigrationContext.configure(session.connection, opts={"compare_server_default": True})
        assert compare_metadata(context, schema.metadata) == []
        for table in schema.metadata.tables.values():  # Alembic leaves primary keys out
            key = inspect(session.connection).get_pk_constraint(table.name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()

    used.read(compare)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("UPDATE alembic_version SET version_num = '9999'", "newer version"),
        ("DROP TABLE alembic_version", "not a Checkrein store"),
        ("DROP TABLE audit", "no such table|does not exist"),
        ("DELETE FROM properties", "does not match"),
    ],
)
def test_a_store_that_is_not_as_expected_is_refused(used, sql, use, script, message):
    sql(script)
    with pytest.raises(StoreError, match=message):
        use(used)


@pytest.mark.parametrize("use", USES)
@sqlite_only
def test_a_damaged_file_is_refused_and_left_alone(used, use):
    file = used.backend.folder / "checkrein.db"
    file.write_text("not a database " * 100)
    with pytest.raises(StoreError, match="damaged"):
        use(used)
    assert file.read_text() == "not a database " * 100


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(("key", "message"), [(None, "missing"), ("k" * 64, "does not match"), ("", "short")])
@sqlite_only
def test_a_wrong_or_missing_key_never_forks_the_chain(used, use, key, message):
    file = used.backend.folder / "master.key"
    right = file.read_text()
    file.unlink()
    if key is not None:
        file.write_text(key)
    with pytest.raises(StoreError, match=message):
        use(used)
    assert (file.read_text() if file.exists() else None) == key
    file.write_text(right)
    assert used.audit.verify() == 1


@sqlite_only
def test_a_key_file_saved_by_an_editor_still_fits(used):
    file = used.backend.folder / "master.key"
    file.write_text(f"{file.read_text()}\n", encoding="utf-8-sig", newline="\r\n")
    assert used.audit.verify() == 1


@sqlite_only
def test_the_key_can_move_to_the_environment(used, monkeypatch):
    file = used.backend.folder / "master.key"
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", "k" * 32)
    with pytest.raises(StoreError, match="CHECKREIN_MASTER_KEY does not match"):
        used.audit.verify()
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", file.read_text())
    file.unlink()
    assert used.audit.verify() == 1


@sqlite_only
def test_a_key_from_the_environment_is_checked_and_never_saved(store, monkeypatch):
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", "")
    with pytest.raises(StoreError, match="too short"):
        store.audit.append({})
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", "marker" * 6)
    store.audit.append({})
    store.close()
    assert os.listdir(store.backend.folder) == ["checkrein.db"]
    assert b"marker" not in (store.backend.folder / "checkrein.db").read_bytes()


def test_each_purpose_has_its_own_key():
    keys = Keys(b"k" * 32, source="a test")
    assert keys.audit_chain(b"text") == hmac.digest(keys.derive(b"audit-chain"), b"text", "sha256")
    assert keys.content_hash(b"text") == hmac.digest(keys.derive(b"content-hash"), b"text", "sha256")
    assert keys.audit_signing.private_bytes_raw() == keys.derive(b"audit-signing")
    assert (
        len({keys.derive(b"audit-chain"), keys.derive(b"content-hash"), bytes.fromhex(keys.fingerprint)}) == 3
    )


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("folder_exists", [False, True])
@sqlite_only
def test_only_the_owner_can_read_the_state(store, python, folder_exists):
    if folder_exists:
        store.backend.folder.mkdir(mode=0o755)
    python("import os; os.umask(0); store.audit.append({}); os._exit(0)")
    assert mode(store.backend.folder) == 0o700
    assert {file.name: mode(file) for file in store.backend.folder.iterdir()} == dict.fromkeys(
        ["checkrein.db", "checkrein.db-shm", "checkrein.db-wal", "master.key"], 0o600
    )


@sqlite_only
def test_restored_files_are_tightened_and_a_shared_folder_is_not(used):
    for path in (used.backend.folder, *used.backend.folder.iterdir()):
        path.chmod(0o755)
    used.audit.append({})
    assert {mode(file) for file in used.backend.folder.iterdir()} == {0o600}
    assert mode(used.backend.folder) == 0o755
