"""Changes a YAML file's values in its text, so that the rest keeps its order, its style and its comments."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from checkrein.core.errors import SpecError, UsageError
from checkrein.review.draft import dump_yaml
from checkrein.spec.reader import read_bytes

_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")
_MOST_EDITS = 10_000


@dataclass(slots=True)
class _Span:
    """Where a value stands. A mapping has `entries`, each a key and its value, and a list has `items`."""

    start: int
    end: int
    is_flow: bool = False
    entries: "dict[str, tuple[_Span, _Span]] | None" = None
    items: "list[_Span]" = field(default_factory=list)


def values_of(text: str, file: str) -> dict[str, Any]:
    plain: dict[str, Any] = read_bytes(file, text.encode(), []).plain()
    return plain


def rewritten(text: str, wanted: dict[str, Any], note: str, file: str) -> str:
    """`text` with the values of `wanted`, and `note` as a comment above each change."""
    mark, text = "\ufeff" * text.startswith("\ufeff"), text.removeprefix("\ufeff")
    ending = "\r\n" if "\r\n" in text else "\n"
    text += "" if text.endswith("\n") else ending
    try:
        # An edit to an anchored value also changes its aliases, which the next rounds put right.
        for _ in range(_MOST_EDITS):
            if (values := values_of(text, file)) == wanted:
                return mark + text
            events = yaml.parse(text, yaml.BaseLoader)
            root = _span(next(event for event in events if isinstance(event, yaml.NodeEvent)), events)
            start, end, new = _Editor(text, note).edit(None, root, values, wanted)
            text = text[:start] + new.replace("\n", ending) + text[end:]
    except (SpecError, yaml.YAMLError):
        pass
    raise UsageError(f"{file} is laid out in a way that cannot be edited safely. Make the change by hand.")


def _span(event: Any, events: Iterator[Any]) -> _Span:
    span = _Span(event.start_mark.index, event.end_mark.index, bool(getattr(event, "flow_style", False)))
    if not isinstance(event, yaml.CollectionStartEvent):
        return span
    span.entries = {} if isinstance(event, yaml.MappingStartEvent) else None
    for inner in events:
        if issubclass(type(inner), yaml.CollectionEndEvent):
            span.end = inner.end_mark.index if span.is_flow else span.end
            break
        last = _span(inner, events)
        if span.entries is None:
            span.items.append(last)
        else:
            span.entries[inner.value] = last, (last := _span(next(events), events))
        span.end = last.end
    return span


@dataclass(slots=True)
class _Editor:
    """Each method gives a stretch of the text, and what to put in its place."""

    text: str
    note: str

    def edit(self, key: _Span | None, span: _Span, old: Any, new: Any) -> tuple[int, int, str]:
        if span.entries is not None and isinstance(new, dict) and new:
            for name, value in new.items():
                if name not in span.entries and (name not in old or old[name] != value):
                    return self._add(span, [*span.entries.values()], {name: value})
                if old[name] != value:
                    return self.edit(*span.entries[name], old[name], value)
            gone = span.entries.get(next(name for name in old if name not in new))
            if gone and not span.is_flow:
                start, end = self._line_start(gone[0].start), self._line_end(gone[1].end)
                return start, end, self._comments(start, end, gone[0].start - start)
        elif span.items and isinstance(new, list) and new[: len(old)] == old:
            return self._add(span, [(item, item) for item in span.items], [new[len(old)]])
        if key is None:
            raise yaml.YAMLError
        return self._replace(key, span, new)

    def _add(self, span: _Span, members: list[tuple[_Span, _Span]], new: Any) -> tuple[int, int, str]:
        if span.is_flow:
            at = members[-1][1].end if members else span.end - 1
            return at, at, ", " * bool(members) + dump_yaml(new, flow=True).strip()[1:-1]
        first = members[0][0].start
        lead = self.text[self._line_start(first) : first]
        if isinstance(new, list):
            lines, indent = f"- {dump_yaml(new, flow=True).strip()[1:-1]}\n", len(lead) - len(lead.lstrip())
        else:
            lines, indent = dump_yaml(new), len(lead)
        at = self._line_end(span.end)
        return at, at, "\n" * (not indent) + textwrap.indent(f"# {self.note}\n{lines}", " " * indent)

    def _replace(self, key: _Span, span: _Span, new: Any) -> tuple[int, int, str]:
        value = f": {dump_yaml([new], flow=True).strip()[1:-1]}" + "\n" * (self.text[span.end - 1] == "\n")
        start = self._line_start(key.start)
        if (lead := self.text[start : key.start]).strip():
            return key.end, span.end, value
        above = f"{self._comments(key.end, span.end, len(lead))}{lead}# {self.note}\n"
        return start, span.end, above + self.text[start : key.end] + value

    def _comments(self, start: int, end: int, indent: int) -> str:
        return "".join(f"{' ' * indent}{found}\n" for found in _COMMENT.findall(self.text, start, end))

    def _line_start(self, index: int) -> int:
        return self.text.rfind("\n", 0, index) + 1

    def _line_end(self, index: int) -> int:
        return self.text.index("\n", index - 1) + 1
