"""What the pipeline writes to the audit log. Nothing here holds content."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from checkrein.core.action import Action
from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.core.decision import Decision, Verdict
from checkrein.core.finding import Finding
from checkrein.runtime.history import History
from checkrein.runtime.telemetry import emit
from checkrein.spec.digest import text_digest
from checkrein.spec.load import Spec
from checkrein.store import Store

# An unknown tool's name comes from the model, so it is kept only if it looks like one.
_NAME = re.compile(r"[\w.:/-]{1,64}", re.ASCII)
_MOST_FINDINGS = 20


class Journal:
    def __init__(self, spec: Spec, store: Store, policy: str | None) -> None:
        self._audit = store.audit
        self._spec, self._policy = spec, policy
        self._added = [text_digest(text) for text, _, _ in spec.added_policies]
        self._enforced = spec.settings.mode == "enforce"

    def decision(
        self,
        history: History | None,
        call: Action,
        decision: Decision,
        *,
        wait: bool,
        begun: int | None = None,
        approval: str | None = None,
        approver: str | None = None,
        more: Mapping[str, object] | None = None,
    ) -> Decision:
        """With `wait`, commit the record or raise StoreError. Otherwise it is written when it can be.

        Returns the decision with the id of its record, if it asks or denies.
        """
        entry = _entry("decision", history, call)
        if decision.verdict is not Verdict.ALLOW:
            # Not the record's number, which is unknown while the record waits for the store.
            decision = replace(decision, id=f"dec_{os.urandom(8).hex()}")
            entry["id"] = decision.id
        entry["verdict"] = decision.verdict
        entry["reasons"] = decision.reasons
        entry["enforced"] = self._enforced
        entry["spec"] = self._spec.digest
        entry["policy"] = self._policy
        if self._added:
            entry["policies"] = self._added
        entry.update(more or ())
        for key, value in (("call", begun), ("approval", approval), ("approver", approver)):
            if value is not None:
                entry[key] = value
        (self._audit.append if wait else self._audit.append_eventually)(entry, content=call.encoded or None)
        if wait and history:
            history.unreported = entry
        else:
            emit(entry)
        return decision

    def report(self, history: History) -> None:
        """Tell telemetry of a decision, now that its transaction has committed."""
        if entry := history.unreported:
            history.unreported = None
            emit(entry)

    def outcome(
        self,
        history: History,
        call: Action,
        begun: int,
        outcome: str,
        error: BaseException | None,
        findings: Sequence[Finding],
        quarantine: str | None,
        *,
        wait: bool,
    ) -> None:
        entry = _entry("outcome", history, call)
        entry["call"] = begun
        entry["outcome"] = outcome
        if error is not None:
            entry["error"] = type(error).__name__
        if findings:
            entry["findings"] = [finding._asdict() for finding in findings[:_MOST_FINDINGS]]
            entry["finding_count"] = len(findings)
            entry["quarantine"] = quarantine
        (self._audit.append if wait else self._audit.append_eventually)(entry)


def answer_record(request: ApprovalRequest, answer: Answer) -> dict[str, Any]:
    return {
        "type": "approval",
        "run": request.run_id,
        "tenant": request.tenant,
        "tool": request.tool,
        "approval": request.id,
        "approver": answer.by,
        "answer": "rejected" if not answer.approved else "approved" if answer.args is None else "edited",
        "remember": answer.remember or None,
    }


def _entry(kind: str, history: History | None, call: Action) -> dict[str, Any]:
    readable = isinstance(call.tool, str) and _NAME.fullmatch(call.tool)
    entry = {"type": kind, "tool": call.tool if readable else "(unreadable name)"}
    if call.agent is not None:
        entry["agent"] = call.agent
    if history is not None:
        entry["run"] = history.id
        if history.caller.tenant is not None:
            entry["tenant"] = history.caller.tenant
        if history.caller.principal is not None:
            entry["principal"] = history.caller.principal
    return entry
