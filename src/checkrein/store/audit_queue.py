"""Audit records that are committed, and not yet in the chain.

A chain has one end, so writers on a server would take turns at it. They add to this table instead, side by
side, and any process moves its rows to the chain in batches. Each row has a MAC of its own meanwhile.
"""

import hmac
import secrets

from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Table, bindparam, func, select

from checkrein.store import audit_table
from checkrein.store.chain import next_link
from checkrein.store.schema import Statement, audit, metadata
from checkrein.store.session import Session

queue = Table(
    "audit_queue",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("body", LargeBinary, nullable=False),
    Column("mac", LargeBinary, nullable=False),
)

_chain_end = select(func.coalesce(func.max(audit.c.seq), 0)).scalar_subquery()
_lock = func.pg_advisory_xact_lock(func.hashtextextended(bindparam("lock"), 0))  # as `Session.lock` takes it
_ADD = Statement(
    queue.insert().values(body=bindparam("record"), mac=bindparam("proof")).returning(_chain_end, _lock)
)
_oldest = select(queue.c.id).order_by(queue.c.id)
_FIRST = Statement(_oldest.limit(1))
_TAKE = Statement(
    queue.delete()
    .where(queue.c.id.in_(_oldest.limit(audit_table.PAGE_ROWS).correlate(None)))
    .returning(queue)
)
_HOLDS = Statement(select(queue.c.id).where(queue.c.body == bindparam("record")))
_NUMBER = Statement(
    select(audit.c.seq)
    .where(audit.c.seq > bindparam("after"), audit.c.body == bindparam("record"))
    .order_by(audit.c.seq)
    .limit(1)
)
_ADD_PROBE = Statement(queue.insert())
_DROP_PROBE = Statement(queue.delete().where(queue.c.id == bindparam("probe")))


def add(session: Session, body: bytes) -> int:
    """Add a record, in a transaction. Returns a number that its place in the chain will come after."""
    proof = session.keys.audit_queue(body)
    return int(session.rows(_ADD, record=body, proof=proof, lock=_lock_name(proof))[0][0])


def is_empty(session: Session) -> bool:
    return not session.rows(_FIRST)


def chain_page(session: Session) -> bool:
    """Move the oldest rows to the chain, in a transaction, and say whether more may be left."""
    session.lock(audit_table.LOCK)
    taken, link, rows = sorted(session.rows(_TAKE)), audit_table.stored_head(session), []
    for _, body, mac in taken:
        link = next_link(session.keys.audit_chain, link, body)
        if not hmac.compare_digest(mac, session.keys.audit_queue(body)):
            link = link[0], bytes(len(link[1]))  # kept as evidence: the chain is broken at this record
        rows.append((link[0], body, link[1]))
    audit_table.insert(session, rows)
    return len(taken) == audit_table.PAGE_ROWS


def number_of(session: Session, body: bytes, after: int) -> int | None:
    """A record's place in the chain; None if it is not there."""
    return next((seq for (seq,) in session.rows(_NUMBER, record=body, after=after)), None)


def was_committed(session: Session, body: bytes, after: int) -> bool:
    """In a transaction. It waits for a commit that the server is still carrying out."""
    session.lock(_lock_name(session.keys.audit_queue(body)))
    # The queue first, since a row may move meanwhile.
    return bool(session.rows(_HOLDS, record=body)) or number_of(session, body, after) is not None


def try_writing(session: Session) -> None:
    """Fail if a record could not be added, and leave nothing. Only a real write needs the disk and the standby."""
    probe = -1 - secrets.randbits(62)
    session.change(_ADD_PROBE, id=probe, body=b"", mac=b"")
    session.change(_DROP_PROBE, probe=probe)


def _lock_name(proof: bytes) -> str:
    return f"record {proof[:8].hex()}"
