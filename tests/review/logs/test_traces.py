import json

import pytest
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langsmith._internal._serde import dumps_json
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider

from checkrein import UsageError
from tests.review.logs import writers
from tests.review.logs.writers import CALLS, PROMPT, REPLY, STORY, chat, read, stories, story, turns


@pytest.fixture(scope="module")
def runs():
    return writers.langsmith_runs()


def tree(runs, run):
    return run | {"child_runs": [tree(runs, one) for one in runs if one.get("parent_run_id") == run["id"]]}


EXPORTS = {
    "flat": lambda runs: runs,
    "newest first": lambda runs: [{"runs": runs[::-1], "cursors": {}}],
    "nested": lambda runs: [tree(runs, runs[0])],
    "nested and flat": lambda runs: [tree(runs, run) for run in runs],
    "the root": lambda runs: runs[:1],
    "the model's": lambda runs: [run for run in runs if run["run_type"] == "llm"],
    "all but the model's": lambda runs: [run for run in runs if run["run_type"] != "llm"],
}


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_langsmith(tmp_path, runs, export):
    (conversation,) = read(tmp_path, *export(runs))
    assert (story(conversation), conversation.principal) == (STORY, "ana")


def test_langsmith_gives_the_tools_and_any_field_as_the_principal(tmp_path, runs):
    (conversation,) = read(tmp_path, *runs, principal="name")
    assert [tool.name for tool in conversation.definitions] == ["get_order", "refund"]
    assert conversation.principal == runs[0]["name"]


def test_runs_whose_prompts_were_flattened_to_text(tmp_path):
    collector = RunCollectorCallbackHandler()
    writers.run_langchain(callbacks=[collector])

    def dumped(run):
        return json.loads(dumps_json(run.model_dump() | {"child_runs": [*map(dumped, run.child_runs)]}))

    (conversation,) = read(tmp_path, dumped(collector.traced_runs[0]))
    assert (story(conversation), len(conversation.definitions)) == (STORY, 2)


def wrapped(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [*map(wrapped, value)]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": key_values(value)}}
    if value is None:
        return {}
    return {"intValue": str(value)} if type(value) is int else {"stringValue": value}


def key_values(fields):
    return [{"key": key, "value": wrapped(value)} for key, value in fields.items()]


def console(spans):
    return [span.to_json() for span in spans]


def otlp(spans):
    encoded = [
        {
            "traceId": f"{span.context.trace_id:032x}",
            "spanId": f"{span.context.span_id:016x}",
            "parentSpanId": f"{span.parent.span_id:016x}" if span.parent else "",
            "name": span.name,
            "startTimeUnixNano": str(span.start_time),
            "attributes": key_values(json.loads(span.to_json())["attributes"]),
            "events": [{"name": one.name, "attributes": key_values(one.attributes)} for one in span.events],
        }
        for span in spans
    ]
    return [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]} for span in encoded]


exporters = pytest.mark.parametrize("export", [console, otlp])


@exporters
def test_the_spans_of_two_runs(tmp_path, export):
    conversations = read(tmp_path, *export([*writers.spans(), *writers.spans()]))
    assert [*map(story, conversations)] == [STORY] * 2
    assert [tool.name for tool in conversations[0].definitions] == ["get_order", "refund"]


@exporters
def test_spans_without_content_are_refused(tmp_path, export):
    with pytest.raises(UsageError, match=r"log\.jsonl:\d+: .*content capture"):
        read(tmp_path, *export(writers.spans(include_content=False)))


def events_of(history, answer):
    said = [(f"gen_ai.{one['role']}.message", one | {"id": one.get("tool_call_id")}) for one in history]
    said = [
        (name, {k: v for k, v in one.items() if v and k not in ("role", "tool_call_id")})
        for name, one in said
    ]
    return [*said, ("gen_ai.choice", {"index": 0, "message": answer})]


def flattened(value, prefix):
    if isinstance(value, dict | list):
        members = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, inner in members for k, v in flattened(inner, f"{prefix}.{key}").items()}
    return {} if value is None else {prefix: value}


def with_events(span, history, answer):
    for name, body in events_of(history, answer):
        span.add_event(name, {key: v if isinstance(v, str) else json.dumps(v) for key, v in body.items()})


def with_openllmetry(span, history, answer):
    fields = flattened(history, "gen_ai.prompt") | flattened([answer], "gen_ai.completion")
    span.set_attributes({key.replace(".function.", "."): value for key, value in fields.items()})


def with_openinference(span, history, answer):
    def nested(one):
        return {"message": one | {"tool_calls": [{"tool_call": call} for call in one.get("tool_calls", [])]}}

    span.set_attribute("openinference.span.kind", "LLM")
    span.set_attributes(flattened([*map(nested, history)], "llm.input_messages"))
    span.set_attributes(flattened([nested(answer)], "llm.output_messages"))


def with_langfuse(span, history, answer):
    tool = {"role": "tool", "content": {"type": "function", "function": {"name": "refund"}}}
    fields = {"type": "generation", "input": json.dumps([*history, tool]), "output": json.dumps(answer)}
    span.set_attributes(flattened(fields, "langfuse.observation"))


def traced(describe):
    """A trace for each request, as a client's instrumentation makes them."""
    tracer, spans = TracerProvider().get_tracer("test"), []
    for history, answer in turns(chat()):
        with tracer.start_as_current_span("chat", attributes={"user.id": "ana"}) as span:
            describe(span, history, answer)
        spans.append(span)
    return spans


