"""A guard's hooks and judges. They are the application's code, so nothing here runs under a lock."""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from checkrein.core.call import Call
from checkrein.core.decision import Decision, Reason, Verdict
from checkrein.core.errors import Denied, UsageError
from checkrein.core.graph import CLEAN
from checkrein.core.values import snapshot
from checkrein.runtime.deadline import off_loop
from checkrein.runtime.history import History
from checkrein.runtime.hook import Hook
from checkrein.runtime.hook_types import CALL_POINTS, HookEvent, Objection, Point, Rewrite
from checkrein.runtime.journal import Journal
from checkrein.runtime.model_judge import ModelJudge
from checkrein.runtime.screening import barred
from checkrein.runtime.tool import Tools
from checkrein.spec.spelling import suggest

if TYPE_CHECKING:
    from checkrein.controls.hold import Cost, Hold


@dataclass(slots=True)
class Heard:
    """What hooks and judges have said so far. `rewrite` is the newest one in force."""

    reasons: list[Reason] = field(default_factory=list)
    note: str = field(default="", repr=False)
    rewrite: Rewrite | None = None

    @property
    def denies(self) -> bool:
        return any(reason.verdict is Verdict.DENY for reason in self.reasons)

    def added_to(self, decision: Decision) -> Decision:
        return Decision.of([*dict.fromkeys((*self.reasons, *decision.reasons))])


class Hooks:
    def __init__(self, tools: Tools, journal: Journal, *, enforce: bool) -> None:
        self._tools, self._journal, self._enforce = tools, journal, enforce
        self._at: dict[str, tuple[Hook, ...]] = {}
        self.before_calls = self.after_calls = False

    def add(self, hook: Hook) -> None:
        if not callable(hook.callback) or (hook.kind == "hook" and isinstance(hook.callback, ModelJudge)):
            raise UsageError("A hook is a function, and a judge is a function or a ModelJudge.")
        self._at[hook.point] = (*self._at.get(hook.point, ()), hook)
        self.before_calls |= hook.point in CALL_POINTS
        self.after_calls |= hook.point == "post_tool"

    def require_tools(self, known: Collection[str]) -> None:
        """A misspelt name would switch a hook off. An MCP server's tools may not be known yet."""
        for hook in (hook for hooks in self._at.values() for hook in hooks):
            for name in hook.tools or ():
                if name not in known and "__" not in name and {*"*?["}.isdisjoint(name):
                    raise UsageError(f"{hook.title} names no known tool: `{name}`. {suggest(name, known)}")

    def active(self, point: Point) -> bool:
        return point in self._at

    def matching(self, kind: str, points: Collection[str], tool: str | None) -> list[Hook]:
        hooks = (hook for point in points for hook in self._at.get(point, ()))
        return [hook for hook in hooks if hook.kind == kind and hook.covers(tool)]

    def apply(
        self,
        point: Point,
        history: History,
        value: str,
        *,
        agent: str | None,
        model: str | None = None,
        role: str | None = None,
    ) -> str:
        """The text of a prompt or a reply, after that point's hooks and judges. Raises Denied."""
        if not self.active(point):
            return value
        event = event_for(point, history, value, agent, model=model, role=role)
        rewrite = self.review(history, event, Call(point, {}, b"", agent, None, CLEAN))
        return rewrite.value if rewrite else value

    async def aapply(
        self,
        point: Point,
        history: History,
        value: str,
        *,
        agent: str | None,
        model: str | None = None,
        role: str | None = None,
    ) -> str:
        if not self.active(point):
            return value
        return await off_loop(partial(self.apply, point, history, value, agent=agent, model=model, role=role))

    def review(self, history: History, event: HookEvent, call: Call) -> Rewrite | None:
        """Hear a point's hooks, then its judges, and record what they say. Raises Denied."""
        heard, points = Heard(), (event.point,)
        hooks = self.matching("hook", points, event.tool) + self.matching("judge", points, event.tool)
        self.hear(hooks, history, event, heard)
        decision = Decision.of(heard.reasons)
        if heard.reasons:
            self._journal.decision(history, call, decision, wait=False, more={"point": event.point})
        if heard.denies and self._enforce:
            raise Denied(decision, heard.note)
        return heard.rewrite

    def hear(
        self, hooks: list[Hook], history: History, event: HookEvent, heard: Heard, *, final: bool = False
    ) -> None:
        """Consult each in turn, until one denies. A `final` value is not rewritten."""
        for hook in hooks:
            try:
                answer = hook.answer(*self._given(hook, history, event))
                if isinstance(answer, Objection):
                    heard.reasons.append(hook.objected(answer))
                    heard.note = "" if answer.ask else answer.note
                elif answer and not final:
                    heard.reasons.append(hook.rewrote())
                    if self._enforce:
                        heard.rewrite, event = answer, replace(event, value=snapshot(answer.value))
            except Exception as error:  # noqa: BLE001 - whatever fails, the action is denied
                heard.reasons += hook.failed(error)
            if heard.denies:
                return

    def _given(self, hook: Hook, history: History, event: HookEvent) -> tuple[object, ...]:
        show: Callable[[Any], Any] = deepcopy if hook.kind == "hook" else self._masked
        principal = event.principal if hook.kind == "hook" else None
        event = replace(
            event, point=hook.point, value=show(event.value), args=show(event.args), principal=principal
        )
        if isinstance(hook.callback, ModelJudge):
            return event, partial(self._reserve, history, event)
        return (event,)

    def _masked(self, value: Any) -> Any:
        boundary = self._tools.boundary
        return boundary.process(deepcopy(value), boundary.plan("prompt", hide_all=True), None).value

    def _reserve(self, history: History, event: HookEvent, model: str, **cost: "Unpack[Cost]") -> "Hold":
        """A judge's model is held to the run's budgets, and to the rules on who may see a data class."""
        data_class = self._tools.describe(event.tool or "").manifest.data_class
        with history.lock:
            labels = {*history.graph.labels, *filter(None, [data_class])} - {"pii", "secret"}
            claim = history.claim(event.agent)
        if reasons := list(barred(self._tools.spec, labels, "model", model)):
            raise Denied(Decision.of(reasons))
        return self._tools.controls.budgets.reserve(claim, model=model, **cost)


def event_for(point: Point, history: History, value: Any, agent: str | None, **more: Any) -> HookEvent:
    return HookEvent(point, value, history.id, agent, history.caller.tenant, history.caller.principal, **more)
