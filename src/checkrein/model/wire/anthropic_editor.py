"""Edits a reply in Anthropic's Messages."""

from collections.abc import Iterator

from checkrein.model.wire import editor
from checkrein.model.wire.editor import Keeps, Slot, Verdicts, slots_in
from checkrein.model.wire.items import Call, Json

_BLOCKS = frozenset(
    """compaction container_upload document image mcp_tool_use redacted_thinking search_result server_tool_use
    text thinking tool_addition tool_removal tool_result tool_use""".split()  # noqa: SIM905
)


class Editor(editor.Editor):
    def __init__(self, request: Json) -> None:
        super().__init__(request)
        self._types: dict[int, str] = {}
        self._thought: dict[int, str] = {}
        self._left_out: set[int] = set()
        self._numbers: dict[int, int] = {}

    def slots(self, event: Json) -> Iterator[Slot]:
        for block in _blocks(event):
            if block["type"] == "tool_use":
                yield from (Slot("call", block, key) for key in ("name", "input"))
            elif block["type"] in ("text", "thinking"):
                yield from slots_in("text" if block["type"] == "text" else "reasoning", block, block["type"])
        if "content_block" in event:
            if event["index"] in self._types:
                raise ValueError("Two blocks have one index.")
            self._types[event["index"]] = event["content_block"]["type"]
        elif event.get("type") == "content_block_delta":
            match self._types[event["index"]]:
                case "text":
                    yield from slots_in("text", event["delta"], "text")
                case "thinking":
                    yield from slots_in("reasoning", event["delta"], "thinking", part=str(event["index"]))
                case "tool_use":
                    yield Slot("call", event["delta"], "partial_json")

    def unknown(self, event: Json) -> Iterator[str]:
        return (block["type"] for block in _blocks(event) if not is_known(block["type"]))

    def with_reasoning(self, events: list[Json], keeps: Keeps) -> list[Json]:
        grown = {}
        for event in events:
            if blocks := _message(event).get("content"):
                blocks[:] = [each for each in blocks if each["type"] != "thinking" or keeps(each["thinking"])]
            if self._types.get(index := event.get("index", -1)) == "thinking":
                piece = (event.get("content_block") or event.get("delta") or {}).get("thinking") or ""
                grown[index] = self._thought[index] = self._thought.get(index, "") + piece
        self._left_out |= {index for index, text in grown.items() if not keeps(text)}
        return [event for event in events if event.get("index") not in self._left_out]

    def with_calls(self, events: list[Json], verdicts: Verdicts) -> list[Json]:
        calls = [
            (event, block) for event in events for block in _blocks(event) if block["type"] == "tool_use"
        ]
        gone: set[int] = set()
        for number, (event, block) in enumerate(calls):
            own = [each for each in events if "index" in event and each.get("index") == event["index"]]
            if call := editor.verdict_on(verdicts, number, block["name"]):
                gone.update(map(id, _write(call, block, own)))
            else:
                gone.update(map(id, [block, *own]))
        for event in events:
            if blocks := _message(event).get("content"):
                blocks[:] = [block for block in blocks if id(block) not in gone]
            ending = event.get("delta") or _message(event)
            if calls and not any(verdicts) and ending.get("stop_reason") == "tool_use":
                ending["stop_reason"] = "end_turn"
        return [event for event in events if id(event) not in gone]

    def with_text(self, events: list[Json], text: str) -> list[Json]:
        last = self.ending(events)
        if not self.is_stream:
            last["content"] = [*(last.get("content") or ()), {"type": "text", "text": text}]
            return events
        index = max([*self._types, *self._numbers, *(event.get("index", 0) for event in events)]) + 1
        block = [
            {"type": "content_block_start", "index": index, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": index, "delta": {"type": "text_delta", "text": text}},
            {"type": "content_block_stop", "index": index},
        ]
        return [*events[: events.index(last)], *block, *events[events.index(last) :]]

    def ending(self, events: list[Json]) -> Json:
        return next((event for event in events if event.get("type") == "message_delta"), events[-1])

    def outgoing(self, events: list[Json]) -> list[Json]:
        numbers, sent = self._numbers, []
        for event in events:
            # Blocks that come with the message's start are counted too.
            numbers.update((-1 - n, n) for n, _ in enumerate(_message(event).get("content") or ()))
            number = {"index": numbers.setdefault(event["index"], len(numbers))} if "index" in event else {}
            sent.append(event | number)
        return sent


def is_known(kind: str) -> bool:
    return kind in _BLOCKS or kind.endswith("_tool_result")


def _message(event: Json) -> Json:
    return event.get("message") or event


def _blocks(event: Json) -> list[Json]:
    started = [event["content_block"]] if "content_block" in event else []
    return [*(_message(event).get("content") or ()), *started]


def _write(call: Call, block: Json, events: list[Json]) -> list[Json]:
    """Make a block and its events say just this call. Returns the events that are no longer needed."""
    deltas = [event for event in events if "partial_json" in event.get("delta", ())]
    written = "".join(event["delta"]["partial_json"] for event in deltas)
    block |= {"id": call.id, "input": {} if written or (deltas and call.arguments) else call.arguments}
    text = editor.arguments_for(written, call.arguments)
    if text == written or not (deltas and (written or call.arguments)):
        return []
    deltas[0]["delta"]["partial_json"] = text
    return deltas[1:]
