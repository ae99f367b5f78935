"""Checks a model's response, whole or streamed, before the framework or a client sees it."""

from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from pydantic_ai import messages as m
from pydantic_ai.models import ModelRequestParameters, StreamedResponse
from pydantic_ai.usage import RequestUsage

from checkrein.integrations.adapter import Definition, ModelTurn, Usage, counted
from checkrein.integrations.pydantic_ai.history import (
    call_of,
    json_text,
    parsed,
    text_of,
    with_text,
    with_thought,
)
from checkrein.integrations.pydantic_ai.invocation import Invocation


class Reply:
    def __init__(self, invocation: Invocation, turn: ModelTurn, parameters: ModelRequestParameters) -> None:
        self.invocation, self.turn, self.parameters = invocation, turn, parameters
        self.is_json = parameters.output_object is not None
        self._thoughts: dict[str, str] = {}

    def checked(self, response: m.ModelResponse) -> m.ModelResponse:
        """An output tool without a manifest does nothing, so its arguments are the reply. Blocks."""
        invocation, turn = self.invocation, self.turn
        outputs = {
            tool.name for tool in self.parameters.output_tools if not invocation.has_manifest(tool.name)
        }
        calls = [part for part in response.tool_calls if part.tool_name not in outputs]
        parts = [self._checked_part(part, outputs) for part in response.parts]
        final = next((one for one in parts if _is_call_of(one, outputs)), None)
        parts = [
            replace(one, args=turn.aside(one.args)) if one is not final and _is_call_of(one, outputs) else one
            for one in parts
        ]
        text, usage = text_of(parts), _usage(response)
        if final:
            text = turn.aside(text)
        elif self.is_json:
            text = json_text(turn.shown(parsed(text)))
        shown = turn.finish(final.args if final else text, [*map(call_of, calls)], usage)
        if invocation.context.mode.observes:
            return response
        self._deny_unreachable(calls)
        if final:
            parts, shown = [replace(one, args=shown) if one is final else one for one in parts], text
        return replace(response, parts=with_text(parts, shown))

    def thought(self, part: m.ThinkingPart) -> m.ThinkingPart:
        details = part.provider_details or {}
        if (raw := details.get("raw_content")) and self.turn.shown(raw) != raw:
            part = m.ThinkingPart(part.content)
        if part.content not in self._thoughts:
            self._thoughts[part.content] = self.turn.aside(part.content)
        return with_thought(part, self._thoughts[part.content])

    def _checked_part(self, part: Any, outputs: set[str]) -> Any:
        if _is_call_of(part, outputs):
            return replace(part, args=json_text(self.turn.shown(parsed(part.args or {}))))
        return self.thought(part) if isinstance(part, m.ThinkingPart) else part

    def _deny_unreachable(self, calls: list[m.ToolCallPart]) -> None:
        """The framework turns these away before any hook, so this is where they are put on record."""
        context = self.invocation.context
        for part in calls:
            call, is_absent = (
                context.tool_call(call_of(part)),
                part.tool_name not in self.parameters.tool_defs,
            )
            is_unknown = not self.invocation.has_manifest(part.tool_name)
            if (is_unknown and is_absent) or isinstance(parsed(part.args or {}), str):
                call.admit()
            # One that was only hidden from this caller still reaches the engine.
            elif is_absent and context.offer(Definition(part.tool_name, None, None)):
                call.turned_away(has_tool=False)


def _is_call_of(part: Any, tools: set[str]) -> bool:
    return isinstance(part, m.ToolCallPart) and part.tool_name in tools


class CheckedStream(StreamedResponse):
    """Text passes the filter as it arrives. Reasoning comes when its part is whole, and the rest at the end."""

    def __init__(self, source: StreamedResponse, reply: Reply) -> None:
        super().__init__(source.model_request_parameters)
        self._source, self._reply = source, reply
        self._whole: m.ModelResponse | None = None

    async def _get_event_iterator(self) -> AsyncIterator[m.ModelResponseStreamEvent]:
        reply, parts = self._reply, self._parts_manager
        wait, is_live = reply.invocation.adapter.wait, not (reply.turn.withholds or reply.is_json)
        async for event in self._source:
            if is_live and (piece := _text_in(event)):
                for shown in self._text(reply.turn.feed(piece)):
                    yield shown
            elif is_live and isinstance(event, m.PartEndEvent) and isinstance(event.part, m.ThinkingPart):
                yield parts.handle_part(vendor_part_id=None, part=await wait(reply.thought, event.part))
        if self.cancelled:
            return
        self._whole = whole = await wait(reply.checked, self._source.get())
        self.state = whole.state
        rest = whole.parts
        if is_live:
            rest = [part for part in rest if not isinstance(part, m.TextPart | m.ThinkingPart)]
            for shown in self._text(reply.turn.flush()):
                yield shown
        for part in rest:
            yield parts.handle_part(vendor_part_id=None, part=part)

    def _text(self, piece: str) -> list[m.ModelResponseStreamEvent]:
        return [*self._parts_manager.handle_text_delta(vendor_part_id="text", content=piece)] if piece else []

    def get(self) -> m.ModelResponse:
        shown = super().get()
        if self._whole:
            return replace(self._whole, state=shown.state)
        return replace(shown, provider_response_id=self._source.provider_response_id)

    async def close_stream(self) -> None:
        await self._source.cancel()

    @property
    def usage(self) -> RequestUsage:
        return self._source.usage

    @property
    def model_name(self) -> str:
        return self._source.model_name

    @property
    def provider_name(self) -> str | None:
        return self._source.provider_name

    @property
    def provider_url(self) -> str | None:
        return self._source.provider_url

    @property
    def timestamp(self) -> datetime:
        return self._source.timestamp


def _text_in(event: m.ModelResponseStreamEvent) -> str:
    if isinstance(event, m.PartDeltaEvent) and isinstance(event.delta, m.TextPartDelta):
        return event.delta.content_delta
    return text_of([event.part]) if isinstance(event, m.PartStartEvent) else ""


def _usage(response: m.ModelResponse) -> Usage | None:
    """Pydantic AI names its counts as the price list does."""
    counts = {
        name: count for name, count in vars(response.usage).items() if name.endswith(("_tokens", "_searches"))
    }
    tier = (response.provider_details or {}).get("service_tier")
    return counted([counts.pop("input_tokens", 0)], [counts.pop("output_tokens", 0)], tier, **counts)
