"""Which variables of a body are events, and of which tools they and the action can be."""

from collections.abc import Iterator

from checkrein.policy.program import Program
from checkrein.policy.syntax import INPUTS, SUBJECTS, Body, Node, const
from checkrein.review.policy.limits import as_constraint

# None stands for any tool.
Tools = frozenset[str] | None

# The subject that stands for the action.
ARGS = Node("given", "args")
_TOOL_NAME = Node("field", "", (Node("given", "tool"), const("name")))


class Subjects:
    def __init__(self, program: Program) -> None:
        self._helpers: dict[str, dict[Node, Tools]] = {}
        for name in (name for group in program.groups for name in group if name not in program.facts):
            self._helpers[name] = _in_all([self._by_place(r.head, r.body) for r in program.rules[name]])

    def of(self, body: Body) -> dict[Node, Tools]:
        found: dict[Node, Tools] = {}
        for node in body:
            for subject, tools in self._stated(node, body):
                if subject.kind in ("var", "given"):
                    found[subject] = tools or found.get(subject)
        return found

    def _stated(self, node: Node, body: Body) -> Iterator[tuple[Node, Tools]]:
        if node.kind == "or":
            yield from _in_all([self.of(branch.args) for branch in node.args]).items()
        elif node.kind == "atom" and node.name in (*SUBJECTS, "earlier"):
            events = node.args if node.name in ("edge", "reaches") else node.args[:1]
            yield from ((event, named_tools(node, body)) for event in events)
        elif node.name == "in" and node.args[1] == INPUTS:
            yield node.args[0], None
        elif tools := named_tools(node, body):
            yield ARGS, tools
        elif node.kind == "atom":
            for place, tools in self._helpers.get(node.name, {}).items():
                yield ARGS if place == ARGS else node.args[place.value], tools

    def _by_place(self, head: Node, body: Body) -> dict[Node, Tools]:
        """What a helper rule says of the action, and of its arguments by number."""
        found = self.of(body)
        places = {ARGS: ARGS} | {const(index): arg for index, arg in enumerate(head.args) if arg != ARGS}
        return {place: found[subject] for place, subject in places.items() if subject in found}


def named_tools(node: Node, body: Body) -> Tools:
    """The tools that a condition names, in place or through a comparison elsewhere in `body`."""
    if node.kind == "test":
        return _texts(_TOOL_NAME, (node,))
    if node.kind != "atom" or node.name not in ("call", "result", "attempt"):
        return None
    tool = node.args[-1]
    return frozenset([str(tool.value)]) if tool.kind == "const" else _texts(tool, body)


def either(choices: list[Tools]) -> Tools:
    return None if None in choices else frozenset().union(*filter(None, choices))


def _texts(term: Node, body: Body) -> Tools:
    for compared, limit in filter(None, map(as_constraint, body)):
        if compared == term and limit.only:
            return frozenset(str(value) for _, value in limit.only)
    return None


def _in_all(branches: list[dict[Node, Tools]]) -> dict[Node, Tools]:
    shared = [subject for subject in branches[0] if all(subject in branch for branch in branches)]
    return {subject: either([branch[subject] for branch in branches]) for subject in shared}
