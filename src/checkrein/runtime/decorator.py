"""`@guard.tool`: turns a Python call into a call of the current run."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

from checkrein.content.secret_arguments import marks_secrets
from checkrein.core.action import Action
from checkrein.core.decision import Decision
from checkrein.core.errors import UsageError
from checkrein.core.values import Unreadable
from checkrein.engine.context import Frame, GuardContext, RunContext, frame_of
from checkrein.engine.execute import SANDBOXED
from checkrein.engine.reasons import NO_RUN
from checkrein.engine.record import note_schema
from checkrein.model.signature import TOOL_NAME, ToolSignature
from checkrein.runtime.run import run_of


@dataclass(frozen=True, slots=True)
class Declared:
    """A decorated function."""

    name: str
    function: Callable[..., Any]
    signature: ToolSignature
    outside: RunContext  # the guard's context for what happens in no run

    def wrap(self) -> Callable[..., Any]:
        function, name, schema = self.function, self.name, self.signature.schema
        has_secrets = marks_secrets(schema)  # which a schema in the spec need not repeat

        def guarded(*args: Any, **kwargs: Any) -> Any:
            if (frame := frame_of(self.outside.guard)) is None:
                self._outside_run()
            elif not self._is_admitted(frame):
                if has_secrets:
                    note_schema(frame.run, name, schema)
                return run_of(frame.run).call(name, *self._translate(args, kwargs), agent=frame.agent)
            return function(*args, **kwargs)

        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            if (frame := frame_of(self.outside.guard)) is None:
                await asyncio.to_thread(self._outside_run)
            elif not self._is_admitted(frame):
                if has_secrets:
                    await asyncio.to_thread(note_schema, frame.run, name, schema)
                return await run_of(frame.run).acall(name, *self._translate(args, kwargs), agent=frame.agent)
            return await function(*args, **kwargs)

        wrapper = wraps(function)(guarded_async if inspect.iscoroutinefunction(function) else guarded)
        wrapper.__checkrein_unguard__ = partial(self._unguard, wrapper)  # type: ignore[attr-defined]
        setattr(wrapper, TOOL_NAME, name)
        return wrapper

    def _unguard(self, wrapper: Any, handler: Any, guard: GuardContext, tool: str) -> Any:
        # Another decorator around the wrapper copies this attribute, and must not be skipped.
        is_wrapper = getattr(handler, "__func__", handler) is wrapper
        if is_wrapper and guard.audit is self.outside.guard.audit and tool == self.name:
            return self._handler(() if handler is wrapper else (handler.__self__,), {})
        return handler

    def _is_admitted(self, frame: Frame) -> bool:
        """A framework's tool that is this function is admitted once, in the adapter."""
        call = frame.call
        if not (call and call.is_translated and call.action.tool == self.name):
            return False
        call.is_translated = False
        return True

    def _outside_run(self) -> None:
        self.outside.mode.stop(self.outside.denial(Action.named(self.name, None), Decision.of([NO_RUN])))

    def _translate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Callable[..., Any]]:
        try:
            arguments: object = self.signature.to_json(args, kwargs)
        except UsageError as error:
            arguments = Unreadable(f"do not fit the function ({str(error).rstrip('.')})")
        bind: Callable[[Any], Any] = partial(self.signature.bind, args=args, kwargs=kwargs)
        return arguments, self._shaped(self.outside.mode.pick(bind, lambda _: (args, kwargs)))

    def _handler(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any]:
        return self._shaped(partial(self.signature.bind, args=args, kwargs=kwargs))

    def _shaped(self, bind: Callable[[dict[str, Any]], tuple[Any, Any]]) -> Callable[..., Any]:
        def handler(**checked: Any) -> Any:
            args, kwargs = bind(checked)
            return self.function(*args, **kwargs)

        setattr(handler, SANDBOXED, getattr(self.function, SANDBOXED, False))

        async def async_handler(**checked: Any) -> Any:
            return await handler(**checked)

        return async_handler if inspect.iscoroutinefunction(self.function) else handler
