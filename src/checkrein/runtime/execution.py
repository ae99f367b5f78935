"""Runs a tool's handler under its timeout and its retry rule."""

import asyncio
import random
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from threading import Thread
from typing import Any

from checkrein.core.errors import CheckreinError, StoreError, ToolTimeout
from checkrein.runtime.waiting import call_async
from checkrein.spec.models import Manifest

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 5.0

Handler = Callable[..., Any]
FreshArgs = Callable[[], dict[str, Any]]


def needs_execute(manifest: Manifest) -> bool:
    return manifest.timeout is not None or manifest.retries > 0


def execute(
    manifest: Manifest, handler: Handler, fresh_args: FreshArgs, may_retry: Callable[[], bool]
) -> Any:
    attempts = _Attempts(manifest, may_retry)
    while True:
        try:
            return _call(handler, fresh_args(), manifest.timeout)
        except Exception as error:  # noqa: BLE001 - raised below, unless another attempt follows
            pause = attempts.pause_after(error)
        time.sleep(pause)
        attempts.confirm()


async def aexecute(
    manifest: Manifest, handler: Handler, fresh_args: FreshArgs, may_retry: Callable[[], bool]
) -> Any:
    attempts = _Attempts(manifest, may_retry)
    while True:
        try:
            return await _acall(handler, fresh_args(), manifest.timeout)
        except Exception as error:  # noqa: BLE001 - raised below, unless another attempt follows
            pause = attempts.pause_after(error)
        await asyncio.sleep(pause)
        await asyncio.to_thread(attempts.confirm)


class _Attempts:
    """The failures so far. Each method raises the call's error when there is to be no further attempt."""

    def __init__(self, manifest: Manifest, may_retry: Callable[[], bool]) -> None:
        self._manifest, self._may_retry = manifest, may_retry
        self._errors: list[Exception] = []

    def pause_after(self, error: Exception) -> float:
        self._errors.append(error)
        refused = isinstance(error, CheckreinError) and not isinstance(error, ToolTimeout)
        if refused or len(self._errors) > self._manifest.retries:
            raise self._outcome()
        pause = min(FIRST_PAUSE_SECONDS * 2.0 ** (len(self._errors) - 1), LONGEST_PAUSE_SECONDS)
        return random.uniform(pause / 2, pause)  # noqa: S311 - so that callers do not retry together

    def confirm(self) -> None:
        with suppress(StoreError):
            if self._may_retry():
                return
        raise self._outcome()

    def _outcome(self) -> Exception:
        """A side effect that timed out may yet happen, whatever a later attempt said."""
        timeouts = [error for error in self._errors if isinstance(error, ToolTimeout)]
        return (timeouts if timeouts and self._manifest.effect != "read" else self._errors)[-1]


def _call(handler: Handler, args: dict[str, Any], timeout: float | None) -> Any:
    if timeout is None:
        return handler(**args)
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(handler(**args))
        except BaseException as error:  # noqa: BLE001 - raised again in the caller's thread
            outcome.set_exception(error)

    # A thread cannot be stopped. As a daemon, one that hangs does not keep the process alive.
    Thread(target=copy_context().run, args=(work,), daemon=True).start()
    if not wait([outcome], timeout).done:
        raise _timed_out(timeout)
    return outcome.result()


async def _acall(handler: Handler, args: dict[str, Any], timeout: float | None) -> Any:
    try:
        async with asyncio.timeout(timeout) as deadline:
            return await call_async(handler, **args)
    except Exception:
        if timeout is not None and deadline.expired():
            raise _timed_out(timeout) from None
        raise


def _timed_out(timeout: float) -> ToolTimeout:
    return ToolTimeout(f"The tool did not answer within {timeout:g} s. It may still take effect.")
