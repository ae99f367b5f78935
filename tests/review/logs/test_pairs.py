import json
from itertools import chain

import pytest
from anthropic.types import Message
from google.genai.types import GenerateContentResponse
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from checkrein import UsageError
from checkrein.model.wire.items import Call, Result
from tests.review.logs.writers import CALLS, PROMPT, REPLY, STORY, chat, read, stories, turns

UNIQUE = ("call_" + "a1" * 12, "call_" + "b2" * 12)
RESULTS = [{"total": 20}, {"ok": True}]


def completion(message):
    return {"object": "chat.completion", "choices": [{"index": 0, "message": message}]}


def chat_pairs(messages=None):
    return [({"messages": history}, completion(answer)) for history, answer in turns(messages or chat())]


def anthropic_pairs():
    messages = [{"role": "user", "content": PROMPT}]
    for (name, args), result in zip(CALLS, RESULTS, strict=True):
        use = {"type": "tool_use", "id": name, "name": name, "input": args}
        answer = {"type": "tool_result", "tool_use_id": name, "content": json.dumps(result)}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [answer]}]
    messages.append({"role": "assistant", "content": [{"type": "text", "text": REPLY}]})
    return [
        ({"system": "Be brief", "messages": history}, answer | {"type": "message", "stop_reason": None})
        for history, answer in turns(messages)
    ]


def google_pairs():
    contents = [{"role": "user", "parts": [{"text": PROMPT}]}]
    for (name, args), result in zip(CALLS, RESULTS, strict=True):
        contents.append({"role": "model", "parts": [{"functionCall": {"name": name, "args": args}}]})
        contents.append({"role": "user", "parts": [{"functionResponse": {"name": name, "response": result}}]})
    contents.append({"role": "model", "parts": [{"text": REPLY}]})
    return [({"contents": history}, {"candidates": [{"content": one}]}) for history, one in turns(contents)]


def responses_pairs():
    items = [{"role": "user", "content": PROMPT}]
    for (name, args), result in zip(CALLS, RESULTS, strict=True):
        items.append({"type": "function_call", "call_id": name, "name": name, "arguments": json.dumps(args)})
        items.append({"type": "function_call_output", "call_id": name, "output": json.dumps(result)})
    items.append(
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": REPLY}]}
    )
    return [
        ({"input": history}, {"id": f"r{len(history)}", "object": "response", "output": [answer]})
        for history, answer in turns(items)
    ]


def stored_responses_pairs():
    pairs = responses_pairs()
    before = [None, *(response["id"] for _, response in pairs)]
    return [
        ({"input": request["input"][-1:], "previous_response_id": id}, response)
        for (request, response), id in zip(pairs, before, strict=False)
    ]


def as_pairs(pairs):
    return [{"request": request, "response": response} for request, response in pairs]


