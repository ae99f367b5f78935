"""A question for the operator, and what each answer changes in the spec."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

Changes = dict[tuple[str, ...], Any]  # the new value at each path


@dataclass(frozen=True, slots=True)
class Proposal:
    """`id` names it in saved answers. `note` goes into the spec as a comment, so it holds nothing from the log.

    `removes` counts the stopped calls of which it settles an objection. One that `protects` settles none.
    """

    id: str
    question: str
    note: str
    if_yes: Changes = field(default_factory=dict)
    if_no: Changes = field(default_factory=dict)
    removes: int = 0
    protects: bool = False

    @property
    def changes(self) -> Changes:
        return self.if_yes or self.if_no


def listed(names: Iterable[str]) -> str:
    """As in "`a`, `b` and `c`"."""
    *others, last = (f"`{name}`" for name in dict.fromkeys(names))
    return f"{', '.join(others)} and {last}" if others else last


def place(tool: str, path: str) -> str:
    return tool if path == "." else f"{tool}.{path}"
