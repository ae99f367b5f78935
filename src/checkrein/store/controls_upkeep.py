"""Removes the counters, idempotency keys and stored results that are no longer needed."""

from sqlalchemy import and_, bindparam, exists, null, or_

from checkrein.store.counters import counters
from checkrein.store.idempotency import idempotency_keys as keys
from checkrein.store.runs import runs
from checkrein.store.session import Session
from checkrein.store.statement import Statement

# The store cannot see a run in memory end, so its counters go once they have been still for this long.
IDLE_COUNTER_SECONDS = 30 * 86400

_abandoned = and_(
    counters.c.run.is_not(None),
    counters.c.touched < bindparam("idle_since"),
    ~exists().where(runs.c.id == counters.c.run, runs.c.ended.is_(None)),
)
_PRUNE_COUNTERS = Statement(counters.delete().where(or_(counters.c.expires <= bindparam("now"), _abandoned)))
_PRUNE_KEYS = Statement(keys.delete().where(keys.c.state == "done", keys.c.until <= bindparam("now")))
_ERASE_RESULTS = Statement(keys.update().where(keys.c.run == bindparam("of_run")).values(result=null()))


def prune(session: Session, now: float) -> int:
    """The number of rows removed. An uncertain key stays until a person lets its call run again."""
    removed = session.change(_PRUNE_COUNTERS, now=now, idle_since=now - IDLE_COUNTER_SECONDS)
    return removed + session.change(_PRUNE_KEYS, now=now)


def erase_run(session: Session, run: str) -> None:
    """Drop the results that a run stored. Its keys stay used, and what it spent stays spent."""
    session.change(_ERASE_RESULTS, of_run=run)