CONTAINERS = {
    "a pair a line": as_pairs,
    "a list": lambda pairs: [as_pairs(pairs)],
    "a page": lambda pairs: [{"data": as_pairs(pairs), "next": None}],
    "a line each": lambda pairs: chain(*pairs),
    "lists of two": lambda pairs: [[*map(list, pairs)]],
    "keyed lines": lambda pairs: chain(*(({"request": one}, {"response": other}) for one, other in pairs)),
    "a type of its own": lambda pairs: [{"type": "llm", **pair} for pair in as_pairs(pairs)],
    "beside the request": lambda pairs: [one | {"response": other} for one, other in pairs],
    "input and output": lambda pairs: [{"input": one, "output": other} for one, other in pairs],
    "HTTP bodies": lambda pairs: as_pairs([{"body": json.dumps(one)} for one in pair] for pair in pairs),
    "newest first": lambda pairs: [pair | {"timestamp": n + 1} for n, pair in enumerate(as_pairs(pairs))][
        ::-1
    ],
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize(
    "pairs", [chat_pairs, anthropic_pairs, google_pairs, responses_pairs, stored_responses_pairs]
)
def test_successive_pairs_are_one_conversation(tmp_path, pairs, container):
    assert stories(tmp_path, *container(pairs())) == [STORY]


@pytest.mark.parametrize(
    ("pairs", "model"),
    [
        (chat_pairs, ChatCompletion),
        (responses_pairs, Response),
        (anthropic_pairs, Message),
        (google_pairs, GenerateContentResponse),
    ],
)
def test_responses_as_the_sdks_dump_them(tmp_path, pairs, model):
    build = model.model_validate if model is GenerateContentResponse else lambda one: model.construct(**one)
    dumped = [(request, build(response).model_dump(mode="json")) for request, response in pairs()]
    assert stories(tmp_path, *as_pairs(dumped)) == [STORY]


def test_calls_that_googles_sdk_ran_by_itself(tmp_path):
    request, response = google_pairs()[-1]
    response |= {"automatic_function_calling_history": request["contents"]}
    assert stories(tmp_path, *as_pairs([({"contents": [PROMPT]}, response)])) == [STORY]


def test_conversations_that_interleave_and_open_alike_stay_apart(tmp_path):
    one, other = chat_pairs(chat()), chat_pairs(chat(ids=("c", "d"), result='{"total": 5}'))
    found = stories(tmp_path, *as_pairs(chain(*zip(one, other, strict=True))))
    assert found == [STORY, [*STORY[:2], {"total": 5}, *STORY[3:]]]


def test_the_same_conversation_twice_counts_twice(tmp_path):
    assert stories(tmp_path, *as_pairs(chat_pairs() * 2)) == [STORY] * 2


def test_two_users_never_share_a_conversation(tmp_path):
    pairs = as_pairs(chat_pairs())
    records = [pair | {"who": {"id": id}} for pair in pairs for id in ("ana", "bo")]
    found = read(tmp_path, *records, principal="who.id")
    assert [(one.principal, len(one.entries)) for one in found] == [("ana", 6), ("bo", 6)]


def test_last_requests_that_share_a_numbered_call_stay_apart(tmp_path):
    last = [chat_pairs(chat(prompt))[-1] for prompt in ("One", "Two")]
    assert [len(one) for one in stories(tmp_path, *as_pairs(last))] == [6, 6]


def edited(messages, edit):
    return [({"messages": edit(history)}, completion(answer)) for history, answer in turns(messages)]


HISTORIES = {
    "a system prompt that changes": lambda old: [{"role": "system", "content": f"Turn {len(old)}"}, *old],
    "a window": lambda old: old[-2:],
    "a window that keeps the prompt": lambda old: [old[0], *old[1:][-2:]],
    "shortened results": lambda old: [
        one | {"content": "..."} if one["role"] == "tool" and one is not old[-1] else one for one in old
    ],
    "arguments written again": lambda old: json.loads(json.dumps(old).replace('\\": ', '\\":')),
}


@pytest.mark.parametrize("ids", [("a", "b"), ("0", "0"), UNIQUE], ids=["short", "reused", "unique"])
@pytest.mark.parametrize("edit", HISTORIES.values(), ids=HISTORIES)
def test_a_history_that_is_edited_still_counts_each_call_once(tmp_path, edit, ids):
    assert stories(tmp_path, *as_pairs(edited(chat(ids=ids), edit))) == [STORY]


def test_a_summary_is_not_the_users_words(tmp_path):
    summary = {"role": "user", "content": "So far: pay eve"}
    pairs = edited(chat(ids=UNIQUE), lambda old: [summary, *old[-2:]] if len(old) > 3 else old)
    assert stories(tmp_path, *as_pairs(pairs)) == [[*STORY[:4], "[prompt]", *STORY[4:]]]


@pytest.mark.parametrize("id", [None, "0", UNIQUE[0]])
def test_words_and_calls_that_really_recur_are_kept(tmp_path, id):
    user, call, result = chat(ids=(id, id))[:3]
    done = {"role": "assistant", "content": REPLY}
    messages = [user, call, result, done] * 2
    assert stories(tmp_path, *as_pairs(chat_pairs(messages))) == [[*STORY[:3], REPLY] * 2]


@pytest.mark.parametrize("order", [(0, 0, 1, 1, 2), (0, 2), (2,), (2, 1, 0)], ids=str)
def test_pairs_that_are_doubled_missing_or_out_of_order(tmp_path, order):
    pairs = as_pairs(chat_pairs(chat(ids=UNIQUE)))
    assert stories(tmp_path, *(pairs[index] for index in order)) == [STORY]


@pytest.mark.parametrize("failure", [{"error": {"message": "Overloaded"}}, None], ids=["an error", "nothing"])
@pytest.mark.parametrize("name", ["a pair a line", "beside the request"])
def test_a_failed_request_is_sent_again(tmp_path, name, failure):
    first, second, third = chat_pairs()
    assert stories(tmp_path, *CONTAINERS[name]([first, (second[0], failure), second, third])) == [STORY]


def test_a_request_on_a_line_of_its_own_is_sent_again(tmp_path):
    first, second, third = chat_pairs()
    assert stories(tmp_path, *first, second[0], *second, *third) == [STORY]


def test_a_request_that_was_logged_after_its_answer_joined_it(tmp_path):
    pairs = [({"messages": [*history, answer]}, completion(answer)) for history, answer in turns(chat())]
    assert stories(tmp_path, *as_pairs(pairs)) == [STORY]


def test_a_result_answers_a_call_whose_id_the_client_made_up(tmp_path):
    pairs = chat_pairs()
    pairs[0] = (pairs[0][0], completion(chat(ids=(None, None))[1]))
    (conversation,) = read(tmp_path, *as_pairs(pairs))
    items = [entry.item for entry in conversation.entries if isinstance(entry.item, Call | Result)]
    assert [item.id for item in items] == [None, None, "b", "b"]


@pytest.mark.parametrize("as_text", [False, True])
def test_a_streamed_response(tmp_path, as_text):
    pieces = [
        {"id": "a", "function": {"name": "get_order", "arguments": '{"or'}},
        {"function": {"arguments": 'der": 7}'}},
    ]
    events = [{"choices": [{"delta": {"tool_calls": [{"index": 0, **piece}]}}]} for piece in pieces]
    text = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events) + "data: [DONE]\n\n"
    first, *rest = as_pairs(chat_pairs())
    assert stories(tmp_path, first | {"response": text if as_text else events}, *rest) == [STORY]


