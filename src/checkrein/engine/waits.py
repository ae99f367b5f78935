"""Lets one piece of logic serve sync and async callers.

The logic is a generator that yields what it waits for. `run_sync` blocks on each wait. `run_async` awaits it,
and runs the code between the waits in a thread, so that no lock or store is touched on the event loop.
"""

import asyncio
import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar, cast
from weakref import WeakKeyDictionary

T = TypeVar("T")

# The loop of an async caller. Its callbacks run there, since their clients may be bound to it.
_LOOP: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("checkrein_loop", default=None)
# Not a loop's default pool: slow handlers can fill that, and then no call could start, finish or time out.
_POOLS = WeakKeyDictionary[asyncio.AbstractEventLoop, ThreadPoolExecutor]()


class Wait(Protocol):
    def block(self) -> Any: ...

    async def wait(self) -> Any: ...


# A wait's result is sent back in, and its error is thrown in. GeneratorExit says that the wait never began.
Steps = Generator[Wait, Any, T]


class Callback(NamedTuple):
    """The application's own code, sync or async."""

    function: Callable[[], Any]

    def block(self) -> Any:
        return call_blocking(self.function)

    async def wait(self) -> Any:
        is_async = inspect.iscoroutinefunction(self.function)
        result = self.function() if is_async else await in_own_thread(self.function)
        return await result if inspect.isawaitable(result) else result


class Pause(NamedTuple):
    seconds: float

    def block(self) -> None:
        time.sleep(self.seconds)

    async def wait(self) -> None:
        await asyncio.sleep(self.seconds)


class Late(Exception):
    """The time ran out. A TimeoutError, by contrast, is the callback's own."""


def run_sync(steps: Steps[T]) -> T:
    step = _Step(steps)
    step.take()
    return cast(T, _finish(step))


def run_until_wait(steps: Steps[None], later: Callable[[Callable[[], None]], object]) -> None:
    """For a thread that must not wait: at the first wait, hand what is left to `later`."""
    step = _Step(steps)
    step.take()
    if step.waits_for:
        later(partial(_finish, step))
    else:
        step.outcome()


async def run_async(steps: Steps[T], undo: Callable[[T], object] = lambda result: None) -> T:
    """A cancelled caller leaves nothing half done: `undo` is given a result that it will never receive."""
    step = _Step(steps)
    while True:
        taken = threading.Lock()
        taken.acquire()
        try:
            await in_thread(_take_and_release, step, taken)
        except asyncio.CancelledError:
            await in_thread(_abandon, step, taken, undo)
            raise
        if step.waits_for is None:
            return cast(T, step.outcome())
        try:
            step.value = await step.waits_for.wait()
        except GeneratorExit:
            raise
        except BaseException as error:  # noqa: BLE001 - thrown into the steps
            step.error = error


class _Step:
    """Where a generator stands. `value` or `error` goes into it next or, once it has ended, came out of it."""

    __slots__ = ("error", "steps", "value", "waits_for")

    def __init__(self, steps: Steps[Any]) -> None:
        self.steps = steps
        self.value: Any = None
        self.error: BaseException | None = None
        self.waits_for: Wait | None = None

    def take(self) -> None:
        value, error = self.value, self.error
        self.value = self.error = self.waits_for = None
        try:
            self.waits_for = self.steps.send(value) if error is None else self.steps.throw(error)
        except StopIteration as done:
            self.value = done.value
        except BaseException as raised:  # noqa: BLE001 - raised again by `outcome`
            # A generator turns a handler's own StopIteration into a RuntimeError.
            self.error = error if isinstance(error, StopIteration) and raised.__cause__ is error else raised

    def outcome(self) -> Any:
        if self.error is None:
            return self.value
        try:
            raise self.error
        finally:
            self.error = None  # its traceback leads back here


def _finish(step: _Step) -> Any:
    while step.waits_for is not None:
        try:
            step.value = step.waits_for.block()
        except BaseException as error:  # noqa: BLE001 - thrown into the steps
            step.error = error
        step.take()
    return step.outcome()


def _take_and_release(step: _Step, taken: threading.Lock) -> None:
    step.take()
    taken.release()


def _abandon(step: _Step, taken: threading.Lock, undo: Callable[[Any], object]) -> None:
    with taken, suppress(Exception):  # the caller has gone, so there is nobody to tell
        if step.waits_for is not None:
            step.steps.close()
        elif step.error is None:
            undo(step.value)


async def in_thread(work: Callable[..., T], /, *args: Any) -> T:
    """Blocking work that is done even if its caller is cancelled."""
    loop = asyncio.get_running_loop()
    pool = _POOLS.get(loop) or _POOLS.setdefault(loop, ThreadPoolExecutor(thread_name_prefix="checkrein"))
    return await asyncio.shield(loop.run_in_executor(pool, copy_context().run, work, *args))


async def in_own_thread(work: Callable[[], T]) -> T:
    """`in_thread` for code that calls `within`. In a pool, it could starve the callbacks it waits for."""
    loop = asyncio.get_running_loop()

    def on_behalf_of_loop() -> T:
        _LOOP.set(loop)
        return work()

    return await asyncio.wrap_future(started(partial(_contained, on_behalf_of_loop), daemon=False))


def call_blocking(callback: Callable[..., Any], /, *args: Any) -> Any:
    """The result of a sync or async callback."""
    result = callback(*args)
    if not inspect.isawaitable(result):
        return result
    # This thread may be running an event loop already, so the awaitable gets its own.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, lambda: asyncio.run(_awaited(result, None))).result()


def within(seconds: float, callback: Callable[[], Any]) -> Any:
    """A sync or async callback's answer or its error, or Late. A late coroutine is cancelled."""
    loop = _LOOP.get()

    def work() -> Any:
        _LOOP.set(None)
        answer = callback()
        if not inspect.isawaitable(answer):
            return answer
        if loop is None:
            return asyncio.run(_awaited(answer, seconds))
        return asyncio.run_coroutine_threadsafe(_awaited(answer, seconds), loop).result()

    outcome = started(partial(_contained, work), daemon=True)
    if not wait([outcome], seconds).done:
        raise Late
    return outcome.result()


def started(work: Callable[[], T], *, daemon: bool) -> Future[T]:
    """Run `work` in a new thread. A thread cannot be stopped, but a daemon does not keep the process alive."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:  # noqa: BLE001 - raised again in the waiting thread
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=daemon).start()
    return outcome


def _contained(work: Callable[[], T]) -> T:
    """A callback's exit or cancellation is not its caller's."""
    try:
        return work()
    except BaseException as error:
        if isinstance(error, Exception) and not isinstance(error, StopIteration):
            raise
        raise InterruptedError from None


async def _awaited(answer: Awaitable[Any], seconds: float | None) -> Any:
    limit = asyncio.timeout(seconds)
    try:
        async with limit:
            return await answer
    finally:
        if limit.expired():
            raise Late
