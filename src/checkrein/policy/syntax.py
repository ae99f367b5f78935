"""A policy's syntax tree, and the names that it may use without defining them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from checkrein.core.errors import Problem

GIVEN = ("args", "tool", "principal", "tenant", "agent", "now")
REQUEST_PARTS = ("headers", "body", "text")
# Conditions and functions that reserve no name: where a policy or an application defines one, its own counts.
UNRESERVED = ("confirmed", "inputs", "keys", "positions", "tables", "statements")
CONSTANTS = {"true": True, "false": False, "null": None}
AGGREGATES = ("count", "sum", "min", "max")
EVENT_FIELDS = ("args", "result", "text", "agent", "principal", "metadata", "tool", "role", "id", "time")
ORIGIN_LEVELS = ("user", "run", "system", "peer", "text")

ACTIONS = {"call": 1, "request": 2, "prompt": 1}
# For each predicate on history, the argument that is the newest event concerned. Once that event exists,
# all of its rows do.
SUBJECTS = {"result": 0, "attempt": 0, "message": 0, "label": 0, "edge": 1, "reaches": 1}
ARITIES = {**ACTIONS, **dict.fromkeys(SUBJECTS, 2), "earlier": 1, "role": 1, "origin": 2}
EVENT_KINDS = {"result": "result", "attempt": "call", "message": "message"}


Kind = Literal[
    # Values
    "const",  # `name` is its JSON text
    "var",
    "given",  # one of GIVEN, `confirmed`, `inputs`, or a part of the request such as `request.body`
    "field",  # a value and a key
    "apply",  # a function, an operator, or [] or {} around their items; `value` is True for a custom one
    "aggregate",  # a [] of the terms, and the body
    # Conditions
    "atom",
    "test",  # a comparison, `in`, or a predicate that binds nothing
    "not",
    "and",
    "or",
    # Conditions that only the optimiser writes
    "bind",  # names a value, known or not
    "seen",  # an atom on a view, then the event or action whose ancestor must have given the row
]

DECISIONS = ("deny", "ask", "allow")
HEADS = (*DECISIONS, "trust")
GROUP = "()"  # the name of a `not` that was written before brackets
COMPARISONS = ("=", "!=", "<", "<=", ">", ">=")
_INFIX = (*COMPARISONS, "in", "+", "-", "*", "/")


@dataclass(frozen=True, slots=True)
class Node:
    """A variable that is local to an aggregate or a negation, or anonymous, has `#n` after its name."""

    kind: Kind
    name: str = ""
    args: tuple["Node", ...] = ()
    line: int = field(default=0, compare=False)
    value: Any = field(default=None, compare=False, repr=False)
    variables: frozenset[str] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        own = [self.name] if self.kind == "var" else []
        object.__setattr__(self, "variables", variables(self.args).union(own))

    def with_args(self, args: Iterable["Node"]) -> "Node":
        return Node(self.kind, self.name, tuple(args), self.line, self.value)

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.args)

    def replace(self, change: Callable[["Node"], "Node | None"]) -> "Node":
        """The tree with each outermost node for which `change` gives one swapped for it."""
        return change(self) or (
            self.with_args(arg.replace(change) for arg in self.args) if self.args else self
        )

    def substitute(self, values: Mapping[str, "Node"]) -> "Node":
        return self.replace(lambda node: values.get(node.name) if node.kind == "var" else None)

    def __str__(self) -> str:
        return show(self)


Body = tuple[Node, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    head: Node
    body: Body
    file: str
    line: int
    message: str = ""
    hint: str = ""
    shadowed: bool = False

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}"

    def walk(self) -> Iterator[Node]:
        """Every node of the body and of the head's arguments."""
        for root in (*self.head.args, *self.body):
            yield from root.walk()

    def problem(self, message: str, suggestion: str, node: Node | None = None) -> Problem:
        return Problem(self.file, (node and node.line) or self.line, self.head.name, message, suggestion)


def action_of(node: Node) -> str | None:
    """The only kind of action that has this value, if there is just one."""
    if node.kind != "given":
        return None
    if node.name in ("args", "tool", "confirmed"):
        return "call"
    return "request" if node.name.startswith("request.") else None


def const(value: Any, line: int = 0) -> Node:
    return Node("const", orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode(), (), line, value)


def var(name: str) -> Node:
    return Node("var", name)


def conjunction(body: Iterable[Node]) -> Node:
    return Node("and", "", tuple(body))


def variables(nodes: Iterable[Node]) -> frozenset[str]:
    return frozenset().union(*(node.variables for node in nodes))


CONFIRMED, INPUTS, HEADERS = (Node("given", name) for name in ("confirmed", "inputs", "request.headers"))


def show(node: Node, *, exact: bool = False) -> str:
    """The node as policy text. `exact` keeps the marks that tell local variables apart."""
    parts = [
        f"({text})"
        if arg.kind == "apply" and arg.name in _INFIX and node.kind in ("apply", "field")
        else text
        for arg in node.args
        for text in [show(arg, exact=exact)]
    ]
    if node.kind == "field":
        key = node.args[1].value
        return f"{parts[0]}.{key}" if type(key) is str and key.isidentifier() else f"{parts[0]}[{parts[1]}]"
    if node.name == "=" and node.args[0] == CONFIRMED and node.args[1].name == "true":
        return parts[0]
    if node.name in _INFIX or node.kind == "bind":
        return f" {node.name or ':='} ".join(parts)
    forms = {
        "var": lambda: node.name if exact else node.name.partition("#")[0],
        "and": lambda: ", ".join(parts),
        "or": lambda: f"({' ; '.join(parts)})",
        "not": lambda: (
            f"not {parts[0]}" if len(node.args[0].args) == 1 and not node.name else f"not ({parts[0]})"
        ),
        "aggregate": lambda: f"{node.name} {{ {parts[0][1:-1]} : {parts[1]} }}",
        "[]": lambda: f"[{', '.join(parts)}]",
        "{}": lambda: "{" + ", ".join(map(": ".join, zip(parts[::2], parts[1::2], strict=True))) + "}",
    }
    if form := forms.get(node.name if node.kind == "apply" else node.kind):
        return form()
    return f"{node.name}({', '.join(parts)})" if parts else node.name
