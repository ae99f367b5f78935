"""The one search of the audit log. The index proposes records, and each is checked against the query.

A block that is not indexed yet is read whole, and indexed on the way.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from checkrein.core.errors import StoreError
from checkrein.store import audit_index, audit_table
from checkrein.store.audit_index import BLOCK_RECORDS, block_of, numbers_in
from checkrein.store.audit_query import AuditQuery
from checkrein.store.chain import BrokenChain
from checkrein.store.database import Database
from checkrein.store.record import read_record

Record = dict[str, Any]

_BLOCKS_AT_ONCE = 128


class Search:
    """One pass over the log, in short reads.

    If it is `strict`, a damaged record that it reads raises BrokenChain. Otherwise that has the type `unreadable`.
    """

    def __init__(self, database: Database, query: AuditQuery, *, strict: bool, use_index: bool) -> None:
        self._run = partial(database.run, create=False)
        self._query, self._strict = query, strict
        self._use_index = self._may_write = use_index and query != AuditQuery()

    def batches(self, among: range, *, newest_first: bool) -> Iterator[Iterator[Record]]:
        """The matches with these numbers. A batch may be empty, so that a caller can stop a long search."""
        step = -1 if newest_first else 1
        while among and (held := self._run(partial(audit_table.extent, among=among))):
            blocks = range(block_of(held[0]), block_of(held[-1]) + 1)
            if newest_first:
                blocks = blocks[-_BLOCKS_AT_ONCE:]
                among = range(held.start, numbers_in(blocks[0]).start)
            else:
                blocks = blocks[:_BLOCKS_AT_ONCE]
                among = range(numbers_in(blocks[-1]).stop, held.stop)
            indexed = self._candidates(blocks)
            for block in blocks[::step]:
                if block not in indexed:
                    yield self._matches(self._read_block(block, held)[::step])
                elif numbers := [seq for seq in indexed[block] if seq in held]:
                    yield self._matches(self._read_numbers(numbers)[::step])

    def _candidates(self, blocks: range) -> dict[int, list[int]]:
        if not self._use_index:
            return {}
        query = self._query
        return self._run(
            lambda session: audit_index.candidates(session, blocks, query.terms, query.since, query.until)
        )

    def _read_numbers(self, numbers: list[int]) -> list[Record]:
        rows = self._run(partial(audit_table.bodies, first=numbers[0], last=numbers[-1]))
        wanted = set(numbers)
        return [_parsed(seq, body) for seq, body in rows if seq in wanted]

    def _read_block(self, block: int, held: range) -> list[Record]:
        numbers = numbers_in(block)
        first, last = max(numbers[0], held[0]), min(numbers[-1], held[-1])
        records = [_parsed(*row) for row in self._run(partial(audit_table.bodies, first=first, last=last))]
        if self._may_write and len(records) == BLOCK_RECORDS:
            self._index(block, records)
        return records

    def _index(self, block: int, records: list[Record]) -> None:
        try:
            add = partial(audit_index.add, index=audit_index.build(block, records))
            self._run(lambda session: session.transaction(add))
        except BrokenChain:
            return  # so every search reads this block, and meets the damage
        except StoreError:
            self._may_write = False  # a full or locked store can still be searched

    def _matches(self, records: list[Record]) -> Iterator[Record]:
        for record in records:
            try:
                if self._strict and isinstance(record, _Unreadable):
                    raise record.error
                if self._query.matches(record):
                    yield record
            except BrokenChain:
                if self._strict:
                    raise


class _Unreadable(dict[str, Any]):
    def __init__(self, error: BrokenChain) -> None:
        super().__init__(seq=error.seq, type="unreadable")
        self.error = error


def _parsed(seq: int, body: bytes) -> Record:
    try:
        return read_record(seq, body)
    except BrokenChain as error:
        return _Unreadable(error)
