"""What the adapter remembers between Langroid's hooks."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, cast

from langroid import ChatAgent, ChatDocument, Entity, ToolMessage

from checkrein import UsageError, current_run
from checkrein.integrations.adapter import Adapter, AgentContext, Call, Message
from checkrein.integrations.run_ids import RunIds

# True within an agent's own responder, where a subclass may build prompts from anything that it has read.
RESPONDING: ContextVar[bool] = ContextVar("checkrein_langroid_responding", default=False)

_RUN_IDS = RunIds("langroid")
_SEEN = "checkrein_seen"


@dataclass(slots=True, repr=False)
class PausePoint:
    """Where a conversation paused. `waiting` has each call's agent, id and tool."""

    agent: ChatAgent
    message: str | ChatDocument
    waiting: list[tuple[str | None, str | None, str]]
    finished: dict[str, Any]


@dataclass(slots=True, repr=False)
class Conversation:
    """The run that a task and its sub-tasks share. Without a `given_thread`, a restart begins a new one."""

    adapter: Adapter
    root: ChatAgent
    given_thread: str | None
    thread: str = ""
    context: AgentContext | None = None
    stop: PausePoint | None = None
    unrecorded: list[tuple[str, Message]] = field(default_factory=list)
    # The agent whose model answered last, and its calls, which another agent may handle.
    written: tuple[str | None, list[Call]] = field(default_factory=lambda: (None, []))
    # Whether each text in the user's role is a tool's result.
    is_result: dict[str, bool] = field(default_factory=dict)
    # The messages that Langroid has made of several results: each result, after the words before it.
    joined: dict[str, list[tuple[str, str]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.thread = self.given_thread or _RUN_IDS.new()
        self.context = self.stop = None
        self.unrecorded, self.written, self.is_result, self.joined = [], (None, []), {}, {}

    def open(self, agent: str) -> AgentContext:
        """Blocks if the run must be read, or has messages to record."""
        if _is_in_run():
            context = self.adapter.open(self.thread, agent, self.root)
        else:
            self.context = self.context or self.adapter.open(
                self.thread, binding_of(self.root).name, self.root
            )
            context = self.context.of(agent)
        while self.unrecorded:
            listener, said = self.unrecorded[0]
            context.of(listener).begin([said])
            del self.unrecorded[0]
        return context

    async def aopen(self, agent: str) -> AgentContext:
        if self.context and not (self.unrecorded or _is_in_run()):
            return self.context.of(agent)
        return await self.adapter.wait(self.open, agent)

    def take_prompt(self, agent: str, message: str | ChatDocument | None) -> None:
        """Take a message as the prompt if it comes from the user. Langroid gives many others that role."""
        text = message if isinstance(message, str) else _user_text(message)
        if text and not (RESPONDING.get() or self.is_result.get(text) or text in self.joined):
            self.unrecorded.append((agent, Message("user", text)))
            self.context = self.stop = None


@dataclass(slots=True, repr=False)
class Binding:
    """One agent's place in a conversation. `instructions` is the system message that it was defined with."""

    agent: ChatAgent
    conversation: Conversation
    instructions: str | None
    fixed_name: str | None = None
    # The newest reply as it was released, and the tools in it as the model wrote them.
    parsed: tuple[str, list[ToolMessage]] | None = None
    # What Langroid has appended to a message, to ask for a broken call again.
    recoveries: set[str] = field(default_factory=set)
    offered: tuple[object, str] = (None, "")

    @property
    def name(self) -> str:
        return self.fixed_name or self.agent.config.name


def binding_of(agent: object) -> Binding:
    if not is_guarded(agent):
        raise UsageError("This agent is not guarded. Pass it, or its task, to `guarded`.")
    return cast(Binding, vars(agent)["_checkrein"])


def is_guarded(agent: object) -> bool:
    return hasattr(agent, "_checkrein")


def mark_seen(document: ChatDocument) -> None:
    """It and its copies can no longer become a prompt."""
    setattr(document.metadata, _SEEN, True)


def alias(context: AgentContext, form: str, text: str) -> None:
    """Have the run recognise the `form` that Langroid gives to a recorded `text`."""
    if form and form != text and (event := context.find(text)):
        context.released(form, event)


def _user_text(document: ChatDocument | None) -> str:
    if document is None or hasattr(document.metadata, _SEEN):
        return ""
    mark_seen(document)
    about = document.metadata
    is_relayed = about.source in (Entity.LLM, Entity.AGENT) or about.status or about.parent_id
    return document.content if about.sender == Entity.USER and not is_relayed else ""


def _is_in_run() -> bool:
    try:
        current_run()
    except UsageError:
        return False
    return True
