"""The audit log's index: for each full block of records, its span of time and where each name occurs in it.

It is made after the records are, so an append does not pay for it. It is not authenticated, and only says
which records are worth reading.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple
from zlib import crc32

from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Table, bindparam, cast, select

from checkrein.store.record import short_run_id, time_of
from checkrein.store.schema import Statement, audit, metadata
from checkrein.store.session import Session

FIELDS = ("type", "verdict", "tool", "agent", "principal", "tenant", "run", "id", "approval")
BLOCK_RECORDS = 256  # so that an offset within a block is one byte
_LOCK = "audit index"

blocks = Table(
    "audit_blocks",
    metadata,
    Column("block", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("earliest", Double, nullable=False),
    Column("latest", Double, nullable=False),
)
# The block leads the key, so rows are added at one end and pruned at the other.
terms = Table(
    "audit_terms",
    metadata,
    Column("block", BigInteger, primary_key=True),
    Column("term", BigInteger, primary_key=True),  # a checksum of a field's name and value
    Column("offsets", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

_HAS_RECORD = Statement(select(audit.c.seq).where(audit.c.seq == bindparam("seq")))
_ADD_BLOCK = Statement(blocks.insert(), unless_present=True)
_ADD_TERM = Statement(terms.insert())
_CLEAR_TERMS = Statement(terms.delete().where(terms.c.block == bindparam("block")))
_DROP = [Statement(table.delete().where(table.c.block <= bindparam("block"))) for table in (blocks, terms)]


class BlockIndex(NamedTuple):
    block: int
    earliest: float
    latest: float
    offsets: Mapping[int, bytearray]


def block_of(seq: int) -> int:
    return (seq - 1) // BLOCK_RECORDS


def numbers_in(block: int) -> range:
    return range(block * BLOCK_RECORDS + 1, (block + 1) * BLOCK_RECORDS + 1)


def build(block: int, records: list[dict[str, Any]]) -> BlockIndex:
    """The index of a full block. Raises BrokenChain if a record has no time."""
    offsets = defaultdict[int, bytearray](bytearray)
    for name in FIELDS:
        by_value = defaultdict[str, bytearray](bytearray)
        for offset, record in enumerate(records):
            if isinstance(value := record.get(name), str):
                by_value[value].append(offset)
        for value, found in by_value.items():
            offsets[_term(name, value)] += found
    times = [time_of(record) for record in records]
    return BlockIndex(block, min(times), max(times), offsets)


def add(session: Session, index: BlockIndex) -> None:
    """Store a block's index, in a transaction, unless another process has indexed or pruned the block."""
    block = index.block
    session.lock(_LOCK)
    if not session.rows(_HAS_RECORD, seq=numbers_in(block)[0]):
        return
    if session.change(_ADD_BLOCK, block=block, earliest=index.earliest, latest=index.latest):
        session.change(_CLEAR_TERMS, block=block)
        rows = [{"block": block, "term": term, "offsets": bytes(at)} for term, at in index.offsets.items()]
        session.change_each(_ADD_TERM, rows)


def drop_through(session: Session, seq: int) -> None:
    """Forget each block that has a record numbered `seq` or lower, in the transaction that prunes them."""
    session.lock(_LOCK)
    for statement in _DROP:
        session.change(statement, block=block_of(seq))


def candidates(
    session: Session, among: range, fields: Mapping[str, str], since: float | None, until: float | None
) -> dict[int, list[int]]:
    """For each of these blocks that is indexed, the numbers of the records that may match, in order."""
    wanted = [_term(name, value) for name, value in fields.items() if name in FIELDS]
    rows = session.rows(
        _lookup(len(wanted)),
        first=among[0],
        last=among[-1],
        since=-math.inf if since is None else since,
        until=math.inf if until is None else until,
        **{f"term{place}": term for place, term in enumerate(wanted)},
    )
    found: dict[int, list[int]] = {}
    for block, in_time, *offsets in rows:
        found[block] = []
        if in_time and all(offsets):
            first, *others = sorted(offsets, key=len) or [range(BLOCK_RECORDS)]
            numbers = numbers_in(block)
            found[block] = [numbers[offset] for offset in sorted(set(first).intersection(*others))]
    return found


@cache
def _lookup(term_count: int) -> Statement:
    """Subqueries and not joins, so that each is one probe of the key whatever the planner's statistics say."""
    offsets = [
        select(cast(terms.c.offsets, LargeBinary))
        .where(terms.c.block == blocks.c.block, terms.c.term == bindparam(f"term{place}"))
        .scalar_subquery()
        for place in range(term_count)
    ]
    in_time = (blocks.c.latest >= bindparam("since")) & (blocks.c.earliest < bindparam("until"))
    among = blocks.c.block.between(bindparam("first"), bindparam("last"))
    return Statement(select(blocks.c.block, in_time, *offsets).where(among))


def _term(name: str, value: str) -> int:
    """A run is found by either form of its id, so both have one term."""
    while name == "run" and (short := short_run_id(value)) != value:
        value = short
    return crc32(f"{name}={value}".encode(errors="surrogatepass"))
