"""Runs an admitted call's handler, under its timeout and its retry rule."""

import asyncio
import inspect
import random
from collections.abc import Callable
from concurrent.futures import wait
from functools import partial
from types import CoroutineType
from typing import Any, NamedTuple

import orjson

from checkrein.core.errors import CheckreinError, StoreError, ToolTimeout, UsageError
from checkrein.engine.context import CURRENT, Frame, RunContext, RunningCall
from checkrein.engine.decide import halt
from checkrein.engine.waits import Pause, Steps, started

Handler = Callable[..., Any]

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 5.0
# The attribute that marks a handler made by `sandboxed`.
SANDBOXED = "__checkrein_sandboxed__"

# HTTP clients and database drivers share no base class, but they do share these words.
_UNANSWERED: tuple[str, ...] = (
    "Timeout",
    "TimedOut",
    "Deadline",
    "Connection",
    "Disconnect",
    "BrokenPipe",
    "Protocol",
)
_UNANSWERED += ("ReadError", "WriteError", "IncompleteRead", "ChunkedEncoding", "Payload")
_NEVER_SENT = ("ConnectionRefusedError", "ConnectError", "ConnectTimeout", "PoolTimeout", "gaierror")


class _Attempt(NamedTuple):
    """One try of the handler, inside its call's frame."""

    run: RunContext
    call: RunningCall
    handler: Handler
    args: dict[str, Any]
    timeout: float | None

    def block(self) -> Any:
        token = CURRENT.set(Frame(self.run, self.call, CURRENT.get()))
        try:
            if self.timeout is None:
                result = self.handler(**self.args)
            elif wait(
                [outcome := started(partial(self.handler, **self.args), daemon=True)], self.timeout
            ).done:
                result = outcome.result()
            else:
                raise self._timed_out()
        finally:
            CURRENT.reset(token)
        if type(result) is CoroutineType:
            result.close()
            raise UsageError("The handler is async; use `await run.acall(...)`.")
        return result

    async def wait(self) -> Any:
        if self.timeout is None:
            return await self._awaited()
        try:
            async with asyncio.timeout(self.timeout) as deadline:
                return await self._awaited()
        except Exception:
            if deadline.expired():
                raise self._timed_out() from None
            raise

    async def _awaited(self) -> Any:
        token = CURRENT.set(Frame(self.run, self.call, CURRENT.get()))
        try:
            if inspect.iscoroutinefunction(self.handler):
                return await self.handler(**self.args)
            result = await asyncio.to_thread(self._in_thread)
            return await result if inspect.isawaitable(result) else result
        finally:
            CURRENT.reset(token)

    def _in_thread(self) -> Any:
        try:
            return self.handler(**self.args)
        except StopIteration as error:  # a future cannot hold it, and its caller would wait for ever
            raise RuntimeError("The handler raised StopIteration.") from error

    def _timed_out(self) -> ToolTimeout:
        return ToolTimeout(f"The tool did not answer within {self.timeout:g} s. It may still take effect.")


def execute(run: RunContext, call: RunningCall, handler: Handler, args: dict[str, Any]) -> Steps[Any]:
    """The handler's result. GeneratorExit leaves here only if the handler never started."""
    manifest, errors = call.tool.manifest, list[Exception]()
    timeout, retries = run.mode.pick((manifest.timeout, manifest.retries), (None, 0))
    # A decorated tool that is given as its own handler must not be admitted twice.
    if unguard := getattr(handler, "__checkrein_unguard__", None):
        handler = unguard(handler, run.guard, call.action.tool)
    while True:
        try:
            if errors:
                pause = min(FIRST_PAUSE_SECONDS * 2.0 ** (len(errors) - 1), LONGEST_PAUSE_SECONDS)
                yield Pause(random.uniform(pause / 2, pause))  # noqa: S311 - so that callers do not retry together
                if _is_halted(run, call):
                    break
                args = orjson.loads(call.action.encoded)
            return (yield _Attempt(run, call, handler, args, timeout))
        except GeneratorExit:
            if not errors:
                raise
            break
        except Exception as error:  # noqa: BLE001 - raised below, unless another attempt follows
            errors.append(error)
        if len(errors) > retries or not _may_repeat(call, errors[-1]):
            break
    # A side effect that went unanswered may yet happen, whatever a later attempt said.
    is_read = manifest.effect == "read"
    raise ([one for one in errors if not is_read and may_have_taken_effect(one, is_read=False)] or errors)[-1]


def may_have_taken_effect(error: BaseException, *, is_read: bool) -> bool:
    """Whether a failure leaves the outcome unknown: an interruption, a timeout, or a connection that broke."""
    if isinstance(error, ToolTimeout) or not isinstance(error, Exception):
        return True
    chain, seen = list[BaseException]([] if is_read else [error]), set[int]()
    for cause in chain:  # a handler may wrap its client's error in its own
        if id(cause) not in seen:
            seen.add(id(cause))
            chain += filter(None, [cause.__cause__ or cause.__context__, *getattr(cause, "exceptions", ())])
    names = [[kind.__name__ for kind in type(cause).__mro__] for cause in chain]
    never_sent = any(kinds[0] in _NEVER_SENT for kinds in names) and not isinstance(error, ExceptionGroup)
    return not never_sent and any(word in name for kinds in names for name in kinds for word in _UNANSWERED)


def _may_repeat(call: RunningCall, error: Exception) -> bool:
    if isinstance(error, CheckreinError) and not isinstance(error, ToolTimeout):
        return False
    has_key = call.reservation is not None and call.reservation.key is not None
    is_read = call.tool.manifest.effect == "read"
    return is_read or not (has_key and may_have_taken_effect(error, is_read=False))


def _is_halted(run: RunContext, call: RunningCall) -> bool:
    try:
        return halt(run, call.action) is not None
    except StoreError:
        return True
