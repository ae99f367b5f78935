"""Usage counters for rate limits and budgets. A row counts until it expires."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import BigInteger, Column, Double, Table, Text, and_, bindparam, exists, func, or_, select

from checkrein.store.expiry import Expiry
from checkrein.store.runs import runs
from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

# The store cannot see a run in memory end, so its counters go once they have been idle for this long.
IDLE_COUNTER_SECONDS = 30 * 86400

counters = Table(
    "counters",
    metadata,
    Column("meter", Text, primary_key=True),
    Column("holder", Text, primary_key=True),
    Column("expires", Double, primary_key=True),
    Column("used", BigInteger, nullable=False),
    Column("run", Text),  # set if the holder is a run, or one of its turns
    Column("touched", Double, nullable=False),
)


class Counter(NamedTuple):
    meter: str
    holder: str
    expires: float
    run: str | None


_meter, _holder = counters.c.meter == bindparam("of_meter"), counters.c.holder == bindparam("of_holder")
_live, _sum = counters.c.expires > bindparam("now"), func.sum(counters.c.used)
_USED = Statement(select(_sum).where(_meter, _holder, _live))
_HOLDERS = Statement(
    select(counters.c.holder, _sum).where(_meter, _live).group_by(counters.c.holder).order_by(_sum.desc())
)
_ADD = Statement(
    counters.update()
    .where(_meter, _holder, counters.c.expires == bindparam("until"))
    .values(used=counters.c.used + bindparam("more"), touched=bindparam("now"))
)
_CREATE = Statement(counters.insert())
_CLEAR = Statement(counters.delete().where(_meter, _holder))
_abandoned = and_(
    counters.c.run.is_not(None),
    counters.c.touched < bindparam("now", type_=Double) - IDLE_COUNTER_SECONDS,
    ~exists().where(runs.c.id == counters.c.run, runs.c.ended.is_(None)),
)
EXPIRY = Expiry(counters, or_(~_live, _abandoned))


def lock(session: Session, wanted: Iterable[Counter]) -> None:
    """Lock all that a transaction will check or change at once, so that they are taken in one order."""
    session.lock(*(f"counter {counter.meter} {counter.holder}" for counter in wanted))


def used(session: Session, counter: Counter, now: float) -> int:
    return int(session.rows(_USED, of_meter=counter.meter, of_holder=counter.holder, now=now)[0][0] or 0)


def holders(session: Session, meter: str, now: float) -> list[tuple[str, int]]:
    """Each holder's usage of a meter, highest first."""
    return [(holder, int(total)) for holder, total in session.rows(_HOLDERS, of_meter=meter, now=now)]


def add(session: Session, counter: Counter, more: int, now: float) -> None:
    """Add to a counter, or refund with a negative `more`. A pruned row gets no refund."""
    lock(session, [counter])
    found = session.change(
        _ADD, of_meter=counter.meter, of_holder=counter.holder, until=counter.expires, more=more, now=now
    )
    if not found and more > 0:
        session.change(_CREATE, **counter._asdict(), used=more, touched=now)


def clear(session: Session, counter: Counter) -> None:
    session.change(_CLEAR, of_meter=counter.meter, of_holder=counter.holder)
