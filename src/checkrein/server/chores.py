"""What the server does between requests."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from checkrein.core.errors import StoreError
from checkrein.server.service import Service

INDEX_SECONDS = 10.0  # so that no search of the audit log has much to catch up on
APPROVAL_SECONDS = 2.0


@contextmanager
def chores(service: Service) -> Iterator[None]:
    stop = Event()

    def start(name: str, seconds: float, work: Callable[[], None]) -> Thread:
        def repeat() -> None:
            while not stop.wait(seconds):
                with suppress(StoreError):  # readiness reports it
                    work()

        thread = Thread(target=repeat, name=f"checkrein-{name}", daemon=True)
        thread.start()
        return thread

    threads = [
        start("index", INDEX_SECONDS, lambda: service.store.audit.update_index(lambda: not stop.is_set())),
        start("approvals", APPROVAL_SECONDS, lambda: service.guard.catch_up()),
    ]
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
