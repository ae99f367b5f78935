"""The innermost wrapper of the model, which sees each request after every history processor and hook."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic_ai import ModelSettings, RunContext, ToolDefinition
from pydantic_ai import messages as m
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.models.wrapper import WrapperModel

from checkrein.integrations.pydantic_ai.history import Transcript
from checkrein.integrations.pydantic_ai.invocation import Invocation
from checkrein.integrations.pydantic_ai.reply import CheckedStream, Reply
from checkrein.integrations.pydantic_ai.tools import definition

Messages = list[m.ModelMessage]


class GuardedModel(WrapperModel):
    def __init__(self, wrapped: Model, invocation: Invocation) -> None:
        super().__init__(wrapped)
        self._invocation = invocation

    def prepare_messages(
        self, messages: Messages, model_request_parameters: ModelRequestParameters | None = None
    ) -> Messages:
        """Put off until they are checked, since a provider's form of them would not be recognised."""
        return messages

    async def request(
        self,
        messages: Messages,
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> m.ModelResponse:
        wait = self._invocation.adapter.wait
        sent, reply = await wait(self._begin, messages, model_settings, model_request_parameters)
        with reply.turn:
            response = await self.wrapped.request(sent, model_settings, reply.parameters)
            return await wait(reply.checked, response)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: Messages,
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        wait = self._invocation.adapter.wait
        sent, reply = await wait(self._begin, messages, model_settings, model_request_parameters)
        with reply.turn:
            async with self.wrapped.request_stream(
                sent, model_settings, reply.parameters, run_context
            ) as raw:
                if self._invocation.context.mode.observes:
                    yield raw
                    await wait(reply.checked, raw.get())
                else:
                    yield CheckedStream(raw, reply)

    async def count_tokens(
        self,
        messages: Messages,
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> Any:
        self._invocation.context.refuse("`count_tokens_before_request`", "Set a token budget in the spec.")
        prepared = self._prepared(messages, model_request_parameters)
        return await super().count_tokens(prepared, model_settings, model_request_parameters)

    async def compact_messages(self, *args: Any, **kwargs: Any) -> m.ModelResponse:
        self._invocation.context.refuse(
            "compaction by the provider", "Shorten the history with `ProcessHistory`."
        )
        return await super().compact_messages(*args, **kwargs)

    def _begin(
        self, messages: Messages, settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> tuple[Messages, Reply]:
        invocation = self._invocation
        invocation.record_pending()
        transcript = Transcript(messages, invocation.is_reply)
        invocation.note_fixed_texts(transcript.items)
        parts = self._instructions(messages, parameters)
        instructions = m.InstructionPart.join(parts) or ""
        turn = invocation.context.model_turn(
            [*transcript.items, *invocation.mcp_instructions()],
            model=self.model_name,
            instructions=instructions,
            varies=not all(map(_is_fixed, parts)),
            live=_is_live(self.wrapped),
            max_tokens=(settings or {}).get("max_tokens"),
            hosted=[tool.kind for tool in parameters.native_tools if tool.kind != "tool_search"],
        )
        if not turn.instructions.startswith(instructions):
            parts, instructions = [], ""
        if added := turn.instructions.removeprefix(instructions).strip():
            parts = [*parts, m.InstructionPart(added)]
        tools = [*self._offered(parameters.function_tools)]
        offered, mode = (
            replace(parameters, instruction_parts=parts, function_tools=tools),
            invocation.context.mode,
        )
        messages = mode.pick(transcript.rewritten(turn.values), messages)
        parameters = mode.pick(offered, parameters)
        return self._prepared(messages, parameters), Reply(invocation, turn, parameters)

    def _instructions(
        self, messages: Messages, parameters: ModelRequestParameters
    ) -> list[m.InstructionPart]:
        if parameters.instruction_parts is not None:
            return parameters.instruction_parts
        text = getattr(messages[-1], "instructions", None)
        return [m.InstructionPart(text, dynamic=True)] if text else []

    def _offered(self, tools: list[ToolDefinition]) -> Iterator[ToolDefinition]:
        for tool in tools:
            own = definition(tool)
            if (offer := self._invocation.context.offer(own)) == own:
                yield tool
            elif offer:
                yield replace(tool, description=offer.description, parameters_json_schema=offer.schema or {})

    def _prepared(self, messages: Messages, parameters: ModelRequestParameters) -> Messages:
        """What the framework would have done in `prepare_messages`."""
        adapted = self.wrapped.prepare_messages(messages, parameters)
        if adapted is messages or isinstance(messages[-1], m.ModelResponse):
            return adapted
        return m.repair_messages(adapted)


def _is_fixed(part: m.InstructionPart) -> bool:
    return not part.dynamic and part.id is not None and isinstance(part.id.source, m.AgentInstructionSource)


def _is_live(model: Model) -> bool | None:
    while isinstance(model, WrapperModel):
        model = model.wrapped
    if isinstance(model, FunctionModel | TestModel):
        return False
    return type(model).__module__.startswith("pydantic_ai.") or None
