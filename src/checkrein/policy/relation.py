"""Sets of rows, indexed so that an unknown or ill-typed value finds the rows that it might match."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from checkrein.core.graph import Event
from checkrein.policy.values import SORTS, Unknown, cause, key_of

Columns = tuple[int, ...]
Sorts = tuple[str | None, ...]


@dataclass(slots=True)
class Row:
    """In a view, `first` has the id of the first event on each chain that gave this row."""

    values: tuple[Any, ...]
    earliest: int = 0
    first: dict[int, int] = field(default_factory=dict)


class Table:
    """The rows that have the same sorts, and are certain or in doubt for the same reason."""

    def __init__(self, sorts: Sorts, doubt: Unknown | None) -> None:
        self.sorts, self.doubt = sorts, doubt
        self.rows: dict[Hashable, Row] = {}
        self.indexes: dict[Columns, dict[Hashable, list[Row]]] = {}
        self._plain = "list" not in sorts and "object" not in sorts

    def key(self, values: Iterable[Any]) -> tuple[Hashable, ...]:
        return tuple(values if self._plain else map(key_of, values))

    def index(self, columns: Columns) -> dict[Hashable, list[Row]]:
        if columns not in self.indexes:
            self.indexes[columns] = {}
            for row in self.rows.values():
                self.file(row, columns)
        return self.indexes[columns]

    def file(self, row: Row, columns: Columns) -> None:
        key = self.key(map(row.values.__getitem__, columns))
        self.indexes[columns].setdefault(key, []).append(row)


class Relation:
    """Rows are only ever added. `indexed` lists the lookups to prepare for.

    In a `closed` relation, which the operator wrote, a column's different sorts are meant to differ.
    """

    def __init__(self, indexed: Iterable[Columns] = (), *, closed: bool = False) -> None:
        self._indexed, self._closed = indexed, closed
        self._tables: dict[tuple[Sorts, Unknown | None], Table] = {}
        self._routes: dict[Hashable, list[tuple[Table, Columns, dict[Hashable, list[Row]]]]] = {}

    def add(self, values: tuple[Any, ...], doubt: Unknown | None = None, event: Event | None = None) -> bool:
        """Whether the row is new."""
        sorts = tuple(map(SORTS.get, map(type, values)))
        if (table := self._tables.get((sorts, doubt))) is None:
            self._tables[sorts, doubt] = table = Table(sorts, doubt)
            self._routes.clear()
            for columns in self._indexed:
                table.index(columns)
        key = table.key(values)
        if is_new := (row := table.rows.get(key)) is None:
            table.rows[key] = row = Row(values, event.id if event else 0)
            for columns in table.indexes:
                table.file(row, columns)
        if row and event and event.id < row.first.get(event.chain, event.id + 1):
            row.first[event.chain] = event.id
            row.earliest = min(row.earliest, event.id)
        return is_new

    def find(
        self, columns: Columns, probe: Sequence[Any], mismatch: Unknown
    ) -> list[tuple[list[Row], Unknown | None]]:
        """The rows that have, or may have, `probe` in `columns`: in batches, each with its doubt."""
        shape = (columns, *map(type, probe))
        if (routes := self._routes.get(shape)) is None:
            self._routes[shape] = routes = self._route(columns, tuple(map(SORTS.get, map(type, probe))))
        found = []
        for table, usable, index in routes:
            if len(usable) == len(columns):
                if rows := index.get(table.key(probe)):
                    found.append((rows, table.doubt))
            elif rows := index.get(table.key(probe[place] for place in usable)):
                found.append((rows, cause(table.doubt or mismatch, *probe, *rows[0].values)))
        return found

    def _route(
        self, columns: Columns, sorts: Sorts
    ) -> list[tuple[Table, Columns, dict[Hashable, list[Row]]]]:
        """For each table, the places in the probe that can be compared with it, and the index on those."""
        tables, routes = list(self._tables.values()), []
        places = list(enumerate(zip(columns, sorts, strict=True)))
        for table in tables:
            if self._closed and any(
                sort
                and table.sorts[column] not in (sort, None)
                and any(t.sorts[column] == sort for t in tables)
                for _, (column, sort) in places
            ):
                continue
            usable = tuple(place for place, (column, sort) in places if sort and table.sorts[column] == sort)
            routes.append((table, usable, table.index(tuple(columns[place] for place in usable))))
        return routes
