"""LangChain's messages as items, and back."""

import json
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from checkrein.integrations.adapter import Attachment, Call, Item, Message, Result

M = TypeVar("M", bound=BaseMessage)

# Middleware marks under this key the messages that it writes in the user's role.
SOURCE = "lc_source"
_SUMMARY = "Here is a summary of the conversation to date:\n\n"
_CALL_BLOCKS = {"tool_use", "tool_call", "invalid_tool_call", "function_call", "custom_tool_call"}
_REASONING_BLOCKS = {"reasoning", "reasoning_content", "thinking", "redacted_thinking", "refusal"}
_OPAQUE_KEYS = {"type", "id", "signature", "encrypted_content", "data", "extras"}
ASIDES = ("reasoning", "reasoning_content", "refusal")


def items_of(message: BaseMessage) -> list[Item]:
    """The message's text, then its calls, its attachments and a mark of its reasoning."""
    items = [_body(message), *calls_of(message)]
    if not isinstance(message.content, str):
        items += [Attachment(str(one.get("type")), one.get("text", "")) for one in _attachments(message)]
    if mark := reasoning_mark(message):
        items.append(Message("assistant", mark))
    return items


def calls_of(message: BaseMessage) -> list[Call]:
    if not isinstance(message, AIMessage):
        return []
    written: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return [Call(call["id"], call["name"] or "unknown", call["args"]) for call in written]


def rewritten(message: BaseMessage, items: Sequence[Item], values: Sequence[Any]) -> BaseMessage:
    """The message with `values` in place of its items' contents."""
    body, rest = items[0], [*zip(items[1:], values[1:], strict=True)]
    if values[0] != (body.content if isinstance(body, Result) else getattr(body, "text", "")):
        message = with_text(message, _SUMMARY * _is_summary(message) + text_of(values[0]))
    if texts := {item.text: new for item, new in rest if isinstance(item, Attachment) and item.text != new}:
        content = [
            one | {"text": texts[one["text"]]} if one.get("text") in texts else one for one in blocks(message)
        ]
        message = message.model_copy(update={"content": content})
    calls = [(item.arguments, new) for item, new in rest if isinstance(item, Call)]
    if isinstance(message, AIMessage) and any(old != new for old, new in calls):
        message = with_arguments(message, [new for _, new in calls])
    return message


def with_text(message: M, text: str) -> M:
    """The whole text goes into the first text block, and blocks of other kinds stay."""
    others = [block for block in blocks(message) if not _is_text(block)]
    if not others:
        return message.model_copy(update={"content": text})
    place = next((n for n, block in enumerate(blocks(message)) if _is_text(block)), len(others))
    others[place:place] = [{"type": "text", "text": text}] * bool(text)
    return message.model_copy(update={"content": others})


def with_arguments(message: AIMessage, arguments: Sequence[Any]) -> AIMessage:
    """The provider's own copies of the calls are left out, so that it builds them from these."""
    new = iter(arguments)
    return message.model_copy(
        update={
            "tool_calls": [{**call, "args": next(new)} for call in message.tool_calls],
            "invalid_tool_calls": [
                {**call, "args": text_of(next(new))} for call in message.invalid_tool_calls
            ],
            "content": message.content
            if isinstance(message.content, str)
            else [block for block in blocks(message) if block.get("type") not in _CALL_BLOCKS],
            "additional_kwargs": without(message.additional_kwargs, "tool_calls", "function_call"),
        }
    )


def result_of(message: BaseMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    return "\n".join(block["text"] for block in blocks(message) if _is_text(block))


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def blocks(message: BaseMessage) -> list[dict[str, Any]]:
    content = [message.content] if isinstance(message.content, str) else message.content
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]


def is_reasoning(block: Mapping[str, Any]) -> bool:
    return block.get("type") in _REASONING_BLOCKS


def words(part: Any) -> Iterator[str]:
    """The readable text in a piece of reasoning."""
    if isinstance(part, str):
        yield part
    elif isinstance(part, Mapping | list):
        for value in without(part, *_OPAQUE_KEYS).values() if isinstance(part, Mapping) else part:
            yield from words(value)


def reasoning_mark(message: BaseMessage) -> str:
    """Stands for a reply's reasoning, which is signed and so must go back to the provider unchanged."""
    if not isinstance(message, AIMessage) or (
        isinstance(message.content, str) and not message.additional_kwargs
    ):
        return ""
    parts = [*filter(is_reasoning, blocks(message)), *map(message.additional_kwargs.get, ASIDES)]
    text = "".join(words(parts))
    return text and f"Reasoning {sha256(text.encode(errors='replace')).hexdigest()}"


def without(mapping: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def _body(message: BaseMessage) -> Item:
    if isinstance(message, ToolMessage):
        return Result(message.tool_call_id, result_of(message), message.name, message.status == "error")
    text = message.content if isinstance(message.content, str) else str(message.text)
    if isinstance(message, AIMessage):
        return Message("assistant", text)
    if _is_summary(message):
        return Message("assistant", text.removeprefix(_SUMMARY))
    if SOURCE in message.additional_kwargs:
        return Attachment(message.type, text)
    if isinstance(message, SystemMessage):
        return Message("system", text)
    if isinstance(message, HumanMessage):
        return Message("user", text)
    return Attachment(message.type, text)


def _is_summary(message: BaseMessage) -> bool:
    return message.additional_kwargs.get(SOURCE) == "summarization"


def _is_text(block: Mapping[str, Any]) -> bool:
    return block.get("type") == "text" and isinstance(block.get("text"), str)


def _attachments(message: BaseMessage) -> list[dict[str, Any]]:
    known = _CALL_BLOCKS | _REASONING_BLOCKS if isinstance(message, AIMessage) else ()
    return [block for block in blocks(message) if not _is_text(block) and block.get("type") not in known]
