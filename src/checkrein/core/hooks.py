"""What a hook or a judge is given, and what it may answer."""

from dataclasses import dataclass, field
from typing import Any, Literal

from checkrein.core.decision import Reason, Verdict

Point = Literal["pre_prompt", "post_output", "pre_tool", "pre_mcp", "post_tool"]

TEXT_POINTS = ("pre_prompt", "post_output")
CALL_POINTS = ("pre_tool", "pre_mcp")


@dataclass(frozen=True, slots=True)
class HookEvent:
    """`value` is a private copy of the text, the arguments or the result. At `post_tool`, `args` is set too."""

    point: Point
    value: Any = field(repr=False)
    run_id: str
    agent: str | None = None
    tenant: str | None = None
    principal: str | None = field(default=None, repr=False)
    tool: str | None = None
    args: dict[str, Any] | None = field(default=None, repr=False)
    model: str | None = None
    role: str | None = None
    dry_run: bool = False


@dataclass(frozen=True, slots=True)
class Rewrite:
    """Go on with `value` in place of the event's."""

    value: Any = field(repr=False)


@dataclass(frozen=True, slots=True)
class AddMessage:
    """At `pre_prompt`: send `text` after the event's message, as the application's words."""

    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Objection:
    """Deny, or with `ask`, have a tool call approved. A denial shows `note` to the model; it is never recorded."""

    note: str = field(default="", repr=False)
    ask: bool = field(default=False, kw_only=True)


@dataclass(slots=True)
class HookResults:
    """What hooks and judges have said so far. `rewrite` is the newest one in force."""

    reasons: list[Reason] = field(default_factory=list)
    note: str = field(default="", repr=False)
    rewrite: Rewrite | None = None
    added: list[str] = field(default_factory=list, repr=False)

    @property
    def denies(self) -> bool:
        return any(reason.verdict is Verdict.DENY for reason in self.reasons)
