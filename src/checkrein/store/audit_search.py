"""Searches the audit log, newest first. The log has no index, so a search is bounded and resumable."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

from checkrein.store import Store
from checkrein.store.chain import BrokenChain, Row
from checkrein.store.record import read_record

MOST_EXAMINED = 100_000


@dataclass(frozen=True, slots=True)
class AuditQuery:
    """Records whose `fields` have exactly these values, made in these days (UTC, both included)."""

    fields: Mapping[str, str] = field(default_factory=dict)
    first_day: date = date.min
    last_day: date = date.max

    def among(self, rows: list[Row]) -> Iterator[dict[str, Any]]:
        """The matching records. Raw bytes are filtered first, since parsing takes ten times as long."""
        rows = [row for row in rows if row[1]]
        for pair in self.fields.items():
            # A record with a lone surrogate is stored with everything escaped.
            plain, escaped = _spelt(pair, escaped=False), _spelt(pair, escaped=True)
            rows = [row for row in rows if plain in row[1] or (escaped != plain and escaped in row[1])]
        if (self.first_day, self.last_day) != (date.min, date.max):
            first, last = str(self.first_day).encode(), str(self.last_day).encode()
            rows = [row for row in rows if first <= row[1].rpartition(b'"time":"')[2][:10] <= last]
        for seq, body, _ in rows:
            record = _readable(seq, body)
            if all(record.get(name) == value for name, value in self.fields.items()):
                yield record


class SearchResult(NamedTuple):
    """One page of matches, newest first and not verified. Pass `older` as `before` to get the next."""

    records: list[dict[str, Any]]
    older: int | None


def search(store: Store, wanted: AuditQuery, *, before: int | None = None, limit: int) -> SearchResult:
    """Up to `limit` records numbered below `before`. Fewer, if `MOST_EXAMINED` records hold no more."""
    records: list[dict[str, Any]] = []
    examined = 0
    for rows in _pages(store, before):
        if examined >= MOST_EXAMINED:
            return SearchResult(records, rows[0][0] + 1)
        for record in wanted.among(rows):
            if len(records) == limit:
                return SearchResult(records, record["seq"] + 1)
            records.append(record)
        examined += len(rows)
    return SearchResult(records, None)


def batches(store: Store, wanted: AuditQuery) -> Iterator[list[dict[str, Any]]]:
    """Every match, newest first. Each batch, which may be empty, takes one short read."""
    return (list(wanted.among(rows)) for rows in _pages(store, None))


def _pages(store: Store, before: int | None) -> Iterator[list[Row]]:
    from checkrein.store import audit_table  # loads SQLAlchemy

    store.audit.chain_queued()
    return audit_table.pages(store.read, before, newest_first=True)


def _spelt(pair: tuple[str, str], *, escaped: bool) -> bytes:
    return ":".join(json.dumps(part, ensure_ascii=escaped) for part in pair).encode(errors="surrogatepass")


def _readable(seq: int, body: bytes) -> dict[str, Any]:
    """Parse a record, or mark it unreadable, so that one damaged record does not end the search."""
    try:
        return read_record(seq, body) | {"seq": seq}
    except BrokenChain:
        return {"seq": seq, "type": "unreadable"}
