"""Which arguments of a tool look like targets, by their names and by the shapes of their values."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from checkrein.parse.tool_names import words_of

_SHAPES = {
    "email": re.compile(r"[\w.+'-]+@[\w-]+(\.[\w-]+)+"),
    "url": re.compile(r"(https?://|www\.)\S+"),
    "iban": re.compile(r"[A-Z]{2}\d{2}( ?[A-Z\d]){11,30}"),
    "phone": re.compile(r"\+\d[\d ()-]{6,20}"),
}
_FORMATS = {"email": "email", "uri": "url"}
_NAMES = {
    "email": "email cc bcc",
    "url": "url uri link webhook endpoint website",
    "iban": "iban",
    "phone": "phone",
    "path": "path file filename filepath dir directory folder",
    "command": "command cmd",
    "literal": "password sql script",
    "user": "user username member assignee owner",
    "recipient": "to recipient receiver participant attendee invitee payee destination target",
    "account": "account",
    "channel": "channel",
    "repository": "repo repository",
    "host": "host hostname domain",
    "file_id": "attachment",
}
_KINDS = {word: kind for kind, words in _NAMES.items() for word in words.split()}
_FILLER = {"address", "addresses", "name", "names", "number", "numbers", "list"}
_PROSE = {"body", "comment", "content", "description", "message", "note", "query", "subject", "text", "title"}
_ACTING = {"action", "body", "cmd", "code", "command", "method", "operation", "script", "sql", "statement"}
_AMOUNTS = ("amount", "total", "price", "cost")


@dataclass(slots=True)
class Arguments:
    """The arguments seen for one tool, each with the shapes of its values. No value is kept."""

    shapes: dict[tuple[str, ...], Counter[str]] = field(default_factory=dict)

    def add_schema(self, schema: dict[str, Any]) -> None:
        for name, member in _properties(schema).items():
            inner = member.get("items", member) if isinstance(member, dict) else None
            shapes = self.shapes.setdefault((name,), Counter())
            if isinstance(inner, dict):
                shapes.update(kind for form, kind in _FORMATS.items() if inner.get("format") == form)
                if inner.get("type") == "boolean":
                    shapes["flag"] += 1
                for key in filter(_is_field, _properties(inner)):
                    self.shapes.setdefault((name, key), Counter())

    def add_call(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            self._add((name,), value)
            for record in _each(value):
                for key in filter(_is_field, record if isinstance(record, dict) else ()):
                    self._add((name, key), record[key])

    def keep_only(self, schema: dict[str, Any]) -> None:
        """Forget the arguments that a model made up."""
        if known := _properties(schema):
            self.shapes = {path: shapes for path, shapes in self.shapes.items() if path[0] in known}

    def can_act(self) -> bool:
        """Whether an argument could turn a tool that is named like a read into something else."""
        return any(path[0].lower() in _ACTING for path in self.shapes)

    def targets(self) -> dict[str, str]:
        """An argument that only ever holds records is represented by their fields."""
        records = {path[:1] for path in self.shapes if len(path) > 1}
        return {
            ".".join(path): kind
            for path, shapes in self.shapes.items()
            if (shapes or path not in records) and (kind := _kind(path[-1], shapes))
        }

    def amount(self) -> str | None:
        names = [path[0] for path in self.shapes if len(path) == 1]
        return next((name for word in _AMOUNTS for name in names if word in words_of(name)), None)

    def _add(self, path: tuple[str, ...], value: object) -> None:
        self.shapes.setdefault(path, Counter()).update(filter(None, map(_shape, _each(value))))


def _properties(schema: dict[str, Any]) -> dict[str, Any]:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def _each(value: object) -> Iterator[Any]:
    return iter(value if isinstance(value, list) else [value])


def _is_field(key: str) -> bool:
    """The keys of a nested object can be data, so only those that read as a target's name are kept."""
    return key.isascii() and key.isidentifier() and _kind(key, Counter()) is not None


def _shape(value: object) -> str | None:
    if isinstance(value, bool):
        return "flag"
    if value in (None, "") or isinstance(value, dict):
        return None
    return next((kind for kind, pattern in _SHAPES.items() if pattern.fullmatch(str(value)[:2048])), "other")


def _kind(name: str, shapes: Counter[str]) -> str | None:
    words = [word for word in words_of(name) if word not in _FILLER]
    last = words[-1] if words else ""
    singular = last.removesuffix("s")
    if set(shapes) == {"flag"} or singular in _PROSE:
        return None
    if singular == "id":
        return f"{words[-2]}_id" if len(words) > 1 and words[-2].isascii() else "record_id"
    return next((kind for kind in _SHAPES if 2 * shapes[kind] > shapes.total()), _KINDS.get(singular))
