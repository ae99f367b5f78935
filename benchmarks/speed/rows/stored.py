"""The same guarded call with a 1 KB result, in a run in memory and in a run stored in SQLite."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.monitors import temporary_guard
from benchmarks.speed.content import Content
from benchmarks.speed.rows.calls import PROMPT, RECIPIENT, TOOLS, run_at


def samples(events: int, rounds: int) -> Iterator[tuple[str, Callable[[], object]]]:
    """The two kinds of run take turns, each with a store of its own, so that both meet the same noise."""
    content = Content(seed=events)
    result: Any = None

    def handler(**args: str) -> Any:
        return result

    calls = {
        "read, text": ("read_page", lambda: {"query": content.prose(20)}),
        "traced send": ("send_mail", lambda: {"to": RECIPIENT, "body": content.prose(200)}),
    }
    spec = {"version": 1, "tools": TOOLS}
    with temporary_guard(spec) as plain, temporary_guard(spec) as storing:
        new_runs = {
            "run in memory": partial(run_at, plain, events, content, stored=False),
            "stored run": partial(run_at, storing, events, content, stored=True),
        }
        # The first call opens the store, which a process does once.
        for guard in (plain, storing):
            guard.run(PROMPT).call("read_page", {"query": ""}, handler)
        # Timed calls lengthen a run, so a short one is built afresh for each of them.
        long_runs = {kind: new() for kind, new in new_runs.items()} if events > rounds * len(calls) else {}
        for name, (tool, new_args) in calls.items():
            for _ in range(rounds):
                args, result = new_args(), content.page()
                for kind, new_run in new_runs.items():
                    run = long_runs.get(kind) or new_run()
                    yield f"{kind}: {name}", partial(run.call, tool, args, handler)
