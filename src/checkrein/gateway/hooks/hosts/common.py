"""What the hosts' events and answers have in common."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from checkrein.core.errors import UsageError

T = TypeVar("T")
Json = dict[str, Any]
Stage = Literal["start", "prompt", "before", "after", "failed"]

UNKNOWN_PARENT = "?"


@dataclass(frozen=True, slots=True)
class Event:
    """`content` is a call's result, and `schedules` a prompt that the call has the host submit later.

    A prompt comes as `messages`, each a role and a text: the `user`'s words, `system` text that vouches for
    nothing, or untrusted `context`. A start that `continues` brings the history of an earlier conversation.
    """

    stage: Stage
    conversation: str
    folder: str
    tool: str = ""
    args: Json = field(default_factory=dict, repr=False)
    content: Any = field(default=None, repr=False)
    messages: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    schedules: str = field(default="", repr=False)
    continues: bool = False
    other_roots: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Outcome:
    """With `replace`, `value` is to be shown in place of the result. With `withhold`, only `message` is."""

    action: Literal["pass", "ask", "deny", "replace", "withhold"] = "pass"
    message: str = ""
    value: Any = field(default=None, repr=False)

    @property
    def text(self) -> str:
        """For a host that can replace a result only with text."""
        if self.action != "replace":
            return self.message
        shown = self.value if isinstance(self.value, str) else json.dumps(self.value, ensure_ascii=False)
        return f"{shown}\n\n{self.message}"


@dataclass(frozen=True, slots=True)
class Host:
    """`events` are the ones to subscribe to. A host that `asks` puts our question to its user.

    The last three read the host's files, given the event as it came or the workspace:
    `parent` names the conversation that this one was forked from. It is empty if none was, and None until that
    can be told. `servers` are the entries in the host's settings that may have started an MCP tool's server.
    `scheduled` are the prompts that the host keeps for any conversation to run.
    """

    events: Mapping[str, Stage]
    read: Callable[[Json, Stage], Event]
    write: Callable[[Event, Outcome], Json]
    asks: bool = False
    parent: Callable[[Json], str | None] = lambda raw: None
    servers: Callable[[Json, str], list[Any]] = lambda raw, root: []
    scheduled: Callable[[str], list[str]] = lambda root: []


def start(raw: Json, conversation: str, folder: str) -> Event:
    return Event("start", conversation, folder, continues=raw.get("source") not in ("startup", "clear"))


def required(holder: Json, key: str, kind: type[T]) -> T:
    value = holder.get(key)
    if not isinstance(value, kind):
        raise UsageError(f"The event's `{key}` is missing, or is not of type {kind.__name__}.")
    return value
