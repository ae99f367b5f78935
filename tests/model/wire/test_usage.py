import pytest

from checkrein.model.wire.formats import FORMATS
from checkrein.model.wire.items import Usage

READ, WRITE, THOUGHT = "cache_read_tokens", "cache_write_tokens", "output_reasoning_tokens"
CHAT = {"prompt_tokens": 100, "completion_tokens": 10}
CASES = [
    (
        "openai_chat",
        CHAT
        | {
            "prompt_tokens_details": {"cached_tokens": 80},
            "completion_tokens_details": {"reasoning_tokens": 6},
        },
        Usage(100, 10, {READ: 80, THOUGHT: 6}),
    ),
    ("openai_chat", CHAT | {"prompt_cache_hit_tokens": 64}, Usage(100, 10, {READ: 64})),
    ("openai_chat", CHAT | {"total_tokens": 150}, Usage(100, 50)),
    ("openai_chat", CHAT | {"prompt_tokens_details": {"cached_tokens": -1}}, Usage(100, 10)),
    ("openai_chat", CHAT | {"prompt_tokens_details": "none"}, Usage(100, 10)),
    ("openai_chat", CHAT | {"completion_tokens": 10**13}, None),
    (
        "openai_responses",
        {
            "input_tokens": 100,
            "output_tokens": 10,
            "input_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 20},
            "output_tokens_details": {"reasoning_tokens": 6},
        },
        Usage(100, 10, {READ: 70, WRITE: 20, THOUGHT: 6}),
    ),
    (
        "anthropic",
        {
            "input_tokens": 10,
            "output_tokens": 10,
            "cache_read_input_tokens": 70,
            "cache_creation_input_tokens": 20,
            "cache_creation": {"ephemeral_1h_input_tokens": 5},
            "server_tool_use": {"web_search_requests": 1},
            "speed": "fast",
        },
        Usage(100, 10, {READ: 70, WRITE: 20, "cache_write_1h_tokens": 5, "web_searches": 1}, "fast"),
    ),
    (
        "google",
        {
            "promptTokenCount": 100,
            "cachedContentTokenCount": 70,
            "candidatesTokenCount": 4,
            "thoughtsTokenCount": 6,
            "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 30}],
        },
        Usage(100, 10, {READ: 70, THOUGHT: 6, "input_audio_tokens": 30}),
    ),
]


def answer_of(name, counts):
    if name == "google":
        return {"usageMetadata": counts, "candidates": [{"finishReason": "STOP"}]}
    choices = [{"index": 0, "message": {}, "delta": {}, "finish_reason": "stop"}]
    return {"usage": counts, **({"choices": choices} if name == "openai_chat" else {"status": "completed"})}


def events_of(name, answer):
    if name == "anthropic":
        opening = {"usage": answer["usage"] | {"output_tokens": 1}}
        ending = {"output_tokens": answer["usage"]["output_tokens"], "cache_read_input_tokens": None}
        return [
            {"type": "message_start", "message": opening},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": ending},
            {"type": "message_stop"},
        ]
    return [{"type": "response.completed", "response": answer} if name == "openai_responses" else answer]


@pytest.mark.parametrize(("name", "counts", "expected"), CASES)
def test_usage_is_the_same_whole_and_streamed(name, counts, expected):
    answer, collector = answer_of(name, counts), FORMATS[name].collector()
    for event in events_of(name, answer):
        collector.feed(event)
    assert FORMATS[name].turn(answer).usage == collector.turn().usage == expected


def test_the_details_of_turns_add_up():
    assert Usage(5, 1, {READ: 2}) + Usage(7, 1, {READ: 5, WRITE: 1}) == Usage(12, 2, {READ: 7, WRITE: 1})
