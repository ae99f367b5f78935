"""A reply in Anthropic's Messages format."""

from collections.abc import Iterator

from checkrein.core.values import as_text
from checkrein.model.wire.items import Call, Json
from checkrein.server.models.writer import Writer

_THINKING = {"thinking": ("type", "thinking", "signature"), "redacted_thinking": ("type", "data")}


class AnthropicWriter(Writer):
    COPIED = ("id", "model", "stop_reason", "stop_sequence")

    def __init__(self, request: Json) -> None:
        super().__init__(request)
        self._blocks: list[Json] = []
        self._text: tuple[int, list[str]] | None = None
        self._is_open = False
        self._more: Json = {}

    def hear(self, event: Json) -> None:
        answer = event.get("message") or event
        self.copy(answer)
        if event.get("type") == "message_delta":
            self.copy(event["delta"])
        counts = {key: count for key, count in (answer.get("usage") or {}).items() if count is not None}
        self.facts["usage"] = self.facts.get("usage", {}) | counts

    def thoughts(self, messages: list[Json]) -> list[tuple[Json, str]]:
        return [
            ({key: block.get(key, "") for key in _THINKING[block["type"]]}, block.get("thinking", ""))
            for message in messages
            for block in message["content"]
            if block.get("type") in _THINKING
        ]

    def start(self) -> Iterator[Json]:
        yield {
            "type": "message_start",
            "message": self.whole() | {"stop_reason": None, "stop_sequence": None},
        }

    def thought(self, block: Json) -> Iterator[Json]:
        keys = [key for key in ("thinking", "signature") if key in block]
        yield from self._open(block, dict.fromkeys(keys, ""))
        yield from (self._delta({"type": f"{key}_delta", key: block[key]}) for key in keys)

    def text(self, piece: str) -> Iterator[Json]:
        if self._text is None:
            self._text = len(self._blocks), []
            yield from self._open({"type": "text", "text": ""}, {})
        self._text[1].append(piece)
        yield self._delta({"type": "text_delta", "text": piece})

    def call(self, call: Call) -> Iterator[Json]:
        block = {"type": "tool_use", "id": call.id, "name": call.tool, "input": call.arguments}
        yield from self._open(block, {"input": {}})
        yield self._delta({"type": "input_json_delta", "partial_json": as_text(call.arguments)})

    def end(self, more: Json) -> Iterator[Json]:
        self._more = more
        yield from self._close()
        delta = {key: self.facts.get(key) for key in ("stop_reason", "stop_sequence")}
        yield {"type": "message_delta", "delta": delta, "usage": self.whole()["usage"], **more}
        yield {"type": "message_stop"}

    def whole(self) -> Json:
        blocks = [*self._blocks]
        if self._text:
            blocks[self._text[0]] = {"type": "text", "text": "".join(self._text[1])}
        usage = {"input_tokens": 0, "output_tokens": 0, **self.facts.get("usage", {})}
        head = {"type": "message", "role": "assistant", "stop_sequence": None}
        return head | self.facts | {"content": blocks, "usage": usage, **self._more}

    def _open(self, block: Json, emptied: Json) -> Iterator[Json]:
        yield from self._close()
        self._blocks.append(block)
        self._is_open = True
        yield {
            "type": "content_block_start",
            "index": len(self._blocks) - 1,
            "content_block": block | emptied,
        }

    def _delta(self, delta: Json) -> Json:
        return {"type": "content_block_delta", "index": len(self._blocks) - 1, "delta": delta}

    def _close(self) -> Iterator[Json]:
        if self._is_open:
            self._is_open = False
            yield {"type": "content_block_stop", "index": len(self._blocks) - 1}
