"""One agent's part of a run, in terms that any framework can be translated to."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from checkrein.core.approval import Approver
from checkrein.core.decision import Decision
from checkrein.core.errors import Denied, Unguardable
from checkrein.core.graph import Event
from checkrein.core.mode import Mode
from checkrein.core.values import as_text, strings
from checkrein.engine.context import RunContext, RunningCall
from checkrein.engine.decide import may_use
from checkrein.engine.entry import Entry, message
from checkrein.engine.reasons import RUN_CLOSED
from checkrein.engine.record import note_schema, screened
from checkrein.model import text as boundary
from checkrein.model.ledger import Ledger, alias_key
from checkrein.model.tool_call import ToolCall
from checkrein.model.turn import ModelTurn
from checkrein.model.wire.items import Call, Definition, Item, Message, Result, by_model
from checkrein.spec.models import Manifest

log = logging.getLogger("checkrein")

UNNAMED = "agent"
# A shorter reply turns up in the user's own words by chance.
_SHORTEST_QUOTE = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class Identity:
    """Whose request this is. The first six are as in `guard.run`; the rest say who resumed a pause."""

    principal: str | None = None
    tenant: str | None = None
    roles: Collection[str] = ()
    facts: Mapping[str, Any] | None = field(default=None, repr=False)
    trusted: Mapping[str, Any] | None = field(default=None, repr=False)
    approver: Approver | None = None
    resumed_by: str | None = None
    resumer_roles: Collection[str] = ()


@dataclass(slots=True)
class AgentContext:
    """It keeps no state, so a stored run's can be opened afresh in each hook. `parent` started a sub-agent."""

    run: RunContext
    agent: str | None
    identity: Identity = field(repr=False)
    parent: RunningCall | None

    def __post_init__(self) -> None:
        self.agent = self.agent or self.run.state.caller.agent or UNNAMED

    @property
    def mode(self) -> Mode:
        return self.run.mode

    @property
    def run_id(self) -> str:
        return self.run.state.id

    @property
    def hooks_calls(self) -> bool:
        """Whether a hook may yet rewrite a call's arguments."""
        return self.run.guard.hooks.active("pre_tool") or self.run.guard.hooks.active("pre_mcp")

    def manifest(self, tool: str) -> Manifest | None:
        return known.manifest if (known := self.run.tools.get(tool)) else None

    def reply(self, text: str, *, restore: bool = True) -> str:
        """As `Run.reply`."""
        return boundary.reply(self.run, text, restores=restore)

    def screen(self, value: Any) -> Any:
        """Treat as an untrusted result what a framework adds beside one. Raises Denied."""
        return boundary.screen(self.run, value, untrusted=True)

    def of(self, agent: str | None) -> "AgentContext":
        """The context of the agent that this one has handed over to."""
        return replace(self, agent=agent)

    def begin(self, items: Sequence[Item]) -> None:
        """Take a request's input, before anything in the framework has changed it. Not for a resumed pause.

        Its opening system messages are the application's, and the user messages that end it are the prompt.
        """
        start = max(
            (n + 1 for n, item in enumerate(items) if by_model(item) or type(item) is Result), default=0
        )
        prompts = [item.text for item in items[start:] if isinstance(item, Message) and item.role == "user"]
        with self.run.lock:
            self.run.sync()
            for item in items:
                if not (isinstance(item, Message) and item.role == "system"):
                    break
                self.instruct(item.text, varies=True)
            for n, text in enumerate(prompts, 1):
                # The user may say the same thing twice, so the last message is always new.
                if not self._is_opening(text) if n == len(prompts) else not self.find(text):
                    self._prompt(text)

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
        return ModelTurn(self, items, model or "", instructions, varies, live, max_tokens)

    def offer(self, definition: Definition) -> Definition | None:
        """What the model is told of a tool: the manifest's words, if it has any. None hides the tool."""
        run, name = self.run, definition.name
        if run.mode.observes:
            return definition
        if (tool := self.run.tools.get(name)) is None:
            if name not in run.tools.unlisted:
                run.tools.unlisted.add(name)
                log.warning("%r has no manifest, so it is hidden. See `checkrein init --from`.", name)
            return None
        if not may_use(run, name, self.agent):
            return None
        note_schema(run, name, definition.schema)
        manifest = tool.manifest
        return Definition(
            name, manifest.description or definition.description, manifest.args_schema or definition.schema
        )

    def tool_call(self, call: Call, function: Callable[..., Any] | None = None) -> ToolCall:
        """A call as the model wrote it. `function` is the application's own behind the tool, if there is one."""
        return ToolCall(self, call, function)

    def framework_said(self, content: Any) -> None:
        """Text that the framework makes from a reply alone, such as the result of a hand-off."""
        with self.run.lock:
            self.add(message("system", as_text(content), self.agent))

    def read(self, content: Any) -> None:
        """Untrusted content that came with a reply, such as the result of a provider's own tool."""
        with self.run.lock:
            self.add(message("context", content, self.agent))

    def refuse(self, path: str, way_out: str) -> None:
        """Raise Unguardable; in observe mode, only warn."""
        self.mode.stop(Unguardable(path, way_out))
        log.warning("%s", Unguardable(path, way_out))

    def instruct(self, text: str, *, varies: bool) -> Event:
        history = self.run.state
        return self.find(text) or self.add(
            message("system", text, self.agent), history.graph.resolve(history.graph.ends) if varies else ()
        )

    def knows(self, content: Any) -> bool:
        """Whether the run has recorded this, for a framework whose wrapping of a result is ambiguous."""
        with self.run.lock:
            return self.find(as_text(content)) is not None

    def find(self, text: str) -> Event | None:
        with self.run.lock:
            return Ledger.of(self.run.state).find(text, self.agent)

    def add(self, entry: Entry, more: Sequence[Event] = ()) -> Event:
        """Record a message after all that this agent has seen, and `more`. The caller holds the lock."""
        run, history = self.run, self.run.state
        started = history.graph.resolve([self.parent.id]) if self.parent and not history.lost else ()
        entry.inputs = Ledger.of(history).inputs(self.agent, [*more, *started])
        run.add(screened(run, entry))
        if history.closed:  # nothing is kept of a stored run that has ended
            run.mode.stop(Denied(Decision.of([RUN_CLOSED])))
        return history.graph.events[-1]

    def released(self, text: str, event: Event) -> None:
        """Note the form in which the framework will hold an event, if that is not the recorded one."""
        if text != as_text(event.content):
            self.run.keep({alias_key(text): event.id})
            with self.run.lock:
                Ledger.of(self.run.state).learn(text, event)

    def _is_opening(self, text: str) -> bool:
        """Whether the application has just opened the run with this prompt."""
        events = self.run.state.graph.events
        found = self.find(text)
        return bool(found and found.name == "user" and all(e.name == "context" for e in events[found.id :]))

    def _prompt(self, text: str) -> None:
        """Whatever an agent wrote of it is not the user's words."""
        history, ledger = self.run.state, Ledger.of(self.run.state)
        entry = message("user", text, self.agent)
        if self.parent:
            entry.relayed = True
            # Unless the model wrote all of it, the handler may have put in anything that the run has read.
            is_argument = text in strings(self.parent.action.args)
            self.add(entry, () if is_argument else history.graph.resolve(history.graph.ends))
            return
        quoted = {
            reply: event
            for reply, event in ledger.untrusted_replies.items()
            if reply == text or (len(reply) >= _SHORTEST_QUOTE and reply in text)
        }
        for reply in sorted(quoted, key=len, reverse=True):
            entry.content = entry.content.replace(reply, "\n")
        entry.relayed = len(history.runs) > 1 or bool(quoted and not entry.content.strip())
        self.released(text, self.add(entry, [*quoted.values()]))

    def admit_hosted(self, name: str) -> None:
        """Its calls reach no hook, so all that can be done is to count its work as read."""
        if self.offer(Definition(name, None, None)) is None or self.run.mode.observes:
            way_out = f"Use a local tool, or accept unchecked calls by giving `{name}` a manifest."
            self.refuse(f"the provider-hosted tool `{name}`", way_out)
        text = f"The provider may have used `{name}`."
        with self.run.lock:
            if not ((found := self.find(text)) and found.agent == self.agent):
                self.add(message("context", text, self.agent))
