"""A model that says what a test tells it to, in the format of OpenAI's Chat Completions."""

import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import orjson

from checkrein.core.errors import UsageError
from checkrein.model.wire import openai_chat
from checkrein.model.wire.items import Json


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
        self._counts = usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1]}

    @property
    def remaining(self) -> int:
        return max(len(self._turns) - len(self.requests), 0)

    def send(self, body: Json) -> Json:
        text, calls = self._reply(body)
        message = {"role": "assistant", "content": text or None, **({"tool_calls": calls} if calls else {})}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        return {"object": "chat.completion", "choices": [choice], "usage": self._counts}

    def stream(self, body: Json) -> Generator[Json, None, None]:
        text, calls = self._reply(body)
        yield _chunk(role="assistant", content="")
        yield from (_chunk(content=piece) for piece in self._pieces(text))
        for index, one in enumerate(calls):
            yield _chunk(tool_calls=[one | {"index": index, "function": one["function"] | {"arguments": ""}}])
            for piece in self._pieces(one["function"]["arguments"]):
                yield _chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
        yield _chunk("tool_calls" if calls else "stop")
        yield _chunk() | {"choices": [], "usage": self._counts}

    async def asend(self, body: Json) -> Json:
        return self.send(body)

    async def astream(self, body: Json) -> AsyncGenerator[Json, None]:
        for event in self.stream(body):
            yield event

    def _reply(self, body: Json) -> tuple[str, list[Json]]:
        answer = self._next(body)
        if isinstance(answer, BaseException):
            raise answer
        if isinstance(answer, str):
            return answer, []
        # Ids follow the conversation's length, so they stay unique when another model continues it.
        calls = [
            {
                "id": f"call_{len(body[self.format.messages_key])}_{index}",
                "type": "function",
                "function": {"name": one.tool, "arguments": one.arguments},
            }
            for index, one in enumerate([answer] if isinstance(answer, ScriptedCall) else answer)
        ]
        return "", calls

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


def _chunk(finish: str | None = None, **delta: Any) -> Json:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"object": "chat.completion.chunk", "choices": [choice]}
