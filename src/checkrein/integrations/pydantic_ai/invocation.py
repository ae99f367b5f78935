"""One run of a Pydantic AI agent: its prompt, and what the framework says in it by itself."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

from pydantic_ai import AbstractToolset, ToolDenied
from pydantic_ai import messages as m
from pydantic_ai._tool_status import TOOL_STATUS_TEXTS

from checkrein import ApprovalRequired, UsageError
from checkrein.integrations.adapter import Adapter, AgentContext, Attachment, Item, Result
from checkrein.integrations.pydantic_ai.history import call_of, json_text, plain

_FIXED_TEXTS = TOOL_STATUS_TEXTS | {ToolDenied().message}
# These retry prompts are made from the model's reply alone.
_OWN_CAUSES = {"validation_error", "unknown_tool", "unavailable_tool", "no_output"}


@dataclass(slots=True, repr=False)
class Invocation:
    """The state that the capability's hooks share during one `agent.run`.

    `opening` is the request's input, and `recent` the history before any processor, until `record_pending`.
    `ran` has the ids of the calls whose code was run.
    """

    adapter: Adapter
    context: AgentContext
    run_id: str | None = None
    opening: list[Item] = field(default_factory=list)
    recent: Sequence[m.ModelMessage] = ()
    ran: set[str] = field(default_factory=set)
    toolset: AbstractToolset[Any] | None = None

    def has_manifest(self, tool: str) -> bool:
        return self.context.manifest(tool) is not None

    def is_reply(self, tool: str, text: str) -> bool:
        return not self.has_manifest(tool) and self.context.knows(text)

    def mcp_instructions(self) -> list[Attachment]:
        """What MCP servers add to the instructions. The heading tells it from a system prompt of the same text."""
        leaves: list[Any] = []
        if self.toolset:
            self.toolset.apply(leaves.append)
        servers = (leaf for leaf in leaves if getattr(leaf, "include_instructions", False))
        texts = (getattr(server, "instructions", None) for server in servers)  # absent until it has connected
        return [
            Attachment("instructions", f"An MCP server's instructions:\n{text}") for text in texts if text
        ]

    def record_pending(self) -> None:
        """Record the prompt, and what the framework has added since the model's last reply. Blocks."""
        if self.opening:
            self.context.begin(self.opening)
            self.opening = []
        messages, self.recent = self.recent, ()
        last = max((n for n, one in enumerate(messages) if isinstance(one, m.ModelResponse)), default=-1)
        reply = messages[last].parts if last >= 0 else ()
        calls = {part.tool_call_id: part for part in reply if isinstance(part, m.ToolCallPart)}
        for message in messages[last + 1 :]:
            for part in message.parts:
                if isinstance(part, m.ToolReturnPart | m.RetryFeedbackPart) and self._is_notice(
                    part, calls, is_new=message.run_id == self.run_id
                ):
                    self._record_framework_text(json_text(plain(part.content)))

    def note_fixed_texts(self, items: Sequence[Item]) -> None:
        """These say nothing of their own, so they are harmless even in imported history."""
        for item in items:
            if isinstance(item, Result) and isinstance(item.content, str) and item.content in _FIXED_TEXTS:
                self._record_framework_text(item.content)

    def _is_notice(
        self, part: m.ToolReturnPart | m.RetryFeedbackPart, calls: dict[str, m.ToolCallPart], *, is_new: bool
    ) -> bool:
        if isinstance(part, m.ToolReturnPart):
            call = calls.get(part.tool_call_id)
            if is_new and call and part.outcome == "denied" and self._rejected(call):
                return True
            if part.tool_call_id in self.ran and part.outcome == "retried":
                return False  # a ValidationError from a tool's own code quotes what the tool read
        return bool(is_new and part.retry and part.retry.cause in _OWN_CAUSES)

    def _rejected(self, part: m.ToolCallPart) -> bool:
        """A person's "no" reaches no hook, so it is passed on when its result is seen."""
        call = self.context.tool_call(call_of(part))
        if not call.pauses:
            return False
        call.resume(False)
        if call.pauses[-1]["tool"] == part.tool_name:
            with suppress(ApprovalRequired, UsageError):
                call.run(_not_run)
        return True

    def _record_framework_text(self, text: str) -> None:
        if not self.context.knows(text):
            self.context.framework_said(text)


def _not_run(**_: object) -> NoReturn:
    raise UsageError("The call was approved elsewhere, but rejected in the framework, so it did not run.")
