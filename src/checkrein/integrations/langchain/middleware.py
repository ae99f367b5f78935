"""The hooks by which a LangChain agent passes through a guard."""

from collections.abc import Awaitable, Callable
from typing import Any
from weakref import WeakKeyDictionary

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, SummarizationMiddleware
from langchain.agents.middleware.summarization import DEFAULT_SUMMARY_PROMPT
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langgraph.config import get_config
from langgraph.runtime import get_runtime

from checkrein import Guard
from checkrein.integrations.adapter import Adapter, AgentContext, Identify, require_version
from checkrein.integrations.langchain import internals, offers
from checkrein.integrations.langchain.call import GuardedCall
from checkrein.integrations.langchain.messages import items_of
from checkrein.integrations.langchain.model import CheckedModel, Summarizer
from checkrein.integrations.langchain.turn import Turn
from checkrein.integrations.run_ids import RunIds

# Without a thread, each reply names its run, so that the returned history can continue it.
_RUN_IDS = RunIds("langchain")


class GuardMiddleware(AgentMiddleware[Any, Any, Any]):
    """Put it last in `middleware`. `identify` is given LangGraph's `Runtime`, once for each request."""

    def __init__(self, guard: Guard, *, identify: Identify | None = None) -> None:
        require_version("langchain", (1, 5), (2,))
        self._adapter = Adapter(guard, identify)
        self._contexts: WeakKeyDictionary[Any, AgentContext] = WeakKeyDictionary()

    def summarizer(self, model: BaseChatModel, prompt: str = DEFAULT_SUMMARY_PROMPT) -> Summarizer:
        """For `SummarizationMiddleware(summarizer=...)`. The conversation takes the place of `{messages}`."""
        return Summarizer(self._adapter, self._context, model, prompt)

    def before_agent(self, state: Any, runtime: Any) -> None:
        context = self._context()
        for other in internals.node_middleware():
            if isinstance(other, SummarizationMiddleware) and not isinstance(other.summarizer, Summarizer):
                context.refuse(
                    "the model call of `SummarizationMiddleware`",
                    "Give it `summarizer=middleware.summarizer(model)`, where `middleware` is the GuardMiddleware.",
                )
        context.begin([item for message in internals.input_messages() for item in items_of(message)])

    async def abefore_agent(self, state: Any, runtime: Any) -> None:
        await self._adapter.wait(self.before_agent, state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        turn = self._turn(request, handler)
        with turn.checks:
            return self._answered(turn, handler(self._checked(turn, request)))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        turn = await self._adapter.wait(self._turn, request, handler)
        with turn.checks:
            response = await handler(self._checked(turn, request))
            if turn.is_finished and len(response.result) == 1:  # nothing is left to record
                return self._answered(turn, response)
            return await self._adapter.wait(self._answered, turn, response)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        context = self._context()
        _require_last(context, handler, "wrap_tool_call")
        return GuardedCall(context, request).run(handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        context = self._contexts.get(internals.invocation()) or await self._adapter.wait(self._context)
        _require_last(context, handler, "wrap_tool_call")
        return await GuardedCall(context, request).arun(self._adapter, handler)

    def _context(self) -> AgentContext:
        invocation = internals.invocation()
        if invocation not in self._contexts:
            config = get_config()
            thread = config["configurable"].get("thread_id")
            agent = config.get("metadata", {}).get("lc_agent_name")
            context = self._adapter.open(_carried_id() if thread is None else thread, agent, get_runtime())
            self._contexts.setdefault(invocation, context)
        return self._contexts[invocation]

    def _turn(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Turn:
        context = self._context()
        _require_last(context, handler, "wrap_model_call")
        return Turn(
            context,
            request.model,
            request.messages,
            request.system_message,
            varies=not internals.is_fixed(request.system_message),
            max_tokens=request.model_settings.get("max_tokens") or getattr(request.model, "max_tokens", None),
            hosted=offers.hosted(request.model, request.tools, request.model_settings),
        )

    def _checked(self, turn: Turn, request: ModelRequest[Any]) -> ModelRequest[Any]:
        tools = offers.offered(turn.context, request.tools)
        model = CheckedModel(self._adapter, turn, request.model).stand_in(len(tools))
        messages: list[Any] = turn.messages
        checked = request.override(model=model, messages=messages, system_message=turn.system, tools=tools)
        return turn.context.mode.pick(checked, request)

    def _answered(self, turn: Turn, response: ModelResponse[Any]) -> ModelResponse[Any]:
        """After the reply, the agent adds what it has to say about structured output."""
        for message in response.result:
            if not isinstance(message, AIMessage):
                turn.context.framework_said(message.content)
                continue
            if not turn.is_finished:  # in observe mode the model has no stand-in
                turn.finish(message)
            if _RUN_IDS.is_generated(run := turn.context.run_id):
                message.response_metadata = {**message.response_metadata, RunIds.FIELD: run}
        return response


def _carried_id() -> str:
    return _RUN_IDS.carried_or_new(one.response_metadata for one in reversed(internals.input_messages()))


def _require_last(context: AgentContext, handler: Callable[..., Any], hook: str) -> None:
    """Whatever came later could change, repeat or redirect a call after it has been checked."""
    if not internals.is_innermost(handler):
        context.refuse(
            f"middleware whose `{hook}` comes after GuardMiddleware",
            "Put GuardMiddleware last in `middleware`.",
        )
