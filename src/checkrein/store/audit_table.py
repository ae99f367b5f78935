"""The audit log's SQL."""

from typing import TYPE_CHECKING

from sqlalchemy import LargeBinary, bindparam, cast, select

from checkrein.store.chain import START, Link, Row, next_link
from checkrein.store.schema import audit
from checkrein.store.statement import Statement

if TYPE_CHECKING:
    from checkrein.store.session import Session

PAGE_ROWS = 1000

# SQLite lets an edit leave a value of any type in a column.
_rows = select(audit.c.seq, cast(audit.c.body, LargeBinary), cast(audit.c.mac, LargeBinary))
_INSERT = Statement(audit.insert(), unless_present=True)
_HEAD = Statement(_rows.order_by(audit.c.seq.desc()).limit(1))
_AFTER = Statement(_rows.where(audit.c.seq > bindparam("seq")).order_by(audit.c.seq).limit(PAGE_ROWS))
_BEFORE = Statement(_rows.where(audit.c.seq < bindparam("seq")).order_by(audit.c.seq.desc()).limit(PAGE_ROWS))


class AuditTable:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._head: Link | None = None

    def append(self, body: bytes) -> None:
        # If another process took the next number, the primary key says so, and keeps the chain single.
        if self._head is None or not self._insert_after(self._head, body):
            self._session.transaction(lambda _: self._insert_last(body))

    def forget_head(self) -> None:
        self._head = None

    def page(self, beyond: int | None, *, newest_first: bool) -> list[Row]:
        if beyond is None:
            beyond = 2**63 - 1 if newest_first else -(2**63)
        return self._session.rows(_BEFORE if newest_first else _AFTER, seq=beyond)

    def _insert_last(self, body: bytes) -> None:
        inserted = False
        while not inserted:  # on PostgreSQL, a lone append takes no lock and may get in between
            head = next(((seq, mac) for seq, _, mac in self._session.rows(_HEAD)), START)
            inserted = self._insert_after(head, body)

    def _insert_after(self, head: Link, body: bytes) -> bool:
        seq, mac = link = next_link(self._session.keys.audit_chain, head, body)
        if inserted := self._session.change(_INSERT, seq=seq, body=body, mac=mac) == 1:
            self._head = link
        return inserted
