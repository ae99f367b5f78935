"""Waits a limited time for a callback, sync or async, without ever blocking an event loop."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextvars import ContextVar, copy_context
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")

# The loop of an async caller. Its callbacks run there, since their clients may be bound to it.
_LOOP: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("checkrein_loop", default=None)


class Late(Exception):
    """The time ran out. A TimeoutError, by contrast, is the callback's own."""


def within(seconds: float, callback: Callable[[], Any]) -> Any:
    """The callback's answer or its error, or Late. A late coroutine is cancelled."""
    loop = _LOOP.get()

    async def awaited(answer: Awaitable[Any]) -> Any:
        limit = asyncio.timeout(seconds)
        try:
            async with limit:
                return await answer
        finally:
            if limit.expired():
                raise Late

    def work() -> Any:
        _LOOP.set(None)
        answer = callback()
        if not inspect.isawaitable(answer):
            return answer
        if loop is None:
            return asyncio.run(awaited(answer))
        return asyncio.run_coroutine_threadsafe(awaited(answer), loop).result()

    # A thread cannot be stopped. As a daemon, one that hangs does not keep the process alive.
    outcome = _started(work, daemon=True)
    if not wait([outcome], seconds).done:
        raise Late
    return outcome.result()


async def off_loop(blocking: Callable[[], T]) -> T:
    """Run code that calls `within`. It is finished even if its caller is cancelled.

    It has its own thread, because in the loop's pool it could starve the very callbacks that it waits for.
    """
    loop = asyncio.get_running_loop()

    def work() -> T:
        _LOOP.set(loop)
        return blocking()

    return await asyncio.wrap_future(_started(work, daemon=False))


def _started(work: Callable[[], T], *, daemon: bool) -> Future[T]:
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:  # noqa: BLE001 - raised again in the waiting thread
            outcome.set_exception(error)
        except BaseException:  # noqa: BLE001 - a callback's exit or cancellation is not its caller's
            outcome.set_exception(InterruptedError())

    Thread(target=copy_context().run, args=(run,), daemon=daemon).start()
    return outcome
