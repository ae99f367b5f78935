"""Static analysis of a policy."""

from collections.abc import Collection, Iterator

from checkrein.core.errors import SpecError
from checkrein.policy.custom import Customs
from checkrein.policy.engine import Policy
from checkrein.policy.program import load_program
from checkrein.review.policy.clauses import clauses
from checkrein.review.policy.cost import growing_costs
from checkrein.review.policy.dead_rules import dead_rules
from checkrein.review.policy.finding import LintFinding
from checkrein.review.policy.names import unknown_names
from checkrein.review.policy.overlaps import overlapping_rules
from checkrein.spec.load import Spec
from checkrein.spec.models import Settings


def lint(spec: Spec, customs: Customs, more_tools: Collection[str] = ()) -> list[LintFinding]:
    """The findings, by file and line. A policy that does not load has only those of its load."""
    try:
        policy = Policy(load_program(spec, customs), spec.settings.policy)
    except SpecError as error:
        findings = [LintFinding("load", p.file, p.line, p.message, p.suggestion) for p in error.problems]
    else:
        findings = list(_findings(policy, spec.settings, more_tools))
    return sorted(dict.fromkeys(findings), key=lambda finding: (finding.file, finding.line or 0))


def _findings(policy: Policy, settings: Settings, more_tools: Collection[str]) -> Iterator[LintFinding]:
    program = policy.program
    yield from unknown_names(program, settings.tools, more_tools)
    written = {rule: clauses(rule) for rules in program.rules.values() for rule in rules}
    dead = dict(dead_rules(program, settings, written))
    yield from dead.values()
    yield from overlapping_rules({rule: own for rule, own in written.items() if rule not in dead})
    yield from growing_costs(policy)
