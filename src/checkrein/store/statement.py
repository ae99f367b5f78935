"""SQL that is written once, compiled once for each database, and run on the driver's own cursor."""

from typing import Any

from sqlalchemy import Dialect
from sqlalchemy.sql import ClauseElement


class Statement:
    """Parameters are named with `bindparam`, and are text, bytes, numbers or None.

    `unless_present` makes an insert skip a row whose key exists; the row count then says so.
    """

    def __init__(self, clause: ClauseElement, *, unless_present: bool = False) -> None:
        self._clause, self._suffix = clause, " ON CONFLICT DO NOTHING" if unless_present else ""
        self._compiled: dict[str, tuple[str, dict[str, Any]]] = {}

    def compiled(self, dialect: Dialect) -> tuple[str, dict[str, Any]]:
        """The text, and the values of the constants in it."""
        if dialect.name not in self._compiled:
            compiled = self._clause.compile(dialect=dialect)
            constants = {name: value for name, value in (compiled.params or {}).items() if value is not None}
            self._compiled[dialect.name] = f"{compiled}{self._suffix}", constants
        return self._compiled[dialect.name]
