"""A reply that is read as it arrives."""

from collections.abc import AsyncGenerator
from typing import Any, Self

from checkrein.core.errors import UsageError
from checkrein.engine.context import RunContext
from checkrein.model.chat.loop import Loop
from checkrein.model.chat.reply import Reply
from checkrein.model.chat.toolbox import ServerTools
from checkrein.model.chat.waits import Awaiting, Blocking, completed
from checkrein.store.audit import watching


class AsyncReplyStream:
    """Checked pieces of text. To stop early, close it: what was spent is settled and the rest freed."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._pieces: AsyncGenerator[str, None] = loop.pieces()

    @property
    def reply(self) -> Reply:
        if self._loop.reply is None:
            raise UsageError("The stream has not been read to its end.")
        return self._loop.reply

    @property
    def text(self) -> str:
        return self.reply.text

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        with watching(self._loop.written):
            return await anext(self._pieces)

    async def finish(self) -> Reply:
        """Read what is left."""
        async for _ in self:
            pass
        return self.reply

    async def aclose(self) -> None:
        await self._pieces.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class ReplyStream:
    """The same for `chat`. `reply` and `text` first read what is left."""

    def __init__(self, loop: Loop) -> None:
        self._stream = AsyncReplyStream(loop)

    @property
    def reply(self) -> Reply:
        return completed(self._stream.finish())

    @property
    def text(self) -> str:
        return self.reply.text

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        if (piece := completed(anext(self._stream, None))) is None:
            raise StopIteration
        return piece

    def close(self) -> None:
        completed(self._stream.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def chat(
    run: RunContext, listed: ServerTools, client: object, *, stream: bool, **options: Any
) -> Reply | ReplyStream:
    pieces = ReplyStream(Loop(run, Blocking(), listed, client, stream=stream, **options))
    return pieces if stream else pieces.reply


async def achat(
    run: RunContext, listed: ServerTools, client: object, *, stream: bool, **options: Any
) -> Reply | AsyncReplyStream:
    pieces = AsyncReplyStream(Loop(run, Awaiting(), listed, client, stream=stream, **options))
    return pieces if stream else await pieces.finish()
