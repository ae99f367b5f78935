"""The second half of a call, for frameworks that run the tool themselves."""

from typing import Any, TypeVar

import orjson

from checkrein.core.decision import Decision
from checkrein.core.errors import UsageError
from checkrein.runtime.history import History
from checkrein.runtime.pipeline import Admitted, Pipeline

T = TypeVar("T")


class Permit:
    """Leave to run one call with `args`. Until `finish` or `fail`, its outcome is uncertain."""

    __slots__ = ("_admitted", "_history", "_open", "_pipeline", "args")

    def __init__(self, pipeline: Pipeline, history: History, admitted: Admitted, given: object) -> None:
        self._pipeline, self._history, self._admitted = pipeline, history, admitted
        self._open = [True]  # `pop` is atomic, so only one thread can settle it
        encoded = admitted.call.encoded
        unchanged = not encoded or (not pipeline.enforce and isinstance(given, dict))
        self.args: dict[str, Any] = given if unchanged else orjson.loads(encoded)  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<Permit for {self._admitted.call.tool!r}, event {self.id}>"

    @property
    def id(self) -> int:
        """The call's event."""
        return self._admitted.event.id

    @property
    def decision(self) -> Decision:
        """In observe mode, what would have been decided."""
        return self._admitted.decision

    def finish(self, result: T) -> T:
        """Record the result and return what may be released of it."""
        self._settle(result, None)
        return result

    def fail(self, error: BaseException | str) -> None:
        """Record that the tool failed. What the error says counts as read."""
        self._settle(None, error if isinstance(error, BaseException) else Exception(error))

    def _settle(self, result: object, error: BaseException | None) -> None:
        try:
            self._open.pop()
        except IndexError:
            raise UsageError("This permit has already been finished or failed.") from None
        self._pipeline.release(self._history, self._admitted, result, error)
