"""Turns a YAML file or a Python mapping into nodes, within fixed limits.

The tree is built from libyaml's events, so that limits apply while reading, and because PyYAML's own
loaders follow YAML 1.1, in which `no` is false, and let a repeated key win silently.
"""

import re
import sys
from collections.abc import Mapping
from enum import Enum
from typing import Any, NoReturn

import yaml

from checkrein.core.errors import Problem, SpecError
from checkrein.spec.nodes import Fault, KeyPath, Node, problem_at

MAX_SIZE = 4 * 1024 * 1024
MAX_VALUES = 200_000
MAX_DEPTH = 64

_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]{1,308})"
    r"|(?P<prefixed>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<not_finite>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
    r"|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_QUOTE_IT = "Put text in quotes if it starts with * & ! @ % or holds `: `."

# Searched for in the line of a syntax error and the one before it.
_UNSEEN_CAUSES = (
    (rb"(?m)^[ -]*\t.*\Z", "The line is indented with a tab.", "YAML allows only spaces there."),
    (rb"(?m)^```", "The file holds a Markdown fence.", "Remove the lines of backticks."),
    (rb"(?m)(^ *|:)\xc2\xa0", "This line or the one above has a no-break space.", "Use a plain space."),
)


def read_file(file: str, problems: list[Problem]) -> Node:
    """Raises OSError, or SpecError if no tree can be built. Lesser faults are added to `problems`."""
    with open(file, "rb") as stream:
        data = stream.read(MAX_SIZE + 1)
    return read_bytes(file, data, problems)


def read_bytes(file: str, data: bytes, problems: list[Problem]) -> Node:
    """As `read_file`, for what `file` is to hold."""
    return _YamlReader(file, data, problems).document()


def read_mapping(mapping: Mapping[str, Any], file: str, line: int | None, problems: list[Problem]) -> Node:
    """A private copy of `mapping`, with every value placed at `file` and `line`."""
    return _Reader(file, problems).copy(mapping, (), line)


class _Reader:
    def __init__(self, file: str, problems: list[Problem]) -> None:
        self.file = file
        self.problems = problems
        self.values = 0
        self.characters = 0

    def report(self, line: int | None, path: KeyPath, message: str, suggestion: str) -> None:
        self.problems.append(problem_at(self.file, line, Fault(path, message, suggestion)))

    def stop(self, line: int | None, path: KeyPath, message: str, suggestion: str) -> NoReturn:
        raise SpecError([problem_at(self.file, line, Fault(path, message, suggestion))])

    def count(self, value: object, path: KeyPath, line: int | None) -> None:
        self.values += 1
        for text in (value, *path[-1:]):
            if isinstance(text, str):
                self.characters += len(text)
        if len(path) > MAX_DEPTH:
            self.stop(line, path[:3], f"Values are nested more than {MAX_DEPTH} deep.", "Flatten them.")
        if self.values > MAX_VALUES or self.characters > MAX_SIZE:
            self.stop(
                line,
                path[:3],
                f"With aliases expanded, there are over {MAX_VALUES:,} values or {MAX_SIZE:,} characters.",
                "Use fewer aliases, or split the spec with `extends`.",
            )

    def copy(self, value: object, path: KeyPath, line: int | None) -> Node:
        """A node from a Python value, or from the node that an alias names."""
        if isinstance(value, Node):
            line = value.line
            value = value.value
        elif isinstance(value, Enum):
            value = value.value
        self.count(value, path, line)
        if isinstance(value, Mapping):
            entries = {}
            for key, item in value.items():
                if isinstance(key, str) and not _SURROGATE.search(key):
                    entries[key] = self.copy(item, (*path, key), line)
                else:
                    self.report(line, path, f"The key {key!r} is not valid text.", "Use a string.")
            return Node(entries, self.file, line)
        if isinstance(value, list | tuple):
            return Node([self.copy(item, (*path, i), line) for i, item in enumerate(value)], self.file, line)
        if isinstance(value, str) and _SURROGATE.search(value):
            self.report(line, path, "The text holds a lone surrogate.", "Remove it.")
        elif isinstance(value, int | float) and not abs(value) <= sys.float_info.max:
            self.report(line, path, "The number is NaN, infinite or too large.", "Write a finite number.")
        elif isinstance(value, str | int | float | None):
            return Node(value, self.file, line)
        else:
            message = f"A value of type {type(value).__name__} has no place in a spec."
            self.report(line, path, message, "Use text, a number, true, false, a list or a mapping.")
        return Node(None, self.file, line)


