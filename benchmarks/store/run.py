"""Time appending to the audit log and verifying it, on SQLite and, if it is installed, PostgreSQL."""

import argparse
import os
import resource
import secrets
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from timeit import repeat

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.figures import Figure
from benchmarks.store.server import PostgresServer, find_postgres
from benchmarks.tables import print_table
from checkrein.store import Store

ENTRY = {"type": "decision", "run": "r" * 32, "tool": "send", "verdict": "allow", "spec": "s" * 71}
BATCH = 1000


def stores() -> Iterator[tuple[str, str]]:
    with TemporaryDirectory() as folder:
        yield "SQLite", folder
    if not find_postgres():
        print("PostgreSQL is not installed, so it is not measured.")
        return
    with TemporaryDirectory() as folder:
        server = PostgresServer(folder)
        try:
            yield "PostgreSQL", server.new_database()
        finally:
            server.stop()


def verify(state: str) -> tuple[int, float, float]:
    """Records, seconds and peak megabytes. It runs in a new process, so that the peak is its own."""
    with closing(Store(state)) as store:
        start = perf_counter()
        records = store.audit.verify()
        seconds = perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return records, seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def measure(name: str, state: str, sizes: list[int]) -> Iterator[list[str]]:
    def append() -> None:
        store.audit.append(ENTRY, content=b"x" * 100)

    records = 0
    with closing(Store(state)) as store:
        for size in sorted(sizes):
            for _ in range((size - records) // BATCH - 1):
                store.write(lambda session: [append() for _ in range(BATCH)])
            lone = median(repeat(append, number=1, repeat=BATCH))
            store.audit.chain_queued()
            with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
                records, seconds, peak = pool.submit(verify, state).result()
            size = f"{name}, {records:,} records"
            Figure("Audit: append", "Python", size, lone * 1e6, "µs").note()
            Figure(
                "Audit: verify", "Python", size, seconds, "s", None, "≤ 15" if records >= 10**6 else ""
            ).note()
            yield [f"{records:,}", f"{lone * 1e6:.0f}", f"{seconds:.2f}", f"{peak:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[10_000, 1_000_000], help="lengths of log")
    parser.add_argument("--postgres-records", type=int, nargs="+", help="other lengths for PostgreSQL")
    chosen = parser.parse_args()
    sizes = {"SQLite": chosen.records, "PostgreSQL": chosen.postgres_records or chosen.records}
    os.environ["CHECKREIN_MASTER_KEY"] = secrets.token_hex(32)
    with closing(stores()) as each:
        rows = [[name, *row] for name, state in each for row in measure(name, state, sizes[name])]
    print_table(["store", "records", "append µs", "verify s", "verify peak MB"], rows)


if __name__ == "__main__":
    main()
