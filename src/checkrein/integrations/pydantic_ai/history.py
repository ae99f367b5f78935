"""Reads Pydantic AI's messages as items, and writes checked values into copies of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import orjson
from pydantic_ai import messages as m
from pydantic_core import to_jsonable_python

from checkrein.integrations.adapter import Attachment, Call, Item, Message, Result

# Given an item and its value, what to put in the value's place.
Edit = Callable[[Item, Any], Any]

_BOOKKEEPING = (m.ToolAvailabilityDeltaPart, m.CapabilityLoadDeltaPart, m.ModelSettingsDeltaPart)


def plain(value: Any) -> Any:
    """The form that a value has once the history has been saved and restored."""
    if isinstance(value, str):
        return value
    return to_jsonable_python(value, by_alias=False, bytes_mode="base64", fallback=str)


def json_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def parsed(value: Any) -> Any:
    """The object in a JSON text. Anything else stays as it is."""
    try:
        data = orjson.loads(value) if isinstance(value, str) else value
    except orjson.JSONDecodeError:
        return value
    return data if isinstance(data, dict) else value


def call_of(part: m.ToolCallPart) -> Call:
    return Call(part.tool_call_id, part.tool_name, part.args or {})


def split_files(content: Any) -> tuple[Any, list[Any]]:
    """A tool's result as plain data, and the files in it."""
    pieces = content if isinstance(content, list) else [content]
    if files := [one for one in pieces if m.is_multi_modal_content(one)]:
        content = [one for one in pieces if not m.is_multi_modal_content(one)]
    return plain(content), files


def with_files(data: Any, files: list[Any]) -> Any:
    return [*(data if isinstance(data, list) else [data]), *files] if files else data


def text_of(parts: Sequence[Any]) -> str:
    return "".join(part.content for part in parts if isinstance(part, m.TextPart))


def with_text(parts: Sequence[Any], text: str) -> list[Any]:
    """A changed text takes the place of the first text part, without the citations that pointed into it."""
    if text == text_of(parts):
        return [*parts]
    first = next((n for n, part in enumerate(parts) if isinstance(part, m.TextPart)), 0)
    others = [part for part in parts if not isinstance(part, m.TextPart)]
    return [*others[:first], m.TextPart(text), *others[first:]]


def prompt_items(prompt: str | Sequence[m.UserContent]) -> list[Item]:
    return Transcript([m.ModelRequest([m.UserPromptPart(prompt)])], lambda *_: False).items


class Transcript:
    """`is_reply` says whether a call of that name and JSON text is a structured reply of this run's."""

    def __init__(self, messages: Sequence[m.ModelMessage], is_reply: Callable[[str, str], bool]) -> None:
        self._messages, self._is_reply = messages, is_reply
        self.items: list[Item] = []
        self._values: list[Any] = []
        self._ends: list[int] = []
        for message in messages:
            self._parts(message, self._note)
            self._ends.append(len(self.items))

    def rewritten(self, values: list[Any]) -> list[m.ModelMessage]:
        """Only the messages that change are copied."""
        messages: Sequence[Any] = self._messages
        return [
            message
            if values[start:end] == self._values[start:end]
            else replace(message, parts=self._parts(message, _taking(iter(values[start:end]))))
            for message, start, end in zip(messages, [0, *self._ends], self._ends, strict=False)
        ]

    def _note(self, item: Item, value: Any) -> Any:
        self.items.append(item)
        self._values.append(value)
        return value

    def _parts(self, message: m.ModelMessage, edit: Edit) -> list[Any]:
        parts: Sequence[Any] = message.parts
        if text := text_of(parts):
            parts = with_text(parts, edit(Message("assistant", text), text))
        return [self._part(part, edit) for part in parts]

    def _part(self, part: Any, edit: Edit) -> Any:
        if isinstance(part, m.ToolCallPart):
            return self._call(part, edit)
        if isinstance(part, m.ToolReturnPart | m.RetryFeedbackPart):
            return _result(part, edit)
        if isinstance(part, (m.TextPart, *_BOOKKEEPING)):
            return part
        if isinstance(part, m.UserPromptPart):
            return _changed(part, "content", _content(part.content, edit, is_users=True))
        if isinstance(part, m.SystemPromptPart):
            return _changed(part, "content", edit(Message("system", part.content), part.content))
        if isinstance(part, m.ThinkingPart):
            return with_thought(part, edit(Message("assistant", part.content), part.content))
        if isinstance(part, m.InstructionBaselinePart):
            return _changed(part, "instructions", [_block(one, edit) for one in part.instructions])
        return _unknown(part, edit)

    def _call(self, part: m.ToolCallPart, edit: Edit) -> m.ToolCallPart:
        item: Item = call_of(part)
        value = part.args or {}
        if isinstance(value, str) and self._is_reply(part.tool_name, value):
            item = Message("assistant", value)
        sent = edit(item, value)
        return part if sent == value else replace(part, args=sent)


def with_thought(part: m.ThinkingPart, text: str) -> m.ThinkingPart:
    """A provider's signature holds only for the words that it signed."""
    return part if text == part.content else m.ThinkingPart(text)


def _taking(values: Iterator[Any]) -> Edit:
    return lambda item, value: next(values)


def _changed(part: Any, field: str, value: Any) -> Any:
    return part if value == getattr(part, field) else replace(part, **{field: value})


def _block(block: Any, edit: Edit) -> Any:
    """A block that the history holds in full is sent again in the instructions. The others are digests."""
    if not isinstance(block, m.InstructionPart):
        return block
    return _changed(block, "content", edit(Message("system", block.content), block.content))


def _result(part: m.ToolReturnPart | m.RetryFeedbackPart, edit: Edit) -> Any:
    data, files = split_files(part.content)
    sent = edit(Result(getattr(part, "tool_call_id", None), data), data)
    _content(files, edit, is_users=False)
    return part if sent == data else replace(part, content=with_files(sent, files))


def _content(content: Any, edit: Edit, *, is_users: bool) -> Any:
    if isinstance(content, str):
        return edit(Message("user", content) if is_users else Attachment("text", content), content)
    if isinstance(content, list | tuple):
        return [_content(piece, edit, is_users=is_users) for piece in content]
    if isinstance(content, m.TextContent):
        return _changed(content, "content", _content(content.content, edit, is_users=is_users))
    if isinstance(content, dict):
        text = json_text(plain(content))
        return content if (sent := edit(Attachment("data", text), text)) == text else parsed(sent)
    if not isinstance(content, m.CachePoint):
        edit(Attachment(type(content).__name__, ""), "")
    return content


def _unknown(part: Any, edit: Edit) -> Any:
    content = getattr(part, "content", None)
    if content and isinstance(content, str | list | tuple | dict):
        return _changed(part, "content", _content(content, edit, is_users=False))
    edit(Attachment(part.part_kind, ""), "")
    return part
