"""Tools, arguments, event fields and labels that a policy names and the manifests lack."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache

from checkrein.core.graph import PRIVATE, UNTRUSTED
from checkrein.policy.program import Program
from checkrein.policy.syntax import EVENT_FIELDS, HEADS, SUBJECTS, Body, Node, Rule
from checkrein.review.policy.finding import LintFinding
from checkrein.review.policy.subjects import ARGS, Subjects, Tools, either, named_tools
from checkrein.spec.models import Manifest
from checkrein.spec.schemas import missing_argument
from checkrein.spec.spelling import suggest


def unknown_names(
    program: Program, manifests: Mapping[str, Manifest], more: Collection[str]
) -> list[LintFinding]:
    """Find the names that no manifest has. `more` names the tools that the application declares in code."""
    checker = _Checker(program, manifests, more)
    helpers = [name for group in reversed(program.groups) for name in group]
    return [finding for name in (*HEADS, *helpers) for finding in checker.predicate(name)]


class _Checker:
    """Takes each helper after its users, whose tools say which `args` it sees."""

    def __init__(self, program: Program, manifests: Mapping[str, Manifest], more: Collection[str]) -> None:
        self._program, self._subjects = program, Subjects(program)
        self._schemas = dict.fromkeys(more) | {name: tool.args_schema for name, tool in manifests.items()}
        self._labels = {UNTRUSTED, PRIVATE, *filter(None, (tool.data_class for tool in manifests.values()))}
        self._called_for: dict[str, Tools] = {}
        self._suggest_tool = cache(lambda name: suggest(name, self._schemas, "Or name it with `--tool`."))

    def predicate(self, name: str) -> Iterator[LintFinding]:
        tools = None if name in self._program.recursive else self._called_for.get(name)
        for rule in self._program.rules.get(name, ()):
            yield from self._body(rule, (*rule.body, *rule.head.args), {ARGS: tools})

    def _body(self, rule: Rule, body: Body, around: Mapping[Node, Tools]) -> Iterator[LintFinding]:
        own = self._subjects.of(body)
        known = {**own, **around} | {subject: tools for subject, tools in own.items() if tools}
        for node in body:
            for name in sorted(named_tools(node, body) or ()) if self._schemas else ():
                if name not in self._schemas:
                    yield LintFinding.at(
                        rule, "unknown", f"Unknown tool `{name}`.", self._suggest_tool(name), node
                    )
            yield from self._node(rule, node, known)

    def _node(self, rule: Rule, node: Node, known: Mapping[Node, Tools]) -> Iterator[LintFinding]:
        if node.kind == "and":
            yield from self._body(rule, node.args, known)
        elif node.kind == "aggregate":
            yield from self._body(rule, (*node.args[1].args, node.args[0]), known)
        elif node.kind == "field" and type(node.args[1].value) is str:
            base, path = _path(node)
            yield from self._field(rule, base, path, known, node)
            yield from self._node(rule, base, known)
        else:
            if node.kind == "atom":
                yield from self._atom(rule, node, known[ARGS])
            for arg in node.args:
                yield from self._node(rule, arg, known)

    def _atom(self, rule: Rule, atom: Node, tools: Tools) -> Iterator[LintFinding]:
        if atom.name not in SUBJECTS:
            self._called_for[atom.name] = either([tools, self._called_for.get(atom.name, tools)])
        label = atom.args[1] if atom.name == "label" else atom
        if label.kind == "const" and str(label.value) not in self._labels:
            suggestion = suggest(str(label.value), self._labels, "Or make it a tool's `data_class`.")
            yield LintFinding.at(rule, "unknown", f"No event has the label {label}.", suggestion, atom)

    def _field(
        self, rule: Rule, base: Node, path: list[str], known: Mapping[Node, Tools], node: Node
    ) -> Iterator[LintFinding]:
        if base not in known:
            return
        if base != ARGS:
            field, *path = path
            if field not in EVENT_FIELDS:
                message = f"An event has no field `{field}`."
                yield LintFinding.at(rule, "unknown", message, suggest(field, EVENT_FIELDS), node)
            if field != "args":
                return
        tools = known[base]
        names: set[str] = set()
        for tool in tools or self._schemas:
            schema = self._schemas.get(tool)
            missing = missing_argument(schema, ".".join(path)) if schema and path else None
            if missing is None:
                return
            step = missing[0]
            names.update(missing[1])
        if self._schemas and not any("." in key for key in path):
            whose = " or ".join(f"`{tool}`" for tool in sorted(tools)) if tools else "any tool"
            message = f"`{'.'.join(path)}` is not an argument of {whose}."
            yield LintFinding.at(
                rule, "unknown", message, suggest(step, names, "Or add it to the schema."), node
            )


def _path(node: Node) -> tuple[Node, list[str]]:
    path: list[str] = []
    while node.kind == "field" and type(key := node.args[1].value) is str:
        node, path = node.args[0], [key, *path]
    return node, path
