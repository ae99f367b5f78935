"""A tree of JSON values in which each value remembers its file and line."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from checkrein.core.errors import Problem

KeyPath = tuple[str | int, ...]


class Fault(NamedTuple):
    """A problem whose file and line are still to be looked up."""

    path: KeyPath
    message: str
    suggestion: str


class Node(NamedTuple):
    """A scalar, a list of nodes or a mapping of nodes. A mapping's entry has the line of its key."""

    value: "dict[str, Node] | list[Node] | str | float | None"
    file: str
    line: int | None

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value

    def children(self) -> dict[Any, "Node"]:
        if isinstance(self.value, list):
            return dict(enumerate(self.value))
        return self.value if isinstance(self.value, dict) else {}

    def along(self, path: KeyPath) -> Iterator["Node"]:
        """The nodes below this one on `path`, as far as it exists."""
        node = self
        for step in path:
            entries: Any = node.value
            steps = range(len(entries)) if isinstance(entries, list) else node.children()
            if step not in steps:
                return
            node = entries[step]
            yield node

    def problem(self, path: KeyPath, message: str, suggestion: str) -> Problem:
        *_, nearest = self, *self.along(path)
        return problem_at(nearest.file, nearest.line, Fault(path, message, suggestion))


def overlap(first: KeyPath, second: KeyPath) -> bool:
    """Whether one path leads to the other. `*` is any step."""
    return all(one == other or "*" in (one, other) for one, other in zip(first, second, strict=False))


def any_covers(patterns: Iterable[KeyPath], path: KeyPath) -> bool:
    """Whether `path` is at or below one of `patterns`, in which `*` is any step."""
    return any(
        len(pattern) <= len(path) and all(step in ("*", at) for step, at in zip(pattern, path, strict=False))
        for pattern in patterns
    )


def split(dotted: str) -> KeyPath:
    return tuple(dotted.split("."))


def joined(path: KeyPath) -> str:
    return ".".join(map(str, path))


def dotted(path: KeyPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def problem_at(file: str, line: int | None, fault: Fault) -> Problem:
    return Problem(
        _printable(file),
        line,
        _printable(dotted(fault.path)),
        _printable(fault.message),
        _printable(fault.suggestion),
    )


def _printable(text: str) -> str:
    """Names can come from a tool's server, and problems are printed to terminals."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
