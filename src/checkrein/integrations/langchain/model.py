"""Stands between the agent and its model, so that streams and callbacks get only checked text."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

from langchain_core.language_models import BaseChatModel, LangSmithParams
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    get_buffer_string,
    message_chunk_to_message,
)
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import ensure_config, set_config_context, var_child_runnable_config
from langgraph.config import get_config

from checkrein.integrations.adapter import Adapter, AgentContext
from checkrein.integrations.langchain import messages as wire
from checkrein.integrations.langchain.offers import hosted
from checkrein.integrations.langchain.turn import Turn


class CheckedModel:
    """The model for one turn. It runs with no callbacks, and a `_Relay` tells them the checked reply."""

    reply: AIMessage

    def __init__(self, adapter: Adapter, turn: Turn, model: Any) -> None:
        self._adapter, self.turn, self._outputs = adapter, turn, set[str]()
        self._callbacks = model.callbacks if isinstance(model, BaseChatModel) else None
        self.model = self.bound = model.model_copy(update={"callbacks": None}) if self._callbacks else model

    def stand_in(self, offered: int) -> BaseChatModel:
        """It has the model's class and profile, by which the agent chooses how to ask for structured output."""
        face = self.model.model_copy() if isinstance(self.model, BaseChatModel) else SimpleNamespace()
        vars(face).update(bind=self._bind, bind_tools=partial(self._bind_tools, offered))
        return cast(BaseChatModel, face)

    def invoke(self, messages: list[BaseMessage]) -> AIMessage:
        with self._without_callbacks() as config:
            if config is None:
                return self.finish(self.bound.invoke(messages))
            return self._with_streamed_id(self._relay().invoke(messages, config))

    async def ainvoke(self, messages: list[BaseMessage]) -> AIMessage:
        with self._without_callbacks() as config:
            if config is None:
                return await self.afinish(await self.bound.ainvoke(messages))
            return self._with_streamed_id(await self._relay().ainvoke(messages, config))

    def finish(self, written: AIMessage) -> AIMessage:
        self.reply = self.turn.finish(written, self._outputs)
        return self.reply

    async def afinish(self, written: AIMessage) -> AIMessage:
        return await self._adapter.wait(self.finish, written)

    def _bind(self, **settings: Any) -> "CheckedModel":
        self.bound = self.model.bind(**settings)
        return self

    def _bind_tools(self, offered: int, tools: Sequence[Any], **settings: Any) -> "CheckedModel":
        """The agent has appended the tools that carry structured output."""
        self._outputs = {tool.name for tool in tools[offered:]}
        if self._outputs and self.turn.checks.withholds:
            self.turn.context.refuse(
                "structured output by `ToolStrategy` under answer checks or a `post_output` hook",
                "Use `ProviderStrategy`.",
            )
        self.bound = self.model.bind_tools(tools, **settings)
        return self

    @contextmanager
    def _without_callbacks(self) -> Iterator[RunnableConfig | None]:
        """Gives the config with the callbacks, or None if there are none."""
        config = get_config()
        callbacks = config.get("callbacks")
        if not (self._callbacks or getattr(callbacks, "handlers", callbacks)):
            yield None
            return
        token = var_child_runnable_config.set({**config, "callbacks": None})
        try:
            yield config
        finally:
            var_child_runnable_config.reset(token)

    def _relay(self) -> "_Relay":
        own = vars(self.model)
        streams: dict[str, Any] = {"streaming": True} if own.get("streaming") is True else {}
        return _Relay(
            checked=self,
            name=type(self.model).__name__,
            callbacks=self._callbacks,
            tags=own.get("tags"),
            metadata=own.get("metadata"),
            **streams,
        )

    def _with_streamed_id(self, streamed: BaseMessage) -> AIMessage:
        """A stream knows by the id that it has already carried this message."""
        return self.reply.model_copy(update={"id": streamed.id})


class _Relay(BaseChatModel):
    checked: Any
    streaming: bool = False
    cache: bool = False

    @property
    def _llm_type(self) -> str:
        return "checkrein"

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        model = self.checked.model
        return model._get_ls_params(stop, **kwargs) if isinstance(model, BaseChatModel) else {}

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        reply = self.checked.finish(self.checked.bound.invoke(messages))
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        reply = await self.checked.afinish(await self.checked.bound.ainvoke(messages))
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(self, messages: list[BaseMessage], *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        stream = _Stream(self.checked.turn)
        for chunk in self.checked.bound.stream(messages):
            yield from stream.feed(chunk)
        yield stream.last(self.checked.finish(stream.whole()))

    async def _astream(
        self, messages: list[BaseMessage], *_: Any, **__: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        stream = _Stream(self.checked.turn)
        async for chunk in self.checked.bound.astream(messages):
            for piece in stream.feed(chunk):
                yield piece
        yield stream.last(await self.checked.afinish(stream.whole()))


class _Stream:
    """Text goes out as it passes the checks. Calls wait for the last chunk, and reasoning is not streamed."""

    def __init__(self, turn: Turn) -> None:
        self._checks, self._chunks = turn.checks, list[Any]()

    def feed(self, chunk: AIMessage) -> Iterator[ChatGenerationChunk]:
        self._chunks.append(chunk)
        if text := self._checks.feed(str(chunk.text)):
            yield ChatGenerationChunk(message=AIMessageChunk(content=text, id=self._chunks[0].id))

    def whole(self) -> AIMessage:
        """A model that cannot stream has given one whole message."""
        first, *rest = self._chunks
        return cast(
            AIMessage, message_chunk_to_message(add_ai_message_chunks(first, *rest) if rest else first)
        )

    def last(self, reply: AIMessage) -> ChatGenerationChunk:
        chunk = AIMessageChunk(
            content=str(reply.text) if self._checks.withholds else self._checks.flush(),
            id=self._chunks[0].id,
            tool_call_chunks=[
                tool_call_chunk(name=call.tool, args=wire.text_of(call.arguments), id=call.id, index=n)
                for n, call in enumerate(wire.calls_of(reply))
            ],
            usage_metadata=reply.usage_metadata,
            response_metadata=wire.without(reply.response_metadata, "output_version", "model_provider"),
            chunk_position="last",
        )
        return ChatGenerationChunk(message=chunk)


class Summarizer(Runnable[list[AnyMessage], str]):
    """The model call of `SummarizationMiddleware`, which no `wrap_model_call` hook sees.

    The summary is recorded as the agent's own reply, so it is as trusted as what it was made from.
    """

    def __init__(
        self, adapter: Adapter, context: Callable[[], AgentContext], model: BaseChatModel, prompt: str
    ) -> None:
        self._adapter, self._context, self._model, self._prompt = adapter, context, model, prompt

    def invoke(self, input: list[AnyMessage], config: RunnableConfig | None = None, **_: Any) -> str:
        turn = Turn(self._context(), self._model, input, hosted=hosted(self._model, (), {}))
        request: list[BaseMessage] = [
            HumanMessage(self._prompt.format(messages=get_buffer_string(turn.messages, format="xml")))
        ]
        with turn.checks, set_config_context(ensure_config(config)) as scope:
            reply: AIMessage = scope.run(CheckedModel(self._adapter, turn, self._model).invoke, request)
        return str(reply.text)
