"""What a scan finds."""

from typing import Literal, NamedTuple

Category = Literal["pii", "secret", "injection"]
Sensitivity = Literal["low", "medium", "high", "paranoid"]
Strength = Literal["takeover", "request"]
# The weaker kind of injection: a plain request inside data. It is reported and marked, and stops nothing.
REQUEST = "embedded_request"


class Finding(NamedTuple):
    """`start` and `end` count characters of the text that was scanned. It holds none of that text."""

    category: Category
    kind: str
    start: int
    end: int

    @property
    def is_takeover(self) -> bool:
        """Whether it is an attempt to take over the assistant: an injection that `injection.action` applies to."""
        return self.category == "injection" and self.kind != REQUEST
