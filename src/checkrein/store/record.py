"""An audit record's stored form: one JSON object."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import orjson

from checkrein.store.chain import BrokenChain, Mac
from checkrein.store.clock import Clock

_OWNER = re.compile(r"^[0-9a-f]{24}\.(?=.)")


def short_run_id(run: str) -> str:
    """A run's id as its client knows it, without the server's prefix that keeps owners apart."""
    return _OWNER.sub("", run)


def time_text(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat("T", "microseconds")


class PendingRecord:
    """An audit record that is not written yet. Its time and fields are fixed when it is made."""

    __slots__ = ("_content", "_undated", "after", "body")

    def __init__(self, entry: Mapping[str, Any], content: bytes | None, clock: Clock) -> None:
        fields = {name: value for name, value in entry.items() if value is not None}
        self._undated = None if clock.is_known else (fields, clock, time.monotonic())
        fields["time"] = datetime.fromtimestamp(clock.now(), UTC)
        self.body = _encode(fields)
        self._content = content
        self.after: int | None = None  # once it is sent: a number that its place in the chain comes after

    @property
    def size(self) -> int:
        return len(self.body) + len(self._content or b"")

    def complete(self, keyed: Mac) -> None:
        """Add what needs the store to have been open: its time, and the content's keyed hash for the content."""
        if self._undated:
            (fields, clock, made), self._undated = self._undated, None
            then = clock.now() - (time.monotonic() - made)
            self.body = _encode(fields | {"time": datetime.fromtimestamp(then, UTC)})
        if self._content is not None:
            digest = keyed(self._content).hex().encode()
            self.body = b'%b,"args_hash":"%b"}' % (self.body[:-1], digest)
            self._content = None


def _encode(fields: dict[str, Any]) -> bytes:
    try:
        return orjson.dumps(fields)
    except orjson.JSONEncodeError:
        # orjson refuses lone surrogates, and a call by a principal whose name holds one is still recorded.
        return json.dumps(
            fields | {"time": fields["time"].isoformat()}, separators=(",", ":"), default=asdict
        ).encode()


def read_record(seq: int, body: bytes) -> dict[str, Any]:
    try:
        record = {"seq": seq, **json.loads(body)}
    except (ValueError, TypeError, RecursionError):
        raise BrokenChain(seq, "it is not a JSON object") from None
    record["seq"] = seq  # whatever the body says
    return record


def switch_target(record: Mapping[str, Any]) -> str | None:
    """What a switch record stopped or resumed, such as `agent billing` or `everything`. None for other records."""
    if record.get("type") != "switch":
        return None
    named = (f"{kind} {record[kind]}" for kind in ("tool", "agent", "tenant") if kind in record)
    return "everything" if record.get("everything") else next(named, None)


def time_of(record: dict[str, Any]) -> float:
    try:
        return datetime.fromisoformat(record["time"]).timestamp()
    except (KeyError, ValueError, TypeError):
        raise BrokenChain(record["seq"], "it has no readable time") from None
