"""Edits a reply in OpenAI's Chat Completions."""

from collections.abc import Iterator

import orjson

from checkrein.model.wire import common, editor
from checkrein.model.wire.editor import DONE, END_OF_STREAM, Keeps, Slot, Verdicts, slots_in
from checkrein.model.wire.items import Call, Json

_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_BLOCKS = (*common.TEXT_KEYS, "thinking", "reference", "image_url")


class Editor(editor.Editor):
    def __init__(self, request: Json) -> None:
        super().__init__(request)
        self._thought: dict[object, str] = {}

    def encode(self, event: Json) -> bytes:
        return b"data: %s\n\n" % (END_OF_STREAM.encode() if event == DONE else orjson.dumps(event))

    def slots(self, event: Json) -> Iterator[Slot]:
        said = self._said(event)
        yield from reasoning_in(said)
        yield from slots_in("text", said, "content")
        for block in _objects(said.get("content")):
            yield from slots_in("text", block, common.TEXT_KEYS.get(block.get("type", ""), ""))
        yield from slots_in("text", said, "refusal")
        for piece in said.get("tool_calls") or ():
            kind, key = kind_of(piece)
            yield from (Slot("call", piece.get(kind) or {}, each) for each in ("name", key))

    def unknown(self, event: Json) -> Iterator[str]:
        choices, said = event.get("choices") or [{}], self._said(event)
        other = choices[0].get("message" if self.is_stream else "delta") or {}
        if len(choices) > 1 or choices[0].get("index") or other.get("tool_calls"):
            raise ValueError("The answer has more than one message.")
        yield from (
            key
            for key in ("function_call", "audio")
            for one in (said, other)
            if common.is_filled(one.get(key))
        )
        kinds = (str(block.get("type")) for block in _objects(said.get("content")))
        yield from (kind for kind in kinds if kind not in _BLOCKS)

    def with_reasoning(self, events: list[Json], keeps: Keeps) -> list[Json]:
        messages = [*map(self._said, events)]
        slots = [slot for message in messages for slot in reasoning_in(message)]
        for slot in slots:
            self._thought[slot.part] = self._thought.get(slot.part, "") + slot.value
        if slots and not all(map(keeps, self._thought.values())):
            for message in messages:
                for key in _REASONING:
                    message.pop(key, None)
                if isinstance(blocks := message.get("content"), list):
                    message["content"] = [each for each in blocks if common.type_of(each) != "thinking"]
        return events

    def with_calls(self, events: list[Json], verdicts: Verdicts) -> list[Json]:
        messages = [said for said in map(self._said, events) if said.get("tool_calls")]
        pieces = [piece for said in messages for piece in said["tool_calls"]]
        kept: list[list[Json]] = []
        for number, call in enumerate(grouped(pieces) if self.is_stream else [[each] for each in pieces]):
            whole = joined(call)
            if released := editor.verdict_on(verdicts, number, whole[kind_of(whole)[0]]["name"]):
                kept.append(_written(call, whole, released))
        places = {id(piece): index for index, call in enumerate(kept) for piece in call}
        for said in messages:
            said["tool_calls"] = [piece for piece in said["tool_calls"] if id(piece) in places]
            for piece in said["tool_calls"] if self.is_stream else ():
                piece["index"] = places[id(piece)]
            if not said["tool_calls"]:
                del said["tool_calls"]
        for choice in (choice for event in events for choice in event.get("choices") or ()):
            if pieces and not kept and choice.get("finish_reason") == "tool_calls":
                choice["finish_reason"] = "stop"
        return events

    def with_text(self, events: list[Json], text: str) -> list[Json]:
        last = self.ending(events)
        if self.is_stream and not any(slot.kind == "text" for slot in self.slots(last)):
            head = {key: last[key] for key in ("id", "object", "created", "model") if key in last}
            chunk = head | {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": None}]}
            at = next((n for n, event in enumerate(events) if event is last), 0)
            return [*events[:at], chunk, *events[at:]]
        said = self._said(last)
        content = said.get("content") or ""
        said["content"] = (
            content + text if isinstance(content, str) else [*content, {"type": "text", "text": text}]
        )
        return events

    def ending(self, events: list[Json]) -> Json:
        return next((event for event in reversed(events) if event.get("choices")), {})

    def outgoing(self, events: list[Json]) -> list[Json]:
        if not self.is_stream or self.request.get("stream_options", {}).get("include_usage"):
            return events
        # Only the gateway asked for the usage, and the client may expect a choice in every chunk.
        return [event for event in events if event.get("choices") or not event.get("usage")]

    def _said(self, event: Json) -> Json:
        return (event.get("choices") or [{}])[0].get("delta" if self.is_stream else "message") or {}


def reasoning_in(message: Json) -> Iterator[Slot]:
    """The readable reasoning, in any of the fields that compatible servers use."""
    for key in _REASONING[:2]:
        yield from slots_in("reasoning", message, key, part=key)
    for detail in _objects(message.get("reasoning_details")):
        yield from slots_in("reasoning", detail, "text", "summary", part="reasoning_details")
    for block in _objects(message.get("content")):
        for part in _objects(block.get("thinking")):
            yield from slots_in("reasoning", part, "text", part="thinking")


def kind_of(call: Json) -> tuple[str, str]:
    """The field that holds a call's name, and the key of its arguments there."""
    return ("custom", "input") if common.is_filled(call.get("custom")) else ("function", "arguments")


def grouped(pieces: list[Json]) -> list[list[Json]]:
    """The pieces of a stream's `tool_calls`, call by call."""
    calls: list[list[Json]] = []
    newest: dict[int | None, list[Json]] = {}
    for piece in pieces:
        call, name = newest.get(piece.get("index")), (piece.get(kind_of(piece)[0]) or {}).get("name")
        # Some compatible servers give every call the same index, or none.
        if call is None or (name and piece.get("id") not in (None, "", call[0].get("id"))):
            calls.append(call := [])
            newest[piece.get("index")] = call
        call.append(piece)
    return calls


def joined(pieces: list[Json]) -> Json:
    kind, key = max(map(kind_of, pieces), key=lambda each: each[0] == "custom")
    parts = [piece.get(kind) or {} for piece in pieces]
    whole, inner = ({k: v for one in reversed(each) for k, v in one.items() if v} for each in (pieces, parts))
    values = [part[key] for part in parts if part.get(key)]
    inner[key] = values[0] if len(values) == 1 else "".join(values)
    others = {k: v for k, v in whole.items() if k not in ("index", "function", "custom")}
    return others | {"type": kind, kind: {"name": "", **inner}}


def _written(pieces: list[Json], whole: Json, call: Call) -> list[Json]:
    """The pieces as they are if they add up to the call, and else the first of them, made whole."""
    kind, key = kind_of(whole)
    written, other = whole[kind][key], "function" if kind == "custom" else "custom"
    value = call.arguments.get(key) if kind == "custom" else editor.arguments_for(written, call.arguments)
    names = "".join((piece.get(kind) or {}).get("name") or "" for piece in pieces)
    is_plain = pieces[0].get("type", kind) == kind and not any(
        common.is_filled(piece.get(other)) for piece in pieces
    )
    if is_plain and (value, call.tool, call.id) == (written, names, pieces[0].get("id")):
        return pieces
    pieces[0].pop(other, None)
    pieces[0] |= whole | {"id": call.id, kind: whole[kind] | {key: value}}
    return pieces[:1]


def _objects(value: object) -> list[Json]:
    blocks = value if isinstance(value, list) else [value]
    return [block for block in blocks if isinstance(block, dict)]
