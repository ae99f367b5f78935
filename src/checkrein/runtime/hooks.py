"""A guard's hooks and judges. They are the application's code, so nothing here runs under a lock."""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from checkrein.core.action import Action
from checkrein.core.decision import Decision
from checkrein.core.errors import Denied, UsageError
from checkrein.core.values import snapshot
from checkrein.runtime.actions import action, priced_name, record, without_waiting
from checkrein.runtime.deadline import off_loop
from checkrein.runtime.history import History
from checkrein.runtime.hook import Heard, Hook, event_for
from checkrein.runtime.hook_types import CALL_POINTS, HookEvent, Objection, Point, Rewrite
from checkrein.runtime.model_judge import ModelJudge
from checkrein.runtime.pipeline import Pipeline
from checkrein.runtime.tool import result_labels
from checkrein.spec.spelling import suggest

if TYPE_CHECKING:
    from checkrein.controls.hold import Cost, Hold

_MASKED = {"pii", "secret"}


class Hooks:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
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
        for hook in self.every():
            for name in hook.tools or ():
                if name not in known and "__" not in name and {*"*?["}.isdisjoint(name):
                    raise UsageError(f"{hook.title} names no known tool: `{name}`. {suggest(name, known)}")

    def every(self) -> list[Hook]:
        return [hook for hooks in self._at.values() for hook in hooks]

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
        rewrite = self.review(history, event, action(point, agent))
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

    def review(self, history: History, event: HookEvent, call: Action) -> Rewrite | None:
        """Hear a point's hooks, then its judges, and record what they say. Raises Denied."""
        heard, points = Heard(), (event.point,)
        hooks = self.matching("hook", points, event.tool) + self.matching("judge", points, event.tool)
        self.hear(hooks, history, event, heard)
        if heard.reasons:
            try:
                record(self._pipeline, history, call, Decision.of(heard.reasons), {"point": event.point})
            except Denied as denied:
                denied.note = heard.note
                raise
        return heard.rewrite

    def hear(
        self, hooks: list[Hook], history: History, event: HookEvent, heard: Heard, *, final: bool = False
    ) -> None:
        """Consult each in turn, until one denies. A `final` value is not rewritten."""
        for hook in hooks:
            try:
                answer = hook.answer(*self._given(hook, history, event))
                if isinstance(answer, Objection):
                    heard.reasons += self._pipeline.tools.shadow.apply([hook.objected(answer)])
                    heard.note = answer.note if heard.denies else ""
                elif answer and not final:
                    heard.reasons.append(hook.rewrote())
                    if self._pipeline.enforce:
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
        boundary = self._pipeline.boundary
        return boundary.process(deepcopy(value), boundary.plan("prompt", hide_all=True), None).value

    def _reserve(
        self, history: History, event: HookEvent, model: str, *, live: bool, **cost: "Unpack[Cost]"
    ) -> "Hold":
        """A judge's model is held to the policy, to the rules on who may see a data class, and to the budgets."""
        pipeline, manifest = self._pipeline, self._pipeline.tools.describe(event.tool or "").manifest
        shown = {*filter(None, [manifest.data_class])}
        if event.point == "post_tool":  # the result is not in the graph yet
            shown |= result_labels(manifest, event.args or {})
        with history.lock:
            decision = pipeline.catch_up(history) or pipeline.decide_by_policy(
                history, "prompt", (model,), None, event.agent, (shown | history.graph.labels) - _MASKED
            )
            claim = history.claim(event.agent)
        decision = without_waiting(decision.reasons)
        record(pipeline, history, action("judge", event.agent), decision, {"model": model})
        if decision.objections:  # in observe mode, where this is only the would-be verdict
            raise Denied(decision)
        return pipeline.controls.budgets.reserve(claim, model=priced_name(pipeline, model, live=live), **cost)
