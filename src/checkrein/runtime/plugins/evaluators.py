"""A policy evaluator is one more check of a call. It can object, and cannot lift another's objection."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from fnmatch import fnmatchcase

from checkrein.core.action import Action
from checkrein.core.decision import Reason
from checkrein.core.errors import Denied
from checkrein.core.hooks import Objection
from checkrein.engine.state import RunState
from checkrein.runtime.hook import Unfit
from checkrein.runtime.plugins.bounded import Bounded
from checkrein.runtime.plugins.types import PolicyQuery
from checkrein.spec.models import Manifest


@dataclass(frozen=True, slots=True)
class Evaluator:
    plugin: Bounded
    tools: Sequence[str] | None

    def covers(self, tool: str) -> bool:
        return self.tools is None or any(fnmatchcase(tool, glob) for glob in self.tools)

    def check(self, manifest: Manifest, call: Action, state: RunState) -> Sequence[Reason]:
        caller = state.caller
        query = PolicyQuery(
            call.tool,
            deepcopy(call.args),
            manifest.effect,
            manifest.effective_risk,
            frozenset(call.labels),
            state.id,
            call.agent,
            caller.tenant,
            caller.principal,
            caller.roles,
        )
        try:
            return self.evaluate(query)
        except Denied as failure:
            return failure.decision.reasons

    def evaluate(self, query: PolicyQuery) -> Sequence[Reason]:
        return self.plugin.ask(query, self._reasons)

    def _reasons(self, answer: object) -> Sequence[Reason]:
        if answer is None:
            return ()
        if not isinstance(answer, Objection):
            raise Unfit("returned something other than None or an Objection")
        title, location = self.plugin.title, self.plugin.location
        if answer.ask:
            message, suggestion = f"{title} asks for approval.", "Approve this call."
            return [Reason.ask("evaluator.objected", message, suggestion=suggestion, location=location)]
        message, suggestion = f"{title} objects.", "Do not repeat it unchanged."
        return [Reason.deny("evaluator.objected", message, suggestion=suggestion, location=location)]
