"""What the engine decides about."""

from typing import Any, Literal, NamedTuple

from checkrein.core.decision import Reason
from checkrein.core.graph import CLEAN, Inputs, Labels
from checkrein.parse.http_request import RequestContent
from checkrein.parse.shell_line import ShellLine

Kind = Literal["tool", "model", "http", "file", "sandbox", "other"]


class Target(NamedTuple):
    """A value in a call that says where or on what it acts."""

    argument: str
    kind: str
    text: str
    key: str | None  # None when the text is not a value of its kind


class Action(NamedTuple):
    """A frozen request: a tool call, a model call, an HTTP request, a file operation or a sandbox run.

    `tool` is its name in the audit log. `args` is the engine's own copy, and `encoded` the same as JSON.
    """

    tool: str
    args: dict[str, Any]
    encoded: bytes
    agent: str | None
    inputs: Inputs
    labels: Labels
    kind: Kind = "tool"
    subject: tuple[str, ...] = ()  # the model, or the method and the URL
    lines: dict[str, ShellLine] | None = None  # its shell commands, parsed
    fault: Reason | None = None  # why the arguments cannot be used
    content: RequestContent | None = None  # the headers and body of an HTTP request

    @classmethod
    def named(cls, name: str, agent: str | None, content: str = "", kind: Kind = "other") -> "Action":
        """An action without arguments. Of `content`, the audit log keeps a keyed hash."""
        return cls(name, {}, content.encode(errors="replace"), agent, None, CLEAN, kind)

    def __repr__(self) -> str:
        return f"<Action {self.tool!r}>"
