"""The loop is written once, as a coroutine. For `chat` its waits block, so it runs with no event loop."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterable
from contextlib import closing
from typing import Any, TypeVar, cast

from checkrein.engine.waits import Steps, in_own_thread, in_thread, run_async, run_sync
from checkrein.model.wire.provider import Provider

T = TypeVar("T")
Json = dict[str, Any]


class Blocking:
    async def do(self, work: Callable[..., T], /, *args: Any) -> T:
        """Work that may use the store or the scanner."""
        return work(*args)

    async def with_hooks(self, work: Callable[[], T]) -> T:
        """Work that may call hooks, which belong on the caller's event loop."""
        return work()

    async def send(self, provider: Provider, body: Json) -> Json:
        return provider.send(body)

    def stream(self, provider: Provider, body: Json) -> AsyncGenerator[Json, None]:
        async def events() -> AsyncGenerator[Json, None]:
            with closing(provider.stream(body)) as stream:
                for event in stream:
                    yield event

        return events()

    async def drive(self, steps: Steps[T], undo: Callable[[T], object] = id) -> T:
        return run_sync(steps)

    async def each(self, jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        return [await job for job in jobs]


class Awaiting(Blocking):
    async def do(self, work: Callable[..., T], /, *args: Any) -> T:
        return await in_thread(work, *args)

    async def with_hooks(self, work: Callable[[], T]) -> T:
        return await in_own_thread(work)

    async def send(self, provider: Provider, body: Json) -> Json:
        return await provider.asend(body)

    def stream(self, provider: Provider, body: Json) -> AsyncGenerator[Json, None]:
        return provider.astream(body)

    async def drive(self, steps: Steps[T], undo: Callable[[T], object] = id) -> T:
        return await run_async(steps, undo)

    async def each(self, jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        """No job outlives this, whichever of them fails."""
        tasks = [*map(asyncio.create_task, jobs)]
        await asyncio.gather(*tasks, return_exceptions=True)
        return [task.result() for task in tasks]


def completed(step: Awaitable[T]) -> T:
    """The result of a step whose waits are all `Blocking`."""
    try:
        next(step.__await__())
    except StopIteration as done:
        return cast(T, done.value)
    raise AssertionError("A blocking step waited for an event loop.")
