"""Finds and deletes a table's expired rows in steps whose length does not grow with the table."""

import math
from typing import Any

from sqlalchemy import ColumnElement, Table, Text, bindparam, select, tuple_

from checkrein.store.schema import Statement
from checkrein.store.session import Session

PAGE_ROWS = 1000

Key = dict[str, Any]


class Expiry:
    """`expired` may use the parameter `now`. One transaction deletes up to `batch_rows`."""

    def __init__(self, table: Table, expired: ColumnElement[bool], *, batch_rows: int = 200) -> None:
        key = {f"key_{column.name}": column for column in table.primary_key}
        self.batch_rows = batch_rows
        self.start: Key = {name: "" if isinstance(key[name].type, Text) else -math.inf for name in key}
        after = tuple_(*key.values()) > tuple_(*map(bindparam, key))
        rows = select(expired.label("expired"), *key.values()).where(after)
        self._page = Statement(rows.order_by(*key.values()).limit(PAGE_ROWS))
        self._delete = Statement(
            table.delete().where(expired, *(key[name] == bindparam(name) for name in key))
        )

    def page(self, session: Session, after: Key, now: float) -> tuple[list[Key], Key | None]:
        """The expired among the next rows, and where the following page starts, if there may be one."""
        rows = session.rows(self._page, now=now, **after)
        keys = [dict(zip(after, row[1:], strict=True)) for row in rows]
        expired = [key for key, row in zip(keys, rows, strict=True) if row[0]]
        return expired, keys[-1] if len(keys) == PAGE_ROWS else None

    def delete(self, session: Session, keys: list[Key], now: float) -> int:
        """Delete those that a call has not renewed since they were found, and return how many."""
        return session.change_each(self._delete, [key | {"now": now} for key in keys])
