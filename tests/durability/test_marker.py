"""A marker goes in by every door. It must be in the store only encrypted, and in nothing that is reported."""

import logging
import secrets
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pytest
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider

from checkrein import ApprovalRequired, Denied, explain
from checkrein.cli import main
from checkrein.engine import telemetry
from tests.durability.shop import PROMPT, TOOLS, attempt, shop, valid_records

MARKER = f"marker{secrets.token_hex(8)}"
LONG = f"{MARKER} " * 1000  # longer than a page of either database
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": False}
SPEC = {
    "tools": TOOLS | {"count": {"effect": "read", "schema": SCHEMA}},
    "budgets": {"spend": {"per": "run", "money": 5}},
}


def fail(**args):
    raise ValueError(MARKER)


def plant(guard, id):
    """Returns everything that the application would be tempted to log."""
    run, shown = guard.run(f"{PROMPT} {MARKER}", context=MARKER, id=id, trusted={"account": MARKER}), []

    def refused(tool, args, kind=ApprovalRequired):
        with pytest.raises(kind) as caught:
            run.call(tool, args, dict)
        shown.extend([repr(caught.value), explain(caught.value), repr(guard.approvals.pending())])
        return getattr(caught.value, "approval_id", None)

    run.record(MARKER, role="assistant", metadata={MARKER: MARKER})
    run.call("read", {MARKER: MARKER}, lambda **args: {MARKER: LONG})
    run.call("search", {"query": MARKER}, dict)
    for _ in range(2):
        assert run.call("book", {"seat": MARKER, "run": run.id}, lambda **args: LONG) == LONG
    with pytest.raises(ValueError, match=MARKER):
        run.call("pay", {"order": MARKER}, fail)
    refused("count", {"n": MARKER}, Denied)
    refused("count", {MARKER: 1}, Denied)
    refused("send", {"to": f"{MARKER}x@stranger.example", MARKER: f"https://{MARKER}y.example/"})

    guard.approvals.reject(refused("refund", {"order": MARKER}), by="bo", note=MARKER)
    refused("refund", {"order": MARKER}, Denied)
    guard.approvals.approve(refused("refund", {"order": 2}), by="bo", args={"order": f"{MARKER} edited"})
    guard.approvals.approve(refused("refund", {"order": 2}), by="bo", remember=True)
    assert run.call("refund", {"order": 2}, dict) == {"order": f"{MARKER} edited"}
    guard.approvals.approve(refused("refund", {"order": 3}), by="bo", args={"order": LONG})
    return run, [*shown, repr(run), repr(guard)]


def cells(state):
    """Every value of every table, read with the database's own driver."""
    if "://" in state:
        connection = psycopg.connect(state)
        names = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    else:
        connection = sqlite3.connect(Path(state, "checkrein.db"))
        names = "SELECT name FROM sqlite_master WHERE type = 'table'"
    with closing(connection):
        return {
            table: [
                value if isinstance(value, bytes) else str(value).encode()
                for row in connection.execute(f"SELECT * FROM {table}").fetchall()
                for value in row
            ]
            for (table,) in connection.execute(names).fetchall()
        }


@pytest.fixture
def files(state, request):
    """Reads the bytes on disk, with the write-ahead log and the server's own log."""

    def read():
        if "://" not in state:
            # In a child: closing any handle of the file would drop this process's SQLite locks.
            return subprocess.check_output(["cat", *Path(state).iterdir()])
        with psycopg.connect(state, autocommit=True) as connection:
            connection.execute("CHECKPOINT")
            query = """
                SELECT pg_read_binary_file(folder || '/' || name)
                FROM pg_database, unnest(ARRAY['pg_wal', 'base/' || oid]) folder, pg_ls_dir(folder) name
                WHERE datname = current_database() AND name ~ '^[0-9A-F]+$'
                UNION ALL SELECT pg_read_binary_file('log')
            """
            return b"".join(content for (content,) in connection.execute(query, binary=True))

    return read


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(arguments)
        printed = "".join(capsys.readouterr())
        assert exit.value.code == 0, printed
        return printed

    return run


@pytest.mark.parametrize("id", [None, "stored"])
def test_the_marker_is_in_no_file_table_log_or_span(state, id, files, cli, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, logger="sqlalchemy.engine")
    exporter, provider = InMemoryLogRecordExporter(), LoggerProvider(shutdown_on_exit=False)
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    monkeypatch.setattr(telemetry, "_logger", lambda api: provider.get_logger("checkrein"))

    with shop(**SPEC) as guard:
        with TracerProvider().get_tracer("agent").start_as_current_span("turn") as span:
            run, shown = plant(guard, id)
            guard.secrets.set("token", MARKER)
            guard.secrets.rotate()
        commands = ["audit list", "audit export", "runs list", "secrets list"]
        places = {
            "files": files(),
            "tables": b"\n".join(value for values in cells(state).values() for value in values),
            "logs": caplog.text.encode(),
            "events": "".join(event.to_json() for event in exporter.get_finished_logs()).encode(),
            "span": span.to_json().encode(),
            "errors": "\n".join(shown).encode(),
            "commands": "".join(cli(*command.split()) for command in commands).encode(),
        }
    for form in (MARKER, MARKER.encode().hex()):
        assert [place for place, content in places.items() if form.encode() in content] == []
    # The search can find what is there.
    assert all(run.id.encode() in places[place] for place in ("files", "tables", "events", "commands"))


def test_deleting_a_run_leaves_not_even_its_ciphertext(state, files, cli):
    def sealed():
        found = cells(state)
        return {
            table: [value[:28] for value in found[table] if value.startswith(b"\x01")]
            for table in ("run_entries", "approvals", "idempotency_keys")
        }

    with shop(**SPEC) as guard:
        run, _ = plant(guard, "stored")
        before, on_disk, records = sealed(), files(), valid_records(guard)
        assert all(values and all(value in on_disk for value in values) for values in before.values())
        assert MARKER in cli("runs", "show", "stored", "--content")

        cli("runs", "delete", "stored")

        assert sealed() == {table: [] for table in before}
        if "://" not in state:  # a server keeps old row versions until it reuses their space
            on_disk = files()
            assert [value for values in before.values() for value in values if value in on_disk] == []
        assert MARKER not in cli("runs", "show", "stored", "--content")
        assert guard.approvals.pending() == []
        assert attempt(run, "book", {"seat": MARKER, "run": "stored"}) == "idempotency.duplicate"
        assert valid_records(guard)[: len(records)] == records


def test_deleting_a_run_erases_what_its_unnamed_children_stored(state, cli):
    """`runs list` does not show a child in memory, and no record ties its made-up id to its parent."""
    with shop() as guard:
        child = guard.run(PROMPT, parent=guard.run(PROMPT, id="stored"))
        child.call("book", {"seat": 1}, lambda seat: MARKER)
        assert attempt(child, "refund", {"order": MARKER}) == "approval.required"

        cli("runs", "delete", "stored")

        left = [request.args for request in guard.approvals.pending()]
        with suppress(Denied):
            left.append(guard.run(PROMPT).call("book", {"seat": 1}, dict))
    assert left == []
