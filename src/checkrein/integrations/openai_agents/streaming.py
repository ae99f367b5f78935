"""Rebuilds a model's raw events, most of which repeat its text, from what has been checked."""

from collections.abc import Iterator
from typing import Any

from openai.types.responses import (
    ResponseContentPartDoneEvent,
    ResponseOutputItemAddedEvent,
    ResponseOutputItemDoneEvent,
    ResponseRefusalDoneEvent,
    ResponseTextDeltaEvent,
    ResponseTextDoneEvent,
)

from checkrein.integrations.adapter import ModelTurn
from checkrein.integrations.openai_agents.model_call import text_of

ENDINGS = ("response.completed", "response.incomplete")
_DELTAS = ("response.output_text.delta", "response.refusal.delta")
_PROGRESS = (".in_progress", ".searching", ".interpreting", ".generating", ".completed", ".failed", "error")


class Relay:
    """Text passes as it is checked, and whole items once the reply has been. Unknown events are dropped."""

    def __init__(self, turn: ModelTurn) -> None:
        self._turn = turn
        self._last: Any = None
        self._announced: set[int] = set()

    def passed(self, event: Any) -> Iterator[Any]:
        kind = event.type
        if kind in _DELTAS:
            # The break keeps the end of one message from hiding a value at the start of the next.
            is_next = self._last and self._last.output_index != event.output_index
            self._last = event
            yield from self._delta(self._turn.feed("\n" * bool(is_next) + event.delta))
        elif kind == "response.output_item.added" and event.item.type == "message":
            self._announced.add(event.output_index)
            yield event.model_copy(update={"item": event.item.model_copy(update={"content": []})})
        elif kind == "response.content_part.added" and event.part.type == "output_text":
            blank = event.part.model_copy(update={"text": "", "annotations": [], "logprobs": []})
            yield event.model_copy(update={"part": blank})
        elif hasattr(event, "response"):
            yield with_output(event, [])
        elif kind.endswith(_PROGRESS):
            yield event

    def ending(self, event: Any, output: list[Any]) -> Iterator[Any]:
        if self._last:
            yield from self._delta(self._turn.flush())
        for index, item in enumerate(output):
            at: dict[str, Any] = {"output_index": index, "sequence_number": event.sequence_number}
            if index not in self._announced:
                yield ResponseOutputItemAddedEvent.model_construct(
                    type="response.output_item.added", item=item, **at
                )
            if item.type == "message":
                yield from self._message(item, at | {"item_id": item.id})
            yield ResponseOutputItemDoneEvent.model_construct(
                type="response.output_item.done", item=item, **at
            )
        yield with_output(event, output)

    def _message(self, item: Any, at: dict[str, Any]) -> Iterator[Any]:
        if self._turn.withholds or not self._last:
            yield ResponseTextDeltaEvent(
                type="response.output_text.delta", delta=text_of(item), logprobs=[], content_index=0, **at
            )
        for index, part in enumerate(item.content):
            here: dict[str, Any] = at | {"content_index": index}
            if part.type == "refusal":
                yield ResponseRefusalDoneEvent(type="response.refusal.done", refusal=part.refusal, **here)
            else:
                yield ResponseTextDoneEvent(
                    type="response.output_text.done", text=part.text, logprobs=[], **here
                )
            yield ResponseContentPartDoneEvent(type="response.content_part.done", part=part, **here)

    def _delta(self, text: str) -> Iterator[Any]:
        if text:
            yield self._last.model_copy(update={"delta": text, "logprobs": []})


def with_output(event: Any, output: list[Any]) -> Any:
    """The provider also repeats the system prompt, which is not for clients."""
    response = event.response.model_copy(update={"output": output, "instructions": None})
    return event.model_copy(update={"response": response})
