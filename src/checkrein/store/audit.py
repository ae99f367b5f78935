"""The tamper-evident audit log of decisions and outcomes. It stores hashes of content, never the content."""

import atexit
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property, partial
from itertools import islice
from threading import Timer
from typing import TYPE_CHECKING, Any, NamedTuple

from checkrein.core.errors import StoreError, UsageError
from checkrein.store.backlog import Backlog
from checkrein.store.chain import (
    BrokenChain,
    ChainPosition,
    Link,
    Row,
    Verified,
    public_key,
    read_signed,
    sign,
    verify_log,
)
from checkrein.store.database import Database, let_others_write
from checkrein.store.record import PendingRecord, read_record, time_of, time_text

if TYPE_CHECKING:
    from checkrein.store.keys import Keys
    from checkrein.store.session import Session

# On a server, a process chains the queued records this long after it has committed one.
CHAIN_SECONDS = 0.1


class Written(NamedTuple):
    """A committed record. Asking for its number may use the store."""

    body: bytes
    number: Callable[[], int]


_WATCHER: ContextVar[list[Written] | None] = ContextVar("checkrein_audit", default=None)


@contextmanager
def watching(written: list[Written]) -> Iterator[None]:
    """Collect the records that this context writes at once."""
    token = _WATCHER.set(written)
    try:
        yield
    finally:
        _WATCHER.reset(token)


