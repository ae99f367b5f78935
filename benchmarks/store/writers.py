"""How calls on PostgreSQL scale with the number of writers, beside plain inserts, at 2 ms a commit."""

import argparse
import os
import secrets
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Barrier
from time import perf_counter

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.figures import Figure
from benchmarks.store.server import PostgresServer, find_postgres
from benchmarks.tables import print_table
from checkrein import Guard

# Every flush of the write-ahead log first waits 2 ms, as for a network disk or a synchronous standby.
SLOW_COMMITS = "-c fsync=on -c commit_delay=2000 -c commit_siblings=0"
WRITERS = 8
TOOLS = {
    "look": {"effect": "read"},
    "pay": {"effect": "spend", "targets": {}, "idempotency": {}, "limits": [{"calls": 10**9, "per": "run"}]},
}
Act = Callable[[int], object]


def insert(url: str) -> Act:
    import psycopg

    connection = psycopg.connect(url, autocommit=True)
    return lambda number: connection.execute("INSERT INTO plain VALUES (%s)", [f"{number:300}"])


def call(guard: Guard, tool: str, *, stored: bool) -> Act:
    run = guard.run("Look it up and pay.", id=secrets.token_hex(8) if stored else None)
    return lambda number: run.call(tool, {"order": number}, lambda order: "Done.")


CALLS = {
    "run in memory": partial(call, tool="look", stored=False),
    "stored run": partial(call, tool="look", stored=True),
    "stored run, a limit and a key": partial(call, tool="pay", stored=True),
}


def rate(act: Act, start: Barrier, seconds: float) -> float:
    numbers, done = count(), 0
    act(next(numbers))
    start.wait()
    end = perf_counter() + seconds
    while perf_counter() < end:
        act(next(numbers))
        done += 1
    return done / seconds


def write(url: str, what: str, threads: int, start: Barrier, seconds: float) -> float:
    with closing(Guard.load({"version": 1, "tools": TOOLS}, state=url)) as guard:
        acts = [CALLS[what](guard) if what in CALLS else insert(url) for _ in range(threads)]
        with ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(partial(rate, start=start, seconds=seconds), acts))


def measure(url: str, seconds: float) -> list[list[str]]:
    def together(what: str, processes: int, threads: int) -> float:
        start = manager.Barrier(processes * threads)
        jobs = [pool.submit(write, url, what, threads, start, seconds) for _ in range(processes)]
        return sum(job.result() for job in jobs)

    rows = []
    write(url, "stored run", 1, Barrier(1), 0.01)  # creates the store, and loads what the forks need
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE TABLE plain (body text)")
    fork = get_context("fork")
    with fork.Manager() as manager, ProcessPoolExecutor(WRITERS, fork) as pool:
        for what in ("plain inserts", *CALLS):
            one = together(what, 1, 1)
            many = {"processes": together(what, WRITERS, 1), "threads": together(what, 1, WRITERS)}
            for kind, total in many.items():
                target = "≥ 4" if what in CALLS else ""
                Figure(
                    f"Store: {WRITERS} {kind} against one", "Python", what, total / one, "×", None, target
                ).note()
            rows.append(
                [what, f"{one:.0f}", *(f"{total:.0f} ({total / one:.1f}×)" for total in many.values())]
            )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="the length of each measurement")
    seconds = parser.parse_args().seconds
    if not find_postgres():
        print("PostgreSQL is not installed, so it is not measured.")
        return
    os.environ["CHECKREIN_MASTER_KEY"] = secrets.token_hex(32)
    with TemporaryDirectory() as folder:
        server = PostgresServer(folder, SLOW_COMMITS)
        try:
            rows = measure(server.new_database(), seconds)
        finally:
            server.stop()
    print_table(["a second", "one writer", f"{WRITERS} processes", f"{WRITERS} threads"], rows)


if __name__ == "__main__":
    main()
