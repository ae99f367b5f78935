"""Rules that add nothing to another rule."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from checkrein.policy.syntax import DECISIONS, Rule
from checkrein.review.policy.clauses import Clause, shape
from checkrein.review.policy.finding import LintFinding
from checkrein.review.policy.implication import follows
from checkrein.review.policy.limits import Constraint, own_limit

_VARIABLE = "_"


class _Outline:
    """A clause with a quick test, so that few pairs need a full comparison."""

    def __init__(self, rule: Rule, clause: Clause) -> None:
        self.rule, self.clause = rule, clause
        nodes = [node for root in (*clause.head.args, *clause.conditions) for node in root.walk()]
        self.demands = [(shape(term), limit) for term, limit in clause.limits.items() if term.kind != "const"]
        self.words = {node.name for node in nodes if node.kind != "var"}
        self.words |= {term for term, _ in self.demands} - {_VARIABLE}
        # A bare variable of another clause can stand for any term here, or for a constant.
        self.offers: dict[str, list[Constraint]] = defaultdict(list)
        self.offers[_VARIABLE] = [own_limit(node) for node in nodes if node.kind == "const"]
        for term, limit in self.demands:
            for key in {term, _VARIABLE}:
                self.offers[key].append(limit)

    def covers(self, other: "_Outline") -> bool:
        for term, limit in self.demands:
            if not any(map(limit.covers, other.offers[term])):
                return False
        return follows(self.clause, other.clause)


def overlapping_rules(live: Mapping[Rule, list[Clause]]) -> Iterator[LintFinding]:
    """Removing every rule that is reported changes no verdict: of two equal rules, the first is kept."""
    outlines = {rule: [_Outline(rule, clause) for clause in found] for rule, found in live.items()}
    kept: dict[str, list[_Outline]] = defaultdict(list)
    for rule, own in outlines.items():
        kept[rule.head.name] += own
    for rule, own in reversed(outlines.items()):
        name = rule.head.name
        kept[name] = [outline for outline in kept[name] if outline.rule is not rule]
        rivals = kept[name] + kept["deny"] if name in DECISIONS and name != "deny" else kept[name]
        if covering := _covering(own, rivals):
            same = len(covering) == 1 and covering[0].head.name == name
            yield _finding(rule, covering, same=same and bool(_covering(outlines[covering[0]], own)))
        else:
            kept[name] += own


def _covering(own: list[_Outline], rivals: list[_Outline]) -> list[Rule]:
    """The rules that between them cover every alternative, if there are such."""
    found: dict[Rule, None] = {}
    for outline in own:
        words = outline.words
        rival = next((rival for rival in rivals if rival.words <= words and rival.covers(outline)), None)
        if rival is None:
            return []
        found[rival.rule] = None
    return list(found)


def _finding(rule: Rule, covering: list[Rule], *, same: bool) -> LintFinding:
    places = " or ".join(other.location for other in covering)
    if same:
        return LintFinding.at(
            rule, "redundant", f"This rule repeats the one at {places}.", "Remove one of them."
        )
    if all(other.head.name == rule.head.name for other in covering):
        message = f"Whenever this rule holds, so does the one at {places}."
    else:
        message = f"This `{rule.head.name}` never decides: whenever it holds, so does the rule at {places}."
    return LintFinding.at(rule, "subsumed", message, "Remove this rule, or narrow the other.")
