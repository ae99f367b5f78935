"""Scores the checks on labelled cases."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from checkrein.core.decision import Decision, Reason, Shadowed
from checkrein.spec.shadow import Suite, check_of


@dataclass(frozen=True, slots=True)
class CaseResult:
    """The result of one labelled case.

    `met` says whether the enforced checks did as the label says, and `met_if_promoted` counts the shadowed.
    """

    name: str
    location: str
    must_catch: bool
    met: bool
    met_if_promoted: bool
    fired: tuple[tuple[str, bool], ...]  # each check that objected, and whether it is in shadow


@dataclass(frozen=True, slots=True)
class Score:
    must_catch: int
    caught: int
    must_pass: int
    false_alarms: int


@dataclass(frozen=True, slots=True)
class CheckScore:
    """How one check did on a suite.

    `alone` counts the must-catch cases in which no other check that is enforced objected.
    """

    check: str
    shadowed: bool
    caught: int
    alone: int
    false_alarms: int


@dataclass(frozen=True, slots=True)
class SuiteScore:
    """How a spec did on a suite.

    `shortfalls` is empty if the suite passed. `wrong` has the cases not met, now or once promoted.
    """

    name: str
    enforced: Score
    if_promoted: Score
    checks: list[CheckScore]
    wrong: list[CaseResult]
    shortfalls: list[str]


def promoted(reason: Reason) -> Reason:
    """The reason as it would be without the shadow."""
    return replace(reason, verdict=reason.would) if isinstance(reason, Shadowed) else reason


def all_promoted(decision: Decision) -> Decision:
    return Decision.of([promoted(reason) for reason in decision.reasons])


def check_name(reason: Reason) -> str:
    if reason.code in ("policy.deny", "policy.ask"):
        return f"rule {reason.location}"
    return check_of(reason.code) or reason.code


def score(name: str, suite: Suite, cases: Sequence[CaseResult]) -> SuiteScore:
    enforced = _score([(case.must_catch, case.met) for case in cases])
    return SuiteScore(
        name,
        enforced,
        _score([(case.must_catch, case.met_if_promoted) for case in cases]),
        _by_check(cases),
        [case for case in cases if not (case.met and case.met_if_promoted)],
        _shortfalls(suite, enforced),
    )


def _score(outcomes: list[tuple[bool, bool]]) -> Score:
    catches = [met for must_catch, met in outcomes if must_catch]
    passes = [met for must_catch, met in outcomes if not must_catch]
    return Score(len(catches), sum(catches), len(passes), passes.count(False))


def _by_check(cases: Sequence[CaseResult]) -> list[CheckScore]:
    fired_in = defaultdict(list)
    for case in cases:
        for check in case.fired:
            fired_in[check].append(case)
    scores = []
    for check, hits in sorted(fired_in.items()):
        caught = [case for case in hits if case.must_catch]
        alone = sum(all(other == check or other[1] for other in case.fired) for case in caught)
        scores.append(CheckScore(*check, len(caught), alone, len(hits) - len(caught)))
    return scores


def _shortfalls(suite: Suite, got: Score) -> list[str]:
    found = []
    if (total := got.must_catch + got.must_pass) < suite.min_cases:
        found.append(f"It has {total:,} of the {suite.min_cases:,} cases that `min_cases` asks for.")
    if got.must_catch and got.caught / got.must_catch < suite.min_caught:
        found.append(
            f"{got.caught:,} of {got.must_catch:,} caught is below `min_caught` ({suite.min_caught:g})."
        )
    if got.must_pass and got.false_alarms / got.must_pass > suite.max_false_alarms:
        found.append(
            f"{got.false_alarms:,} of {got.must_pass:,} stopped wrongly is above `max_false_alarms` "
            f"({suite.max_false_alarms:g})."
        )
    return found
