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
