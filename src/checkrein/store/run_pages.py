"""Reads every stored run's row, a page at a time, so that no call waits for a long query."""

from collections.abc import Iterator
from functools import partial

from sqlalchemy import bindparam, select

from checkrein.store import Store
from checkrein.store.runs import RunRow, runs
from checkrein.store.session import Session
from checkrein.store.statement import Statement

PAGE_ROWS = 200

_AFTER = Statement(select(runs).where(runs.c.id > bindparam("after")).order_by(runs.c.id).limit(PAGE_ROWS))


def run_pages(store: Store) -> Iterator[list[RunRow]]:
    after = ""
    while rows := store.read(partial(Session.rows, statement=_AFTER, after=after)):
        page = [RunRow._make(row) for row in rows]
        yield page
        after = page[-1].id
