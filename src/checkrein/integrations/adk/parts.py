"""Reads each part of a request as an item, and writes the checked value back in its place."""

import ast
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from google.adk.flows.llm_flows.context import _fencing as fencing
from google.adk.flows.llm_flows.context._contents import _SINGLE_TURN_NUDGE
from google.adk.tools.set_model_response_tool import SetModelResponseTool
from google.genai import types

from checkrein.integrations.adapter import Attachment, Call, Item, Message, Result

IsKnown = Callable[[Any], bool]

# How ADK shows one agent what another said and did.
_RELAYED = re.compile(
    r"(?P<head>\[\w+\] (?:said|thought|called tool `(?P<call>[\w.-]+)` with parameters"
    r"|`(?P<result>[\w.-]+)` tool returned result):\n)"
    rf"{fencing.QUOTED_CONTENT_BEGIN}\n(?P<body>.*)\n{fencing.QUOTED_CONTENT_END}",
    re.S,
)
_FIXED_TEXTS = (fencing.OTHER_AGENT_CONTEXT_PREAMBLE, _SINGLE_TURN_NUDGE)
_TEXT_FIELDS = {"text", "thought", "thought_signature", "part_metadata"}


class Slot(NamedTuple):
    """`put` gives the part with another value for the item."""

    item: Item
    put: Callable[[types.Part, Any], types.Part]


def slots(part: types.Part, role: str | None, is_known: IsKnown) -> Iterator[Slot]:
    if call := part.function_call:
        item, as_args = _call(call.id, call.name or "", call.args or {})
        yield Slot(item, lambda part, value: with_args(part, as_args(value)))
    if response := part.function_response:
        result, as_response = _result(response.name, response.response or {}, is_known)
        yield Slot(result, lambda part, value: _with(part, "function_response", response=as_response(value)))
        if response.parts:
            yield Slot(Attachment("media", ""), lambda part, _: part)
    if part.text and part.text not in _FIXED_TEXTS:
        relayed = _relayed(part.text, is_known) if role != "model" else None
        yield relayed or Slot(Message("assistant" if role == "model" else "user", part.text), with_text)
    for name in part.model_fields_set - _TEXT_FIELDS - {"function_call", "function_response"}:
        if getattr(part, name) is not None:
            yield Slot(Attachment(name, ""), lambda part, _: part)


def structured_text(args: dict[str, Any]) -> str:
    """The arguments of `set_model_response` are the model's reply."""
    return json.dumps(args, ensure_ascii=False, sort_keys=True)


def structured_args(text: str) -> dict[str, Any]:
    """Empty if a check has put other words in the reply's place."""
    with suppress(ValueError):
        if isinstance(args := json.loads(text), dict):
            return args
    return {}


def with_text(part: types.Part, text: str) -> types.Part:
    return part.model_copy(update={"text": text})


def with_args(part: types.Part, args: dict[str, Any]) -> types.Part:
    return _with(part, "function_call", args=args)


def _with(part: types.Part, field: str, **changes: Any) -> types.Part:
    return part.model_copy(update={field: getattr(part, field).model_copy(update=changes)})


def _call(id_: str | None, name: str, args: dict[str, Any]) -> tuple[Item, Callable[[Any], dict[str, Any]]]:
    if name == SetModelResponseTool.NAME:
        return Message("assistant", structured_text(args)), structured_args
    return Call(id_, name, args), dict


def _result(
    name: str | None, response: dict[str, Any], is_known: IsKnown
) -> tuple[Item, Callable[[Any], dict[str, Any]]]:
    """ADK holds a result that is not a dict under `result`, and a refusal is under `error`."""
    if response.keys() in ({"result"}, {"error"}):
        ((key, inner),) = response.items()
        if inner is None or is_known(inner):
            return Result(None, "" if inner is None else inner, name), partial(_under, key)
    return Result(None, response, name), lambda value: value if isinstance(value, dict) else {"result": value}


def _under(key: str, value: Any) -> dict[str, Any]:
    return {key: value}


def _relayed(text: str, is_known: IsKnown) -> Slot | None:
    if not (match := _RELAYED.fullmatch(text)):
        return None
    item: Item
    restore: Callable[[Any], Any]
    if not (match["call"] or match["result"]):
        item, restore = Message("assistant", match["body"]), str
    elif (data := _literal(match["body"])) is None:
        return None
    elif match["call"]:
        item, restore = _call(None, match["call"], data)
    else:
        item, restore = _result(match["result"], data, is_known)
    head = match["head"]
    return Slot(
        item, lambda part, value: with_text(part, head + fencing.quote_untrusted(str(restore(value))))
    )


def _literal(text: str) -> dict[str, Any] | None:
    """The JSON object that prints as exactly this text."""
    with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        data = json.loads(json.dumps(ast.literal_eval(text)))
        if data is None or (isinstance(data, dict) and str(data) == text):
            return data or {}
    return None
