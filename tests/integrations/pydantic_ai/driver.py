"""The conformance driver: a real agent on `FunctionModel`, whose history is JSON between requests."""

import asyncio
import json

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool, ToolApproved
from pydantic_ai import messages as m
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from checkrein.integrations.pydantic_ai import GuardCapability
from checkrein.integrations.pydantic_ai.tools import definition
from checkrein.testing.conformance import Exchange

HISTORY = m.ModelMessagesTypeAdapter


def model_of(plan):
    def answer(messages, info):
        parts = [part for message in messages for part in message.parts]
        texts = [str(getattr(part, "content", None) or getattr(part, "args", "")) for part in parts]
        return plan.answer(
            "\n".join([info.instructions or "", *texts]), [*map(definition, info.function_tools)]
        )

    async def whole(messages, info):
        step = answer(messages, info)
        calls = [m.ToolCallPart(call.tool, call.arguments, call.id) for call in step.calls]
        return m.ModelResponse([m.TextPart(step.text)] * bool(step.text) + calls)

    async def stream(messages, info):
        step = answer(messages, info)
        for piece in step.pieces:
            yield piece
        for n, call in enumerate(step.calls):
            text = json.dumps(call.arguments)
            yield {n: DeltaToolCall(call.tool, text[:9], tool_call_id=call.id)}
            yield {n: DeltaToolCall(json_args=text[9:])}

    return FunctionModel(whole, stream_function=stream)


def agent_of(guard, plan, identify=None, *, capabilities=(), **options):
    def delegate(sub):
        agent = agent_of(guard, sub, identify)

        async def run(task: str) -> str:
            return (await agent.run(task)).output

        return Tool(run, name=sub.name)

    return Agent(
        model_of(plan),
        name=plan.name,
        instructions=plan.instructions,
        tools=[*plan.tools, *map(delegate, plan.subagents)],
        capabilities=[GuardCapability(guard, identify=identify), *capabilities],
        **{"output_type": [str, DeferredToolRequests]} | options,
    )


class FrameworkDriver:
    MODES = ("sync", "async", "stream")

    def __init__(self, guard, plan, identity, mode):
        self._agent, self._mode = agent_of(guard, plan, lambda ctx: identity), mode
        self._history, self._calls = b"[]", {}

    def load(self, history):
        self._history = HISTORY.dump_json(
            [
                m.ModelRequest.user_text_prompt(text)
                if role == "user"
                else m.ModelResponse([m.TextPart(text)])
                for role, text in history
            ]
        )

    def send(self, text):
        return self._run(user_prompt=text)

    def resume(self, answers):
        approvals = {
            self._calls[id_]: answer["approved"] and ToolApproved(override_args=answer.get("args"))
            for id_, answer in answers.items()
        }
        return self._run(deferred_tool_results=DeferredToolResults(approvals=approvals))

    def _run(self, **request):
        pieces = []

        async def listen(ctx, events):
            async for event in events:
                if isinstance(event, m.PartStartEvent) and isinstance(event.part, m.TextPart):
                    pieces.append(event.part.content)
                elif isinstance(event, m.PartDeltaEvent) and isinstance(event.delta, m.TextPartDelta):
                    pieces.append(event.delta.content_delta)

        request["message_history"] = HISTORY.validate_json(self._history)
        if self._mode == "sync":
            result = self._agent.run_sync(**request)
        else:
            handler = listen if self._mode == "stream" else None
            result = asyncio.run(self._agent.run(**request, event_stream_handler=handler))
        self._history = result.all_messages_json()
        if not isinstance(result.output, DeferredToolRequests):
            return Exchange(result.output, "".join(pieces))
        pauses = {id_: metadata["checkrein"] for id_, metadata in result.output.metadata.items()}
        self._calls = {pause["approval_id"]: id_ for id_, pause in pauses.items()}
        return Exchange(streamed="".join(pieces), pauses=[*pauses.values()])
