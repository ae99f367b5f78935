"""Runs test cases against a spec. No tool runs, and nothing is recorded."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from checkrein.core.decision import Decision
from checkrein.core.errors import ApprovalRequired, Denied, SpecError, UsageError
from checkrein.policy.custom import Customs
from checkrein.policy.program import as_row
from checkrein.policy.syntax import DECISIONS, Rule
from checkrein.policy.trace import Trace
from checkrein.policy.values import Unknown, equal
from checkrein.review.policy.cases import PROMPT, Case, CaseFile, CaseStep, Stubs, read_cases
from checkrein.review.scratch import scratch_guard
from checkrein.runtime.guard import Guard
from checkrein.runtime.run import Run
from checkrein.spec.load import Spec

_MISMATCH = Unknown("a stub's argument")


@dataclass(frozen=True, slots=True)
class Outcome:
    """`failure` is empty if the case passed."""

    name: str
    location: str
    failure: str
    decision: Decision
    trace: str


@dataclass(slots=True)
class Report:
    outcomes: list[Outcome] = field(default_factory=list)
    never_fired: list[Rule] = field(default_factory=list)


class _Tables:
    """Stands in for the application's code, with the rows of the case in progress over those of its file."""

    def __init__(self, files: list[CaseFile]) -> None:
        self.current = Stubs()
        every: list[Stubs] = [stubs for file in files for stubs in (file.content, *file.content.cases)]
        self.customs = Customs(
            {name: partial(self._holds, name) for stubs in every for name in stubs.predicates},
            {name: partial(self._value, name) for stubs in every for name in stubs.functions},
        )

    def use(self, file: Stubs, case: Stubs) -> None:
        self.current = Stubs(
            predicates=file.predicates | case.predicates, functions=file.functions | case.functions
        )

    def _holds(self, name: str, *args: Any) -> bool | None:
        rows = self.current.predicates.get(name)
        return None if rows is None else any(_same(as_row(row), args) for row in rows)

    def _value(self, name: str, *args: Any) -> Any:
        return next((row[-1] for row in self.current.functions.get(name, ()) if _same(row[:-1], args)), None)


def run_cases(spec: Spec, paths: list[str]) -> Report:
    """Raises SpecError if the policy or a file of cases does not load."""
    files = [read_cases(path, spec.settings.tools) for path in paths]
    tables, report, fired = _Tables(files), Report(), set[str | None]()
    with scratch_guard(spec, tables.customs) as guard:
        for file in files:
            for index, case in enumerate(file.content.cases):
                tables.use(file.content, case)
                place = file.root.problem(("cases", index), "", "")
                try:
                    run, ids = _prepare(guard, case)
                    traced = _act(run, case, ids)
                except UsageError as error:
                    raise SpecError([replace(place, message=str(error))]) from None
                fired.update(_fired(traced))
                location, decision = f"{place.file}:{place.line}", traced.decision
                report.outcomes.append(
                    Outcome(case.name, location, mismatch(case, decision), decision, str(traced))
                )
        rules = guard.policy.program.rules if guard.policy else {}
    idle = [rule for name in DECISIONS for rule in rules.get(name, ()) if rule.location not in fired]
    report.never_fired = sorted(idle, key=lambda rule: (rule.file, rule.line))
    return report


def _prepare(guard: Guard, case: Case) -> tuple[Run, dict[str, int]]:
    """The run with its history, and the event that each id names."""
    run = guard.run(**dict(case.run))
    ids = {PROMPT: 1} if case.run.prompt else {}
    for past in case.history:
        if past.call:
            event = run.adopt(
                past.call, past.args, past.result, principal=past.principal, **_links(past, ids)
            )
        else:
            event = run.record(past.text, role=str(past.role), principal=past.principal, **_links(past, ids))
        if past.id:
            ids[past.id] = event
    return run, ids


def _links(step: CaseStep, ids: dict[str, int]) -> dict[str, Any]:
    inputs = None if step.inputs is None else [ids[name] for name in step.inputs]
    return {"agent": step.agent, "inputs": inputs}


def _act(run: Run, case: Case, ids: dict[str, int]) -> Trace:
    links = _links(case, ids)
    if case.call:
        if case.confirmed and run.check(case.call, case.args, **links).objections:
            with suppress(Denied, ApprovalRequired):
                run.begin(case.call, case.args, **links)
            if run.questions:
                run.record("Yes.", role="user")
        return run.trace(case.call, case.args, **links)
    if case.request:
        return run.trace_other(
            "http", case.request[0].upper(), case.request[1], headers=case.headers, body=case.body, **links
        )
    return run.trace_other("model", str(case.prompt), **links)


def _fired(traced: Trace) -> Iterator[str | None]:
    reasons = traced.decision.reasons
    yield from (reason.location for reason in reasons if reason.code in ("policy.deny", "policy.ask"))
    yield from (proof.location for proof in traced.proofs if proof.text.startswith("allow"))


def mismatch(case: Case, decision: Decision) -> str:
    if decision.verdict != case.expect:
        return f"Expected {case.expect}, but the verdict is {decision.verdict}."
    reasons = decision.reasons
    if case.reason and not any(case.reason in one.message or case.reason == one.code for one in reasons):
        return f'The verdict is {case.expect}, but no reason says "{case.reason}".'
    return ""


def _same(row: Any, args: tuple[Any, ...]) -> bool:
    return len(row) == len(args) and all(
        equal(a, b, _MISMATCH) is True for a, b in zip(row, args, strict=True)
    )
