"""One key, one effect."""

import json
import os
import secrets
import socket
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import orjson

from checkrein.core.action import Action
from checkrein.core.caller import Claim
from checkrein.core.decision import Reason, Verdict
from checkrein.core.values import same_numbers, select
from checkrein.spec.controls import Idempotency
from checkrein.store import idempotency
from checkrein.store.idempotency import KeyRow, State
from checkrein.store.session import Session

Outcome = Literal["ok", "error", "uncertain"]

_FINDINGS = {
    "no_key": (
        Verdict.DENY,
        "The call lacks an argument that its idempotency key is made of.",
        "Pass every argument that `idempotency.key` lists.",
    ),
    "no_principal": (
        Verdict.DENY,
        "The tool's idempotency keys belong to a principal, and the run names none.",
        "Pass `principal` to `guard.run`.",
    ),
    "running": (Verdict.DENY, "The same call is still running.", "Wait for its result."),
    "duplicate": (Verdict.DENY, "The same call has already been made.", "Do not repeat it."),
    "uncertain": (
        Verdict.ASK,
        "The same call was interrupted, and may have taken effect.",
        "Find out whether it did. Approve it only if it did not.",
    ),
    "replayed": (Verdict.ALLOW, "The same call has already been made, so its stored result is returned.", ""),
}


@dataclass(frozen=True, slots=True)
class Review:
    """With `replay`, the call must not run: its one item is the result."""

    reasons: list[Reason]
    replay: tuple[Any] | None = field(default=None, repr=False)


class Taken(NamedTuple):
    row: KeyRow
    was_uncertain: bool


class Keys:
    """One tool's idempotency keys. A call counts as running for at least `longest_call` seconds."""

    def __init__(self, rule: Idempotency, longest_call: float, location: str | None) -> None:
        self._rule, self._location = rule, location
        self._running_seconds = max(rule.running_seconds, longest_call)

    def review(self, session: Session, claim: Claim, call: Action, now: float) -> Review:
        if any(select(call.args, path) in ([], [None]) for path in self._rule.key or ()):
            return self._found("no_key")
        if self._rule.scope == "principal" and claim.principal is None:
            return self._found("no_principal")
        row = idempotency.find(session, self._key(session, claim, call))
        if row is None or (row.state == "done" and row.until <= now):
            return Review([])
        if row.state == "running" and now < row.until and not _has_died(row.process):
            return self._found("running")
        if row.state != "done":
            return self._found("uncertain")
        if self._rule.duplicate == "deny" or row.result is None:
            return self._found("duplicate")
        return self._found(
            "replayed", (orjson.loads(session.keys.unseal(row.result, idempotency.place(row))),)
        )

    def take(self, session: Session, claim: Claim, call: Action, now: float) -> Taken:
        key = self._key(session, claim, call)
        if earlier := idempotency.find(session, key):
            idempotency.remove(session, earlier)
        process = f"{os.getpid()}@{socket.gethostname()}"
        row = KeyRow(
            key, "running", secrets.token_hex(8), process, now + self._running_seconds, claim.owner, None
        )
        idempotency.create(session, row)
        return Taken(row, earlier is not None and earlier.state != "done")

    def settle(self, session: Session, taken: Taken, outcome: Outcome, result: Any, now: float) -> None:
        """An error frees the key, unless an earlier attempt is still in doubt."""
        if not idempotency.remove(session, taken.row) or (outcome == "error" and not taken.was_uncertain):
            return
        state: State = "done" if outcome == "ok" else "uncertain"
        keep = state == "done" and self._rule.duplicate == "replay"
        sealed = session.keys.seal(orjson.dumps(result), idempotency.place(taken.row)) if keep else None
        until = now + self._rule.expire_seconds
        idempotency.create(session, taken.row._replace(state=state, until=until, result=sealed))

    def _key(self, session: Session, claim: Claim, call: Action) -> str:
        rule = self._rule
        # The outermost run, so that a child cannot repeat what its parent or a sibling did.
        owner = {"run": claim.runs[-1], "principal": claim.principal, "tenant": None}[rule.scope]
        args = same_numbers(call.encoded)
        chosen = args if rule.key is None else {path: select(args, path) for path in rule.key}
        identity = ["idempotency", call.tool, claim.tenant, rule.scope, owner, chosen]
        return session.keys.hash(json.dumps(identity, sort_keys=True).encode())

    def _found(self, finding: str, replay: tuple[Any] | None = None) -> Review:
        verdict, message, suggestion = _FINDINGS[finding]
        return Review(
            [Reason(verdict, f"idempotency.{finding}", message, suggestion, self._location)], replay
        )


def _has_died(process: str) -> bool:
    """Known only of a process on this machine."""
    pid, _, host = process.partition("@")
    if os.name != "posix" or host != socket.gethostname():
        return False
    try:
        os.getpgid(int(pid))
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
