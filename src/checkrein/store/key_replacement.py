"""Replaces a store's master key, in one transaction."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Row, bindparam, select, true, tuple_

from checkrein.core.errors import UsageError
from checkrein.store import (
    Store,
    approval_events,
    approvals,
    audit_queue,
    audit_table,
    idempotency,
    key_files,
    quarantine,
    questions,
    runs,
    tokens,
    vault_table,
)
from checkrein.store.backend import Backend
from checkrein.store.chain import BrokenChain, public_key
from checkrein.store.keys import KEY_VARIABLE, Keys, Retired, Tampered, keys_from_environment
from checkrein.store.record import PendingRecord
from checkrein.store.schema import properties
from checkrein.store.session import KEY_STAMP, Session
from checkrein.store.sqlite import Sqlite

NEW_KEY_VARIABLE = "CHECKREIN_NEW_MASTER_KEY"
PAGE_ROWS = 200

_results = idempotency.idempotency_keys.c

# Every column that is encrypted under the master key, with the place that a row's content is bound to.
SEALED: dict[Column[Any], Callable[[Any], str]] = {
    runs.entries.c.body: lambda row: runs.place(row.run, row.seq),
    approvals.approvals.c.request: lambda row: approvals.place("request", row),
    approvals.approvals.c.answer: lambda row: approvals.place("answer", row),
    approval_events.events.c.request: lambda row: approval_events.place("request", row.id),
    approval_events.events.c.answer: lambda row: approval_events.place("answer", row.id),
    _results.result: idempotency.place,
    questions.questions.c.sealed: questions.place,
    quarantine.quarantine.c.sealed: lambda row: quarantine.QuarantinedItem(*row[:-1]).place,
    vault_table.data_keys.c.wrapped: lambda row: vault_table.key_place(row.version),
}

# A bookmark is stored as an idempotency key with no attempt, and its result is plain.
_IS_SEALED: dict[Column[Any], ColumnElement[bool]] = {_results.result: _results.attempt != ""}


class Replacement(NamedTuple):
    encrypted: int  # values that were encrypted again
    unreadable: int  # values that had been altered, and were left as they are
    key_file: Path | None = None
    retired_key_file: Path | None = None


def replace_key(state: str | None, *, by: str, distrust_memory: bool = False) -> Replacement:
    """A key file is replaced by a generated one, and CHECKREIN_MASTER_KEY by CHECKREIN_NEW_MASTER_KEY."""
    with closing(Store(state, create=False)) as store:
        old = store.read(Session.checked_keys)
        file = (
            store.backend.key_file
            if isinstance(store.backend, Sqlite) and old.source != KEY_VARIABLE
            else None
        )
        new = _new_key(old, file)

        def work(session: Session) -> Replacement:
            done = _replace(session, store.backend, new, by=by, distrust_memory=distrust_memory)
            if file:
                key_files.save(new, key_files.pending_file(file, new))
            return done

        def durably(session: Session) -> Replacement:
            if not store.backend.shared:  # or a power cut could undo the commit, and not the file's renaming
                session.connection.exec_driver_sql("PRAGMA synchronous = FULL")
            return session.transaction(work, long=True)

        done = store.read(durably)
        if file:
            with closing(Store(state, create=False)) as reopened:
                reopened.read(Session.checked_keys)  # opening a store adopts its pending key
            done = done._replace(key_file=file, retired_key_file=key_files.retired_file(file, old))
        store.empty_wal()
        return done


def _new_key(old: Keys, file: Path | None) -> Keys:
    given = keys_from_environment(NEW_KEY_VARIABLE)
    if file and given:
        raise UsageError(
            f"The master key is in {file}, and a new one is generated there. Unset {NEW_KEY_VARIABLE}, "
            f"or move the present key to {KEY_VARIABLE} first."
        )
    if file:
        return key_files.generate(file)
    if given is None:
        raise UsageError(
            f"Make a new key with `openssl rand -hex 32`, save it, and put it in {NEW_KEY_VARIABLE}."
        )
    if given.fingerprint == old.fingerprint or old.has_retired(given):
        raise UsageError(f"This store has already used the key in {NEW_KEY_VARIABLE}. Make a new one.")
    return given


def _replace(
    session: Session, backend: Backend, given: Keys, *, by: str, distrust_memory: bool
) -> Replacement:
    if backend.shared:
        # Every transaction reads this table first, so those under way end, and the rest see the new key.
        session.connection.exec_driver_sql("LOCK TABLE properties IN ACCESS EXCLUSIVE MODE")
    while audit_queue.chain_page(session):
        pass
    old, anchor = session.keys, None
    with suppress(BrokenChain):  # a forged anchor stays as it is, as evidence
        anchor = audit_table.read_anchor(session)
    retired = [*old.retired, Retired(old, audit_table.stored_head(session), memory_is_trusted=True)]
    if distrust_memory:
        retired = [each._replace(memory_is_trusted=False) for each in retired]
    new = Keys(given.master, source=given.source, retired=tuple(retired))
    with _writing_under(session, new):
        done = _encrypt_again(session, old)
        vault_table.rotate(session)
        tokens.rehash(session)
        if anchor:
            audit_table.write_anchor(session, anchor)
        record = {
            "type": "master_key",
            "outcome": "replaced",
            "by": by,
            "public_key": public_key(new.audit_signing).hex(),
            "distrust_memory": distrust_memory,
            "unreadable": done.unreadable,
        }
        audit_table.append(session, PendingRecord(record, None, backend.clock).body, None)
    session.connection.execute(
        properties.update().where(properties.c.name == KEY_STAMP).values(value=new.stamp())
    )
    return done


@contextmanager
def _writing_under(session: Session, keys: Keys) -> Iterator[None]:
    before, session.keys = session.keys, keys
    try:
        yield
    finally:
        session.keys = before


def _encrypt_again(session: Session, old: Keys) -> Replacement:
    encrypted = unreadable = 0
    for column, place in SEALED.items():
        key = list(column.table.primary_key)
        update = column.table.update().where(*(part == bindparam(f"of_{part.name}") for part in key))
        for page in _pages(session, column):
            changes = []
            for row in page:
                with suppress(Tampered):
                    content = old.unseal(getattr(row, column.name), place(row))
                    where = {f"of_{part.name}": getattr(row, part.name) for part in key}
                    changes.append(where | {column.name: session.keys.seal(content, place(row))})
            if changes:
                session.connection.execute(update, changes)
            encrypted += len(changes)
            unreadable += len(page) - len(changes)
    return Replacement(encrypted, unreadable)


def _pages(session: Session, column: Column[Any]) -> Iterator[list[Row[Any]]]:
    key = list(column.table.primary_key)
    is_sealed = column.is_not(None) & _IS_SEALED.get(column, true())
    query = first = select(column.table).where(is_sealed).order_by(*key).limit(PAGE_ROWS)
    while page := list(session.connection.execute(query)):
        yield page
        query = first.where(tuple_(*key) > tuple(getattr(page[-1], part.name) for part in key))
