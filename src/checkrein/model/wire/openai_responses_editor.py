"""Edits a reply in OpenAI's Responses, whose streams send each item in pieces, then whole, then all together."""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any

from checkrein.model.wire import common, editor
from checkrein.model.wire.editor import Keeps, Slot, Verdicts, slots_in
from checkrein.model.wire.items import Call, Json

# The calls that a client runs, and the field of each that holds its arguments.
ARGUMENTS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "apply_patch_call": "operation",
    "local_shell_call": "action",
    "shell_call": "action",
    "tool_search_call": "arguments",
}
ENDINGS = ("response.completed", "response.incomplete")
_ITEMS = frozenset(
    """additional_tools code_interpreter_call compaction file_search_call image_generation_call
    mcp_approval_request mcp_approval_response mcp_call mcp_list_tools message reasoning
    tool_search_output web_search_call""".split()  # noqa: SIM905
)
_CALL_EVENTS = ("response.function_call_arguments.", "response.custom_tool_call_input.")


class Editor(editor.Editor):
    def __init__(self, request: Json) -> None:
        super().__init__(request)
        self._has_text = False
        self._left_out: set[int] = set()
        self._thought: dict[object, str] = defaultdict(str)
        self._numbers: dict[int, int] = {}
        self._sequence: Iterator[int] | None = None

    def error(self, body: Json) -> Json:
        fields = {key: body["error"][key] for key in ("code", "message", "param")}
        number = next(self._sequence or count())
        return {"type": "error", "sequence_number": number, **fields, "error": body["error"]}

    def slots(self, event: Json) -> Iterator[Slot]:
        kind, part = event.get("type", ""), (event.get("output_index"), event.get("content_index"))
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self._has_text |= bool(event.get("delta"))
            yield from slots_in("text", event, "delta", part=part)
        elif kind.startswith(_CALL_EVENTS):
            yield from (Slot("call", event, key) for key in ("delta", "arguments", "input"))
        elif _is_reasoning(event):
            yield from _reasoning_in(event)
        elif kind.startswith(("response.output_text.", "response.refusal.", "response.content_part.")):
            yield from slots_in("repeat", event.get("part") or event, "text", "refusal")
        is_first = not self.is_stream or (kind in ENDINGS and not self._has_text)
        for item in _items(event):
            yield from _slots_of(item, is_first=is_first)

    def unknown(self, event: Json) -> Iterator[str]:
        return (item["type"] for item in _items(event) if not is_known(item["type"]))

    def with_reasoning(self, events: list[Json], keeps: Keeps) -> list[Json]:
        whole: dict[int, list[str]] = defaultdict(list)
        pieces: dict[object, int] = {}
        for event in events:
            if output := _response(event).get("output"):
                output[:] = [item for item in output if all(map(keeps, reasoning_of(item)))]
            whole[event.get("output_index", -1)] += reasoning_of(event.get("item") or {})
            for slot in _reasoning_in(event) if _is_reasoning(event) else ():
                self._thought[part := slot.part or object()] += slot.value
                pieces[part] = event.get("output_index", -1)
        for part, index in pieces.items():
            if not any(self._thought[part] in text for text in whole[index]):
                whole[index].append(self._thought[part])
        self._left_out |= {index for index, texts in whole.items() if not all(map(keeps, texts))}
        return [
            event
            for event in events
            if event.get("output_index", -1 if _is_reasoning(event) else None) not in self._left_out
        ]

    def with_calls(self, events: list[Json], verdicts: Verdicts) -> list[Json]:
        calls: dict[int, list[Json]] = {e["output_index"]: [] for e in events if is_call(e.get("item") or {})}
        gone: list[Json] = []
        for event in events:
            if event.get("output_index") in calls:
                calls[event["output_index"]].append(event)
            elif event.get("type", "").startswith(_CALL_EVENTS):
                gone.append(event)
            if output := _response(event).get("output"):
                numbers = count()
                output[:] = [
                    one for one in output if not is_call(one) or _write(one, verdicts, next(numbers))
                ]
        for number, own in enumerate(calls.values()):
            gone += _write_events(own, verdicts, number)
        left_out = {*map(id, gone)}
        return [event for event in events if id(event) not in left_out]

    def with_text(self, events: list[Json], text: str) -> list[Json]:
        last, part = self.ending(events), {"type": "output_text", "text": text, "annotations": []}
        item: Json = {"type": "message", "id": f"msg_{secrets.token_hex(12)}", "role": "assistant"}
        item |= {"status": "completed", "content": [part]}
        response = _response(last)
        if response.get("output") or not (self._numbers or any("item" in event for event in events)):
            response["output"] = [*(response.get("output") or ()), item]
        if not self.is_stream:
            return events
        at = {"output_index": max([*self._numbers, *(event.get("output_index", 0) for event in events)]) + 1}
        within = {**at, "item_id": item["id"], "content_index": 0}
        steps = {
            "output_item.added": {**at, "item": item | {"status": "in_progress", "content": []}},
            "content_part.added": {**within, "part": part | {"text": ""}},
            "output_text.delta": {**within, "delta": text, "logprobs": []},
            "output_text.done": {**within, "text": text, "logprobs": []},
            "content_part.done": {**within, "part": part},
            "output_item.done": {**at, "item": item},
        }
        added = [{"type": f"response.{kind}", "sequence_number": 0, **rest} for kind, rest in steps.items()]
        return [*events[: events.index(last)], *added, *events[events.index(last) :]]

    def ending(self, events: list[Json]) -> Json:
        return next((event for event in events if event.get("type") in ENDINGS), events[-1])

    def extend(self, events: list[Json], fields: Json) -> None:
        _response(self.ending(events)).update(fields)

    def outgoing(self, events: list[Json]) -> list[Json]:
        sent = [event.copy() for event in events]
        for event in sent:
            if "output_index" in event:
                event["output_index"] = self._numbers.setdefault(event["output_index"], len(self._numbers))
            if "sequence_number" in event:
                self._sequence = self._sequence or count(event["sequence_number"])
                event["sequence_number"] = next(self._sequence)
        return sent


