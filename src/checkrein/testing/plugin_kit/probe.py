"""Puts a text to one plugin, through the code that a guard uses to load it and to read its answers."""

import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, Self

from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.core.decision import Decision, Reason
from checkrein.core.errors import Denied, SpecError, UsageError
from checkrein.core.hooks import CALL_POINTS, HookEvent, Objection
from checkrein.runtime.hook import Hook, Unfit
from checkrein.runtime.model_judge import ModelJudge
from checkrein.runtime.plugins.bounded import Bounded
from checkrein.runtime.plugins.loaded import LoadedPlugins
from checkrein.runtime.plugins.types import PolicyQuery
from checkrein.runtime.public import call_blocking
from checkrein.spec.load import load_spec
from checkrein.spec.plugins import Kind, Plugins
from checkrein.testing.plugin_kit.watch import Written

_TOOL, _RUN = "probe", "conformance"
_APPROVER_SECONDS = 30
_ASKS = Decision.of(
    [Reason.ask("approval.required", "This needs approval.", suggestion="Approve this call.")]
)


class Probe:
    """`cause` says why the last outcome was `failed`."""

    def __init__(self, kind: Kind, name: str, entry: dict[str, Any], written: Written) -> None:
        section = (
            {kind: entry | {"use": name}} if kind in Plugins.model_fields else {f"{kind}s": {name: entry}}
        )
        self._plugins = LoadedPlugins(load_spec({"plugins": section}))
        self._kind, self._written, self.cause = kind, written, ""
        if kind == "judge" and isinstance(self._plugins.judges[-1].callback, ModelJudge):
            raise UsageError("A ModelJudge is Checkrein's own code. Test it with a ScriptedModel.")

    @classmethod
    def if_it_starts(cls, kind: Kind, name: str, entry: dict[str, Any], written: Written) -> Self | None:
        """To refuse to start is to fail closed."""
        try:
            return cls(kind, name, entry, written)
        except SpecError:
            return None

    def outcome(self, text: str) -> Literal["passed", "stopped", "failed"]:
        try:
            return "stopped" if self._stops(text) else "passed"
        except Denied as denial:
            reason = denial.decision.reasons[0]
            self.cause = reason.message
            return "stopped" if reason.code == "sandbox.refused" else "failed"

    def _stops(self, text: str) -> bool:
        plugins = self._plugins
        if self._kind == "detector":
            detector = plugins.detectors[-1]
            return bool(replace(detector, plugin=self._watched(detector.plugin)).find(text))
        if self._kind == "evaluator":
            evaluator = plugins.evaluators[-1]
            query = PolicyQuery(_TOOL, {"text": text}, "write", "medium", frozenset(), _RUN)
            return bool(replace(evaluator, plugin=self._watched(evaluator.plugin)).evaluate(query))
        if self._kind == "sandbox" and plugins.sandbox:
            confiner = replace(plugins.sandbox, plugin=self._watched(plugins.sandbox.plugin))
            confiner.confine("command", text, None)
            confiner.confine("python", text, None)
            return False
        if self._kind == "approver" and plugins.approver:
            approver = self._watched(Bounded("The approver", plugins.approver, _APPROVER_SECONDS, None))
            return not approver.ask(ApprovalRequest("request", _RUN, _TOOL, {"text": text}, _ASKS), _approved)
        return self._objects(plugins.judges[-1], text)

    def _objects(self, judge: Hook, text: str) -> bool:
        value = {"text": text} if judge.point in CALL_POINTS else text
        try:
            answer = replace(judge, callback=self._spied(judge.callback)).answer(
                HookEvent(
                    judge.point, value, _RUN, tool=_TOOL, args={} if judge.point == "post_tool" else None
                )
            )
        except Exception as error:  # noqa: BLE001 - a guard denies on any of them
            raise Denied(Decision.of(judge.failed(error))) from None
        return answer is not None

    def _watched(self, plugin: Bounded) -> Bounded:
        return replace(plugin, callback=self._spied(plugin.callback))

    def _spied(self, callback: Callable[..., Any]) -> Callable[[object], Any]:
        def spy(given: object) -> Any:
            try:
                answer = call_blocking(callback, given)
            except Exception as error:
                self._written["an error"].writelines(traceback.format_exception(error, limit=0))
                raise
            if isinstance(answer, Objection | Answer):
                print(answer.note, getattr(answer, "by", ""), file=self._written["its answer"])
            return answer

        return spy


def _approved(answer: object) -> bool:
    if not isinstance(answer, bool | Answer):
        raise Unfit("returned something other than a bool or an Answer")
    return answer if isinstance(answer, bool) else answer.approved
