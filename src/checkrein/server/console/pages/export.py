"""Audit records as rows of text, and as CSV in which no cell is a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from checkrein.core.values import select
from checkrein.parse.text import visible
from checkrein.store.record import switch_target

COLUMNS = (
    *("seq", "time", "type", "result", "enforced", "tool", "reasons", "agent", "principal", "tenant"),
    *("run", "id", "approval", "by", "error", "spec", "policy", "target"),
)

# Also after a separator, since a spreadsheet set to another one would start a cell there.
_FORMULA = re.compile('(?:^|(?<=[,;]))(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def row_of(record: Mapping[str, Any]) -> dict[str, str]:
    """Records are listed unverified, so no field is assumed to be there or to have its type."""
    fields = {
        **record,
        "result": record.get("verdict") or record.get("answer") or record.get("outcome"),
        "reasons": " ".join(dict.fromkeys(map(str, select(record, "reasons.code")))),
        "by": record.get("by") or record.get("approver"),
        "target": switch_target(record),
    }
    return {column: _text(fields.get(column)) for column in COLUMNS}


def as_csv(batches: Iterable[Iterable[Mapping[str, Any]]]) -> Iterator[str]:
    yield "\ufeff" + _lines([COLUMNS])  # without the mark, Excel does not read UTF-8
    for records in batches:
        yield _lines(map(_inert, row_of(record).values()) for record in records)


def _text(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _inert(cell: str) -> str:
    return _FORMULA.sub("'", cell if cell.isascii() and cell.isprintable() else visible(cell))


def _lines(rows: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()
