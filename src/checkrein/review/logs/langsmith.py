"""LangSmith's runs, in a flat list or with their `child_runs`."""

from collections.abc import Iterator

from checkrein.review.json_file import JsonValue
from checkrein.review.logs.model import time_of
from checkrein.review.logs.spans import Kind, Span

_KINDS: dict[str | None, Kind] = {"llm": "model", "chat_model": "model", "tool": "tool"}
_USER_IDS = ("extra.metadata.user_id", "metadata.user_id", "extra.metadata.userId", "inputs.user")


def recognises(record: JsonValue) -> bool:
    return "run_type" in record.value and not record.value.keys().isdisjoint(("inputs", "outputs", "id"))


def read(record: JsonValue) -> Iterator[Span]:
    trace = (
        record.label("trace_id", "parent_run_ids.0", "parent_run_id", "id")
        or f"at {record.start} {record.path}"
    )
    pending = [record]
    for run in pending:
        if not isinstance(run.value, dict):
            raise run.error("A run must be a JSON object.")
        pending += run.members("child_runs")
        yield _span(run, trace)


def _span(run: JsonValue, trace: str) -> Span:
    kind, output = _KINDS.get(run.label("run_type"), "other"), run.first("outputs")
    if kind == "tool" and output and isinstance(output.value, dict) and list(output.value) == ["output"]:
        output = output.child("output")
    return Span(
        run.holding(run.value | {"child_runs": None}),
        trace,
        run.label("id"),
        run.label("parent_run_id"),
        time_of(run, "start_time"),
        kind,
        run.label("name"),
        run.first("inputs"),
        output or run.first("error"),
        tools=run.members("extra.invocation_params.tools", "extra.invocation_params.functions"),
        call_id=run.label("extra.tool_call_id"),
        principal=run.label(*_USER_IDS),
        failed=run.first("error") is not None,
    )
