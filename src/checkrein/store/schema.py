"""What every table's module builds on: the shared metadata, and statements that are compiled once.

Each module declares its own tables, as of the newest migration.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sqlalchemy import BigInteger, Column, Dialect, Integer, LargeBinary, MetaData, Table, Text
from sqlalchemy.sql import ClauseElement

from checkrein.core.errors import UsageError

# Oldest first. Read from the files' names, so that opening an up-to-date store need not load Alembic.
REVISIONS = sorted(
    path.name[:4] for path in Path(__file__).with_name("migrations").glob("versions/[0-9]*.py")
)

metadata = MetaData()

properties = Table(
    "properties",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    # In SQLite only INTEGER makes the key the row id, which saves writing an index on each append.
    Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("body", LargeBinary, nullable=False),
    Column("mac", LargeBinary, nullable=False),
)

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def check_text(values: Mapping[str, Any]) -> None:
    """Reject text that SQLite or PostgreSQL cannot store, so that both behave alike."""
    for name, value in values.items():
        if isinstance(value, str) and not value.isprintable() and _UNSTORABLE.search(value):
            raise UsageError(f"The store cannot hold `{name}`: it has a NUL character or a lone surrogate.")


class Statement:
    """SQL that is compiled once for each database, and run on the driver's own cursor.

    Parameters are named with `bindparam`, and are text, bytes, numbers or None.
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
