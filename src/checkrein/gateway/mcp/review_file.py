"""The file that an operator reviews: one line for each of the servers' tools, the doubtful ones first."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

from checkrein.core.errors import UsageError
from checkrein.review.draft import dump_yaml
from checkrein.spec.reader import read_file

_HEADER = """\
# Written by `checkrein tools pin`. These manifests are guesses: correct them, then pin again.
# That keeps your keys, and the comments above and beside a tool. Delete a `?` comment once it is settled.
# To withhold a tool, add `enabled: false`. All results count as untrusted and private.
version: 1
"""
_BESIDE = re.compile(r"""(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|[^#]|(?<! )#)*+#(.*)""")
_SHOWN = re.compile(r"\S+: \{effect: .*\}|tools:|From .*\. To override a line, uncomment it\.")
_EFFECTS = {"destroy": 0, "spend": 1, "write": 2}


@dataclass(slots=True)
class Line:
    """One tool's keys. If they have another `source`, such as a pack, the file shows them as a comment."""

    name: str
    keys: dict[str, Any]
    above: list[str] = field(default_factory=list)
    beside: str = ""
    source: str = ""

    @property
    def doubt(self) -> str:
        return self.beside[1:].strip() if self.beside.startswith("?") else ""


def in_order(lines: Iterable[Line]) -> list[Line]:
    def rank(line: Line) -> tuple[str, bool, int, str]:
        return line.source, not line.doubt, _EFFECTS.get(line.keys.get("effect", ""), 3), line.name

    return sorted(lines, key=rank)


def review_text(lines: Iterable[Line], pins: str | None) -> str:
    """`pins` is the name of the file that it extends."""
    ordered = in_order(lines)
    body = [
        text for source, group in groupby(ordered, lambda line: line.source) for text in _group(source, group)
    ]
    opening = "tools:" if any(not line.source for line in ordered) else "# tools:"
    extends = dump_yaml({"extends": [pins]}) if pins else ""
    return _HEADER + extends + "".join(f"{text}\n" for text in ("", opening, *body))


def _group(source: str, lines: Iterable[Line]) -> Iterator[str]:
    if source:
        yield from ("", f"  # From {source}. To override a line, uncomment it.")
    for line in lines:
        yield from (f"  # {note}".rstrip() for note in line.above)
        entry = dump_yaml({line.name: line.keys}, flow=True).strip()[1:-1]
        yield f"  {'# ' if source else ''}{entry}" + (f"  # {line.beside}" if line.beside else "")


def read_review(path: Path, pins: str) -> dict[str, Line]:
    """The file is part of a spec that has loaded. A tool's keys may take several lines."""
    root, texts = read_file(str(path), []), path.read_text("utf-8-sig").split("\n")
    others = root.children().keys() - {"version", "tools"}
    if [node.plain() for node in root.along(("extends",))] == [[pins]]:
        others.remove("extends")
    if others:
        raise UsageError(f"{path} is rewritten by `tools pin`. Move `{min(others)}` to the spec first.")
    lines = {}
    for tools in root.along(("tools",)):
        for name, node in tools.children().items():
            row = (node.line or 1) - 1
            comments = takewhile(lambda text: text.startswith("#"), map(str.strip, reversed(texts[:row])))
            above = [note for text in comments if not _SHOWN.fullmatch(note := text[1:].strip())]
            beside = _BESIDE.match(texts[row])
            lines[str(name)] = Line(str(name), node.plain(), above[::-1], beside[1].strip() if beside else "")
    return lines
