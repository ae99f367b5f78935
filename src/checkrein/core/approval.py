"""What an approver is shown, and what it can answer."""

import shlex
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import orjson

from checkrein.core.decision import Decision, Reason
from checkrein.core.errors import UsageError
from checkrein.core.values import well_formed

UNSEEN = "free text or the model"  # the source of a value that no result has held


@dataclass(frozen=True, slots=True)
class Origin:
    """Where one value of a call came from.

    `level` is `user`, `run`, `system`, `peer` or `text`; `source` says the same in words.
    """

    argument: str = field(repr=False)  # the model may have made it up
    kind: str
    value: str = field(repr=False)
    level: str
    source: str
    traces: bool


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """A call that waits for a person. `args` is the approver's own copy."""

    id: str
    run_id: str
    tool: str
    args: dict[str, Any] = field(repr=False)
    decision: Decision
    origins: tuple[Origin, ...] = ()
    agent: str | None = None
    principal: str | None = None
    tenant: str | None = None
    role: str | None = None  # that the approver must have
    second_person: bool = False  # whether the principal is barred from approving
    expires: float = 0.0
    asked: str = field(default="", repr=False)  # what the user last asked for, in their own words
    is_edit: bool = False  # whether an approver put these arguments in place of the agent's
    can_remember: bool = True  # whether remembering the approval would lift one of the reasons

    @property
    def reasons(self) -> tuple[Reason, ...]:
        return self.decision.objections

    def why_unqualified(self, by: str | None, roles: Collection[str]) -> str | None:
        """Why this person may not approve it; None if they may."""
        if self.role and self.role not in ([roles] if isinstance(roles, str) else roles):
            return f"Only somebody with the role `{self.role}` can approve this."
        principal = (self.principal or "").strip().casefold()
        if self.second_person and (by or "").strip().casefold() in ("", principal):
            return "A named person other than the run's principal must approve this."
        return None

    def covers(self, decision: Decision) -> bool:
        """Whether the approver was shown every reason that asks in `decision`."""
        return {*map(_point, self.reasons)}.issuperset(map(_point, decision.objections))

    def summary(self) -> dict[str, Any]:
        """What the webhook is told. It holds no content."""
        return {
            "id": self.id,
            "tool": self.tool,
            "run_id": self.run_id,
            "tenant": self.tenant,
            "reasons": sorted({reason.code for reason in self.reasons}),
            "expires": self.expires,
        }

    def audit_fields(self) -> dict[str, Any]:
        return {
            "run": self.run_id,
            "tenant": self.tenant,
            "principal": self.principal,
            "agent": self.agent,
            "tool": self.tool,
            "approval": self.id,
        }

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        fields = orjson.loads(stored)
        reasons = [Reason.decode(reason) for reason in fields["decision"]["reasons"]]
        origins = tuple(Origin(**origin) for origin in fields["origins"])
        return cls(**fields | {"decision": Decision.of(reasons), "origins": origins})


def _point(reason: Reason) -> tuple[str, str | None]:
    """A flow check's message also says what the user last asked for, which the next turn may change."""
    return reason.code, reason.argument if reason.code.startswith("flow.") else reason.message


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """An approver's answer, for when a bool says too little."""

    approved: bool
    by: str | None = None
    roles: Collection[str] = ()
    remember: bool = False
    note: str = field(default="", repr=False)
    args: Mapping[str, Any] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if type(self.approved) is not bool or type(self.remember) is not bool:
            raise UsageError("`approved` and `remember` are True or False.")
        if not isinstance(self.by, str | None):
            raise UsageError("`by` is the approver's name, as a string.")
        if not isinstance(self.note, str):
            raise UsageError("`note` is a string.")

    @classmethod
    def approve(cls, *, by: str | None = None, roles: Collection[str] = (), remember: bool = False) -> Self:
        """Run the call once. With `remember`, its targets trace for this tool for the rest of the run."""
        return cls(approved=True, by=by, roles=roles, remember=remember)

    @classmethod
    def reject(cls, note: str = "", *, by: str | None = None) -> Self:
        """Refuse the call. The model is shown `note`."""
        return cls(approved=False, by=by, note=note)

    @classmethod
    def edit(cls, args: Mapping[str, Any], *, by: str | None = None, roles: Collection[str] = ()) -> Self:
        """Have the call checked again with other arguments."""
        return cls(approved=True, by=by, roles=roles, args=args)

    def encode(self, args: dict[str, Any] | None) -> bytes:
        """`args` is the checked copy of the edit."""
        by, note = self.by and well_formed(self.by), well_formed(self.note)
        return orjson.dumps(
            {"approved": self.approved, "by": by, "remember": self.remember, "note": note, "args": args}
        )

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        return cls(**orjson.loads(stored))


Approver = Callable[[ApprovalRequest], bool | Answer | Awaitable[bool | Answer]]


def approve_command(id: str, state: str | None, *options: str) -> str:
    return command_on(state, "approvals", "approve", id, *options)


def command_on(state: str | None, *words: str) -> str:
    """A command for a person to run. A `state` that is a URL is left out, since it may hold a password."""
    place = ["--state", state] if state and ":/" not in state else []
    return shlex.join(["checkrein", *words, *place])