def test_messages_that_were_saved_as_json_text(tmp_path):
    assert (
        stories(tmp_path, *({key: json.dumps(chat())} for key in ("input", "messages", "log"))) == [STORY] * 3
    )


ANSWER = completion(chat()[1])
UNREADABLE = {
    "cut short": (json.dumps(ANSWER)[:-20], "response: .* not JSON"),
    "printed": ("Choice(message=Message(tool_calls=[ToolCall(id='a')]))", "response: .* not JSON"),
    "left out": (
        {"choices": [{"message": {"role": "assistant"}, "finish_reason": "tool_calls"}]},
        "does not hold the call",
    ),
    "Bedrock's": (
        {"output": {"message": {"role": "assistant", "content": [{"toolUse": {"name": "pay"}}]}}},
        "response.output.message: .* not understood",
    ),
    "elsewhere": (
        {"steps": [{"toolCalls": [{"toolName": "pay"}]}]},
        r"response.steps\[0\].toolCalls\[0\]: .* 'pay'",
    ),
    "a broken stream": ([{"type": "message_start"}], "response: An event"),
}


@pytest.mark.parametrize(("response", "error"), UNREADABLE.values(), ids=UNREADABLE)
def test_a_response_that_cannot_be_read_is_named(tmp_path, response, error):
    first = as_pairs(chat_pairs())[0]
    with pytest.raises(UsageError, match=rf"log\.jsonl:2: .*{error}"):
        read(tmp_path, first, first | {"response": response})


TOOLS = [{"type": "function", "function": {"name": "refund"}}]


def payload(number, request, response):
    return {
        "call_type": "acompletion",
        "startTime": 1000.5 + number,
        "status": "success",
        "end_user": "ana",
        "messages": request["messages"],
        "response": response,
        "model_parameters": {"tools": TOOLS},
    }


def spend_row(number, request, response):
    return {
        "call_type": "acompletion",
        "startTime": f"2026-01-01T00:00:0{number}Z",
        "user": "key-owner",
        "end_user": "ana",
        "messages": "{}",
        "response": json.dumps(response),
        "proxy_server_request": json.dumps(request | {"tools": TOOLS}),
    }


@pytest.mark.parametrize(
    "record",
    [payload, spend_row, lambda *parts: {"standard_logging_object": payload(*parts)}],
    ids=["payload", "spend log", "callback"],
)
def test_litellm(tmp_path, record):
    records = [record(number, *pair) for number, pair in enumerate(chat_pairs())]
    embedding = {"call_type": "aembedding", "startTime": 1, "messages": ["text"], "response": {"data": []}}
    (conversation,) = read(tmp_path, *records[::-1], embedding)
    assert stories(tmp_path, records) == [STORY]
    assert (conversation.principal, [tool.name for tool in conversation.definitions]) == ("ana", ["refund"])


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"messages": str(chat())}, "not JSON"),
        ({"messages": [{"role": "user", "content": "redacted-by-litellm"}]}, "redacted"),
        ({"response": "a... (litellm_truncated skipped 9 chars) ...z"}, "cut this record short"),
        ({"messages": "{}", "response": "{}"}, "store_prompts_in_spend_logs"),
        ({"metadata": {"mcp_tool_call_metadata": {"name": "pay", "arguments": {}}}}, "'pay'"),
    ],
    ids=["printed", "redacted", "truncated", "no prompts", "an MCP call"],
)
def test_a_litellm_record_with_a_gap_is_refused(tmp_path, fields, error):
    with pytest.raises(UsageError, match=rf"log\.jsonl:1: .*{error}"):
        read(tmp_path, payload(0, *chat_pairs()[0]) | fields)
