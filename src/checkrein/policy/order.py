"""Orders a body so that each condition has the values that it needs. The written order plays no part."""

from collections import Counter
from collections.abc import Iterable

from checkrein.policy.resolve import is_custom
from checkrein.policy.syntax import ACTIONS, INPUTS, SUBJECTS, Body, Node, show, variables

Names = frozenset[str]

# The optimiser's own atoms: the row or the event that has just arrived, and "is an event".
NEW, EVENT = "$new", "$event"
_TEST, _ASSIGN, _LOOKUP, _UNPACK, _SMALL, _NESTED, _SEARCH, _SCAN = range(8)


class Unsafe(Exception):
    """Nothing gives these variables of `node` a value."""

    def __init__(self, node: Node, names: Iterable[str]) -> None:
        self.node, self.names = node, sorted({name.partition("#")[0] for name in names})


def surroundings(body: Body, outside: Names) -> list[Names]:
    """For each condition, those of its variables that also occur elsewhere."""
    counts = Counter(name for node in body for name in node.variables)
    return [
        frozenset(name for name in node.variables if counts[name] > 1 or name in outside) for node in body
    ]


def order(body: Body, bound: Names, outside: Names) -> tuple[list[tuple[Node, Names]], Names]:
    """The conditions in order, each with its `surroundings`, and all that is bound after them.

    `outside` holds the variables that occur outside `body`. Raises Unsafe.
    """
    waiting = sorted(zip(body, surroundings(body, outside), strict=True), key=lambda pair: show(pair[0]))
    ordered = []
    while waiting:
        ready = [
            (_cost(node, bound), index, after)
            for index, (node, shared) in enumerate(waiting)
            if (after := binds(node, bound, shared)) is not None
        ]
        if not ready:
            raise _blame(waiting, bound)
        _, index, bound = min(ready, key=lambda choice: choice[:2])
        ordered.append(waiting.pop(index))
    return ordered, bound


def binds(node: Node, bound: Names, shared: Names) -> Names | None:
    """What is bound after `node`; None if it cannot be evaluated yet."""
    if node.kind == "not":
        # What no aggregate or negated group has claimed as its own must be bound outside.
        shared = shared.union(name for name in node.variables if "#" not in name)
        return bound if shared <= bound and _closure(node.args[0].args, bound, shared) is not None else None
    if node.kind == "or":
        after = [_closure(branch.args, bound, shared) for branch in node.args]
        if any(names is None or not shared <= names for names in after):
            return None
        return bound | shared
    free = [arg.name for arg in outputs(node, bound)]
    needed = [arg for arg in node.args if not (arg.kind == "var" and arg.name in free)]
    if len(free) == len(node.args) and node.kind not in ("atom", "seen"):
        return None
    inner = zip(node.args, surroundings(node.args, shared), strict=True)
    return (
        bound.union(free) if all(_known(arg, bound, near) for arg, near in inner if arg in needed) else None
    )


def outputs(node: Node, bound: Names) -> list[Node]:
    """The arguments to which `node` would give a value."""
    if node.name == "origin":
        places, inputs = node.args[1:], node.args[:1]
    elif node.name == "in" or node.kind == "bind":
        places, inputs = node.args[:1], node.args[1:]
    elif node.kind == "seen":
        places, inputs = node.args[:-1], node.args[-1:]
    else:
        places, inputs = node.args if node.kind == "atom" or node.name == "=" else (), ()
    return [arg for arg in places if arg.kind == "var" and arg.name not in bound and arg not in inputs]


def _known(term: Node, bound: Names, shared: Names) -> bool:
    if term.variables <= bound:
        return True
    if term.kind == "aggregate":
        terms, body = term.args
        after = _closure(body.args, bound, shared | terms.variables) if shared <= bound else None
        return after is not None and _known(terms, after, terms.variables & (body.variables | shared))
    return term.kind != "var" and all(
        _known(arg, bound, near) for arg, near in zip(term.args, surroundings(term.args, shared), strict=True)
    )


def _closure(body: Body, bound: Names, outside: Names) -> Names | None:
    """What is bound after all of `body`, in any order that works."""
    waiting = list(zip(body, surroundings(body, outside), strict=True))
    while waiting:
        stuck = []
        for node, shared in waiting:
            if (after := binds(node, bound, shared)) is None:
                stuck.append((node, shared))
            else:
                bound = after
        if len(stuck) == len(waiting):
            return None
        waiting = stuck
    return bound


def _cost(node: Node, bound: Names) -> tuple[int, int]:
    if node.name == NEW:
        return -1, 0
    if node.kind in ("not", "or"):
        return (_NESTED if node.variables <= bound or node.kind == "not" else _SEARCH), 0
    free = {arg.name for arg in outputs(node, bound)}
    if node.kind in ("test", "bind"):
        if any(inner.kind == "aggregate" or is_custom(inner) for inner in node.walk()):
            return _NESTED, 1
        # An action has few inputs, and each is the key to its own rows in a view.
        unpacks = node.name == "in" and node.args[1] != INPUTS
        return (_TEST if not free else _UNPACK if unpacks else _ASSIGN), 0
    if not free or node.name in (*ACTIONS, "role", "origin"):
        return _LOOKUP, len(free)
    if node.name in (*SUBJECTS, "earlier", EVENT):
        if node.name != "reaches" and node.args[SUBJECTS.get(node.name, 0)].name not in free:
            return _LOOKUP, 1
        return _SCAN, 0 if node.args[-1].kind == "const" and node.name != "label" else 1 + (
            node.name == EVENT
        )
    keyed = variables(node.args[: len(node.args) - (node.kind == "seen")]) & bound
    return (_LOOKUP, 2) if keyed else (_SEARCH, 0) if node.name.startswith("$") else (_SMALL, 0)


def _blame(waiting: list[tuple[Node, Names]], bound: Names) -> Unsafe:
    node, shared = waiting[0]
    return Unsafe(node, (shared - bound) or (node.variables - bound))
