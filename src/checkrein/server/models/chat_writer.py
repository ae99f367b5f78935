"""A reply in OpenAI's Chat Completions format."""

from collections.abc import Iterator

import orjson

from checkrein.model.wire.items import Call, Json
from checkrein.server.models.writer import Writer, written

_DONE: Json = {}


class ChatWriter(Writer):
    COPIED = ("id", "created", "model", "service_tier", "system_fingerprint", "usage", "finish_reason")

    def __init__(self, request: Json) -> None:
        super().__init__(request)
        self._message: Json = {"role": "assistant", "content": None, "refusal": None}
        self._pieces: list[str] = []
        self._more: Json = {}

    def encode(self, event: Json) -> bytes:
        return b"data: %s\n\n" % (b"[DONE]" if event is _DONE else orjson.dumps(event))

    def hear(self, event: Json) -> None:
        self.copy(event)
        self.copy({"finish_reason": (event.get("choices") or [{}])[0].get("finish_reason")})

    def thoughts(self, messages: list[Json]) -> list[tuple[Json, str]]:
        texts = filter(None, (message.get("reasoning_content") for message in messages))
        return [({"reasoning_content": text}, text) for text in texts]

    def start(self) -> Iterator[Json]:
        yield self._chunk({"role": "assistant", "content": ""})

    def thought(self, block: Json) -> Iterator[Json]:
        self._message |= block
        yield self._chunk(block)

    def text(self, piece: str) -> Iterator[Json]:
        self._pieces.append(piece)
        yield self._chunk({"content": piece})

    def call(self, call: Call) -> Iterator[Json]:
        customs = (
            tool["custom"]["name"] for tool in self.request.get("tools", ()) if tool.get("type") == "custom"
        )
        kind = "custom" if isinstance(call.arguments, dict) and call.tool in customs else "function"
        calls = self._message.setdefault("tool_calls", [])
        calls.append({"id": call.id, "type": kind, kind: written(call, is_custom=kind == "custom")})
        yield self._chunk({"tool_calls": [{"index": len(calls) - 1, **calls[-1]}]})

    def end(self, more: Json) -> Iterator[Json]:
        self._more = more
        yield self._chunk({}, self.facts.get("finish_reason", "stop")) | more
        if self.request.get("stream_options", {}).get("include_usage"):
            yield self._chunk({}) | {"choices": [], "usage": self.facts.get("usage")}
        yield _DONE

    def whole(self) -> Json:
        message = self._message | {"content": "".join(self._pieces) or None}
        choice = {"index": 0, "message": message, "finish_reason": self.facts.get("finish_reason", "stop")}
        usage = self.facts.get("usage")
        return self._head("chat.completion") | {"choices": [choice], "usage": usage, **self._more}

    def _chunk(self, delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return self._head("chat.completion.chunk") | {"choices": [choice]}

    def _head(self, kind: str) -> Json:
        head = {key: value for key, value in self.facts.items() if key not in ("usage", "finish_reason")}
        return head | {"object": kind}