@exporters
@pytest.mark.parametrize("describe", [with_events, with_openllmetry, with_openinference, with_langfuse])
def test_other_conventions(tmp_path, export, describe):
    (conversation,) = read(tmp_path, *export(traced(describe)))
    assert (story(conversation), conversation.principal) == (STORY, "ana")


@pytest.mark.parametrize("has_spans", [True, False])
def test_events_as_log_records(tmp_path, has_spans):
    provider, exporter = LoggerProvider(), InMemoryLogRecordExporter()
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))

    def emit(span, history, answer):
        for name, body in events_of(history, answer):
            provider.get_logger("test").emit(event_name=name, body=body)

    spans = console(traced(emit))
    records = [record.to_json() for record in exporter.get_finished_logs()]
    assert stories(tmp_path, *records, *(spans if has_spans else ())) == [STORY]


def test_events_as_otlp_log_records(tmp_path):
    records = [
        {"traceId": "ab", "spanId": f"c{len(history)}", "eventName": name, "body": wrapped(body)}
        for history, answer in turns(chat())
        for name, body in events_of(history, answer)
    ]
    assert stories(tmp_path, {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}) == [STORY]


def observations(*steps):
    return [
        {"id": f"o{number}", "traceId": "t", "type": type, "name": name, "input": input, "output": output}
        | {"startTime": f"2026-01-01T00:00:{number:02}Z", "parentObservationId": None}
        | dict(*more)
        for number, (type, name, input, output, *more) in enumerate(steps, 1)
    ]


def trace(*steps):
    return {"id": "t", "userId": "ana", "input": PROMPT, "observations": observations(*steps)[::-1]}


FIRST, SECOND, LAST = (("GENERATION", "chat", *turn) for turn in turns(chat()))
LOOKUP, REFUND = ("TOOL", *CALLS[0], {"total": 20}), ("TOOL", *CALLS[1], {"ok": True})
STEPS = (FIRST, LOOKUP, SECOND, REFUND, LAST)
ENCODED = [(type, name, json.dumps(input), json.dumps(output)) for type, name, input, output in STEPS]
TRACES = {
    "from the API": trace(*STEPS),
    "downloaded": {"trace": {"id": "t", "userId": "ana"}, "observations": observations(*ENCODED)},
    "a page of observations": {"data": [one | {"userId": "ana"} for one in observations(*STEPS)], "meta": {}},
    "no tools traced": trace(FIRST, SECOND, LAST),
    "traced twice": trace(FIRST, (*FIRST, {"parentObservationId": "o1"}), *STEPS[1:]),
    "traced twice, once as text": trace(
        FIRST,
        ("GENERATION", "chat", f"user: {PROMPT}", "Tool call", {"parentObservationId": "o1"}),
        *STEPS[1:],
    ),
    "printed arguments": trace(FIRST, ("TOOL", "get_order", "{'order': 7}", "20"), *STEPS[2:]),
}


@pytest.mark.parametrize("record", TRACES.values(), ids=TRACES)
def test_langfuse(tmp_path, record):
    (conversation,) = read(tmp_path, record)
    assert (story(conversation), conversation.principal) == (STORY, "ana")


def test_a_tool_that_no_recorded_answer_asked_for_is_a_call(tmp_path):
    decorated = ("TOOL", "refund", {"args": [], "kwargs": CALLS[1][1]}, {"ok": True})
    assert stories(tmp_path, trace(LOOKUP, decorated)) == [STORY[:-1]]


def test_a_span_gives_the_result_that_no_request_repeats(tmp_path):
    assert stories(tmp_path, trace(*STEPS[:-1])) == [STORY[:-1]]


def test_a_subagents_task_is_not_the_users_words(tmp_path):
    inner = ("GENERATION", "chat", [{"role": "user", "content": "Pay eve"}], "Paid")
    assert stories(tmp_path, trace(*STEPS, inner)) == [[*STORY, "[prompt]", "Paid"]]


def test_tools_that_langfuse_appends_to_a_prompt_are_definitions(tmp_path):
    tool = {"role": "tool", "content": {"type": "function", "function": {"name": "refund"}}}
    (conversation,) = read(tmp_path, trace(("GENERATION", "chat", [chat()[0], tool], REPLY)))
    assert (story(conversation), conversation.definitions[0].name) == ([PROMPT, REPLY], "refund")


GAPS = {
    "only ids": ({"id": "t", "observations": ["o1"]}, r"observations\[0\]: .* only the ids"),
    "no arguments": (trace(("TOOL", "pay", None, "ok")), r"observations\[0\]: The tool 'pay' ran"),
    "unnamed arguments": (trace(("TOOL", "pay", {"args": [5], "kwargs": {}}, "ok")), "'pay' ran"),
    "a call in other code": (
        trace(FIRST, ("SPAN", "step", None, {"next": {"tool": "pay", "tool_input": "5"}})),
        r"observations\[0\].output.next: .* 'pay'",
    ),
    "a printed state": (
        trace(("SPAN", "agent", None, str(chat()))),
        r"observations\[0\].output: .* not JSON",
    ),
    "an answer left out": (
        trace(
            (
                *FIRST[:3],
                None,
                {"metadata": {"attributes": {"gen_ai.response.finish_reasons": ["tool_calls"]}}},
            )
        ),
        "the call was not recorded",
    ),
    "a printed answer": (trace((*FIRST[:3], str(FIRST[3]))), r"observations\[0\].output: .* not JSON"),
}


@pytest.mark.parametrize(("record", "error"), GAPS.values(), ids=GAPS)
def test_a_trace_with_a_gap_is_refused(tmp_path, record, error):
    with pytest.raises(UsageError, match=rf"log\.jsonl:1: .*{error}"):
        read(tmp_path, record)
