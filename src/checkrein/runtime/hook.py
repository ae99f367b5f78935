"""One hook or judge: what it applies to, and how its answer is read."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal, get_args

from checkrein.core.decision import Reason, Verdict
from checkrein.core.errors import Denied, UsageError
from checkrein.core.hooks import CALL_POINTS, TEXT_POINTS, AddMessage, Objection, Point, Rewrite
from checkrein.core.values import Unreadable, copy_arguments, snapshot, well_formed
from checkrein.engine.waits import Late, within
from checkrein.spec.plugins import LONGEST_SECONDS

_INSIDE: ContextVar[tuple["Hook", ...]] = ContextVar("checkrein_hooks", default=())


class Unfit(Exception):
    """An answer cannot be used. The text says why, as the end of a sentence, without quoting it."""


@dataclass(frozen=True, slots=True, eq=False)
class Hook:
    """`tools` are globs. Only a judge has an `action`."""

    kind: Literal["hook", "judge"]
    callback: Callable[..., Any]
    point: Point
    tools: tuple[str, ...] | None
    seconds: float
    action: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if self.point not in get_args(Point):
            raise UsageError(f"A {self.kind}'s point is one of {', '.join(get_args(Point))}.")
        if self.tools is not None and self.point in TEXT_POINTS:
            raise UsageError(f"`tools` does not apply at `{self.point}`.")
        if self.tools is not None and not (self.tools and all(type(glob) is str for glob in self.tools)):
            raise UsageError("`tools` holds at least one name or glob. Leave it out for every tool.")
        if type(self.seconds) not in (int, float) or not 0 < self.seconds <= LONGEST_SECONDS:
            raise UsageError(f"A {self.kind}'s time is a number of seconds above 0, up to {LONGEST_SECONDS}.")
        actions = ("deny", "ask") if self.point in CALL_POINTS else ("deny",)
        if self.kind == "judge" and self.action not in actions:
            raise UsageError(f"At `{self.point}`, a judge's `action` is {' or '.join(actions)}.")

    @property
    def title(self) -> str:
        name = self.name or getattr(self.callback, "__name__", type(self.callback).__name__)
        return f"The {self.point} {self.kind} `{name}`"

    def covers(self, tool: str | None) -> bool:
        if tool is None:
            return True
        if self.point == "pre_mcp" and "__" not in tool:
            return False
        return self.tools is None or any(fnmatchcase(tool, glob) for glob in self.tools)

    def answer(self, *given: object) -> Rewrite | AddMessage | Objection | None:
        """Raises whatever the callback does, Late or Unfit."""
        if self in _INSIDE.get():
            raise Unfit("set itself off again")

        def call() -> Any:
            _INSIDE.set((*_INSIDE.get(), self))
            return self.callback(*given)

        answer = within(self.seconds, call)
        if answer is None:
            return None
        if isinstance(answer, Rewrite) and self.kind == "hook":
            return Rewrite(self._fitting(answer.value))
        if isinstance(answer, AddMessage) and self.kind == "hook":
            if self.point != "pre_prompt":
                raise Unfit("added a message, which only a `pre_prompt` hook can")
            if not (isinstance(answer.text, str) and answer.text.strip()):
                raise Unfit("added a message that holds no text")
            return AddMessage(well_formed(answer.text))
        if not (isinstance(answer, Objection) and isinstance(answer.note, str)):
            may = "None, a Rewrite or an Objection" if self.kind == "hook" else "None or an Objection"
            raise Unfit(f"returned something other than {may}")
        ask = self.action == "ask" if self.action else answer.ask
        if ask and self.point not in CALL_POINTS:
            raise Unfit("asked for approval, which only a tool call can wait for")
        return Objection(answer.note, ask=ask)

    def rewrote(self) -> Reason:
        return Reason(Verdict.ALLOW, "hook.rewrote", f"{self.title} gave a rewrite.")

    def added(self) -> Reason:
        return Reason(Verdict.ALLOW, "hook.added", f"{self.title} added a message.")

    def objected(self, objection: Objection) -> Reason:
        code = f"{self.kind}.objected"
        if objection.ask:
            return Reason.ask(code, f"{self.title} asks for approval.", suggestion="Approve this call.")
        return Reason.deny(code, f"{self.title} objects.", suggestion="Do not repeat it unchanged.")

    def failed(self, error: Exception) -> list[Reason]:
        """Only Checkrein's own errors are quoted, since others may hold content."""
        if isinstance(error, Late):
            code, what = "timeout", f"did not answer within {self.seconds:g} s"
        else:
            code = "failed"
            what = str(error) if isinstance(error, Unfit) else f"failed with {type(error).__name__}"
        suggestion = f"Look for a fault in the {self.kind}."
        reason = Reason.deny(f"{self.kind}.{code}", f"{self.title} {what}.", suggestion=suggestion)
        return [reason, *(error.decision.objections if isinstance(error, Denied) else ())]

    def _fitting(self, value: Any) -> Any:
        try:
            if self.point in CALL_POINTS:
                return copy_arguments(value)[0]
            if self.point == "post_tool":
                snapshot(value)
                return value
        except Unreadable:
            raise Unfit("gave a rewrite that cannot be read as JSON of the right shape and size") from None
        if not isinstance(value, str):
            raise Unfit("gave a rewrite that is not text")
        return well_formed(value)


def globs(tools: str | Iterable[str] | None) -> tuple[str, ...] | None:
    if tools is None:
        return None
    return tuple(tools) if isinstance(tools, Iterable) and not isinstance(tools, str) else (tools,)
