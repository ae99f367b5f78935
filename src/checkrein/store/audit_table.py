"""The audit log's SQL."""

from collections.abc import Callable, Iterator
from functools import partial

from sqlalchemy import LargeBinary, bindparam, cast, exists, func, select

from checkrein.store import audit_index
from checkrein.store.chain import (
    START,
    BrokenChain,
    ChainPosition,
    Link,
    Row,
    follow,
    next_link,
    public_key,
    read_signed,
    sign,
)
from checkrein.store.record import read_record, time_of, time_text
from checkrein.store.schema import Statement, audit, properties
from checkrein.store.session import Session

PAGE_ROWS = 1000
LOCK = "audit chain"

# SQLite lets an edit leave a value of any type in a column.
_rows = select(audit.c.seq, cast(audit.c.body, LargeBinary), cast(audit.c.mac, LargeBinary))
_HEAD = Statement(_rows.order_by(audit.c.seq.desc()).limit(1))
_AFTER = Statement(_rows.where(audit.c.seq > bindparam("seq")).order_by(audit.c.seq).limit(PAGE_ROWS))
_between = audit.c.seq.between(bindparam("first"), bindparam("last"))
_BODIES = Statement(
    select(audit.c.seq, cast(audit.c.body, LargeBinary)).where(_between).order_by(audit.c.seq)
)
_EXTENT = Statement(
    select(*(select(end(audit.c.seq)).where(_between).scalar_subquery() for end in (func.min, func.max)))
)
_INSERT = Statement(audit.insert())
# A remembered head may be stale. Then either the next number is taken, or the head itself is gone: pruning
# and a rollback free the number too.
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


def append(session: Session, body: bytes, head: Link | None) -> Link:
    """Add a record where one writer works at a time, and return the new head.

    `head` is the last one known, which saves a read if it is current.
    """
    return _insert_if_next(session, body, head) or session.transaction(lambda _: _insert_last(session, body))


def insert(session: Session, rows: list[Row]) -> None:
    session.change_each(_INSERT, [{"seq": seq, "body": body, "mac": mac} for seq, body, mac in rows])


def pages(read: Callable[..., list[Row]]) -> Iterator[list[Row]]:
    """Every row, oldest first. `read` lends a session for one page at a time, so no writer is held up."""
    beyond = None
    while rows := read(partial(page, beyond=beyond)):
        yield rows
        beyond = rows[-1][0]


def page(session: Session, beyond: int | None) -> list[Row]:
    return session.rows(_AFTER, seq=-(2**63) if beyond is None else beyond)


def extent(session: Session, among: range) -> range:
    """From the lowest to the highest of these numbers that a record has."""
    [(first, last)] = session.rows(_EXTENT, first=among[0], last=among[-1])
    return range(0) if first is None else range(first, last + 1)


def bodies(session: Session, first: int, last: int) -> list[tuple[int, bytes]]:
    return session.rows(_BODIES, first=first, last=last)


def read_anchor(session: Session) -> ChainPosition | None:
    """The last record that was pruned."""
    for (text,) in session.rows(_ANCHOR):
        if anchor := read_signed("anchor", text, public_key(session.keys.audit_signing)):
            return anchor
        raise BrokenChain(1, "the anchor that stands for the pruned records was edited or forged")
    return None


def write_anchor(session: Session, mark: ChainPosition) -> None:
    session.change(_DROP_ANCHOR)
    session.change(_ADD_ANCHOR, name=_ANCHOR_NAME, value=sign("anchor", mark, session.keys.audit_signing))


def prune_page(session: Session, before: float) -> int:
    """Delete a page of old records, in a transaction. They are verified first, or the anchor would hide an edit."""
    session.lock(LOCK)
    anchor = read_anchor(session)
    rows, old = page(session, None), []
    for seq, body, mac in follow(session.keys.chain, anchor.link if anchor else START, rows):
        if not time_of(read_record(seq, body)) < before:
            break
        old.append((seq, mac.hex()))
    if old:
        mark = ChainPosition(anchor.log if anchor else old[0][1], *old[-1], time_text(session.now()))
        session.change(_DELETE_THROUGH, seq=mark.seq)
        audit_index.drop_through(session, mark.seq)
        write_anchor(session, mark)
    return len(old)


def _insert_if_next(session: Session, body: bytes, head: Link | None) -> Link | None:
    if head is None:
        return None
    seq, mac = link = next_link(session.keys.audit_chain, head, body)
    added = session.change(_INSERT_IF_NEXT, seq=seq, body=body, mac=mac, head_seq=head[0], head_mac=head[1])
    return link if added else None


def _insert_last(session: Session, body: bytes) -> Link:
    seq, mac = link = next_link(session.keys.audit_chain, stored_head(session), body)
    session.change(_INSERT, seq=seq, body=body, mac=mac)
    return link


def stored_head(session: Session) -> Link:
    for seq, _, mac in session.rows(_HEAD):
        return seq, mac
    return anchor.link if (anchor := read_anchor(session)) else START
