"""How long the console takes to serve each page when the audit log holds a million records."""

import statistics
import tempfile
import time
from contextlib import closing
from itertools import cycle

from starlette.testclient import TestClient

from checkrein.server.app import create_app
from checkrein.server.service import Service

BATCHES, BATCH = 100, 10_000
SEARCHES = ("", "?before=500", "?tool=absent", "?principal=first", "?agent=even&verdict=deny")
PAGES = (*(f"activity{search}" for search in SEARCHES), "spend", "tools", "posture", "switch")


def fill(service: Service) -> None:
    """Copies of one real decision, each in a run of its own. No record is both `even` and denied."""
    service.guard.run("Read it", tenant="acme", principal="first").call("fetch", {}, dict)
    record = next(one for one in service.store.audit.records() if one["type"] == "decision")
    del record["seq"]
    record["principal"] = "dana"
    turns = cycle([record | {"agent": "even"}, record | {"agent": "odd", "verdict": "deny"}])

    def add(_: object) -> None:
        for _ in range(BATCH):
            service.store.audit.append(next(turns) | {"run": f"run_{time.monotonic_ns()}"})

    for _ in range(BATCHES):
        service.store.write(add)


def seconds(client: TestClient, page: str) -> float:
    start = time.perf_counter()
    client.get(f"/console/{page}").raise_for_status()
    return time.perf_counter() - start


def main() -> None:
    spec = {"tools": {"fetch": {"effect": "read"}}}
    with tempfile.TemporaryDirectory() as state, closing(Service(spec, state)) as service:
        fill(service)
        start = time.perf_counter()
        service.store.audit.update_index()
        print(f"indexed in {time.perf_counter() - start:.1f} s")
        headers = {"Authorization": f"Bearer {service.tokens.create('viewer')[0]}"}
        client = TestClient(create_app(service), "http://127.0.0.1", headers=headers)
        start = time.perf_counter()
        print(f"first visit: {seconds(client, 'activity') * 1000:.0f} ms")
        while "being verified" in client.get("/console/activity").text:
            time.sleep(0.25)
        print(f"chain verified after {time.perf_counter() - start:.1f} s")
        for page in PAGES:
            print(f"{page}: {statistics.median(seconds(client, page) for _ in range(5)) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
