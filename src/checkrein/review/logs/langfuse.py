"""Langfuse's traces with their observations, or observations on their own."""

from collections.abc import Iterator

from checkrein.review.json_file import JsonValue
from checkrein.review.logs import genai_attributes
from checkrein.review.logs.model import time_of
from checkrein.review.logs.spans import Kind, Span

_KINDS: dict[str, Kind] = {"GENERATION": "model", "TOOL": "tool"}
_TRACE_KEYS = ("observations", "htmlPath", "html_path", "bookmarked")


def recognises(record: JsonValue) -> bool:
    keys = record.value.keys()
    is_trace = not keys.isdisjoint(_TRACE_KEYS) and not keys.isdisjoint(("trace", "id"))
    return (is_trace and "messages" not in keys) or _is_observation(record)


def read(record: JsonValue) -> Iterator[Span]:
    if _is_observation(record):
        yield _observation(record, record.label("traceId", "trace_id"))
        return
    trace = (record.first("trace") or record).parsed()
    if not isinstance(trace.value, dict):
        raise trace.error("A trace must be a JSON object.")
    id = trace.label("id") or f"at {record.start} {record.path}"
    own = {key: value for key, value in trace.value.items() if key != "observations"}
    yield Span(
        record.holding(
            {**record.value, "observations": None, "trace": own} if "trace" in record.value else own
        ),
        id,
        f"trace {id}",
        None,
        time_of(trace, "timestamp"),
        input=trace.first("input"),
        output=trace.first("output"),
        principal=trace.label("userId", "user_id"),
    )
    for observation in record.members("observations", "trace.observations"):
        if not isinstance(observation.value, dict):
            raise observation.error(
                "The trace lists only the ids of its observations. Fetch each trace whole."
            )
        yield _observation(observation, id)


def _is_observation(record: JsonValue) -> bool:
    return bool(record.label("traceId", "trace_id")) and (record.label("type") or "").isupper()


def _observation(node: JsonValue, trace: str | None) -> Span:
    span = Span(
        node,
        trace,
        node.label("id"),
        node.label("parentObservationId", "parent_observation_id"),
        time_of(node, "startTime", "start_time"),
        _KINDS.get((node.label("type") or "").upper(), "other"),
        node.label("name"),
        node.first("input"),
        node.first("output"),
        principal=node.label("userId", "user_id"),
        failed=node.label("level") == "ERROR",
    )
    if (attributes := node.first("metadata.attributes")) and isinstance(attributes.parsed().value, dict):
        span = genai_attributes.described(span, attributes.parsed())
    return span
