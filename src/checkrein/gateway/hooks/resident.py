"""The process that keeps a `HookService` warm. Its standard input is a listening socket, for events only."""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

from checkrein.gateway.hooks.channel import DEADLINE, GREETING, receive, send
from checkrein.gateway.hooks.service import HookService
from checkrein.store.sqlite import DATABASE_FILE, KEY_FILE, state_folder

_TICK = 0.25


class _Watched:
    """A file, from the moment it is first seen."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._first = self._identity()

    def _identity(self) -> tuple[int, int] | None:
        try:
            found = os.stat(self.path)
        except OSError:
            return None
        return found.st_dev, found.st_ino

    def notice(self) -> None:
        self._first = self._first or self._identity()

    def is_intact(self) -> bool:
        return self._first is None or self._first == self._identity()


def serve(listener: socket.socket, path: str, service: HookService, idle: float) -> None:
    """Until nobody has called for `idle` seconds, or the socket, the store or its key is removed or replaced."""
    address = _Watched(path)
    folder = state_folder(os.environ.get("CHECKREIN_STATE", ""))
    store = [_Watched(str(folder / name)) for name in (DATABASE_FILE, KEY_FILE)]
    workers: list[threading.Thread] = []
    last_busy = last_call = time.monotonic()
    while time.monotonic() - last_busy < idle:
        signal.alarm(DEADLINE)  # unhandled, so it ends this process if the loop or the exit ever sticks
        connection = _accept(listener)
        if not (os.path.exists(path) and all(file.is_intact() for file in (address, *store))):
            if connection:
                connection.close()
            break
        if connection:
            workers.append(threading.Thread(target=_answer, args=(connection, service, store)))
            workers[-1].start()
            last_call = time.monotonic()
        if workers and time.monotonic() - last_call < DEADLINE:  # a stuck worker is not work
            last_busy = time.monotonic()
        workers = [worker for worker in workers if worker.is_alive()]
    if address.is_intact():
        with suppress(FileNotFoundError):
            os.unlink(path)
    listener.close()
    for worker in workers:
        worker.join()


def _accept(listener: socket.socket) -> socket.socket | None:
    try:
        return listener.accept()[0]
    except TimeoutError:
        return None


def _answer(connection: socket.socket, service: HookService, store: list[_Watched]) -> None:
    with connection, suppress(OSError):
        connection.settimeout(DEADLINE)
        connection.sendall(GREETING)
        host, event = receive(connection), receive(connection)
        status, output, errors = service.answer(host.decode(errors="replace"), event)
        for file in store:
            file.notice()  # the first answer creates it
        send(connection, b"%d" % status, output, errors)


def main() -> None:
    listener = socket.socket(fileno=sys.stdin.fileno())
    listener.listen(socket.SOMAXCONN)  # again, so that the system names this process as the socket's owner
    listener.settimeout(_TICK)
    service = HookService(os.environ.get("CHECKREIN_SPEC") or None, os.environ.get("CHECKREIN_STATE") or None)
    try:
        serve(listener, sys.argv[1], service, int(os.environ["CHECKREIN_HOOK_IDLE"]))
    finally:
        service.close()


if __name__ == "__main__":
    main()
