"""A damaged record is read or refused by name. It never crashes the reader."""

import json
from contextlib import suppress
from random import Random

import pytest

from checkrein import UsageError
from tests.review.logs import test_frameworks, test_pairs, test_traces, writers

RECORDS = {
    "pairs": lambda: test_pairs.as_pairs([*test_pairs.responses_pairs(), *test_pairs.google_pairs()]),
    "LiteLLM": lambda: [test_pairs.payload(0, *test_pairs.chat_pairs()[1])],
    "LangChain": lambda: [dump(writers.run_langchain()) for dump in test_frameworks.DUMPS.values()],
    "Pydantic AI": lambda: [json.loads(writers.run_pydantic_ai().all_messages_json())],
    "LangSmith": writers.langsmith_runs,
    "Langfuse": lambda: [test_traces.trace(*test_traces.STEPS)],
    "OTLP": lambda: test_traces.otlp(test_traces.traced(test_traces.with_events)),
    "console": lambda: [
        *map(json.loads, test_traces.console(test_traces.traced(test_traces.with_openinference)))
    ],
}
JUNK = [None, True, 7, "", "text", "[1]", [], [7], [[]], [{}], {}, {"type": []}, {"role": {}}]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("records", RECORDS.values(), ids=RECORDS)
def test_any_value_may_be_of_the_wrong_type(tmp_path, records):
    random, records = Random(0), records()
    for holder, key in random.choices([*places(records)], k=150):
        kept, holder[key] = holder[key], random.choice(JUNK)
        with suppress(UsageError):
            writers.read(tmp_path, *records)
        holder[key] = kept


WRITTEN = json.dumps({"name": "refund", "arguments": {"id": 1}})


@pytest.mark.parametrize(
    "answer",
    [
        {"content": f"One moment.\n<tool_call>\n{WRITTEN}\n</tool_call>\n"},
        {"content": f"[TOOL_CALLS] [{WRITTEN}]"},
        {"content": WRITTEN},
        {"content": json.dumps([{"type": "tool_use", "id": "a", "name": "refund", "input": {}}])},
        {"blocks": [{"block_type": "tool_call", "tool_name": "refund", "tool_kwargs": {}}]},
        {"items": [{"content_type": "function_call", "name": "refund", "arguments": "{}"}]},
        {"content": "Done.", "tools": [{"tool_name": "refund", "tool_args": {"id": 1}}]},
    ],
    ids=range(7),
)
def test_a_call_in_another_form_is_refused(tmp_path, answer):
    with pytest.raises(UsageError, match=r"log.jsonl:1: \[1\].* read"):
        writers.read(tmp_path, [{"role": "user", "content": "Hi"}, {"role": "assistant", **answer}])


@pytest.mark.parametrize("text", ['{"name": "Ana", "age": 3}', "Wrap it in <tool_call></tool_call> tags."])
def test_an_answer_that_is_no_call_is_read(tmp_path, text):
    (conversation,) = writers.read(tmp_path, [{"role": "assistant", "content": text}])
    assert conversation.entries[0].item.text == text
