"""A rule as alternatives in a standard form, so that two ways of writing one thing look alike."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain, islice, product

from checkrein.policy.syntax import Body, Node, Rule, action_of, show, var, variables
from checkrein.review.policy.limits import MIRRORED, Constraint, as_constraint, own_limit

MAX_ALTERNATIVES = 32
MAX_NODES = 100

_OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_ANY = {
    "call": Node("atom", "call", (var("_#call"),)),
    "request": Node("atom", "request", (var("_#method"), var("_#url"))),
}


@dataclass(slots=True)
class Clause:
    """One alternative. `limits` holds its comparisons with constants, and `conditions` all the rest."""

    head: Node
    conditions: list[Node] = field(default_factory=list)
    limits: dict[Node, Constraint] = field(default_factory=dict)
    comparisons: dict[Node, list[Node]] = field(default_factory=lambda: defaultdict(list))

    def limit(self, term: Node) -> Constraint:
        return self.limits.get(term) or own_limit(term)


def clauses(rule: Rule) -> list[Clause]:
    kinds = {*filter(None, map(action_of, rule.walk()))}
    implied = [_ANY[kind] for kind in kinds if len(kinds) == 1]
    found = []
    for body in alternatives(tuple(map(_standard, rule.body))):
        head, *conditions = _without_aliases(rule.head, body)
        acts = any(node.kind == "atom" and node.name in ("call", "request", "prompt") for node in body)
        found.append(clause(head, (*conditions, *implied * (not acts))))
    return found


def clause(head: Node, body: Body) -> Clause:
    made = Clause(head)
    for condition in body:
        if found := as_constraint(condition):
            term, limit = found
            made.limits[term] = made.limit(term) & limit
            made.comparisons[term].append(condition)
        else:
            made.conditions.append(condition)
    return made


def alternatives(body: Body) -> list[Body]:
    """The body with its `;` multiplied out, or as it is if that would give too many."""
    choices = [
        [way for branch in node.args for way in alternatives(branch.args)] if node.kind == "or" else [(node,)]
        for node in body
    ]
    ways = [tuple(chain(*parts)) for parts in islice(product(*choices), MAX_ALTERNATIVES + 1)]
    return ways if len(ways) <= MAX_ALTERNATIVES else [body]


def shape(node: Node) -> str:
    """Its text without the names of variables."""
    return show(node.substitute(dict.fromkeys(node.variables, var("_"))) if node.variables else node)


def _standard(node: Node) -> Node:
    if not node.args:
        return node
    args = [_standard(arg) for arg in node.args]
    if node.kind in ("and", "or"):
        return node.with_args(sorted(args, key=shape))
    if node.kind == "not" and len(args[0].args) == 1 and (inner := args[0].args[0]).name in _OPPOSITE:
        return _comparison(_OPPOSITE[inner.name], *inner.args, line=inner.line)
    return _comparison(node.name, *args, line=node.line) if node.name in MIRRORED else node.with_args(args)


def _comparison(name: str, left: Node, right: Node, *, line: int) -> Node:
    """Constants go on the right; between other terms, `>` becomes `<`."""
    if right.kind != "const" and (left.kind == "const" or name in (">", ">=")):
        name, left, right = MIRRORED[name], right, left
    return Node("test", name, (left, right), line)


def _without_aliases(head: Node, body: Body) -> list[Node]:
    """The head and the conditions, with each `X = term` spent by writing the term for X."""
    nodes = [head, *body]
    for index in reversed(range(1, len(nodes))):
        node, rest = nodes[index], nodes[:index] + nodes[index + 1 :]
        for name, term in (node.args, node.args[::-1]) if node.name == "=" else ():
            if name.kind == "var" and name.name in variables(rest) - term.variables:
                written = [other.substitute({name.name: term}) for other in rest]
                if not any(next(islice(other.walk(), MAX_NODES, None), None) for other in written):
                    nodes = written
                    break
    return nodes
