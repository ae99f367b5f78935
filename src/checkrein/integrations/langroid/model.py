"""Stands between an agent and its language model."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from copy import copy
from functools import cache
from typing import Any, cast

from langroid import ChatAgent
from langroid.language_models import AzureGPT, MockLM, OpenAIGPT
from langroid.language_models.base import LanguageModel, LLMMessage, LLMResponse, Role, StreamEventType
from langroid.utils.configuration import quiet_mode, settings

from checkrein import Denied
from checkrein.integrations.langroid.conversation import binding_of
from checkrein.integrations.langroid.reply import checked_reply
from checkrein.integrations.langroid.request import (
    Translated,
    offered_options,
    own_instructions,
    tool_instructions,
)

Prompt = str | list[LLMMessage]

_LIVE = {MockLM: False, OpenAIGPT: True, AzureGPT: True}
_POSITIONAL = ("tools", "tool_choice", "functions", "function_call", "response_format")


class GuardedModel:
    """Shares its state with `plain`, and has its class too, since Langroid asks what kind a model is."""

    __slots__ = ()
    agent: ChatAgent
    plain: LanguageModel

    def chat(self, messages: Prompt, max_tokens: int = 200, *more: Any, **options: Any) -> LLMResponse:
        return self._ask("chat", messages, max_tokens, dict(zip(_POSITIONAL, more, strict=False)) | options)

    async def achat(self, messages: Prompt, max_tokens: int = 200, *more: Any, **options: Any) -> LLMResponse:
        options |= zip(_POSITIONAL, more, strict=False)
        return await self._aask("achat", messages, max_tokens, options)

    def generate(self, prompt: str, max_tokens: int = 200) -> LLMResponse:
        return self._ask("generate", prompt, max_tokens, {})

    async def agenerate(self, prompt: str, max_tokens: int = 200) -> LLMResponse:
        return await self._aask("agenerate", prompt, max_tokens, {})

    def _ask(self, method: str, prompt: Prompt, most: int, options: dict[str, Any]) -> LLMResponse:
        model_call = _ModelCall(self, prompt, most, options)
        config, prints = self.plain.config, not settings.quiet

        def show(text: str) -> None:
            if text and config.streamer:
                cast(Callable[..., None], config.streamer)(_printed(text, prints), StreamEventType.TEXT)

        with model_call.turn:
            model = model_call.model(streamer=lambda *event: show(model_call.feed(*event)))
            # Langroid writes tokens to the terminal before its streamer sees them.
            with quiet_mode() if model_call.streams and prints else nullcontext():
                response = getattr(model, method)(model_call.prompt, most, **model_call.options)
            response, rest = model_call.finish(response)
        show(rest)
        _printed("\n", prints and model_call.streams)
        return response

    async def _aask(self, method: str, prompt: Prompt, most: int, options: dict[str, Any]) -> LLMResponse:
        config, wait = self.plain.config, binding_of(self.agent).conversation.adapter.wait
        streamer, prints = config.streamer_async, not (settings.quiet or config.async_stream_quiet)
        model_call = await wait(_ModelCall, self, prompt, most, options)

        async def show(text: str) -> None:
            if text and streamer:
                await streamer(_printed(text, prints), StreamEventType.TEXT)

        with model_call.turn:
            model = model_call.model(
                streamer_async=lambda *event: show(model_call.feed(*event)), async_stream_quiet=True
            )
            response = await getattr(model, method)(model_call.prompt, most, **model_call.options)
            checked, rest = await wait(model_call.finish, response)
        await show(rest)
        return checked


def guarded_model(model: LanguageModel, agent: ChatAgent) -> LanguageModel:
    plain = model.plain if isinstance(model, GuardedModel) else model
    view: Any = object.__new__(_guarded_class(cast(Any, type(plain))))
    view.__dict__, view.agent, view.plain = vars(plain), agent, plain
    return cast(LanguageModel, view)


@cache
def _guarded_class(kind: type[LanguageModel]) -> type:
    return type(kind.__name__, (GuardedModel, kind), {"__slots__": ("agent", "plain")})


class _ModelCall:
    """One model call. `prompt` and `options` are what to send."""

    def __init__(self, model: GuardedModel, prompt: Prompt, most: int, options: dict[str, Any]) -> None:
        self._agent, self._plain = agent, plain = model.agent, model.plain
        binding = binding_of(agent)
        self._context = context = binding.conversation.open(binding.name)
        messages = [LLMMessage(role=Role.USER, content=prompt)] if isinstance(prompt, str) else prompt
        # Langroid rebuilds the first message of the history for every call; any other is of unknown origin.
        first = next(iter(agent.message_history), None)
        own = [message for message in messages[:1] if message is first and message.role == Role.SYSTEM]
        instructions = own_instructions(agent, own[0].content or "") if own else ""
        translated = [Translated(message, binding, context) for message in messages[len(own) :]]
        about_tools = tool_instructions(agent, context) if own else ""
        self.options = context.mode.pick(options and offered_options(agent, context, options), options)
        self.turn = turn = context.model_turn(
            [item for message in translated for item in message.items],
            model=plain.config.chat_model,
            instructions=instructions,
            varies=instructions != binding.instructions,
            live=_LIVE.get(type(plain)),
            max_tokens=most,
            hosted=_hosted_tools(plain),
        )
        values = iter(turn.values)
        sent = [message.rewritten(values) for message in translated]
        system = "\n\n".join(filter(None, (turn.instructions, about_tools)))
        opening = [LLMMessage(role=Role.SYSTEM, content=system)] * bool(system or own)
        checked: Prompt = sent[0].content or "" if isinstance(prompt, str) else opening + sent
        self.prompt = context.mode.pick(checked, prompt)
        self.streams = context.mode.pick(plain.get_stream(), False)
        self._denied: Denied | None = None

    def model(self, **config: Any) -> LanguageModel:
        """A stream gets a copy, because agents that run side by side often share one config."""
        if not self.streams:
            return self._plain
        model = copy(self._plain)
        model.config = model.config.model_copy(update=config)
        return model

    def feed(self, piece: str, kind: StreamEventType = StreamEventType.TEXT) -> str:
        """Reasoning and the pieces of native calls are not streamed."""
        try:
            return self.turn.feed(piece) if kind == StreamEventType.TEXT else ""
        except Denied as denied:
            self._denied = denied  # Langroid swallows it, and goes on with what has arrived
            raise

    def finish(self, response: LLMResponse) -> tuple[LLMResponse, str]:
        """The checked response, and what a stream still lacks of it."""
        if self._denied:
            raise self._denied
        is_streamed = self.streams and not response.cached
        rest = self.turn.flush() if is_streamed else ""
        checked = checked_reply(self._agent, self._context, self.turn, response)
        return checked, checked.message or "" if is_streamed and self.turn.withholds else rest


def _hosted_tools(model: LanguageModel) -> list[str]:
    body = getattr(getattr(model.config, "params", None), "extra_body", None) or {}
    names = [tool.get("type") or next(iter(tool)) for tool in body.get("tools", ())]
    return names + ["web_search"] * ("web_search_options" in body)


def _printed(text: str, prints: bool) -> str:
    if prints:
        sys.stdout.write(text)
        sys.stdout.flush()
    return text
