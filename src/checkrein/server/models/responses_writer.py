"""A reply in OpenAI's Responses format."""

import secrets
from collections.abc import Iterator
from itertools import count

from checkrein.model.wire.items import Call, Json
from checkrein.server.models.writer import Writer, written

# The client's own settings, which a response repeats.
_ECHOED: Json = {
    "instructions": None,
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "text": None,
}


class ResponsesWriter(Writer):
    COPIED = ("id", "created_at", "model", "status", "incomplete_details", "service_tier", "usage")

    def __init__(self, request: Json) -> None:
        super().__init__(request)
        self._sequence = count()
        self._reasoning: dict[str, Json] = {}
        self._output: list[Json] = []
        self._pieces: list[str] = []
        self._more: Json = {}

    def error(self, body: Json) -> Json:
        fault = body["error"]
        return self._event("error", **{key: fault[key] for key in ("code", "message", "param")}, error=fault)

    def hear(self, event: Json) -> None:
        answer = event if "output" in event else event.get("response") or {}
        self.copy(answer)
        for item in [event["item"]] if "item" in event else answer.get("output") or ():
            if item["type"] == "reasoning":
                self._reasoning[item["id"]] = item
            else:  # the provider takes reasoning back only beside the item that followed it
                self.facts.setdefault("ids", {}).setdefault(
                    item.get("call_id") or item["type"], item.get("id")
                )

    def thoughts(self, messages: list[Json]) -> list[tuple[Json, str]]:
        found = []
        for item in self._reasoning.values():
            texts = [part["text"] for part in item.get("summary") or ()]
            kept = {key: item[key] for key in ("type", "id", "encrypted_content") if item.get(key)}
            summary = [{"type": "summary_text", "text": text} for text in texts]
            found.append((kept | {"summary": summary}, "\n".join(texts)))
        return found

    def start(self) -> Iterator[Json]:
        response = self.whole() | {"status": "in_progress", "usage": None, "incomplete_details": None}
        yield self._event("response.created", response=response)
        yield self._event("response.in_progress", response=response)

    def thought(self, block: Json) -> Iterator[Json]:
        yield from self._added(block, {})
        yield self._done()

    def text(self, piece: str) -> Iterator[Json]:
        if not self._pieces:
            item = {
                "type": "message",
                "id": self._id("message", "msg"),
                "role": "assistant",
                "status": "completed",
            }
            yield from self._added(item, {"content": [], "status": "in_progress"})
            yield self._within("content_part.added", content_index=0, part=_part(""))
        self._pieces.append(piece)
        yield self._within("output_text.delta", content_index=0, delta=piece, logprobs=[])

    def call(self, call: Call) -> Iterator[Json]:
        customs = (tool["name"] for tool in self.request.get("tools", ()) if tool.get("type") == "custom")
        is_custom = isinstance(call.arguments, dict) and call.tool in customs
        kind, key = ("custom_tool_call", "input") if is_custom else ("function_call", "arguments")
        item = {"type": kind, "id": self._id(str(call.id), "fc"), "call_id": call.id, "status": "completed"}
        item |= written(call, is_custom=is_custom)
        yield from self._added(item, {key: "", "status": "in_progress"})
        yield self._within(f"{kind}_{key}.delta", delta=item[key])
        yield self._within(f"{kind}_{key}.done", name=call.tool, **{key: item[key]})
        yield self._done()

    def end(self, more: Json) -> Iterator[Json]:
        self._more = more
        yield from self._close_text()
        response = self.whole()
        ending = "incomplete" if response["status"] == "incomplete" else "completed"
        yield self._event(f"response.{ending}", response=response)

    def whole(self) -> Json:
        echoed = {key: self.request.get(key, default) for key, default in _ECHOED.items()}
        facts = {key: value for key, value in self.facts.items() if key != "ids"}
        return {
            "object": "response",
            "status": "completed",
            **echoed,
            **facts,
            "output": [*self._output],
        } | self._more

    def _added(self, item: Json, emptied: Json) -> Iterator[Json]:
        yield from self._close_text()
        self._output.append(item)
        yield self._event(
            "response.output_item.added", output_index=len(self._output) - 1, item=item | emptied
        )

    def _close_text(self) -> Iterator[Json]:
        if self._pieces:
            text, self._pieces = "".join(self._pieces), []
            self._output[-1]["content"] = [_part(text)]
            yield self._within("output_text.done", content_index=0, text=text, logprobs=[])
            yield self._within("content_part.done", content_index=0, part=_part(text))
            yield self._done()

    def _done(self) -> Json:
        return self._event(
            "response.output_item.done", output_index=len(self._output) - 1, item=self._output[-1]
        )

    def _within(self, kind: str, **fields: object) -> Json:
        at = {"output_index": len(self._output) - 1, "item_id": self._output[-1]["id"]}
        return self._event(f"response.{kind}", **at, **fields)

    def _event(self, kind: str, **fields: object) -> Json:
        return {"type": kind, "sequence_number": next(self._sequence), **fields}

    def _id(self, of: str, prefix: str) -> str:
        return self.facts.get("ids", {}).get(of) or f"{prefix}_{secrets.token_hex(12)}"


def _part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}
