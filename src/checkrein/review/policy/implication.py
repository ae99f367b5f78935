"""Whether one clause holds wherever another does. In doubt, the answer is no."""

from collections.abc import Iterator

from checkrein.policy.syntax import Node
from checkrein.review.policy.clauses import Clause

MAX_STEPS = 2000

Binding = dict[str, Node]


def follows(general: Clause, specific: Clause, fixed: Binding | None = None) -> bool:
    """Whether some values for the variables of `general` make each of its conditions one of `specific`."""
    starts = _match_all(general.head.args, specific.head.args, fixed or {}, closed=False)
    waiting = [(0, binding) for binding in starts]
    for _ in range(MAX_STEPS):
        if not waiting:
            break
        done, binding = waiting.pop()
        if done == len(general.conditions) + len(general.limits):
            return True
        waiting += [(done + 1, more) for more in _ways(general, done, specific, binding)]
    return False


def _ways(general: Clause, index: int, specific: Clause, binding: Binding) -> Iterator[Binding]:
    if index < len(general.conditions):
        for condition in specific.conditions:
            yield from _match(general.conditions[index], condition, binding, closed=False)
        return
    term, limit = list(general.limits.items())[index - len(general.conditions)]
    if term.variables <= binding.keys():
        if limit.covers(specific.limit(term.substitute(binding))):
            yield binding
        return
    for other, narrower in specific.limits.items():
        if limit.covers(narrower):
            yield from _match(term, other, binding, closed=False)


def _match(pattern: Node, node: Node, binding: Binding, *, closed: bool) -> Iterator[Binding]:
    """Inside a negation or an aggregate, which is `closed`, a local variable can only be renamed."""
    if pattern.kind == "var":
        if pattern.name in binding:
            if binding[pattern.name] == node:
                yield binding
        elif not (closed and _is_local(pattern)) or (_is_local(node) and node not in binding.values()):
            yield binding | {pattern.name: node}
    elif (pattern.kind, pattern.name, len(pattern.args)) == (node.kind, node.name, len(node.args)):
        closed = closed or pattern.kind in ("not", "aggregate")
        found = _match_all(pattern.args, node.args, binding, closed=closed)
        yield from found
        if pattern.name in ("=", "!=") and not (closed and found):
            yield from _match_all(pattern.args, node.args[::-1], binding, closed=closed)


def _match_all(
    patterns: tuple[Node, ...], nodes: tuple[Node, ...], binding: Binding, *, closed: bool
) -> list[Binding]:
    bindings = [binding]
    for pattern, node in zip(patterns, nodes, strict=True):
        bindings = [more for known in bindings for more in _match(pattern, node, known, closed=closed)]
    return bindings


def _is_local(node: Node) -> bool:
    return node.kind == "var" and "#" in node.name
