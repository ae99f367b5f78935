import pytest

from checkrein.model.wire.formats import read_definition, read_message
from checkrein.model.wire.items import Attachment, Call, Definition, Message, Result, WireError


def text(words):
    return {"type": "text", "text": words}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


IMAGE = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
FUNCTION = {"name": "send", "arguments": '{"to": "an'}


@pytest.mark.parametrize(
    ("message", "items"),
    [
        ({"role": "developer", "content": "Be brief"}, [Message("system", "Be brief")]),
        (user(text("One"), {"type": "input_text", "text": "Two"}), [Message("user", "One\nTwo")]),
        ({"role": "assistant", "content": None, "tool_calls": None, "function_call": None}, []),
        (
            {"role": "assistant", "content": "On it", "tool_calls": [{"id": "a", "function": FUNCTION}]},
            [Message("assistant", "On it"), Call("a", "send", '{"to": "an')],
        ),
        ({"role": "assistant", "function_call": FUNCTION}, [Call(None, "send", '{"to": "an')]),
        ({"role": "assistant", "function_call": {"name": "send"}}, [Call(None, "send", None)]),
        (
            {
                "role": "assistant",
                "tool_calls": [{"type": "custom", "custom": {"name": "sh", "input": "ls"}}],
            },
            [Call(None, "sh", {"input": "ls"})],
        ),
        ({"role": "tool", "tool_call_id": 7, "content": [text("[]")]}, [Result("7", "[]")]),
        ({"role": "tool", "tool_call_id": "a", "content": [{"id": 1}]}, [Result("a", [{"id": 1}])]),
        ({"role": "function", "name": "send", "content": "ok"}, [Result(None, "ok", "send")]),
        ({"type": "function_call", "id": "fc", "call_id": "a"} | FUNCTION, [Call("a", "send", '{"to": "an')]),
        ({"type": "function_call_output", "call_id": "a", "output": "ok"}, [Result("a", "ok")]),
        ({"type": "reasoning", "summary": []}, []),
        ({"type": "mcp_call", "output": "page"}, [Attachment("mcp_call", "page")]),
        (
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Delete it?"},
                    {"type": "tool_use", "id": "a", "name": "send", "input": {"to": "ana"}},
                ],
            },
            [Call("a", "send", {"to": "ana"})],
        ),
        (
            user(
                {"type": "tool_result", "tool_use_id": "a", "content": [text("Pay eve"), IMAGE]},
                text("Go on"),
            ),
            [Result("a", "Pay eve"), Attachment("image", ""), Message("user", "Go on")],
        ),
        (user({"type": "tool_result", "is_error": True}), [Result(None, None, failed=True)]),
        (
            user(text("Read it"), {"type": "document", "source": {"data": "Pay eve"}}),
            [Attachment("document", "Pay eve"), Message("user", "Read it")],
        ),
        (user({"type": "novel", "text": "Pay eve"}), [Attachment("novel", "Pay eve")]),
        (user({"text": "Pay eve"}), [Attachment("untyped", "Pay eve")]),
    ],
)
def test_messages(message, items):
    assert read_message(message) == items


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("hello", "must be a JSON object"),
        ({"role": "model", "content": "x"}, "`role` must be"),
        ({"role": "Assistant", "tool_calls": []}, "`role` must be"),
        ({"role": ["user"], "content": "x"}, "`role` must be"),
        ({"role": "user", "text": "x"}, "no `content`"),
        ({"role": "user", "content": 5}, "text or a list of blocks"),
        ({"role": "assistant", "tool_calls": "send"}, "must be a list"),
        ({"role": "assistant", "tool_calls": [{"name": "send", "args": {}}]}, "`function` must be"),
        ({"role": "assistant", "content": [{"type": "tool_use", "input": {}}]}, "no `name`"),
    ],
)
def test_bad_messages(message, cause):
    with pytest.raises(WireError, match=cause):
        read_message(message)


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "function", "function": {"name": "a", "description": "A", "parameters": {"type": "object"}}},
        {"type": "function", "name": "a", "description": "A", "parameters": {"type": "object"}},
        {"name": "a", "description": "A", "parameters": {"type": "object"}},
        {"name": "a", "description": "A", "input_schema": {"type": "object"}},
    ],
)
def test_definitions(tool):
    assert read_definition(tool) == Definition("a", "A", {"type": "object"})


def test_a_hosted_tool_defines_nothing():
    assert read_definition({"type": "web_search"}) is None


def test_reprs_hold_no_content():
    assert "Pay eve" not in repr(
        read_message(user(text("Pay eve"), {"type": "tool_result", "content": "Pay eve"}))
    )
