"""The originals of flagged text, encrypted, for an operator to look at until they expire."""

import secrets
from typing import NamedTuple

from sqlalchemy import Column, Double, Index, LargeBinary, Table, Text, bindparam, select

from checkrein.core.errors import UsageError
from checkrein.store import Store
from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

# An item can be as large as a result, and on SQLite no call is admitted while a batch is deleted.
PRUNE_ROWS = 16

quarantine = Table(
    "quarantine",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run", Text, nullable=False),
    Column("tenant", Text),
    Column("tool", Text),
    Column("created", Double, nullable=False),
    Column("expires", Double, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
    Index("quarantine_by_run", "run"),
    Index("quarantine_by_expiry", "expires"),
)


class QuarantinedItem(NamedTuple):
    id: str
    run: str
    tenant: str | None
    tool: str | None
    created: float
    expires: float

    @property
    def place(self) -> str:
        """The associated data for encryption. It holds the expiry, so a row cannot be edited to last longer."""
        return f"quarantine/{self.id}/{int(self.expires)}/{self.run}"


_item = quarantine.c
_this, _live = _item.id == bindparam("id"), _item.expires > bindparam("now")
_items = select(*(_item[name] for name in QuarantinedItem._fields))
_ADD = Statement(quarantine.insert())
_LIST = Statement(_items.where(_live).order_by(_item.created, _item.id))
_FIND = Statement(_items.where(_this))
_READ = Statement(_items.add_columns(_item.sealed).where(_this, _live))
_DROP = Statement(quarantine.delete().where(_this))
_DROP_RUN = Statement(quarantine.delete().where(_item.run == bindparam("run")))
_expired = select(_item.id).where(~_live).limit(PRUNE_ROWS)
_DROP_EXPIRED = Statement(quarantine.delete().where(_item.id.in_(_expired.correlate(None))))


def put(
    session: Session,
    *,
    run: str,
    tenant: str | None,
    tool: str | None,
    content: bytes,
    now: float,
    seconds: float,
) -> str:
    """Keep `content`, and return its id. Deleting `run` erases it."""
    item = QuarantinedItem(f"qua_{secrets.token_hex(12)}", run, tenant, tool, now, now + seconds)
    session.change(_ADD, **item._asdict(), sealed=session.keys.seal(content, item.place))
    return item.id


def items(session: Session, now: float) -> list[QuarantinedItem]:
    """What has not expired, oldest first."""
    return [QuarantinedItem(*row) for row in session.rows(_LIST, now=now)]


def reveal(store: Store, id: str, *, now: float, by: str) -> tuple[QuarantinedItem, bytes]:
    """Decrypt an item's content, and record the reading in the audit log."""

    def work(session: Session) -> tuple[QuarantinedItem, bytes]:
        for *fields, sealed in session.rows(_READ, id=id, now=now):
            item = QuarantinedItem(*fields)
            _record(store, item, "read", by)
            return item, session.keys.unseal(sealed, item.place)
        raise _unknown()

    return store.write(work, lock=f"id {id}")


def delete(store: Store, id: str, *, by: str) -> None:
    def work(session: Session) -> None:
        found = session.rows(_FIND, id=id)
        if not found:
            raise _unknown()
        session.change(_DROP, id=id)
        _record(store, QuarantinedItem(*found[0]), "deleted", by)

    store.write(work, lock=f"id {id}")
    store.empty_wal()


def erase_run(session: Session, run: str) -> int:
    return session.change(_DROP_RUN, run=run)


def prune(session: Session, now: float) -> int:
    """Delete one batch of expired items, and return how many."""
    return session.change(_DROP_EXPIRED, now=now)


def _record(store: Store, item: QuarantinedItem, outcome: str, by: str) -> None:
    about = {"item": item.id, "run": item.run, "tenant": item.tenant, "tool": item.tool}
    store.audit.append({"type": "quarantine", "outcome": outcome, **about, "by": by})


def _unknown() -> UsageError:
    return UsageError(
        "The quarantine has no item with this id. It may have expired. `checkrein quarantine list` shows the ids."
    )
