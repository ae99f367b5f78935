import base64
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psycopg

MARKER = "zq-marker-7731"
RESTARTS = Path(__file__).with_name("restarts.py")


def stored(state):
    """The files of the state folder, or of the PostgreSQL database."""
    if not state.startswith("postgresql"):
        assert os.stat(Path(state, "workflows.db")).st_mode & 0o077 == 0
        return b"".join(file.read_bytes() for file in Path(state).rglob("*") if file.is_file())
    with psycopg.connect(state, autocommit=True) as connection:
        connection.execute("CHECKPOINT")
        (folder,) = connection.execute(
            "SELECT current_setting('data_directory') || '/base/' || oid"
            " FROM pg_database WHERE datname = current_database()"
        ).fetchone()
    return b"".join(file.read_bytes() for file in Path(folder).iterdir())


def test_a_workflow_killed_at_each_point_pays_once_and_stores_no_content(state, tmp_path):
    ledger = tmp_path / "ledger"
    ledger.touch()
    first, second = f"{MARKER}-1", f"{MARKER}-2"
    points = ["approval", "after_payment", "in_payment", "input", "never"]
    done = subprocess.run(
        [sys.executable, RESTARTS, ledger, *points], capture_output=True, text=True, check=True
    )
    killed = -signal.SIGKILL
    assert done.stdout.splitlines() == [
        f"approval {killed}",
        f"after_payment {killed} {first}",
        f"in_payment {killed} {first} {second}",
        f"input {killed} {first} {second}",
        f"ValueError receipt {first} uncertain {MARKER}",
        f"never 0 {first} {second}",
    ], done.stderr
    assert MARKER not in done.stderr

    raw = stored(state)
    assert b"step:settle" in raw
    decoded = [
        base64.b64decode(text[: len(text) // 4 * 4]) for text in re.findall(rb"[A-Za-z0-9+/]{24,}", raw)
    ]
    assert MARKER.encode() not in b"".join([raw, *decoded])
