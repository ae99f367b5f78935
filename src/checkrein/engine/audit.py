"""What the engine writes to the audit log. Nothing here holds content."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from checkrein.core.action import Action
from checkrein.core.decision import Decision, Verdict
from checkrein.engine.state import RunState
from checkrein.spec.digest import text_digest
from checkrein.spec.load import Spec
from checkrein.store import Store

Record = dict[str, Any]

# An unknown tool's name comes from the model, so it is kept only if it looks like one.
_NAME = re.compile(r"[\w.:/-]{1,64}", re.ASCII)


class AuditWriter:
    """With `wait`, a record is committed or StoreError is raised. Otherwise it is written when it can be."""

    def __init__(self, spec: Spec, store: Store, policy: str | None) -> None:
        self._log, self._spec, self._policy = store.audit, spec, policy
        self._added = [text_digest(text) for text, _, _ in spec.added_policies] or None
        self._enforced = spec.settings.mode == "enforce"

    def decision(
        self, state: RunState, action: Action, decision: Decision, more: Mapping[str, object], *, wait: bool
    ) -> tuple[Decision, Record]:
        """The decision, with an id if it asks or denies, and its record."""
        if decision.verdict is not Verdict.ALLOW:
            # Not the record's number, which is unknown while the record waits for the store.
            decision = replace(decision, id=f"dec_{os.urandom(8).hex()}")
        fields = {
            "id": decision.id,
            "verdict": decision.verdict,
            "reasons": decision.reasons,
            "enforced": self._enforced,
            "spec": self._spec.digest,
            "policy": self._policy,
            "policies": self._added,
            **more,
        }
        return decision, self._write("decision", state, action, fields, action.encoded or None, wait)

    def budget(self, state: RunState, action: Action, decision: Decision, *, wait: bool) -> None:
        fields = {
            "tool": None,
            "verdict": decision.verdict,
            "reasons": decision.reasons,
            "enforced": self._enforced,
            "spec": self._spec.digest,
        }
        self._write("budget", state, action, fields, None, wait)

    def outcome(self, state: RunState, action: Action, fields: Record, *, wait: bool) -> None:
        self._write("outcome", state, action, fields, None, wait)

    def _write(
        self, kind: str, state: RunState, action: Action, fields: Record, content: bytes | None, wait: bool
    ) -> Record:
        readable = isinstance(action.tool, str) and _NAME.fullmatch(action.tool)
        record = {
            "type": kind,
            "tool": action.tool if readable else "(unreadable name)",
            "agent": action.agent,
            "run": state.id or None,
            "tenant": state.caller.tenant,
            "principal": state.caller.principal,
            **fields,
        }
        (self._log.append if wait else self._log.append_eventually)(record, content=content)
        return record
