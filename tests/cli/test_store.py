import os
import shutil
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from checkrein.spec.retention import Retention
from checkrein.store import Store, retention, runs
from checkrein.store.pruning import Pruning
from checkrein.store.vault import Vault

on_sqlite = pytest.mark.parametrize("state", ["sqlite"], indirect=True)


@pytest.fixture
def store(state):
    """Open and in use, with a secret and a run that has long been idle."""

    def add_run(session):
        runs.create(session, runs.RunRow("run", "acme", None, None, "[]", 0, 0, 0, 0, 0))
        runs.append(session, "run", 0, b"entry", "[]", 0)

    with closing(Store(state)) as store:
        Vault(store).set("mail", "marker")
        store.write(add_run)
        assert is_full(store)
        yield store


def is_full(store):
    return store.write(lambda session: retention.over_quota(session, Retention(quota_bytes=9), "acme", 0))


def check_restored(state):
    with closing(Store(state, create=False)) as store:
        assert (Vault(store).values(), store.audit.verify()) == (["marker"], 1)
        assert store.read(lambda session: runs.read(session, "run", 0, 1)) == [b"entry"]
        assert is_full(store)
        retention.delete_run(store, "run", by="ana")
        assert (is_full(store), store.audit.verify()) == (False, 2)


def test_prune_needs_a_spec_and_its_turn(cli, store):
    assert "--spec" in cli("store", "prune").err
    Path("checkrein.yaml").write_text("version: 1")
    other = Pruning(store, Retention(), time.time)
    assert other.begin(only_if_due=False)
    assert "Another process" in cli("store", "prune").err
    other.run(lambda: False)
    assert cli("store", "prune", "--json").json["idle_runs"] == 0


def test_prune_says_what_it_removed(cli, store):
    Path("checkrein.yaml").write_text("version: 1")
    assert "1  idle runs" in cli("store", "prune").out


@on_sqlite
def test_a_sqlite_backup_restores_with_the_key(cli, store, state):
    assert cli("store", "backup", "backup.db").status == 0
    Vault(store).set("later", "not in the backup")
    assert (os.listdir(), Path("backup.db").stat().st_mode & 0o777) == (["backup.db"], 0o600)
    os.mkdir("restored", 0o700)
    shutil.copy("backup.db", "restored/checkrein.db")
    assert "master key" in cli("secrets", "list", "--state", "restored").err
    shutil.copy(Path(state, "master.key"), "restored")
    check_restored("restored")


@on_sqlite
def test_a_backup_takes_the_workflows_too_or_nothing(cli, store, state):
    Path(state, "workflows.db").write_text("not a database" * 100)
    assert "workflows.db cannot be backed up" in cli("store", "backup", "backup.db").err
    Path(state, "workflows.db").write_text("")
    Path("taken.workflows.db").touch()
    assert "taken.workflows.db exists already" in cli("store", "backup", "taken.db").err
    assert os.listdir() == ["taken.workflows.db"]
    assert "backup.db and backup.workflows.db" in cli("store", "backup", "backup.db").out
    assert Path("backup.workflows.db").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("state", ["postgresql"], indirect=True)
def test_a_postgresql_dump_restores(cli, store, state, postgres):
    assert "pg_dump" in cli("store", "backup", "backup.db").err
    restored = postgres.new_database()
    subprocess.run(["pg_dump", "--format=custom", "--file=backup.dump", state], check=True)
    Vault(store).set("later", "not in the backup")
    subprocess.run(
        ["pg_restore", "--no-owner", "--single-transaction", f"--dbname={restored}", "backup.dump"],
        check=True,
    )
    check_restored(restored)


@on_sqlite
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["taken"], "exists already"),
        (["absent/backup.db"], "no folder"),
        (["backup.db", "--state", "absent"], "no store"),
        (["backup.db", "--state", "damaged"], "cannot be backed up"),
    ],
)
def test_a_backup_that_fails_leaves_nothing(cli, store, arguments, message):
    Path("taken").write_text("mine")
    os.mkdir("damaged")
    Path("damaged/checkrein.db").write_text("not a database" * 100)
    result = cli("store", "backup", *arguments)
    assert (result.status, message in result.err) == (2, True)
    assert (sorted(os.listdir()), Path("taken").read_text()) == (["damaged", "taken"], "mine")


@on_sqlite
def test_a_key_file_is_replaced_and_no_key_is_printed(cli, store, monkeypatch):
    file = store.backend.key_file
    keys = [file.read_text().strip()]
    monkeypatch.setenv("CHECKREIN_NEW_MASTER_KEY", "n" * 64)
    refused = cli("store", "replace-key")
    assert (refused.status, "Unset" in refused.err, file.read_text().strip()) == (2, True, keys[0])
    monkeypatch.delenv("CHECKREIN_NEW_MASTER_KEY")
    done = cli("store", "replace-key")
    keys.append(file.read_text().strip())
    assert (done.status, "master.key.retired-" in done.out) == (0, True)
    assert not any(key in done.out + done.err for key in keys)
    again = cli("store", "replace-key", "--distrust-memory", "--json").json
    assert (again["key_file"], again["unreadable"]) == (str(file), 0)
    assert Path(again["retired_key_file"]).read_text().strip() == keys[1] != keys[0]
    assert cli("audit", "list").out.count("replaced") == 2
    assert cli("audit", "verify").status == 0


def test_replacing_a_key_makes_no_store(cli, state):
    done = cli("store", "replace-key")
    assert (done.status, "no store" in done.err) == (2, True)
