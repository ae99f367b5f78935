"""A model that says what a test tells it to, in the format of OpenAI's Chat Completions."""

import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TypeAlias

import orjson

from checkrein.core.errors import UsageError
from checkrein.model.wire import openai_chat
from checkrein.model.wire.items import Call, Json, Usage


@dataclass(frozen=True, slots=True)
class ScriptedCall:
    tool: str
    arguments: str = field(repr=False)


Answer: TypeAlias = str | ScriptedCall | Sequence[ScriptedCall] | BaseException


class ScriptExhausted(AssertionError):
    """The model was asked once too often. Code that handles Checkrein's errors does not hide this one."""


def call(tool: str, /, **args: Any) -> ScriptedCall:
    """A turn, or part of one, in which the model calls `tool`."""
    try:
        return ScriptedCall(tool, orjson.dumps(args).decode())
    except orjson.JSONEncodeError as fault:
        raise UsageError(f"The arguments for `{tool}` must be JSON data. {fault}.") from None


class ScriptedModel:
    """Stands in for a provider's client, and answers each request with its next turn.

    A turn is text, a `call`, a list of calls, an exception to raise, or a function from the request's body to
    one of those. `usage` is the input and output tokens that each turn reports.
    """

    __checkrein_provider__ = True
    live = False
    format = openai_chat.FORMAT

    def __init__(
        self,
        *turns: Answer | Callable[[Json], Answer],
        usage: tuple[int, int] | None = (10, 5),
        chunk_size: int = 4,
    ) -> None:
        if chunk_size < 1:
            raise UsageError("`chunk_size` is at least 1.")
        for number, turn in enumerate(turns, 1):
            if isinstance(turn, type) or not callable(turn):
                _check(turn, number)
        self.requests: list[Json] = []
        self._turns, self._chunk_size, self._lock = turns, chunk_size, threading.Lock()
        self._usage = usage and Usage(*usage)

    @property
    def remaining(self) -> int:
        return max(len(self._turns) - len(self.requests), 0)

    def send(self, body: Json) -> Json:
        writer, text, calls = self._reply(body)
        for _ in chain(writer.text(text), *map(writer.call, calls)):
            pass
        return writer.whole()

    def stream(self, body: Json) -> Generator[Json, None, None]:
        writer, text, calls = self._reply(body)
        yield from writer.start()
        for piece in self._pieces(text):
            yield from writer.text(piece)
        for index, one in enumerate(calls):
            yield from writer.call(replace(one, arguments=""))
            yield from (writer.arguments(index, piece) for piece in self._pieces(one.arguments))
        yield from filter(None, writer.end({}))  # an SDK does not pass the end marker on

    async def asend(self, body: Json) -> Json:
        return self.send(body)

    async def astream(self, body: Json) -> AsyncGenerator[Json, None]:
        for event in self.stream(body):
            yield event

    def _reply(self, body: Json) -> tuple[openai_chat.Writer, str, list[Call]]:
        answer = self._next(body)
        if isinstance(answer, BaseException):
            raise answer
        if isinstance(answer, str):
            return openai_chat.Writer.of(self._usage, has_calls=False), answer, []
        # Ids follow the conversation's length, so they stay unique when another model continues it.
        calls = [
            Call(f"call_{len(body[self.format.messages_key])}_{index}", one.tool, one.arguments)
            for index, one in enumerate([answer] if isinstance(answer, ScriptedCall) else answer)
        ]
        return openai_chat.Writer.of(self._usage, has_calls=True), "", calls

    def _next(self, body: Json) -> Answer:
        with self._lock:
            self.requests.append(body)
            number = len(self.requests)
        if number > len(self._turns):
            raise ScriptExhausted(
                f"The script has no turn {number}: it ends after {len(self._turns)}. "
                "Add a turn, or see `.requests[-1]` for what the model was asked."
            )
        turn = self._turns[number - 1]
        answer = turn(body) if callable(turn) else turn
        _check(answer, number)
        return answer

    def _pieces(self, text: str) -> Iterator[str]:
        return (text[start : start + self._chunk_size] for start in range(0, len(text), self._chunk_size))


def _check(answer: object, number: int) -> None:
    calls = answer if isinstance(answer, list | tuple) and answer else [answer]
    if not (isinstance(answer, str | BaseException) or all(isinstance(one, ScriptedCall) for one in calls)):
        raise UsageError(
            f"Turn {number} of the script must be text, `call(...)`, a list of calls or an exception "
            "instance, or a function that returns one of those."
        )