def is_known(kind: str) -> bool:
    return kind in _ITEMS or kind.removesuffix("_output") in ARGUMENTS


def is_call(item: Json) -> bool:
    """Whether the client runs it. The provider runs a shell in a container, and may search for tools itself."""
    match kind := common.type_of(item):
        case "shell_call":
            return "container" not in str(common.type_of(item.get("environment")))
        case "tool_search_call":
            return item.get("execution") != "server"
    return kind in ARGUMENTS


def read_call(item: Json) -> Call:
    kind, id = item["type"], common.id_of(item, "call_id")
    value = item.get(ARGUMENTS[kind])
    if kind not in ("function_call", "custom_tool_call"):
        return Call(id, kind.removesuffix("_call"), value)
    tool = qualified(item.get("namespace"), common.name_of(item))
    return Call(id, tool, {"input": value} if kind == "custom_tool_call" else value or "{}")


def qualified(namespace: object, name: str) -> str:
    """The name under which a tool has its manifest. `functions` is the namespace of tools that name none."""
    return f"{namespace}.{name}" if namespace and namespace not in (name, "functions") else name


def reasoning_of(item: Json) -> list[str]:
    lists = (item.get(key) for key in ("summary", "content") if item.get("type") == "reasoning")
    parts = ([common.object_of(part, "Reasoning") for part in common.blocks_of(each)] for each in lists)
    return [*filter(None, ("\n".join(str(part.get("text") or "") for part in each) for each in parts))]


def _response(event: Json) -> Json:
    return event.get("response") or event


def _items(event: Json) -> list[Json]:
    return [*([event["item"]] if "item" in event else ()), *(_response(event).get("output") or ())]


def _slots_of(item: Json, *, is_first: bool) -> Iterator[Slot]:
    """`is_first`: the item's text has not come in pieces."""
    if is_call(item):
        yield from (Slot("call", item, key) for key in ("name", "namespace", ARGUMENTS[item["type"]]))
    elif item["type"] == "reasoning":
        for each in (*(item.get("summary") or ()), *(item.get("content") or ())):
            yield from slots_in("reasoning", each, "text")
    elif item["type"] == "message":
        for block in item.get("content") or ():
            key = common.TEXT_KEYS.get(block["type"], "")
            yield from slots_in("text" if is_first else "repeat", block, key, part=id(block))


def _is_reasoning(event: Json) -> bool:
    kind = event.get("type", "")
    return bool(
        kind.startswith("response.reasoning") or common.type_of(event.get("part")) == "reasoning_text"
    )


def _reasoning_in(event: Json) -> Iterator[Slot]:
    part = tuple(event.get(key) for key in ("type", "output_index", "summary_index", "content_index"))
    yield from slots_in("reasoning", event, "delta", part=part)
    yield from slots_in("reasoning", event.get("part") or event, "text")


def _value(item: Json, call: Call, written: object) -> Any:
    if item["type"] == "function_call":
        return editor.arguments_for(written, call.arguments)
    return call.arguments.get("input") if item["type"] == "custom_tool_call" else call.arguments


def _write(item: Json, verdicts: Verdicts, number: int) -> Call | None:
    if call := editor.verdict_on(verdicts, number, read_call(item).tool):
        key = ARGUMENTS[item["type"]]
        item |= {"call_id": call.id, key: _value(item, call, item.get(key))}
    return call


def _write_events(events: list[Json], verdicts: Verdicts, number: int) -> list[Json]:
    """Make one call's events say what was released. Returns those that are no longer needed."""
    *openings, item = (event["item"] for event in events if "item" in event)
    key = ARGUMENTS[item["type"]]
    written = item.get(key)
    if not (call := _write(item, verdicts, number)):
        return events
    value, between = item[key], [event for event in events if "item" not in event]
    deltas = [event for event in between if event["type"].startswith(_CALL_EVENTS) and "delta" in event]
    for opening in openings:
        editor.verdict_on(verdicts, number, read_call(opening).tool)
        opening["call_id"] = call.id
        if opening.get(key) and (isinstance(value, str) or value != written):
            opening[key] = "" if deltas else value
    if not isinstance(value, str):
        return [] if value == written else between
    for event in between:
        event.update({key: value} if key in event else {})
    if not deltas or "".join(event["delta"] for event in deltas) == value:
        return []
    deltas[0]["delta"] = value
    return deltas[1:]
