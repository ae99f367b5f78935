"""`restarts.py LEDGER DIE_AT...` runs payer.py in one new process after another, and imports only once."""

import multiprocessing
import runpy
import sys
from pathlib import Path

import alembic.command  # noqa: F401
import psycopg  # noqa: F401

import checkrein.workflows  # noqa: F401

ledger, *points = sys.argv[1:]
for point in points:
    sys.argv[1:] = [ledger, point]
    payer = str(Path(__file__).with_name("payer.py"))
    process = multiprocessing.get_context("fork").Process(target=runpy.run_path, args=(payer,), daemon=True)
    process.start()
    process.join(30)
    print(point, process.exitcode, *Path(ledger).read_text().split(), flush=True)
    process.kill()
