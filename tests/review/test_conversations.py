import json

import pytest

from checkrein import UsageError
from checkrein.model.wire.items import Message
from checkrein.review import json_file
from checkrein.review.conversations import read_conversations

MESSAGES = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Grüß\u2028dich"}]
ITEMS = [Message("system", "Be brief"), Message("user", "Grüß\u2028dich")]


def lines(*values, end="\n"):
    return "".join(json.dumps(value, ensure_ascii=False) + end for value in values)


def read(tmp_path, content):
    path = tmp_path / "log.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [[entry.item for entry in conversation.entries] for conversation in read_conversations(path)]


@pytest.mark.parametrize(
    ("content", "conversations"),
    [
        (json.dumps(MESSAGES, indent=2), 1),
        (lines({"messages": MESSAGES, "type": "chat"}), 1),
        (lines(*MESSAGES), 1),
        ("\ufeff\r\n" + lines(*MESSAGES, end="\r\n\r\n"), 1),
        (lines({"system": [{"type": "text", "text": "Be brief"}], "messages": MESSAGES[1:]}), 1),
        (lines({"instructions": "Be brief", "input": "Grüß\u2028dich"}), 1),
        (lines({"input": MESSAGES[:1], "output": MESSAGES[1:]}), 1),
        (lines(MESSAGES, MESSAGES), 2),
        (lines([MESSAGES, MESSAGES]), 2),
        (lines([{"messages": MESSAGES}] * 3), 3),
        (("\ufeff" + lines({"messages": MESSAGES})) * 2, 2),
    ],
)
def test_containers(tmp_path, content, conversations):
    assert read(tmp_path, content) == [ITEMS] * conversations


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("", "log.json: The file holds no messages"),
        ("[]", "log.json: The file holds no messages"),
        (lines(MESSAGES) + "\n{oops}", "log.json:3: Not valid JSON: Expecting property name"),
        ('{"messages": [\n' + lines(MESSAGES), "log.json:3: .* in the value that starts on line 1"),
        (lines(MESSAGES, {"turns": []}), "log.json:2: Expected a message"),
        (lines(MESSAGES, 5), "log.json:2: Expected a message"),
        (lines({"messages": "hi"}), "log.json:1: messages: This must be a list"),
        (
            json.dumps({"id": "]", "messages": [*MESSAGES, {"role": "robot", "content": ""}]}, indent=1),
            r"log.json:12: messages\[2\]: `role` must be",
        ),
        (lines({"messages": MESSAGES, "tools": [{}]}), r"log.json:1: tools\[0\]: .* no `name`"),
        ("[" * 200_000, "log.json:1: The JSON is nested too deeply"),
        (b'[\n"\xe9"]', "log.json:2: The file is not UTF-8"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_errors_name_file_line_and_cause(tmp_path, content, error):
    with pytest.raises(UsageError, match=error):
        read(tmp_path, content)


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(json_file, "MAX_BYTES", 2**20)
    with pytest.raises(UsageError, match="larger than 1 MiB"):
        read(tmp_path, lines(MESSAGES) + " " * 2**20)


def test_a_google_request_is_read_whole(tmp_path):
    request = {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"parts": [{"text": "Read it"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "read", "args": {"n": 1}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"a": 1}}}]},
        ],
        "tools": [{"functionDeclarations": [{"name": "read"}, {"name": "send"}]}],
    }
    (path := tmp_path / "log.json").write_text(json.dumps(request))
    [conversation] = read_conversations(path)
    system, user, call, result = (entry.item for entry in conversation.entries)
    assert (system.role, user.role, call.arguments, result.tool) == ("system", "user", {"n": 1}, "read")
    assert [definition.name for definition in conversation.definitions] == ["read", "send"]


CALL = {"id": "a", "function": {"name": "pay", "arguments": "{}"}}
UNREAD = {
    "a Vercel call": {"role": "assistant", "content": [{"type": "tool-call", "toolName": "pay"}]},
    "a Bedrock call": {"role": "assistant", "content": [{"toolUse": {"name": "pay", "input": {}}}]},
    "a Bedrock text": {"role": "user", "content": [{"text": "Pay Ana"}]},
    "a Vercel part": {"role": "assistant", "parts": [{"type": "tool-pay", "state": "output-available"}]},
    "a computer call": {"type": "computer_call", "action": {"type": "click"}},
    "camel case": {"role": "assistant", "content": "", "toolCalls": [CALL]},
    "nested calls": {"role": "assistant", "content": "", "extra": {"tool_calls": [CALL]}},
    "calls as JSON text": {"messages": MESSAGES, "extra": json.dumps({"tool_calls": [CALL]})},
    "an unknown part": {"role": "model", "parts": [{"toolCall": {"name": "pay"}}]},
    "a response with no request": {
        "choices": [{"message": {"role": "assistant", "tool_calls": [CALL]}}],
    },
}


@pytest.mark.parametrize("value", UNREAD.values(), ids=UNREAD)
def test_calls_and_messages_that_are_not_understood_are_an_error(tmp_path, value):
    with pytest.raises(UsageError, match=r"log\.json:3: .*(not understood|would not be read)"):
        read(tmp_path, lines(*MESSAGES, value))


@pytest.mark.parametrize(
    "value",
    [
        {"type": "web_search_call", "status": "completed"},
        {"role": "user", "content": [{"type": "input_image"}], "metadata": {"role": "admin", "calls": 3}},
        {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": ""}}]},
        {"role": "tool", "tool_call_id": "a", "content": [{"type": "invoice", "total": 3}]},
    ],
)
def test_media_hosted_work_and_results_are_still_read(tmp_path, value):
    (items,) = read(tmp_path, lines(*MESSAGES, value))
    assert len(items) > len(MESSAGES)


def test_one_list_of_messages_is_read_under_any_key(tmp_path):
    assert read(tmp_path, lines({"reward": 1, "steps": [{"n": 1}], "traj": MESSAGES})) == [ITEMS]
    with pytest.raises(UsageError, match="Expected a message"):
        read(tmp_path, lines({"chosen": MESSAGES, "rejected": MESSAGES}))


@pytest.mark.parametrize(
    ("fields", "path", "principal"),
    [
        ({}, None, None),
        ({"user": "ana"}, None, "ana"),
        ({"metadata": {"user_id": 7}}, None, "7"),
        ({"user": "ana", "info": {"people": [{"id": "bo"}]}}, "info.people.0.id", "bo"),
        ({"tags": {"app.user": "bo"}}, "tags.app.user", "bo"),
    ],
)
def test_the_principal_is_the_logs_own_or_at_a_path(tmp_path, fields, path, principal):
    (log := tmp_path / "log.json").write_text(lines({"messages": MESSAGES, **fields}))
    assert [one.principal for one in read_conversations(log, principal=path)] == [principal]


@pytest.mark.parametrize("info", [{}, {"id": None}, {"id": ""}, {"id": True}, {"id": ["ana"]}], ids=str)
def test_a_record_without_the_principal_is_an_error(tmp_path, info):
    records = [{"messages": MESSAGES, "info": each} for each in ({"id": "ana"}, info)]
    (log := tmp_path / "log.json").write_text(lines(*records))
    with pytest.raises(UsageError, match=r"log\.json:2: .* no user id.* `info\.id`"):
        read_conversations(log, principal="info.id")
