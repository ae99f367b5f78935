"""Keeps the audit log's index up to date while the server runs, so that no search has much to catch up on."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from checkrein.core.errors import StoreError
from checkrein.store import Store

EVERY_SECONDS = 10.0


@contextmanager
def indexing(store: Store) -> Iterator[None]:
    stop = Event()

    def keep_up() -> None:
        while not stop.wait(EVERY_SECONDS):
            with suppress(StoreError):  # readiness reports it
                store.audit.update_index(lambda: not stop.is_set())

    thread = Thread(target=keep_up, name="checkrein-index", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
