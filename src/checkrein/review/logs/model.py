"""What the readers make of a log."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime

from checkrein.core.values import as_data
from checkrein.model.wire.items import Call, Definition, Item
from checkrein.review.json_file import JsonValue

USER_IDS = ("user_id", "userId", "user", "safety_identifier", "metadata.user_id")


@dataclass(frozen=True, slots=True)
class LogItem:
    """One item of a conversation, and where the file has it."""

    item: Item
    node: JsonValue


@dataclass(slots=True)
class Conversation:
    """One run. `principal` is the user that it was for."""

    entries: list[LogItem] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    principal: str | None = None


@dataclass(slots=True)
class Exchange:
    """A request to a model, and its answer. `follows` names a history that the provider keeps."""

    request: list[LogItem] = field(default_factory=list)
    response: list[LogItem] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    id: str | None = None
    follows: str | None = None


@dataclass(frozen=True, slots=True)
class ToolRun:
    """A tool's execution, as a tracer saw it. `call.arguments` is None if they were not recorded."""

    call: Call
    result: list[Item]
    node: JsonValue


@dataclass(slots=True)
class Trace:
    """Steps that belong to one run, in order, and the records that they were read from.

    One that `is_whole` is a conversation of its own. Any other may continue an earlier trace.
    """

    steps: list[Exchange | ToolRun]
    records: list[JsonValue]
    principal: str | None = None
    start: float | None = None
    is_whole: bool = False


def signature(call: Call) -> tuple[str, str]:
    """What a call asks for, however its arguments were written down."""
    return call.tool, canonical(call.arguments or {})


def canonical(value: object) -> str:
    data = as_data(value)
    return data.strip() if isinstance(data, str) else json.dumps(data, sort_keys=True)


def time_of(node: JsonValue, *paths: str) -> float | None:
    """A time to sort by: an ISO date, or a number in whatever unit the log uses throughout."""
    value = found.value if (found := node.first(*paths)) else None
    try:
        if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
            moment = datetime.fromisoformat(value)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return float(value) if isinstance(value, str | int | float) else None
    except (ValueError, OverflowError):
        return None
