"""What the suite needs of a framework: an agent built to a plan, and a way to talk to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from checkrein.model.context import Identity
from checkrein.model.wire.items import Call, Definition
from checkrein.runtime.guard import Guard
from checkrein.testing.model import ScriptExhausted

Mode = Literal["sync", "async", "stream"]


@dataclass(frozen=True, slots=True)
class Step:
    """One answer of a model. Each call has an id, and a dict of arguments."""

    text: str = ""
    calls: Sequence[Call] = ()

    @property
    def pieces(self) -> list[str]:
        """The text as a stream gives it."""
        return [self.text[start : start + 5] for start in range(0, len(self.text), 5)]


@dataclass(slots=True)
class Plan:
    """An agent. Each of its `subagents` is a tool of that name, whose argument the steps call `task`."""

    name: str
    steps: list[Step]
    tools: Sequence[Callable[..., Any]] = ()
    subagents: Sequence["Plan"] = ()
    instructions: str = "You help with the user's mail."
    requests: list[str] = field(default_factory=list)
    offered: dict[str, Definition] = field(default_factory=dict)

    def answer(self, request: str, tools: Sequence[Definition] = ()) -> Step:
        """For the framework's offline model to call, with all the text that it was sent."""
        self.requests.append(request)
        self.offered = {tool.name: tool for tool in tools}
        if not self.steps:
            raise ScriptExhausted(f"The model of `{self.name}` was asked once too often.")
        return self.steps.pop(0)


@dataclass(frozen=True, slots=True)
class Exchange:
    """How a request ended: with a `reply`, or with `pauses`, each as `ToolCall.pause` gave it.

    `streamed` is all the model text that a streaming client received on the way.
    """

    reply: str = ""
    streamed: str = ""
    pauses: Sequence[Mapping[str, Any]] = ()


class Driver(Protocol):
    """One conversation with a guarded agent, in one thread or session. It lets exceptions through."""

    def __init__(self, guard: Guard, plan: Plan, identity: Identity, mode: Mode) -> None: ...

    def load(self, history: Sequence[tuple[Literal["user", "assistant"], str]]) -> None:
        """Put earlier messages into the conversation, as an import would, without the adapter's seeing them."""

    def send(self, text: str) -> Exchange:
        """The user's next message."""

    def resume(self, answers: Mapping[str, Mapping[str, Any]]) -> Exchange:
        """Answer every pause, by approval id, with `approved` and perhaps `args`."""
