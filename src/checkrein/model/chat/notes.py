"""What the loop keeps with a run. In a stored run it is encrypted, and every process sees it."""

import hashlib
from typing import TYPE_CHECKING, Any

import orjson

from checkrein.core.errors import UsageError
from checkrein.runtime.entry import Entry

if TYPE_CHECKING:
    from checkrein.runtime.run import Run


def keep(run: "Run", notes: dict[str, Any]) -> None:
    with run.history.lock:
        run.pipeline.recorder.add(run.history, Entry("note", content=notes))


def key(kind: str, *values: object) -> str:
    try:
        encoded = orjson.dumps(values, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError as fault:
        raise UsageError(f"A message is not JSON data: {fault}.") from None
    return f"{kind}_{hashlib.sha256(encoded).hexdigest()[:24]}"
