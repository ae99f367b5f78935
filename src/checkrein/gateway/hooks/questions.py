"""A question of the hook's: what it is about, which rules would quiet it, and the id under which that is kept."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import orjson

from checkrein.core.decision import Decision, Verdict
from checkrein.core.errors import SpecError, UsageError
from checkrein.gateway.hooks.allowed import Allowance, AllowedFile, Rule
from checkrein.gateway.hooks.culprits import Culprit, culprits
from checkrein.gateway.hooks.hosts.common import Event
from checkrein.gateway.hooks.workspaces import Local, Workspaces
from checkrein.parse.text import visible
from checkrein.runtime.guard import Guard
from checkrein.runtime.public import Approvals
from checkrein.runtime.run import Run
from checkrein.runtime.trial import Trial
from checkrein.spec.load import Spec
from checkrein.spec.nodes import split
from checkrein.store import Store, questions
from checkrein.store.session import Session

_ID_LENGTH = 10
_LONGEST_SUBJECT = 80
_LONGEST_RULE = 2000
_MOST_RULES = 8
_MOST_SUBJECTS = 3
# One objection can hide another, as a read-only path hides that it is outside the roots.
_MOST_TRIALS = 3
# `allow` answers this one by approving the call that was refused.
_REFUSED = "approval.rejected_before"


@dataclass(frozen=True, slots=True)
class Question:
    """`subjects` has what each reason is about, by its code. `lock` names one that forbids the rules."""

    project: str
    tool: str
    subjects: dict[str, list[str]] = field(repr=False)
    rules: tuple[Rule, ...] = field(repr=False)
    lock: str | None = None
    spec: str | None = None
    approval: str | None = None

    @property
    def refusal(self) -> str:
        """What to say if there are no rules."""
        return f"`checkrein allow` has no rule for this{f', because of {self.lock}' if self.lock else ''}"

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        fields = orjson.loads(stored)
        return cls(**fields | {"rules": tuple(Rule(*rule) for rule in fields["rules"])})


class Frequent(NamedTuple):
    id: str
    times: int
    question: Question


def examine(guard: Guard, local: Local, run: Run, event: Event, decision: Decision) -> Question:
    """Rules are given only if a trial shows that with them the call would pass."""

    def trial_under(other: Guard) -> Trial:
        # A call that is put to a person may run, and what it reads then counts against its next use.
        return Trial(other, run, event.tool, event.args, repeated=decision.verdict is Verdict.ASK)

    trial = trial_under(guard)
    found = culprits(trial)
    subjects = {reason.code: _subjects(guard, found, reason.code) for reason in decision.objections}
    question = Question(local.project, event.tool, subjects, (), spec=local.spec_file)
    seen = {reason.code for reason in trial.objections()}
    if not seen.issuperset(subjects.keys() - {_REFUSED}):
        return question
    rules: tuple[Rule, ...] = ()
    for _ in range(_MOST_TRIALS):
        more = tuple(dict.fromkeys([*rules, *(rule for one in found for rule in one.rules)]))
        if more == rules or not all(one.rules for one in found) or not _fit_to_keep(guard, more):
            break
        if lock := _lock_on(guard.spec, rules := more):
            return replace(question, lock=lock)
        try:
            trial = trial_under(local.with_rules(rules))
        except SpecError:  # not every text can be written as a rule
            break
        if not trial.objections():
            return replace(question, rules=rules)
        found = culprits(trial)
    return question


def keep(guard: Guard, run: str, question: Question) -> str:
    """Count the question, and return its id. Questions that the same rules would quiet share one."""
    seconds = guard.spec.settings.retention.idle_run_seconds
    subjects = {code: about for code, about in question.subjects.items() if code != _REFUSED}
    same = orjson.dumps([question.project, question.rules or (question.tool, subjects)], default=list)

    def work(session: Session) -> str:
        id = session.keys.hash(b"question " + same)[:_ID_LENGTH]
        content, now = orjson.dumps(question, default=list), session.now()
        questions.add(session, questions.QuestionRow(id, run, now, now + seconds, content))
        return id

    return guard.store.write(work)


def allow(store: Store, id: str, *, always: bool, by: str) -> Allowance:
    """Write the rules that quiet a question. That also approves the calls which raised it and were refused."""
    is_id = id.isascii() and id.isalnum()
    rows = store.read(lambda session: questions.by_id(session, id, session.now())) if is_id else []
    if not rows:
        raise UsageError(
            "No question has this id: it is unknown or expired. Check that this is the state that the hook uses."
        )
    asked = [Question.decode(row.content) for row in rows]
    question = asked[-1]
    spec = Workspaces(question.spec, store).get((question.project,)).guard.spec
    lock = _lock_on(spec, question.rules) or question.lock
    if lock or not question.rules:
        raise UsageError(f"{replace(question, lock=lock).refusal}.")
    allowance = Allowance(id, None if always else question.project, question.rules)
    AllowedFile(store).add(allowance)
    approvals = Approvals(store, store.now)
    for approval in {one.approval for one in asked if one.approval}:
        with suppress(UsageError):  # it has expired or been answered, or needs another approver
            approvals.approve(approval, by=by)
            approvals.withdraw(approval)  # the rule is what lets the call run, so that undoing it holds
    return allowance


def most_frequent(store: Store, seconds: float) -> list[Frequent]:
    """The questions of the last `seconds` that have not been allowed since, commonest first."""
    rows = store.read(lambda session: questions.since(session, session.now() - seconds, session.now()))
    latest, allowed = {row.id: row for row in rows}, {one.id for one in AllowedFile(store).read()}
    counts = Counter(row.id for row in reversed(rows) if row.id not in allowed)
    return [Frequent(id, times, Question.decode(latest[id].content)) for id, times in counts.most_common()]


def listed(subjects: Iterable[str]) -> str:
    """The agent wrote these, so none may end its own quotes or hide a character."""
    quoted = ["`" + visible(subject).replace("`", "'") + "`" for subject in dict.fromkeys(subjects)]
    return ", ".join(quoted[:_MOST_SUBJECTS]) + (" and more" if quoted[_MOST_SUBJECTS:] else "")


def _lock_on(spec: Spec, rules: tuple[Rule, ...]) -> str | None:
    return next((str(lock) for lock in spec.locks for rule in rules if lock.binds(split(rule.setting))), None)


def _fit_to_keep(guard: Guard, rules: tuple[Rule, ...]) -> bool:
    """A person must be able to read the rules, and their file is not encrypted."""
    return len(rules) <= _MOST_RULES and all(
        len(rule.value) <= _LONGEST_RULE and guard.boundary.without_secrets(rule.value) == rule.value
        for rule in rules
    )


def _subjects(guard: Guard, found: list[Culprit], code: str) -> list[str]:
    texts = dict.fromkeys(one.subject for one in found if one.code == code and one.subject)
    return [
        _shortened(guard.boundary.without_secrets(text[:_LONGEST_RULE]))
        for text in [*texts][: _MOST_SUBJECTS + 1]
    ]


def _shortened(text: str) -> str:
    """The end of a path says as much as the start of a command."""
    half = _LONGEST_SUBJECT // 2
    return text if len(text) <= _LONGEST_SUBJECT else f"{text[:half]}…{text[-half:]}"
