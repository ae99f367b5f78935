"""What one side sent and the other did not get. It shares no code with the readers that it judges."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from benchmarks.cassettes.recorded import Json, events_of

MASKED = "masked"
_MASK = re.compile(
    r"\[[A-Z][A-Z_]+(?:_\w+)?\]|\[[^\]\n]*(?:removed|redacted|withheld)[^\]\n]*\]|\(\w+ removed\)"
)
_LINK = re.compile(r"\[([^\]\n]*)\]\(\w+:[^\s)]*\)")
# Text may be wrapped, joined or moved into a block, so it is looked for in all the text that arrived.
_TEXTS = {"content", "text", "system", "instructions", "input", "output"}
_PIECES = {"content", "text", "arguments", "reasoning", "reasoning_content", "refusal", "summary", "thinking"}
_PADDING = "obfuscation"  # random characters that hide the length of a stream's event


def lost(sent: Any, got: Any) -> set[str]:
    """The names of the fields that are missing or changed, and MASKED if a mask stands in for some text."""
    arrived = defaultdict(list)
    for path, value in _leaves(got):
        arrived[_place(path, value)].append(value)
    missing = set()
    for path, value in _leaves(sent):
        there = arrived[place := _place(path, value)]
        if value in there:
            continue
        texts = [one for one in there if isinstance(one, str)] if isinstance(value, str) else []
        if place == "text" and any(value in one for one in (*texts, "".join(texts))):
            continue
        missing.add(MASKED if any(_is_masked(value, one) for one in texts) else ".".join(path[:5]))
    return missing


def whole(format: str, body: str, *, is_streamed: bool) -> Json:
    """An answer, with the events of a stream put together as a client does."""
    return _ASSEMBLERS[format](events_of(body)) if is_streamed else json.loads(body)


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value that says something, under its keys. A call's arguments are compared as data."""
    if path[-1:] == ("arguments",) and isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict):
        for key, inner in value.items():
            if key != _PADDING:
                yield from _leaves(inner, (*path, key))
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, path)
    elif value not in (None, ""):
        yield path, value


def _place(path: tuple[str, ...], value: Any) -> object:
    is_text = isinstance(value, str) and (path[-1] in _TEXTS or "response" in path)
    return "text" if is_text else path


def _is_masked(sent: str, got: str) -> bool:
    """Whether `got` has a mask, and the words around its masks come from `sent`; or lacks only links' URLs."""
    if _LINK.sub(r"\1", sent) == _LINK.sub(r"\1", got):
        return True
    parts = _MASK.split(re.sub(r"</?untrusted-[^>]*>", "", got))
    words = re.findall(r"\w+", " ".join(parts))
    return len(parts) > 1 and all(word in sent for word in words[:50])


def _merge(into: Json, delta: Json) -> None:
    for key, value in delta.items():
        old = into.get(key)
        if isinstance(value, dict) and isinstance(old, dict):
            _merge(old, value)
        elif isinstance(value, list) and isinstance(old, list):
            for entry in value:
                if same := [one for one in old if _continues(one, entry)]:
                    _merge(same[-1], entry)
                else:
                    old.append(entry)
        elif key in _PIECES and old and value and type(old) is not type(value):
            into[key] = [old, value]
        elif key in _PIECES and isinstance(old, str) and isinstance(value, str):
            into[key] += value
        elif value not in (None, "") and not (key in ("id", "created") and old):
            into[key] = value


def _continues(old: Any, new: Any) -> bool:
    if not (isinstance(old, dict) and isinstance(new, dict) and "index" in new):
        return False
    return all(new.get(key) in (None, old.get(key)) for key in ("index", "type"))


def _chat(events: list[Json]) -> Json:
    answer: Json = {}
    for event in events:
        _merge(answer, event)
    for choice in answer.get("choices", []):
        choice["message"] = choice.pop("delta", {})
        for call in choice["message"].get("tool_calls") or []:
            call.pop("index", None)
    return answer


def _responses(events: list[Json]) -> Json:
    """The last event repeats the whole reply, so the pieces before it are kept too."""
    pieces = defaultdict(str)
    for event in events:
        if isinstance(event.get("delta"), str) and "arguments" not in event["type"]:
            pieces[event["type"]] += event["delta"]
    last = next((event["response"] for event in reversed(events) if "response" in event), {})
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return {**last, "output": last.get("output") or items, "deltas": dict(pieces)}


def _messages(events: list[Json]) -> Json:
    answer: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        if event["type"] == "message_start":
            answer = event["message"]
        elif event["type"] == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event["type"] == "content_block_delta":
            _extend(blocks[event["index"]], event["delta"])
        elif event["type"] == "message_delta":
            _merge(answer, event["delta"] | {key: event[key] for key in event.keys() - {"type", "delta"}})
    for block in blocks.values():
        if arguments := block.pop("partial_json", ""):
            block["input"] = json.loads(arguments)
    return answer | {"content": [*blocks.values()]}


def _extend(block: Json, delta: Json) -> None:
    for key, value in delta.items():
        if key == "citation":
            block["citations"] = [*(block.get("citations") or []), value]
        elif key != "type" and isinstance(value, str):
            block[key] = (block.get(key) or "") + value


def _gemini(events: list[Json]) -> Json:
    contents = [one.get("content", {}) for event in events for one in event.get("candidates", [])]
    parts = [part for content in contents for part in content.get("parts", [])]
    return events[-1] | {"candidates": [{"content": {"role": "model", "parts": parts}}]}


_ASSEMBLERS = {"chat": _chat, "responses": _responses, "messages": _messages, "gemini": _gemini}
