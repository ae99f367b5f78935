import asyncio
import threading

import pytest

from checkrein import Guard, UsageError
from checkrein.core.errors import ToolTimeout

HANG = object()


@pytest.fixture(params=["sync", "async"])
def play(request):
    """Call a tool that does one of `steps` at each attempt. Gives what came of it, and the arguments seen."""
    over = threading.Event()

    def call(steps, **manifest):
        guard, seen = Guard.load({"tools": {"tool": {"effect": "read", **manifest}}}), []

        def step(items):
            seen.append(list(items))
            items.append("changed")
            if isinstance(action := steps[len(seen) - 1], type):
                raise action
            return action

        def handler(items):
            return over.wait() if (action := step(items)) is HANG else action

        async def async_handler(items):
            return await asyncio.Event().wait() if (action := step(items)) is HANG else action

        run = guard.run("Go")
        try:
            if request.param == "sync":
                result = run.call("tool", {"items": [1]}, handler)
            else:
                result = asyncio.run(run.acall("tool", {"items": [1]}, async_handler))
        except Exception as error:  # noqa: BLE001
            result = type(error)
        outcomes = [record["outcome"] for record in guard.store.audit.records() if "outcome" in record]
        return result, outcomes, seen

    yield call
    over.set()


SAFE_WRITE = {"effect": "write", "idempotent": True}


@pytest.mark.parametrize(
    ("manifest", "steps", "result", "outcome"),
    [
        ({"retries": 2}, [OSError, OSError, "done"], "done", "ok"),
        ({"retries": 1}, [OSError, KeyError], KeyError, "error"),
        ({"retries": 3}, [UsageError], UsageError, "error"),
        ({"timeout": 30}, ["done"], "done", "ok"),
        ({"timeout": 30}, [TimeoutError], TimeoutError, "error"),
        ({"timeout": 0.2}, [HANG], ToolTimeout, "uncertain"),
        ({"timeout": 0.2, "retries": 1}, [HANG, "done"], "done", "ok"),
        ({"timeout": 0.2, "retries": 1}, [HANG, OSError], OSError, "error"),
        ({"timeout": 0.2, "retries": 1, **SAFE_WRITE}, [HANG, OSError], ToolTimeout, "uncertain"),
    ],
)
def test_each_attempt_gets_the_checked_arguments(play, manifest, steps, result, outcome):
    assert play(steps, **manifest) == (result, [outcome], [[1]] * len(steps))
