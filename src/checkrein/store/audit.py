"""The audit log: what was decided and what came of it, with no content."""

import atexit
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from checkrein.core.errors import StoreError, UsageError
from checkrein.store.backlog import Backlog
from checkrein.store.chain import Row, verify_chain
from checkrein.store.database import Database
from checkrein.store.record import Draft, read_record

if TYPE_CHECKING:
    from checkrein.store.session import Session


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._backlog = Backlog()
        self._failing = False

    def append(self, entry: Mapping[str, Any], *, content: bytes | None = None) -> None:
        """Commit `entry`, or raise StoreError and never write it. Of `content` only a keyed hash is kept.

        Inside `Store.write`, the record is part of that transaction.
        """
        self._commit(Draft(entry, content), wait=True)

    def append_eventually(self, entry: Mapping[str, Any], *, content: bytes | None = None) -> None:
        """Like `append`, but if the store fails the entry waits for the next append, `close` or exit."""
        draft = Draft(entry, content)
        try:
            self._commit(draft, wait=not self._failing)
        except StoreError as error:
            with self._database.lock:
                if keys := self._database.keys:
                    draft.hash_content(keys.content_hash)
                if not self._backlog:
                    atexit.register(self.close)
                self._backlog.add(draft, str(error))

    def records(self, *, run: str | None = None, limit: int | None = None) -> Iterator[dict[str, Any]]:
        """The records, oldest first and not verified. `limit` keeps the newest."""
        if limit is not None and limit < 0:
            raise UsageError("`limit` cannot be negative.")
        found = (read_record(seq, body) for seq, body, _ in self._rows(newest_first=limit is not None))
        if run is not None:
            found = (record for record in found if record.get("run") == run)
        return found if limit is None else reversed(list(islice(found, min(limit, sys.maxsize))))

    def verify(self) -> int:
        """Check the whole chain and return its length. Raises BrokenChain at the first bad record."""
        key = self._database.run(lambda session: session.keys.audit_chain, create=False)
        return verify_chain(key, self._rows(newest_first=False))

    def close(self) -> None:
        """Write the waiting records, or else log them."""
        if self._backlog:
            try:
                self._database.run(self.catch_up, create=True)
            except StoreError as error:
                with self._database.lock:
                    self._backlog.abandon(str(error))

    def _commit(self, draft: Draft, *, wait: bool) -> None:
        def work(session: "Session") -> None:
            self.catch_up(session)
            _write(session, draft)

        try:
            self._database.run(work, create=True, wait=wait)
        except StoreError:
            self._failing = True
            raise
        self._failing = False

    def catch_up(self, session: "Session") -> None:
        """Write the waiting records. Never in a transaction, whose rollback would lose them."""
        if self._backlog and not session.in_transaction:
            self._backlog.hash_contents(session.keys.content_hash)
            self._backlog.drain(lambda draft: _write(session, draft))
            atexit.unregister(self.close)

    def _rows(self, *, newest_first: bool) -> Iterator[Row]:
        """Read a page at a time, so that a slow reader holds up no writer."""
        last = None

        def read_page(session: "Session") -> list[Row]:
            return session.audit.page(last, newest_first=newest_first)

        while page := self._database.run(read_page, create=False):
            yield from page
            last = page[-1][0]


def _write(session: "Session", draft: Draft) -> None:
    draft.hash_content(session.keys.content_hash)
    session.audit.append(draft.body)
