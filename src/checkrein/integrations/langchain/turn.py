"""One model call, in LangChain's messages."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage

from checkrein.integrations.adapter import AgentContext, Usage, counted
from checkrein.integrations.langchain import messages as wire

_FAKES = "langchain_core.language_models.fake"
# What the agent tells the model about a call whose arguments were not JSON.
_MALFORMED = "Tool call {} with id {} could not be executed - arguments were malformed or truncated."


class Turn:
    """Checks a request: send `messages` and `system`. End it inside `with turn.checks:`."""

    def __init__(
        self,
        context: AgentContext,
        model: Any,
        messages: Sequence[BaseMessage],
        system: SystemMessage | None = None,
        **options: Any,
    ) -> None:
        self.context, self.is_finished = context, False
        model = vars(model).get("bound", model)
        each = [*map(wire.items_of, messages)]
        self.checks = context.model_turn(
            [item for items in each for item in items],
            model=_name(model),
            instructions=str(system.text) if system else "",
            live=_is_live(model),
            **options,
        )
        values = iter(self.checks.values)
        self.messages = [
            wire.rewritten(message, items, [*islice(values, len(items))])
            for message, items in zip(messages, each, strict=True)
        ]
        self.system = _instructed(system, self.checks.instructions)

    def finish(self, reply: AIMessage, outputs: Collection[str] = ()) -> AIMessage:
        """The reply as it may be shown and kept. `outputs` names the tools that carry structured output."""
        calls, text, spent = wire.calls_of(reply), str(reply.text), _usage(reply)
        if any(call.tool in outputs for call in calls):
            check = self.checks.shown
            calls = [
                replace(one, arguments=check(one.arguments)) if one.tool in outputs else one for one in calls
            ]
            if calls != wire.calls_of(reply):
                reply = _without_copies(wire.with_arguments(reply, [call.arguments for call in calls]))
        if wire.reasoning_mark(reply):
            reply = self._without_sensitive_reasoning(reply)
        shown = self.checks.finish(text, calls, spent)
        self.is_finished = True
        if mark := wire.reasoning_mark(reply):
            self.context.framework_said(mark)
        for call in calls[len(reply.tool_calls) :]:
            if call.arguments and not self.context.mode.observes:
                self.context.tool_call(call).admit()  # which records its denial
            self.context.framework_said(_MALFORMED.format(call.tool, call.id))
        return reply if shown == text else _without_copies(wire.with_text(reply, shown))

    def _without_sensitive_reasoning(self, reply: AIMessage) -> AIMessage:
        """Signed reasoning cannot be masked, so a part that would need it is left out."""

        def is_clean(part: Any) -> bool:
            text = "".join(wire.words(part))
            return not text or self.context.reply(text, restore=False) == text

        sensitive = [key for key in wire.ASIDES if not is_clean(reply.additional_kwargs.get(key))]
        update: dict[str, Any] = {"additional_kwargs": wire.without(reply.additional_kwargs, *sensitive)}
        if not isinstance(reply.content, str):
            update["content"] = [
                one for one in wire.blocks(reply) if not wire.is_reasoning(one) or is_clean(one)
            ]
        return reply.model_copy(update=update)


def _without_copies(reply: AIMessage) -> AIMessage:
    """Providers repeat the text in these fields."""
    return reply.model_copy(
        update={
            "additional_kwargs": wire.without(reply.additional_kwargs, "parsed", "audio"),
            "response_metadata": wire.without(reply.response_metadata, "logprobs", "message"),
        }
    )


def _instructed(system: SystemMessage | None, instructions: str) -> SystemMessage | None:
    """Blocks keep their cache marks when the guard only adds to them."""
    if system is None:
        return SystemMessage(instructions) if instructions else None
    if isinstance(system.content, str) or not instructions.startswith(system.text):
        return wire.with_text(system, instructions)
    added = instructions.removeprefix(system.text)
    content = [*system.content, *[{"type": "text", "text": added}] * bool(added)]
    return system.model_copy(update={"content": content})


def _usage(reply: AIMessage) -> Usage | None:
    if not (usage := reply.usage_metadata):
        return None
    tier = reply.response_metadata.get("service_tier")
    read: dict[str, Any] = {**usage.get("input_token_details", {})}
    written: dict[str, Any] = {**usage.get("output_token_details", {})}
    # A provider's package may put the tier before a count's name, or split the writes by how long they last.
    brief, long = (read.get(f"ephemeral_{time}_input_tokens") or 0 for time in ("5m", "1h"))
    return counted(
        [usage["input_tokens"]],
        [usage["output_tokens"]],
        tier,
        cache_read_tokens=read.get("cache_read") or read.get(f"{tier}_cache_read"),
        cache_write_tokens=read.get("cache_creation") or brief + long,
        cache_write_1h_tokens=long,
        input_audio_tokens=read.get("audio"),
        output_audio_tokens=written.get("audio"),
        output_reasoning_tokens=written.get("reasoning") or written.get(f"{tier}_reasoning"),
    )


def _name(model: Any) -> str | None:
    names = (getattr(model, key, None) for key in ("model_name", "model", "model_id"))
    return next((name for name in names if isinstance(name, str)), None)


def _is_live(model: Any) -> bool | None:
    if any(kind.__module__.startswith(_FAKES) for kind in type(model).__mro__):
        return False
    return type(model).__module__.startswith("langchain") or None
