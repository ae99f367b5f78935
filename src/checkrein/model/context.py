"""One agent's part of a run, in terms that any framework can be translated to."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from checkrein.core.approval import Approver
from checkrein.core.errors import Unguardable
from checkrein.core.graph import Event
from checkrein.core.mode import Mode
from checkrein.core.values import as_text
from checkrein.engine.context import RunContext, RunningCall
from checkrein.model import text as boundary
from checkrein.model.history import History
from checkrein.model.tool_call import ToolCall, offer
from checkrein.model.turn import ModelTurn
from checkrein.model.wire.items import Call, Definition, Item
from checkrein.spec.models import Manifest

log = logging.getLogger("checkrein")

UNNAMED = "agent"


@dataclass(frozen=True, slots=True, kw_only=True)
class Identity:
    """Whose request this is. The first seven are as in `guard.run`; the rest say who resumed a pause."""

    principal: str | None = None
    tenant: str | None = None
    roles: Collection[str] = ()
    facts: Mapping[str, Any] | None = field(default=None, repr=False)
    trusted: Mapping[str, Any] | None = field(default=None, repr=False)
    grants: Sequence[Mapping[str, Any]] = field(default=(), repr=False)
    approver: Approver | None = None
    resumed_by: str | None = None
    resumer_roles: Collection[str] = ()


class AgentContext:
    """It keeps no state, so a stored run's can be opened afresh in each hook. `parent` started a sub-agent."""

    def __init__(
        self, run: RunContext, agent: str | None, identity: Identity, parent: RunningCall | None
    ) -> None:
        self.agent: str | None = agent or run.state.caller.agent or UNNAMED
        self._run, self.identity, self.parent = run, identity, parent
        self._history = History(run, self.agent, parent, trusted=False)

    @property
    def mode(self) -> Mode:
        return self._run.mode

    @property
    def run_id(self) -> str:
        return self._run.state.id

    @property
    def hooks_calls(self) -> bool:
        """Whether a hook may yet rewrite a call's arguments."""
        return self._run.guard.hooks.active("pre_tool") or self._run.guard.hooks.active("pre_mcp")

    def manifest(self, tool: str) -> Manifest | None:
        return known.manifest if (known := self._run.tools.get(tool)) else None

    def reply(self, text: str, *, restore: bool = True) -> str:
        """As `Run.reply`."""
        return boundary.reply(self._run, text, restores=restore)

    def screen(self, value: Any) -> Any:
        """Treat as an untrusted result what a framework adds beside one. Raises Denied."""
        return boundary.screen(self._run, value, untrusted=True)

    def of(self, agent: str | None) -> "AgentContext":
        """The context of the agent that this one has handed over to."""
        return AgentContext(self._run, agent, self.identity, self.parent)

    def begin(self, items: Sequence[Item]) -> None:
        """Take a request's input, before anything in the framework has changed it. Not for a resumed pause.

        Its opening system messages are the application's, and the user messages that end it are the prompt.
        """
        self._history.begin(items)

    def model_turn(
        self,
        items: Sequence[Item],
        *,
        model: str | None,
        instructions: str = "",
        varies: bool = True,
        live: bool | None = True,
        max_tokens: int | None = None,
        hosted: Sequence[str] = (),
    ) -> ModelTurn:
        """Check what a model is about to be sent, and reserve its cost. Raises Denied or Unguardable.

        Instructions that the agent's definition does not fix `varies`, and then follow the whole run.
        A model that is not `live` is one for tests; None is for a class that could be either.
        `hosted` names the provider's own tools in the request.
        """
        for name in hosted:
            self.admit_hosted(name)
        prompt = self._history.prompt(items, model or "", instructions, varies=varies)
        return ModelTurn(self._history, model or "", prompt, live=live, max_tokens=max_tokens)

    def offer(self, definition: Definition) -> Definition | None:
        """What the model is told of a tool: the manifest's words, if it has any. None hides the tool."""
        return offer(self._run, self.agent, definition)

    def tool_call(self, call: Call, function: Callable[..., Any] | None = None) -> ToolCall:
        """A call as the model wrote it. `function` is the application's own behind the tool, if there is one."""
        return ToolCall(self._history, call, function, self.identity.resumed_by, self.identity.resumer_roles)

    def framework_said(self, content: Any) -> None:
        """Text that the framework makes from a reply alone, such as the result of a hand-off."""
        self._history.add("system", as_text(content))

    def read(self, content: Any) -> None:
        """Untrusted content that came with a reply, such as the result of a provider's own tool."""
        self._history.add("context", content)

    def refuse(self, path: str, way_out: str) -> None:
        """Raise Unguardable; in observe mode, only warn."""
        _refuse(self._run, Unguardable(path, way_out))

    def instruct(self, text: str, *, varies: bool) -> Event:
        """Record a system prompt. One that `varies` follows the whole run."""
        return self._history.instruct(text, varies=varies)

    def knows(self, content: Any) -> bool:
        """Whether the run has recorded this, for a framework whose wrapping of a result is ambiguous."""
        return self.find(as_text(content)) is not None

    def find(self, text: str) -> Event | None:
        return self._history.find(text)

    def released(self, text: str, event: Event) -> None:
        """Note the form in which the framework will hold an event, if that is not the recorded one."""
        self._history.alias(text, event)

    def admit_hosted(self, name: str) -> None:
        admit_hosted(self._history, name)


def admit_hosted(history: History, name: str) -> None:
    """A provider's own tool reaches no hook, so all that can be done is to count its work as read."""
    run = history.run
    if offer(run, history.agent, Definition(name, None, None)) is None or run.mode.observes:
        way_out = f"Use a local tool, or accept unchecked calls by giving `{name}` a manifest."
        _refuse(run, Unguardable(f"the provider-hosted tool `{name}`", way_out))
    text = f"The provider may have used `{name}`."
    with run.lock:
        if not ((found := history.find(text)) and found.agent == history.agent):
            history.add("context", text)


def _refuse(run: RunContext, error: Unguardable) -> None:
    run.mode.stop(error)
    log.warning("%s", error)