class _YamlReader(_Reader):
    def __init__(self, file: str, data: bytes, problems: list[Problem]) -> None:
        super().__init__(file, problems)
        self.data = data
        self.events = yaml.parse(data, yaml.CBaseLoader)
        self.anchors: dict[str, Node] = {}

    def document(self) -> Node:
        if len(self.data) > MAX_SIZE:
            self.stop(None, (), f"The file is larger than {MAX_SIZE:,} bytes.", "Split it with `extends`.")
        try:
            roots = (e for e in self.events if isinstance(e, yaml.NodeEvent))
            first = next(roots, None)
            if first is None:
                self.stop(1, (), "The file is empty.", "Write `version: 1` to use the defaults.")
            root = self.node(first, (), _line(first))
            if second := next(roots, None):
                message = "The file holds more than one YAML document."
                self.stop(
                    _line(second), (), message, "Remove the `---`, or split the file and use `extends`."
                )
        except yaml.reader.ReaderError as error:
            line = self.data.count(b"\n", 0, error.position) + 1
            self.stop(line, (), f"The file is not valid text: {error.reason}.", "Save it as UTF-8.")
        except yaml.MarkedYAMLError as error:
            self.syntax_error(error)
        if not isinstance(root.value, dict):
            self.stop(root.line, (), "A spec is a mapping of keys to values.", "Start with `version: 1`.")
        return root

    def syntax_error(self, error: yaml.MarkedYAMLError) -> NoReturn:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        nearby = b"\n".join(self.data.splitlines()[max(line - 2, 0) : line])
        for pattern, message, suggestion in _UNSEEN_CAUSES:
            if re.search(pattern, nearby):
                self.stop(line, (), message, suggestion)
        context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        message = f"This is not valid YAML: {error.problem}{context}."
        self.stop(line, (), message, f"Check the indentation and brackets. {_QUOTE_IT}")

    def node(self, event: Any, path: KeyPath, line: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self.stop(line, path, f"No complete `&{event.anchor}` comes before this alias.", _QUOTE_IT)
            return self.copy(self.anchors[event.anchor], path, line)._replace(line=line)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self.report(line, path, f"The YAML tag `{event.tag}` is not supported.", _QUOTE_IT)
        if isinstance(event, yaml.ScalarEvent):
            # The text of a block starts on the line after its `|`.
            node = self.copy(_scalar(event), path, _line(event) + 1 if event.style == "|" else line)
        else:
            self.count(None, path, line)
            read = self.mapping if isinstance(event, yaml.MappingStartEvent) else self.sequence
            node = Node(read(path), self.file, line)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def sequence(self, path: KeyPath) -> list[Node]:
        items: list[Node] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self.node(event, (*path, len(items)), _line(event)))
        return items

    def mapping(self, path: KeyPath) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merges = False
        while not isinstance(key := next(self.events), yaml.MappingEndEvent):
            line = _line(key)
            if not isinstance(key, yaml.ScalarEvent):
                self.stop(line, path, "A key must be plain text.", _QUOTE_IT)
            here = (*path, key.value)
            node = self.node(next(self.events), here, line)
            if first := entries.get(key.value):
                self.report(
                    line, here, f"Duplicate key: it is also on line {first.line}.", "Keep one of them."
                )
            entries.setdefault(key.value, node)
            merges |= key.value == "<<" and not key.style
        if merges:
            return self.merged(entries.pop("<<"), (*path, "<<")) | entries
        return entries

    def merged(self, node: Node, path: KeyPath) -> dict[str, Node]:
        """The entries that a `<<` key brings in. Of several mappings, the first wins."""
        entries: dict[str, Node] = {}
        for source in reversed(node.value) if isinstance(node.value, list) else [node]:
            if isinstance(source.value, dict):
                entries |= source.value
            else:
                self.report(node.line, path, "Only mappings can be merged.", "Write `<<: *anchor`.")
        return entries


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _scalar(event: yaml.ScalarEvent) -> str | float | None:
    """The value under YAML 1.2's core schema."""
    text: str = event.value
    if event.style or event.tag:
        return text
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    if number["decimal"]:
        return int(text)
    if number["prefixed"]:
        return int(text, 0)
    return float(text.replace(".", "") if number["not_finite"] else text)
