"""A guard's hooks and judges. They are the application's code, so nothing here runs under a lock."""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from checkrein.content.access import sensitive_labels
from checkrein.core.action import Action
from checkrein.core.errors import UsageError
from checkrein.core.hooks import CALL_POINTS, AddMessage, HookEvent, HookResults, Objection, Point
from checkrein.core.values import snapshot
from checkrein.engine.authorize import admit_model
from checkrein.engine.context import HookKind, RunContext
from checkrein.runtime.hook import Hook
from checkrein.runtime.model_judge import ModelJudge
from checkrein.spec.spelling import suggest

if TYPE_CHECKING:
    from checkrein.controls.hold import Cost, Hold


class Hooks:
    def __init__(self) -> None:
        self._at: dict[str, tuple[Hook, ...]] = {}

    def add(self, hook: Hook) -> None:
        if not callable(hook.callback) or (hook.kind == "hook" and isinstance(hook.callback, ModelJudge)):
            raise UsageError("A hook is a function, and a judge is a function or a ModelJudge.")
        self._at[hook.point] = (*self._at.get(hook.point, ()), hook)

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

    def cover(self, kind: HookKind, point: Point, tool: str | None) -> bool:
        return bool(self._at and self._matching(kind, point, str(tool)))

    def consult(
        self, run: RunContext, kind: HookKind, event: HookEvent, results: HookResults, *, final: bool = False
    ) -> None:
        for hook in self._matching(kind, event.point, event.tool):
            if results.denies:
                return
            # A call's judges are given its final arguments, which have passed through the rewrite already.
            if results.rewrite and (kind == "hook" or event.point not in CALL_POINTS):
                event = replace(event, value=snapshot(results.rewrite.value))
            try:
                answer = hook.answer(*_given(hook, run, event))
                if isinstance(answer, Objection):
                    results.reasons += run.guard.shadow.apply([hook.objected(answer)])
                    results.note = answer.note if results.denies else ""
                elif isinstance(answer, AddMessage):
                    results.reasons.append(hook.added())
                    results.added += run.mode.pick([answer.text], [])
                elif answer and not final:
                    results.reasons.append(hook.rewrote())
                    results.rewrite = run.mode.pick(answer, None)
            except Exception as error:  # noqa: BLE001 - whatever fails, the action is denied
                results.reasons += hook.failed(error)

    def _matching(self, kind: HookKind, point: Point, tool: str | None) -> list[Hook]:
        points = CALL_POINTS if point in CALL_POINTS else (point,)
        hooks = (hook for point in points for hook in self._at.get(point, ()))
        return [hook for hook in hooks if hook.kind == kind and hook.covers(tool)]


def _given(hook: Hook, run: RunContext, event: HookEvent) -> tuple[object, ...]:
    show: Callable[[Any], Any] = deepcopy if hook.kind == "hook" else partial(_masked, run)
    principal = event.principal if hook.kind == "hook" else None
    event = replace(
        event, point=hook.point, value=show(event.value), args=show(event.args), principal=principal
    )
    return (event, partial(_reserve, run, event)) if isinstance(hook.callback, ModelJudge) else (event,)


def _masked(run: RunContext, value: Any) -> Any:
    return run.boundary.process(deepcopy(value), run.boundary.plan("prompt", hide_all=True), None).value


def _reserve(run: RunContext, event: HookEvent, model: str, *, live: bool, **cost: "Unpack[Cost]") -> "Hold":
    """A judge's model is admitted as any other is, by the labels of what it is shown."""
    tool = run.tools.describe(event.tool or "")
    shown = {*run.state.graph.labels, *filter(None, [tool.manifest.data_class])}
    if event.point == "post_tool":  # the result is not in the graph yet
        shown |= tool.result_labels(Action.named(tool.name, event.agent)._replace(args=event.args or {}))
    return admit_model(
        run, model, event.agent, live=live, name="judge", shown=shown - sensitive_labels(shown), **cost
    )
