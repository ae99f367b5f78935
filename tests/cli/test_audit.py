import sqlite3
from contextlib import closing

import pytest

from checkrein import Denied, Guard


@pytest.fixture
def state(tmp_path):
    """Two runs: an allowed call with its outcome, then a denial."""
    with closing(Guard.load({"version": 1, "tools": {"ping": {"effect": "read"}}}, state=tmp_path)) as guard:
        guard.run("Ping").call("ping", {}, lambda: "pong")
        with pytest.raises(Denied):
            guard.run("Ping").call("wipe\x1b[2J", {}, lambda: None)
    return tmp_path


def rewrite_second_record(state, body):
    (file,) = (path for path in state.iterdir() if path.read_bytes().startswith(b"SQLite"))
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE audit SET body = ? WHERE seq = 2", (body,))


def test_list_filters(cli, state):
    def numbers(*options):
        return [record["seq"] for record in cli("audit", "list", "--state", state, "--json", *options).json]

    first_run = cli("audit", "list", "--state", state, "--json").json[0]["run"]
    assert (numbers(), numbers("--limit", 2), numbers("--run", first_run)) == ([1, 2, 3], [2, 3], [1, 2])


def test_list_as_text(cli, state, monkeypatch):
    monkeypatch.setenv("CHECKREIN_STATE", str(state))
    lines = cli("audit", "list").out.splitlines()
    assert [line.split()[3:5] for line in lines] == [
        ["decision", "allow"],
        ["outcome", "ok"],
        ["decision", "deny"],
    ]
    assert all(map(str.isprintable, lines))
    assert cli("audit", "list", "--run", "absent").out == "No records.\n"


def test_verify_names_the_first_bad_record(cli, state):
    intact = cli("audit", "verify", "--state", state)
    assert (intact.status, intact.out) == (0, "The chain of 3 records is intact.\n")
    rewrite_second_record(state, b'{"type": "outcome"}')
    broken = cli("audit", "verify", "--state", state, "--json")
    assert (broken.status, broken.json["intact"], broken.json["broken_at"]) == (1, False, 2)


@pytest.mark.parametrize(("body", "status"), [(b"junk", 1), (b'{"reasons": [5]}', 0), (b'{"reasons": 5}', 0)])
def test_list_survives_an_edited_record(cli, state, body, status):
    rewrite_second_record(state, body)
    assert cli("audit", "list", "--state", state).status == status
