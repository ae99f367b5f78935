"""Gives each name in a rule its meaning, and each variable its scope."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count

from checkrein.core.errors import Problem
from checkrein.policy.builtins import FUNCTIONS, TESTS, pattern
from checkrein.policy.custom import Customs
from checkrein.policy.syntax import (
    AGGREGATES,
    ARITIES,
    CONFIRMED,
    CONSTANTS,
    DECISIONS,
    GIVEN,
    GROUP,
    HEADS,
    REQUEST_PARTS,
    Body,
    Node,
    Rule,
    conjunction,
    const,
    var,
    variables,
)
from checkrein.spec.models import Manifest
from checkrein.spec.spelling import suggest

RESERVED = frozenset((*ARITIES, *TESTS, *GIVEN, *CONSTANTS, "has", "not", "in"))
TOOL_KEYS = ("name", *(info.alias or name for name, info in Manifest.model_fields.items()))
_RANGING = "Write `K in keys(Mapping), V = Mapping[K]`."
_PAIRING = "Write `I in positions(A)`, then `A[I]` and `B[I]`."
# What other languages have, and how it is said here.
_ELSEWHERE = {
    **dict.fromkeys(("values", "items", "entries"), _RANGING),
    **dict.fromkeys(("zip", "enumerate", "indices", "range"), _PAIRING),
    **{part: f"Write `request.{part}`." for part in REQUEST_PARTS},
    **dict.fromkeys(("input", "inputs"), "Write `E in inputs`."),
}


class Resolver:
    """Resolves the names in one rule.

    `arities` are those of the policy's own predicates; None fits any. Faults go to `problems`.
    """

    def __init__(
        self, rule: Rule, arities: Mapping[str, int | None], customs: Customs, problems: list[Problem]
    ) -> None:
        self._rule, self._arities, self._customs, self._problems = rule, arities, customs, problems
        self._numbers = count(1)

    def resolve(self) -> Rule:
        rule, name = self._rule, self._rule.head.name
        if name in RESERVED or name in self._customs:
            self._fault(
                rule.head, f"`{name}` is built in or registered, so no rule can define it.", "Rename it."
            )
        elif name in HEADS:
            self._check_arity(rule.head, 0 if name in DECISIONS else 1)
        else:
            self._check_arity(rule.head, self._arities[name])
        if (rule.message or rule.hint) and name not in DECISIONS:
            self._fault(rule.head, "Only `deny`, `ask` and `allow` take a message.", "Make it a `%` comment.")
        head = rule.head.with_args(map(self._value, rule.head.args))
        body = self._body(conjunction(rule.body))
        outer = _outer_variables(conjunction((head, body)))
        return replace(rule, head=self._scope(head, outer), body=self._scope(body, outer).args)

    def _body(self, node: Node) -> Node:
        return conjunction(self._conjuncts(node))

    def _conjuncts(self, node: Node) -> Iterator[Node]:
        if node.kind == "and":
            for part in node.args:
                yield from self._conjuncts(part)
        elif node.kind in ("or", "not"):
            yield node.with_args(map(self._body, node.args))
        elif node.kind == "test":
            yield node.with_args(map(self._value, node.args))
        elif node.kind == "atom" and node.name not in CONSTANTS:
            yield self._predicate(node)
        elif node.kind in ("field", "atom"):
            yield Node("test", "=", (self._value(node), const(True)), node.line)
        else:
            self._fault(
                node, f"`{node}` is a value, where a condition must stand.", "Compare it with something."
            )

    def _predicate(self, node: Node) -> Node:
        name, args = node.name, tuple(map(self._value, node.args))
        if name in HEADS:
            self._fault(node, f"`{name}` cannot be a condition.", "Put what they share in a helper rule.")
            return node
        if name in self._arities or name in ARITIES:
            self._check_arity(node, ARITIES.get(name, self._arities.get(name)))
            return node.with_args(args)
        if name in self._customs.predicates:
            self._check_signature(node)
        elif name == "confirmed" and name not in self._customs:
            self._check_arity(node, 0, "It is about the call that is being decided.")
            return Node("test", "=", (CONFIRMED, const(True)), node.line)
        elif name in TESTS or name == "has":
            self._check_arity(node, TESTS[name].arity if name in TESTS else 1)
            self._check_pattern(name, args)
        elif name in GIVEN or name in FUNCTIONS or name in self._customs:
            self._fault(
                node, f"`{name}` gives a value, where a condition must stand.", "Compare it with `=`."
            )
        else:
            known = [*self._arities, *ARITIES, *TESTS, "has", "confirmed", *self._customs.predicates]
            otherwise = "Define it, list it under `policy.run_facts`, or register it with `predicates=`."
            self._fault(node, f"Unknown predicate `{name}`.", _advice(name, known, otherwise))
        return Node("test", name, args, node.line)

    def _value(self, node: Node) -> Node:
        if node.kind == "and" and len(node.args) == 1:
            return self._value(node.args[0])
        if node.kind == "var":
            return var(f"_#{next(self._numbers)}") if node.name == "_" else node
        if node.kind == "atom":
            return self._named_value(node)
        if node.kind == "aggregate":
            if node.name not in AGGREGATES:
                self._fault(node, f"Unknown aggregate `{node.name}`.", suggest(node.name, AGGREGATES))
            terms, body = node.args
            return node.with_args((terms.with_args(map(self._value, terms.args)), self._body(body)))
        if node.kind not in ("const", "field", "apply"):
            self._fault(node, "A condition stands where a value must.", "Move it out, after a `,`.")
            return const(None)
        if node.kind == "field" and node.args[0] == Node("atom", "request"):
            return self._part_of_request(node)
        node = node.with_args(map(self._value, node.args))
        of_tool = (
            node.kind == "field" and node.args[0] == Node("given", "tool") and node.args[1].kind == "const"
        )
        if of_tool and (key := node.args[1].value) not in TOOL_KEYS:
            self._fault(node, f"A manifest has no key `{key}`.", suggest(str(key), TOOL_KEYS))
        return _folded(node)

    def _part_of_request(self, node: Node) -> Node:
        key = node.args[1]
        if key.kind != "const" or key.value not in REQUEST_PARTS:
            otherwise = "It has `headers`, `body` and `text`. `request(Method, Url)` gives the rest."
            part = str(key.value if key.kind == "const" else key)
            self._fault(node, f"A request has no field `{part}`.", suggest(part, REQUEST_PARTS, otherwise))
        return Node("given", f"request.{key.value}", (), node.line)

    def _named_value(self, node: Node) -> Node:
        name = node.name
        if not node.args and name in CONSTANTS:
            return const(CONSTANTS[name], node.line)
        if not node.args and name in GIVEN:
            return Node("given", name, (), node.line)
        if custom := name in self._customs.functions:
            self._check_signature(node)
        elif name in FUNCTIONS:
            self._check_arity(node, FUNCTIONS[name].arity)
        elif not node.args and (name == "inputs" or (name == "confirmed" and name not in self._arities)):
            return Node("given", name, (), node.line)
        elif name == "request":
            self._fault(
                node, "`request` is no value.", "Write `request.headers`, `request.body` or `request.text`."
            )
        elif node.args:
            known = [*FUNCTIONS, *self._customs.functions]
            self._fault(
                node, f"Unknown function `{name}`.", _advice(name, known, "Register it with `functions=`.")
            )
        else:
            otherwise = "Put text in double quotes; a variable starts with a capital letter."
            self._fault(
                node, f"Unknown name `{name}`.", _advice(name, [*GIVEN, "inputs", *CONSTANTS], otherwise)
            )
        return Node("apply", name, tuple(map(self._value, node.args)), node.line, custom)

    def _scope(self, node: Node, outer: frozenset[str]) -> Node:
        """Rename the variables that occur only inside one aggregate or one negated group."""
        if _opens_scope(node):
            own = sorted(_outer_variables(conjunction(node.args)) - outer)
            names = {name: var(name if "#" in name else f"{name}#{next(self._numbers)}") for name in own}
            node, outer = node.substitute(names), outer | variables(names.values())
            if node.name == "sum" and len(node.args[0].args) == 1:
                # Two refunds of 100 make 200, so each binding of the body adds its own share.
                terms, body = node.args
                bound = _always_present(body.args)
                more = [local for local in names.values() if local.name in bound and local not in terms.args]
                node = node.with_args((terms.with_args((*terms.args, *more)), body))
        return node.with_args(self._scope(arg, outer) for arg in node.args)

    def _check_arity(self, node: Node, arity: int | None, advice: str = "") -> None:
        if arity is not None and len(node.args) != arity:
            message = f"`{node.name}` takes {arity} argument{'s' * (arity != 1)}, not {len(node.args)}."
            self._fault(node, message, advice or "Write `_` for an argument that does not matter.")

    def _check_signature(self, node: Node) -> None:
        try:
            inspect.signature(self._customs.callable(node.name)).bind(*node.args)
        except TypeError:
            self._fault(
                node, f"`{node.name}` cannot take {len(node.args)} arguments.", "See its Python signature."
            )
        except ValueError:  # some built-in callables do not say what they take
            pass

    def _check_pattern(self, name: str, args: Body) -> None:
        if name == "matches" and args and type(text := args[-1].value) is str and pattern(text) is None:
            suggestion = "Check its syntax. Patterns cannot use look-around or back-references."
            self._fault(args[-1], "This pattern is invalid, or cannot be matched in linear time.", suggestion)

    def _fault(self, node: Node, message: str, suggestion: str) -> None:
        self._problems.append(self._rule.problem(message, suggestion, node))


def is_custom(node: Node) -> bool:
    """Whether a resolved node calls the application's code."""
    if node.kind == "test":
        return node.name.isidentifier() and node.name not in RESERVED
    return node.kind == "apply" and node.value is True


def _advice(name: str, known: list[str], otherwise: str) -> str:
    return _ELSEWHERE.get(name) or suggest(name, known, otherwise)


def _opens_scope(node: Node) -> bool:
    """In `not p(X)` an unbound X is more likely a slip than a wish for "no X at all", which is `not p(_)`."""
    return node.kind == "aggregate" or node.name == GROUP


def _outer_variables(node: Node) -> frozenset[str]:
    if node.kind == "var":
        return node.variables
    return frozenset().union(*(_outer_variables(arg) for arg in node.args if not _opens_scope(arg)))


def _always_present(body: Body) -> frozenset[str]:
    """The variables that stand outside negations, and in every alternative."""
    return frozenset().union(
        *(
            frozenset.intersection(*(_always_present(branch.args) for branch in part.args))
            if part.kind == "or"
            else _outer_variables(part)
            for part in body
            if part.kind != "not"
        )
    )


def _folded(node: Node) -> Node:
    if node.kind != "apply" or node.name not in ("[]", "{}") or any(arg.kind != "const" for arg in node.args):
        return node
    items = [arg.value for arg in node.args]
    return const(items if node.name == "[]" else dict(zip(items[::2], items[1::2], strict=True)), node.line)
