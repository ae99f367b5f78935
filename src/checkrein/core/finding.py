"""What a scan finds."""

from typing import Literal, NamedTuple

Category = Literal["pii", "secret", "injection"]
Sensitivity = Literal["low", "medium", "high", "paranoid"]


class Finding(NamedTuple):
    """`start` and `end` count characters of the text that was scanned. It holds none of that text."""

    category: Category
    kind: str
    start: int
    end: int