class AuditLog:
    """Appends, reads, verifies and prunes the records. `audit_table` loads SQLAlchemy, so it is imported late."""

    def __init__(self, database: Database, *, create: bool) -> None:
        self._database, self._create = database, create
        self._backlog, self._clock = Backlog(), database.backend.clock
        self._head: Link | None = None
        self._failing = False
        self._timer: Timer | None = None

    def append(self, entry: Mapping[str, Any], *, content: bytes | None = None) -> None:
        """Commit `entry`, or raise StoreError. Of `content` only a keyed hash is kept.

        Inside `Store.write`, the record is part of that transaction.
        """
        self._commit(PendingRecord(entry, content, self._clock), wait=True)

    def append_eventually(self, entry: Mapping[str, Any], *, content: bytes | None = None) -> None:
        """Like `append`, but if the store fails the entry waits for the next append, `close` or exit."""
        draft = PendingRecord(entry, content, self._clock)
        try:
            self._commit(draft, wait=not self._failing)
        except StoreError as error:
            if keys := self._database.keys:
                draft.complete(keys.content_hash)
            if not self._backlog:
                atexit.register(self.close)
            self._backlog.add(draft, str(error))

    def records(
        self,
        *,
        run: str | None = None,
        tenant: str | None = None,
        since: float | None = None,
        until: float | None = None,
        limit: int | None = None,
    ) -> Iterator[dict[str, Any]]:
        """The records, oldest first and not verified. `until` is exclusive, and `limit` keeps the newest."""
        if limit is not None and limit < 0:
            raise UsageError("`limit` cannot be negative.")
        stored = (read_record(seq, body) for seq, body, _ in self._rows(newest_first=limit is not None))
        found = (
            record
            for record in stored
            if (run is None or record.get("run") == run)
            and (tenant is None or record.get("tenant") == tenant)
            and (since is None or time_of(record) >= since)
            and (until is None or time_of(record) < until)
        )
        return found if limit is None else reversed(list(islice(found, min(limit, sys.maxsize))))

    def decision(self, name: str) -> dict[str, Any] | None:
        """The newest decision with this id, approval id or record number. It is not verified."""
        quoted = f'"{name}"'.encode(errors="replace")
        for seq, body, _ in self._rows(newest_first=True):
            if str(seq) == name or quoted in (body or b""):
                record = read_record(seq, body)
                names = (str(seq), record.get("id"), record.get("approval"))
                if record.get("type") == "decision" and name in names:
                    return record
        return None

    def verify(self, checkpoint: str | bytes | None = None) -> int:
        """Check the whole chain and return how many records it holds. Raises BrokenChain at the first bad one."""
        return self.examine(None if checkpoint is None else self.read_checkpoint(checkpoint)).records

    def examine(self, checkpoint: ChainPosition | None = None) -> Verified:
        """Like `verify`, and says where the chain starts and ends."""
        while True:
            anchor, now = self._anchor(), time_text(self._clock.now())
            try:
                return verify_log(
                    self._keys().audit_chain, anchor, self._rows(newest_first=False), checkpoint, now
                )
            except BrokenChain:
                if self._anchor() == anchor:  # otherwise pruning overtook the reading
                    raise

    def checkpoint(self) -> str:
        """Verify the chain and sign its head. Kept elsewhere, the text lets `verify` show truncation."""
        head = self.examine().head
        if not head.seq:
            raise UsageError("The audit log is empty, so there is nothing to sign.")
        return sign("checkpoint", head, self._keys().audit_signing)

    def read_checkpoint(self, text: str | bytes) -> ChainPosition:
        if mark := read_signed("checkpoint", text, public_key(self._keys().audit_signing)):
            return mark
        raise UsageError("This is not a checkpoint, or it was altered, or another master key signed it.")

    def prune(self, before: float) -> int:
        """Delete the oldest records, up to the first that is not older than `before`, and return how many.

        Each batch is one transaction. Raises BrokenChain rather than delete the evidence of a change.
        """

        from checkrein.store import audit_table

        def batch(session: "Session") -> int:
            return session.transaction(lambda _: audit_table.prune_page(session, before))

        self.chain_queued()
        total = 0
        while pruned := self._database.run(batch, create=self._create):
            total += pruned
            let_others_write()
        return total

    def chain_queued(self) -> None:
        """Give every committed record its place in the chain. Whatever reads the chain does this first."""
        if not self._database.backend.shared:
            return
        from checkrein.store import audit_queue

        def page(session: "Session") -> bool:
            return not audit_queue.is_empty(session) and session.transaction(audit_queue.chain_page)

        while self._database.run(page, create=False):
            pass

    def close(self) -> None:
        """Write the waiting records, or else log them."""
        if self._backlog:
            try:
                self._database.run(self.catch_up, create=self._create)
            except StoreError as error:
                self._backlog.abandon(str(error))
        if timer := self._timer:
            timer.cancel()
            self._chain_now()

    def _commit(self, draft: PendingRecord, *, wait: bool) -> None:
        def work(session: "Session") -> None:
            self.catch_up(session)
            self._write(session, draft)
            if (written := _WATCHER.get()) is not None:
                session.after_commit(
                    partial(written.append, Written(draft.body, partial(self._number, draft)))
                )

        try:
            self._database.run(work, create=self._create, wait=wait)
        except StoreError:
            self._failing = True
            raise
        self._failing = False

    def catch_up(self, session: "Session") -> None:
        """Write the waiting records. Never in another transaction, whose rollback would lose them."""
        if not self._backlog or session.in_transaction:
            return

        def write(drafts: list[PendingRecord], _: "Session") -> None:
            for draft in drafts:
                self._write(session, draft)

        def commit(drafts: list[PendingRecord]) -> None:
            for draft in drafts:
                draft.complete(session.keys.content_hash)
            session.transaction(partial(write, drafts))

        self._backlog.drain(commit)
        atexit.unregister(self.close)
        if self._backlog:  # another thread has added one meanwhile
            atexit.register(self.close)

    def _keys(self) -> "Keys":
        return self._database.run(lambda session: session.keys, create=False)

    def _anchor(self) -> ChainPosition | None:
        from checkrein.store import audit_table

        return self._database.run(audit_table.read_anchor, create=False)

    def _rows(self, *, newest_first: bool) -> Iterator[Row]:
        from checkrein.store import audit_table

        self.chain_queued()
        for page in audit_table.pages(
            partial(self._database.run, create=False), None, newest_first=newest_first
        ):
            yield from page

    @cached_property
    def _append(self) -> "Callable[[Session, bytes, Link | None], Link]":
        from checkrein.store.audit_table import append  # once, since every call writes a record

        return append

    def _write(self, session: "Session", draft: PendingRecord) -> None:
        draft.complete(session.keys.content_hash)
        if self._database.backend.shared:
            session.transaction(partial(self._queue, draft))
        else:
            self._head = head = self._append(session, draft.body, self._head)
            draft.after = head[0] - 1

    def _queue(self, draft: PendingRecord, session: "Session") -> None:
        from checkrein.store import audit_queue

        # A connection that was lost during the commit leaves it unknown whether the record is there.
        if draft.after is None or not audit_queue.was_committed(session, draft.body, draft.after):
            draft.after = audit_queue.add(session, draft.body)
        session.after_commit(self._chain_soon)

    def _chain_soon(self) -> None:
        if not ((timer := self._timer) and timer.is_alive()):
            self._timer = timer = Timer(CHAIN_SECONDS, self._chain_now)
            timer.name, timer.daemon = "checkrein-audit", False  # so that an exit waits for it
            with suppress(RuntimeError):  # the interpreter is shutting down
                timer.start()

    def _chain_now(self) -> None:
        self._timer = None
        with suppress(StoreError):  # they stay queued, for the next process that writes or reads
            self.chain_queued()

    def _number(self, draft: PendingRecord) -> int:
        after = draft.after or 0
        if not self._database.backend.shared:
            return after + 1
        from checkrein.store import audit_queue

        self.chain_queued()
        seq = self._database.run(partial(audit_queue.number_of, body=draft.body, after=after), create=False)
        if seq is None:
            raise StoreError("The audit log no longer holds this record.")
        return seq
