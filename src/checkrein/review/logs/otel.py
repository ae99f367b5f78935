"""OpenTelemetry's spans and log records, as OTLP JSON or from the console exporters."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from checkrein.model.wire.items import Json
from checkrein.review.json_file import JsonValue
from checkrein.review.logs import genai_attributes
from checkrein.review.logs.model import time_of
from checkrein.review.logs.spans import Span

_BATCHES = (
    (("resourceSpans", "resource_spans"), ("scopeSpans", "scope_spans"), ("spans",)),
    (("resourceLogs", "resource_logs"), ("scopeLogs", "scope_logs"), ("logRecords", "log_records")),
)
_TRACE_IDS = ("context.trace_id", "traceId", "trace_id")
_SPAN_IDS = ("context.span_id", "spanId", "span_id")
_PARENT_IDS = ("parent_id", "parentSpanId", "parent_span_id")
_STARTS = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "timeUnixNano", "observed_timestamp")
_METRICS = ("resourceMetrics", "resource_metrics")


def recognises(record: JsonValue) -> bool:
    keys = record.value.keys()
    if not keys.isdisjoint((*_BATCHES[0][0], *_BATCHES[1][0], *_METRICS)):
        return True
    return "attributes" in keys and bool(record.label(*_TRACE_IDS) and record.label(*_SPAN_IDS))


def read(records: Iterable[JsonValue]) -> Iterator[Span]:
    """A log record is an event of the span that it names, wherever the file has the two."""
    spans: list[JsonValue] = []
    logged: dict[tuple[str | None, str | None], list[JsonValue]] = defaultdict(list)
    for one in (one for record in records for one in _unbatched(record)):
        if not isinstance(one.value, dict):
            raise one.error("A span or log record must be a JSON object.")
        (spans if "name" in one.value else logged[_key(one)]).append(one)
    for node in spans:
        yield _span(node, logged.get(_key(node), []))
    for key in map(_key, spans):
        logged.pop(key, None)
    for (_, id), events in logged.items():
        span = _span(events[0], events)
        if span.kind == "model" and not (id or "").strip("0x"):
            raise events[0].error("The event names no span, so nothing says which request it is part of.")
        yield span


def _unbatched(record: JsonValue) -> list[JsonValue]:
    if record.label(*_TRACE_IDS):
        return [record]
    return [
        one
        for resources, scopes, members in _BATCHES
        for resource in record.members(*resources)
        for scope in resource.members(*scopes)
        for one in scope.members(*members)
    ]


def _key(node: JsonValue) -> tuple[str | None, str | None]:
    return node.label(*_TRACE_IDS), node.label(*_SPAN_IDS)


def _span(node: JsonValue, logged: list[JsonValue]) -> Span:
    attributes = _attributes(node)
    events = [_event(one) for one in (*node.members("events"), *logged)]
    plain = node.holding(node.value | {"attributes": attributes, "events": [one.value for one in events]})
    span = Span(
        plain,
        *_key(node),
        node.label(*_PARENT_IDS),
        time_of(node, *_STARTS),
        name=(node.label("name") or "").removeprefix("execute_tool ") or None,
        failed=node.label("status.code", "status.status_code") in ("2", "ERROR", "STATUS_CODE_ERROR"),
    )
    return genai_attributes.described(span, plain.child("attributes"), events)


def _event(node: JsonValue) -> JsonValue:
    fields = _attributes(node)
    body = found.holding(_plain(found)) if (found := node.first("body")) else None
    for content in (body, node.holding(fields).first("gen_ai.event.content")):
        if content and isinstance(value := content.parsed().value, dict):
            fields = fields | value
    return node.holding({"event.name": node.label("eventName", "event_name", "name"), **fields})


def _attributes(node: JsonValue) -> Json:
    found = node.first("attributes")
    return found.value if found and isinstance(found.value, dict) else _pairs(node.members("attributes"))


def _pairs(pairs: list[JsonValue]) -> Json:
    return {pair.label("key") or "": _plain(value) for pair in pairs if (value := pair.first("value"))}


def _plain(node: JsonValue) -> Any:
    """OTLP wraps each value in an object that names its type, and writes whole numbers as text."""
    if node.value == {}:
        return None
    if not (isinstance(node.value, dict) and len(node.value) == 1):
        return node.value
    ((key, value),) = node.value.items()
    match key.replace("_v", "V"):
        case "arrayValue":
            return [_plain(one) for one in node.child(key).members("values")]
        case "kvlistValue":
            return _pairs(node.child(key).members("values"))
        case "intValue" if isinstance(value, str) and value.removeprefix("-").isdecimal() and len(value) < 21:
            return int(value)
        case "stringValue" | "intValue" | "doubleValue" | "boolValue" | "bytesValue":
            return value
    return node.value
