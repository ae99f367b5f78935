"""The audit log's SQL."""

from typing import TYPE_CHECKING

from sqlalchemy import LargeBinary, bindparam, cast, exists, select

from checkrein.store.chain import START, BrokenChain, Link, Row, follow, next_link
from checkrein.store.checkpoint import Mark, public_key, read_signed, sign
from checkrein.store.record import now, read_record, time_of
from checkrein.store.schema import audit, properties
from checkrein.store.statement import Statement

if TYPE_CHECKING:
    from checkrein.store.session import Session

PAGE_ROWS = 1000

# SQLite lets an edit leave a value of any type in a column.
_rows = select(audit.c.seq, cast(audit.c.body, LargeBinary), cast(audit.c.mac, LargeBinary))
_HEAD = Statement(_rows.order_by(audit.c.seq.desc()).limit(1))
_AFTER = Statement(_rows.where(audit.c.seq > bindparam("seq")).order_by(audit.c.seq).limit(PAGE_ROWS))
_BEFORE = Statement(_rows.where(audit.c.seq < bindparam("seq")).order_by(audit.c.seq.desc()).limit(PAGE_ROWS))
_INSERT = Statement(audit.insert())
# A remembered head may be stale. Then either the next number is taken, or the head itself is gone: pruning
# frees the number too.
_INSERT_IF_NEXT = Statement(
    audit.insert().from_select(
        list(audit.c),
        select(*(bindparam(column.name, type_=column.type) for column in audit.c)).where(
            exists().where(audit.c.seq == bindparam("head_seq"), audit.c.mac == bindparam("head_mac"))
        ),
    ),
    unless_present=True,
)
_DELETE_THROUGH = Statement(audit.delete().where(audit.c.seq <= bindparam("seq")))

_ANCHOR_NAME = "audit_anchor"
_ANCHOR = Statement(select(properties.c.value).where(properties.c.name == _ANCHOR_NAME))
_DROP_ANCHOR = Statement(properties.delete().where(properties.c.name == _ANCHOR_NAME))
_ADD_ANCHOR = Statement(properties.insert())


class AuditTable:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._head: Link | None = None

    def append(self, body: bytes) -> int:
        """Returns the record's number."""
        if not (self._session.writes_alone and self._insert_if_next(body)):
            self._session.transaction(lambda _: self._insert_last(body))
        return self._head[0] if self._head else 0

    def forget_head(self) -> None:
        self._head = None

    def page(self, beyond: int | None, *, newest_first: bool) -> list[Row]:
        if beyond is None:
            beyond = 2**63 - 1 if newest_first else -(2**63)
        return self._session.rows(_BEFORE if newest_first else _AFTER, seq=beyond)

    def anchor(self) -> Mark | None:
        """The last record that was pruned."""
        for (text,) in self._session.rows(_ANCHOR):
            if anchor := read_signed("anchor", text, public_key(self._session.keys.audit_signing)):
                return anchor
            raise BrokenChain(1, "the anchor that stands for the pruned records was edited or forged")
        return None

    def prune_page(self, before: float) -> int:
        """In a transaction. What goes is verified first, or the new anchor would hide a change to it."""
        session, anchor = self._session, self.anchor()
        rows, old = self.page(None, newest_first=False), []
        for seq, body, mac in follow(session.keys.audit_chain, anchor.link if anchor else START, rows):
            if not time_of(read_record(seq, body)) < before:
                break
            old.append((seq, mac.hex()))
        if old:
            mark = Mark(anchor.log if anchor else old[0][1], *old[-1], now())
            session.change(_DELETE_THROUGH, seq=mark.seq)
            session.change(_DROP_ANCHOR)
            session.change(
                _ADD_ANCHOR, name=_ANCHOR_NAME, value=sign("anchor", mark, session.keys.audit_signing)
            )
        return len(old)

    def _insert_if_next(self, body: bytes) -> bool:
        if (head := self._head) is None:
            return False
        seq, mac = link = next_link(self._session.keys.audit_chain, head, body)
        added = self._session.change(
            _INSERT_IF_NEXT, seq=seq, body=body, mac=mac, head_seq=head[0], head_mac=head[1]
        )
        self._head = link if added else None
        return bool(added)

    def _insert_last(self, body: bytes) -> None:
        if self._insert_if_next(body):
            return
        seq, mac = link = next_link(self._session.keys.audit_chain, self._stored_head(), body)
        self._session.change(_INSERT, seq=seq, body=body, mac=mac)
        self._head = link

    def _stored_head(self) -> Link:
        for seq, _, mac in self._session.rows(_HEAD):
            return seq, mac
        return anchor.link if (anchor := self.anchor()) else START
