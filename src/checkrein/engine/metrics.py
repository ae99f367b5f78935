"""Counts this process's decisions, in all its guards. No label holds a name that a caller or a model chose."""

import threading
from collections import Counter
from typing import NamedTuple

from checkrein.core.action import Action
from checkrein.core.decision import Decision, Shadowed, Verdict
from checkrein.core.hooks import TEXT_POINTS
from checkrein.engine.tool import Tools

UNKNOWN_TOOL = "(unknown)"

# Actions of these kinds are named by Checkrein, and so are these steps.
_OWN_KINDS = frozenset(("model", "http", "file", "sandbox"))
_OWN_STEPS = frozenset(
    (*TEXT_POINTS, "model", "http", "prompt", "reply", "answer", "memory.remember", "memory.recall", "other")
)


class Counts(NamedTuple):
    """Decisions by tool, verdict and whether it was enforced; reasons by those and their code."""

    decisions: Counter[tuple[str, Verdict, bool]]
    reasons: Counter[tuple[str, Verdict, bool, str]]


_counts = Counts(Counter(), Counter())
_lock = threading.Lock()


def counts() -> Counts:
    with _lock:
        return Counts(_counts.decisions.copy(), _counts.reasons.copy())


def count(tools: Tools, action: Action, decision: Decision, enforced: bool) -> None:
    tool = _label(tools, action)
    reasons = set()
    for reason in decision.reasons:
        if isinstance(reason, Shadowed):
            reasons.add((tool, reason.would, False, reason.code))
        else:  # an approved call keeps the reasons that asked, and has been counted as asking once already
            verdict = Verdict.ALLOW if decision.verdict is Verdict.ALLOW else reason.verdict
            reasons.add((tool, verdict, enforced, reason.code))
    with _lock:
        _counts.decisions[tool, decision.verdict, enforced] += 1
        for key in reasons:
            _counts.reasons[key] += 1


def _label(tools: Tools, action: Action) -> str:
    is_own = action.kind in _OWN_KINDS or (action.kind == "other" and str(action.tool) in _OWN_STEPS)
    return action.tool if is_own else tools.describe(action.tool).name or UNKNOWN_TOOL
