"""`@guard.tool`: turns a Python call into a call of the current run."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

from checkrein.core.errors import UsageError
from checkrein.core.values import Unreadable
from checkrein.runtime.pipeline import Pipeline
from checkrein.runtime.run import CURRENT, Run
from checkrein.runtime.signature import ToolSignature


@dataclass(frozen=True, slots=True)
class Declared:
    """A decorated function."""

    name: str
    function: Callable[..., Any]
    signature: ToolSignature
    pipeline: Pipeline

    def wrap(self) -> Callable[..., Any]:
        function, name = self.function, self.name

        def guarded(*args: Any, **kwargs: Any) -> Any:
            if run := self._run():
                return run.call(name, *self._translate(args, kwargs))
            return function(*args, **kwargs)

        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            if run := self._run():
                return await run.acall(name, *self._translate(args, kwargs))
            return await function(*args, **kwargs)

        wrapper = wraps(function)(guarded_async if inspect.iscoroutinefunction(function) else guarded)
        wrapper.__checkrein__ = self  # type: ignore[attr-defined]
        return wrapper

    @property
    def handler(self) -> Callable[..., Any]:
        """The function, taking checked JSON arguments."""
        return self._handler((), {})

    def _run(self) -> Run | None:
        """The current run of this tool's guard. Only in observe mode may there be none."""
        frame = CURRENT.get()
        while frame and frame.run.pipeline is not self.pipeline:
            frame = frame.outer
        if frame:
            return frame.run
        denial = self.pipeline.outside_run(self.name)
        if self.pipeline.enforce:
            raise denial
        return None

    def _translate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Callable[..., Any]]:
        try:
            arguments: object = self.signature.to_json(args, kwargs)
        except UsageError as error:
            arguments = Unreadable(f"do not fit the function ({str(error).rstrip('.')})")
        if self.pipeline.enforce:
            return arguments, self._handler(args, kwargs)
        return arguments, self._shaped(lambda _: (args, kwargs))

    def _handler(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any]:
        return self._shaped(partial(self.signature.bind, args=args, kwargs=kwargs))

    def _shaped(self, bind: Callable[[dict[str, Any]], tuple[Any, Any]]) -> Callable[..., Any]:
        def handler(**checked: Any) -> Any:
            args, kwargs = bind(checked)
            return self.function(*args, **kwargs)

        async def async_handler(**checked: Any) -> Any:
            return await handler(**checked)

        return async_handler if inspect.iscoroutinefunction(self.function) else handler
