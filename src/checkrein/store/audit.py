"""The tamper-evident audit log of decisions and outcomes. It stores hashes of content, never the content."""

import atexit
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property, partial
from itertools import chain, islice
from threading import Thread, Timer, current_thread
from typing import TYPE_CHECKING, Any, NamedTuple

from checkrein.core.errors import StoreError, UsageError
from checkrein.store.audit_query import AuditQuery, SearchResult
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
from checkrein.store.record import PendingRecord, time_text

if TYPE_CHECKING:
    from checkrein.store.keys import Keys
    from checkrein.store.session import Session

# On a server, a process chains the queued records this long after it has committed one.
CHAIN_SECONDS = 0.1

_EVERY_NUMBER = range(-(2**63), 2**63)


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
        self._chainer: Thread | None = None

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
        principal: str | None = None,
        agent: str | None = None,
        tool: str | None = None,
        type: str | None = None,
        verdict: str | None = None,
        since: float | None = None,
        until: float | None = None,
        limit: int | None = None,
        use_index: bool = True,
    ) -> Iterator[dict[str, Any]]:
        """The records, oldest first and not verified. `until` is exclusive, and `limit` keeps the newest.

        Without `use_index` every record is read, so an altered index cannot hide one.
        """
        if limit is not None and limit < 0:
            raise UsageError("`limit` cannot be negative.")
        given = {"run": run, "tenant": tenant, "principal": principal, "agent": agent}
        given |= {"tool": tool, "type": type, "verdict": verdict}
        query = AuditQuery({name: value for name, value in given.items() if value is not None}, since, until)
        found = chain.from_iterable(
            self._batches(query, newest_first=limit is not None, strict=True, use_index=use_index)
        )
        return found if limit is None else reversed(list(islice(found, min(limit, sys.maxsize))))

    def search(self, query: AuditQuery, *, before: int | None = None, limit: int) -> SearchResult:
        """Up to `limit` records numbered below `before`. A damaged one does not end the search."""
        among = _EVERY_NUMBER if before is None else range(_EVERY_NUMBER.start, before)
        found = list(islice(chain.from_iterable(self._batches(query, among)), limit + 1))
        return SearchResult(found[:limit], found[limit]["seq"] + 1 if found[limit:] else None)

    def batches(self, query: AuditQuery) -> Iterator[Iterator[dict[str, Any]]]:
        """All that `search` would find. Each batch, which may be empty, takes one short read."""
        return self._batches(query)

    def decision(self, name: str) -> dict[str, Any] | None:
        """The newest decision with this id, approval id or record number. It is not verified."""
        fields, among = {"type": "decision"}, _EVERY_NUMBER
        if re.fullmatch("[1-9][0-9]{0,17}", name):
            among = range(int(name), int(name) + 1)
        else:
            fields["approval" if name.startswith("apr_") else "id"] = name
        return next(chain.from_iterable(self._batches(AuditQuery(fields), among)), None)

    def update_index(self, go_on: Callable[[], bool] = lambda: True) -> None:
        """Index now what a later search would have to. `go_on` is asked between blocks."""
        for _ in self._batches(AuditQuery(until=-math.inf)):  # a search that matches nothing
            if not go_on():
                return

    def verify(self, checkpoint: str | bytes | None = None) -> int:
        """Check the whole chain and return how many records it holds. Raises BrokenChain at the first bad one."""
        return self.examine(None if checkpoint is None else self.read_checkpoint(checkpoint)).records

    def examine(self, checkpoint: ChainPosition | None = None) -> Verified:
        """Like `verify`, and says where the chain starts and ends."""
        while True:
            keys, anchor, now = self._keys().chain, self._anchor(), time_text(self._clock.now())
            try:
                return verify_log(keys, anchor, self._rows(), checkpoint, now)
            except BrokenChain:
                self._keys()  # raises if the master key was replaced meanwhile
                if self._anchor() == anchor:  # otherwise pruning overtook the reading
                    raise

    def checkpoint(self) -> str:
        """Verify the chain and sign its head. Kept elsewhere, the text lets `verify` show truncation."""
        head = self.examine().head
        if not head.seq:
            raise UsageError("The audit log is empty, so there is nothing to sign.")
        return sign("checkpoint", head, self._keys().audit_signing)

    def read_checkpoint(self, text: str | bytes) -> ChainPosition:
        for keys in self._keys().generations:
            if mark := read_signed("checkpoint", text, public_key(keys.audit_signing)):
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
        return self._database.run(lambda session: session.checked_keys(), create=False)

    def _anchor(self) -> ChainPosition | None:
        from checkrein.store import audit_table

        return self._database.run(audit_table.read_anchor, create=False)

    def _rows(self) -> Iterator[Row]:
        from checkrein.store import audit_table

        self.chain_queued()
        for page in audit_table.pages(partial(self._database.run, create=False)):
            yield from page

    def _batches(
        self,
        query: AuditQuery,
        among: range = _EVERY_NUMBER,
        *,
        newest_first: bool = True,
        strict: bool = False,
        use_index: bool = True,
    ) -> Iterator[Iterator[dict[str, Any]]]:
        from checkrein.store.audit_search import Search

        self.chain_queued()
        search = Search(self._database, query, strict=strict, use_index=use_index)
        yield from search.batches(among, newest_first=newest_first)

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
            self._timer = timer = Timer(CHAIN_SECONDS, self._chain_in_turn)
            timer.name, timer.daemon = "checkrein-audit", False  # so that an exit waits for it
            with suppress(RuntimeError):  # the interpreter is shutting down
                timer.start()

    def _chain_in_turn(self) -> None:
        """One at a time, or while the chain is locked the timers would take every connection."""
        earlier, self._chainer = self._chainer, current_thread()
        if earlier:
            earlier.join()
        self._chain_now()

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
