"""Groups refusals, and those that would have been, by tool, argument and reason."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from checkrein.core.decision import Reason, Shadowed, Verdict
from checkrein.core.errors import StoreError
from checkrein.review.evals.changes import Change, change_for
from checkrein.review.evals.scores import promoted
from checkrein.spec.models import Settings


class Seen(NamedTuple):
    """One decision, with the reasons that are of interest."""

    run: str | None
    tool: str
    agent: str | None
    reasons: tuple[Reason, ...]


@dataclass(frozen=True, slots=True)
class Group:
    """Refusals that share a tool, an argument and a reason.

    `change` is part of a spec. For a shadowed check, it is what to change before promoting it.
    """

    tool: str
    argument: str | None
    code: str
    verdict: Verdict
    shadowed: bool
    calls: int
    runs: int
    message: str
    advice: str
    location: str | None
    change: Change | None


@dataclass(frozen=True, slots=True)
class Summary:
    decisions: int
    stopped: int
    groups: list[Group]


def reasons_of(record: dict[str, Any]) -> tuple[Reason, ...]:
    try:
        return tuple(map(Reason.decode, record.get("reasons", ())))
    except (TypeError, ValueError):
        raise StoreError(f"Record {record['seq']} cannot be read. Run `checkrein audit verify`.") from None


def not_enforced(records: Iterable[dict[str, Any]]) -> Iterator[Seen]:
    """Each recorded decision, with only the objections that had no effect."""
    approvals = set()
    for record in records:
        # A call that waits for approval is recorded at each attempt.
        if record.get("type") not in ("decision", "budget") or record.get("approval") in approvals:
            continue
        if "approval" in record:
            approvals.add(record["approval"])
        observed = record.get("enforced") is False
        reasons = tuple(one for one in reasons_of(record) if observed or isinstance(one, Shadowed))
        yield Seen(record.get("run"), record.get("tool", "(model)"), record.get("agent"), reasons)


def summarise(settings: Settings, decisions: Iterable[Seen]) -> Summary:
    """The largest group comes first."""
    total = stopped = 0
    first: dict[tuple[Any, ...], tuple[Seen, Reason]] = {}
    runs: dict[tuple[Any, ...], list[str | None]] = {}
    for seen in decisions:
        keyed = {_key(seen, one): one for one in seen.reasons if promoted(one).verdict is not Verdict.ALLOW}
        total, stopped = total + 1, stopped + bool(keyed)
        for key, reason in keyed.items():
            first.setdefault(key, (seen, reason))
            runs.setdefault(key, []).append(seen.run)
    groups = [
        Group(
            seen.tool,
            reason.argument,
            reason.code,
            promoted(reason).verdict,
            isinstance(reason, Shadowed),
            len(runs[key]),
            len(set(runs[key])),
            reason.message,
            reason.suggestion,
            reason.location,
            change_for(settings, seen.tool, seen.agent, reason),
        )
        for key, (seen, reason) in first.items()
    ]
    return Summary(total, stopped, sorted(groups, key=lambda group: (-group.calls, group.tool, group.code)))


def _key(seen: Seen, reason: Reason) -> tuple[Any, ...]:
    """One code can stand for many rules, agents or kinds, each with a change of its own."""
    rule = reason.message.partition(" (unknown: ")[0] if reason.code.startswith("policy.") else None
    agent = seen.agent if reason.code.startswith("agent.") else None
    verdict = promoted(reason).verdict
    return seen.tool, reason.argument, reason.code, verdict, type(reason), reason.suggestion, rule, agent
