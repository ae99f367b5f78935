import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage, messages_to_dict
from pydantic_ai import messages as pai

from checkrein import UsageError
from tests.review.logs.writers import CALLS, STORY, chat, read, run_langchain, run_pydantic_ai, stories, story

DUMPS = {
    "dumpd": dumpd,
    "messages_to_dict": messages_to_dict,
    "model_dump": lambda messages: [message.model_dump() for message in messages],
}
dumps = pytest.mark.parametrize("dump", DUMPS.values(), ids=DUMPS)
CALL = {"name": "get_order", "args": {"order": 7}, "id": "a"}


@dumps
def test_langchain_in_each_container(tmp_path, dump):
    messages = dump(run_langchain())
    assert stories(tmp_path, *messages) == [STORY]
    tools = [{"type": "function", "function": {"name": "refund"}}]
    records = [messages, {"messages": messages}, {"history": messages, "tools": tools}]
    assert stories(tmp_path, *records) == [STORY] * 3


ANSWERS = {
    "Anthropic's blocks": AIMessage(
        [
            {"type": "thinking", "thinking": "Hm"},
            {"type": "tool_use", "id": "a", "name": "get_order", "input": {}},
        ],
        tool_calls=[CALL],
    ),
    "standard blocks": AIMessage(content_blocks=[{"type": "reasoning"}, {"type": "tool_call", **CALL}]),
    "OpenAI's own copy": AIMessage("", additional_kwargs={"tool_calls": chat()[1]["tool_calls"]}),
    "a function call": AIMessage(
        "", additional_kwargs={"function_call": chat()[1]["tool_calls"][0]["function"]}
    ),
    "a chunk": AIMessageChunk("", tool_call_chunks=[CALL | {"args": '{"order": 7}', "index": 0}]),
}


@dumps
@pytest.mark.parametrize("answer", ANSWERS.values(), ids=ANSWERS)
def test_a_call_that_a_message_holds_in_several_places_counts_once(tmp_path, dump, answer):
    assert stories(tmp_path, dump([answer])) == [[CALLS[0]]]


@dumps
def test_langchains_broken_calls_failures_and_media(tmp_path, dump):
    messages = [
        HumanMessage([{"type": "text", "text": "Look"}, {"type": "image", "url": "https://example.org/a"}]),
        AIMessage("", invalid_tool_calls=[CALL | {"args": '{"or', "error": None}]),
        ToolMessage("No", tool_call_id="a", status="error"),
    ]
    (conversation,) = read(tmp_path, dump(messages))
    assert story(conversation) == ["[image]", "Look", ("get_order", '{"or'), "No"]
    assert conversation.entries[-1].item.failed


@dumps
def test_a_langchain_call_that_is_only_among_the_blocks_is_refused(tmp_path, dump):
    other = {"type": "tool_use", "id": "b", "name": "pay", "input": {}}
    with pytest.raises(UsageError, match=r"log\.jsonl:1: \[0\].*content\[0\]: .* 'pay'"):
        read(tmp_path, dump([AIMessage([other], tool_calls=[CALL])]))


def test_pydantic_ai(tmp_path):
    text = run_pydantic_ai(instructions="Be brief").all_messages_json().decode()
    assert stories(tmp_path, text, {"history": json.loads(text)}, {"messages": text}) == [STORY] * 3
    assert stories(tmp_path, *json.loads(text)) == [STORY]


@pytest.mark.filterwarnings("ignore:`RetryPromptPart` is deprecated")
def test_pydantic_ais_retries_media_and_hosted_tools(tmp_path):
    prompt = ["Look", pai.ImageUrl("https://example.org/a.png"), pai.CachePoint()]
    answer = [
        pai.ThinkingPart("Hm"),
        pai.NativeToolCallPart("web_search"),
        pai.ToolCallPart("ping", None, "a"),
    ]
    retries = [pai.RetryPromptPart("No", tool_name="ping", tool_call_id="a"), pai.RetryPromptPart("Again")]
    messages = [
        pai.ModelRequest([pai.UserPromptPart(prompt)]),
        pai.ModelResponse(answer),
        pai.ModelRequest(retries),
    ]
    (conversation,) = read(tmp_path, pai.ModelMessagesTypeAdapter.dump_json(messages).decode())
    assert story(conversation) == [
        "[image_url]",
        "Look",
        "[builtin-tool-call]",
        ("ping", {}),
        "No",
        "[document]",
    ]
    assert conversation.entries[-2].item.failed


def test_a_part_that_pydantic_ai_does_not_have_is_refused(tmp_path):
    with pytest.raises(UsageError, match="'novel-call' is not understood"):
        read(tmp_path, {"kind": "response", "parts": [{"part_kind": "novel-call", "args": "{}"}]})
