"""An audit record's stored form: one JSON object."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import orjson

from checkrein.store.chain import BrokenChain, Mac


def now() -> str:
    return datetime.now(UTC).isoformat("T", "microseconds")


class PendingRecord:
    """An audit record that is not written yet. Its time and fields are fixed when it is made."""

    __slots__ = ("_content", "after", "body")

    def __init__(self, entry: Mapping[str, Any], content: bytes | None) -> None:
        fields = {name: value for name, value in entry.items() if value is not None}
        fields["time"] = datetime.now(UTC)
        self.body = _encode(fields)
        self._content = content
        self.after: int | None = None  # once it is sent: a number that its place in the chain comes after

    @property
    def size(self) -> int:
        return len(self.body) + len(self._content or b"")

    def hash_content(self, keyed: Mac) -> None:
        """Put the content's keyed hash in the body, and forget the content."""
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
        return {"seq": seq, **json.loads(body)}
    except (ValueError, TypeError, RecursionError):
        raise BrokenChain(seq, "it is not a JSON object") from None


def time_of(record: dict[str, Any]) -> float:
    try:
        return datetime.fromisoformat(record["time"]).timestamp()
    except (KeyError, ValueError, TypeError):
        raise BrokenChain(record["seq"], "it has no readable time") from None
