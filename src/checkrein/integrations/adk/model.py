"""Stands between ADK and the model, so that it sees the request last and the reply first."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import cast

from google.adk.agents import LlmAgent
from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse

from checkrein.integrations.adapter import Adapter, AgentContext, Message, ModelTurn, value_of
from checkrein.integrations.adk import instructions, replies
from checkrein.integrations.adk.declarations import hosted, offered
from checkrein.integrations.adk.parts import Slot, slots, with_text

_RESOLVER = "canonical_model_async"


class GuardedModel:
    """For one request. It is made before any callback has seen that request."""

    def __init__(
        self, adapter: Adapter, context: AgentContext, invocation: InvocationContext, request: LlmRequest
    ) -> None:
        self._adapter, self._context, self._invocation = adapter, context, invocation
        self._instructions = instructions.system_text(request)
        agent = cast(LlmAgent, invocation.agent)
        # A callback that answered in the model's place has left the last stand-in behind.
        self._agent: LlmAgent = vars(agent)[_RESOLVER].__self__._agent if is_waiting(agent) else agent

    def install(self) -> None:
        """Until the model is called, the invocation holds a copy of its agent whose model is this one."""
        stand_in = self._agent.model_copy()
        vars(stand_in)[_RESOLVER] = self._resolve
        self._invocation.agent = stand_in

    async def _resolve(self, _: ReadonlyContext) -> "GuardedModel":
        return self

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        self._invocation.agent = self._agent
        model = await self._agent.canonical_model_async(ReadonlyContext(self._invocation))
        turn, request = await self._adapter.wait(self._begin, model, llm_request)
        mode = self._context.mode
        pieces: list[LlmResponse] = []
        whole: list[LlmResponse] = []
        with turn:
            async with aclosing(model.generate_content_async(request, stream=stream)) as responses:
                async for response in responses:
                    (pieces if response.partial else whole).append(response)
                    if response.partial:
                        text = turn.feed(replies.text_of(response))
                        if shown := mode.pick(replies.piece(text) if text else None, response):
                            yield shown
            if pieces and (text := mode.pick(turn.flush(), "")):
                yield replies.piece(text)
            checked = await self._adapter.wait(replies.finish, turn, replies.merged(whole or pieces))
        for response in mode.pick([checked], whole):
            yield response

    def _begin(self, model: BaseLlm, request: LlmRequest) -> tuple[ModelTurn, LlmRequest]:
        context, agent, config = self._context, self._agent, request.config
        system = instructions.system_text(request)
        varies = system != self._instructions or instructions.varies(agent)
        places = self._places(request, varies)
        turn = context.model_turn(
            [
                *instructions.shared_values(agent, self._invocation, request),
                *(slot.item for _, _, slot in places),
            ],
            model=request.model or model.model,
            instructions=system,
            varies=varies,
            live=type(model).__module__.startswith("google.adk.") or None,
            max_tokens=config.max_output_tokens,
            hosted=hosted(context, config),
        )
        contents = [*request.contents]
        for (n, m, slot), value in zip(reversed(places), reversed(turn.values), strict=False):
            if value is not value_of(slot.item):
                parts = [*(contents[n].parts or ())]
                parts[m] = slot.put(parts[m], value)
                contents[n] = contents[n].model_copy(update={"parts": parts})
        tools = offered(context, config, request.tools_dict)
        config = config.model_copy(
            update={"system_instruction": turn.instructions or None, "tools": tools or None}
        )
        checked = request.model_copy(update={"contents": contents, "config": config})
        return turn, context.mode.pick(checked, request)

    def _places(self, request: LlmRequest, varies: bool) -> list[tuple[int, int, Slot]]:
        """Each item, with the numbers of its content and its part."""
        places = []
        for n, content in enumerate(request.contents):
            is_instruction = instructions.is_instruction(request, content)
            for m, part in enumerate(content.parts or ()):
                if is_instruction and part.text:
                    self._context.instruct(part.text, varies=varies)
                    places.append((n, m, Slot(Message("system", part.text), with_text)))
                else:
                    places += [(n, m, slot) for slot in slots(part, content.role, self._context.knows)]
        return places


def is_waiting(agent: object) -> bool:
    """Whether it is a stand-in whose model has not been called."""
    return _RESOLVER in vars(agent)
