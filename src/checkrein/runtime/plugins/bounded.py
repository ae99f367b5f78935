"""The one way in which a detector, an evaluator or a sandbox is called: on time, or it denies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from checkrein.core.decision import Decision, Reason
from checkrein.core.errors import Denied
from checkrein.engine.waits import Late, within
from checkrein.runtime.hook import Unfit

T = TypeVar("T")

_LOOK = "Look for a fault in the plugin, or in what it depends on."


@dataclass(frozen=True, slots=True)
class Bounded:
    title: str
    callback: Callable[..., Any]
    seconds: float
    location: str | None

    def ask(self, given: object, read: Callable[[Any], T]) -> T:
        """The answer as `read` makes it out. Raises Denied, with no link to an error that may hold content."""
        try:
            return read(within(self.seconds, lambda: self.callback(given)))
        except Late:
            message = f"{self.title} did not answer within {self.seconds:g} s."
            reason = Reason.deny("plugin.timeout", message, suggestion=_LOOK, location=self.location)
        except Exception as error:  # noqa: BLE001 - whatever fails, the action is denied
            what = str(error) if isinstance(error, Unfit) else f"failed with {type(error).__name__}"
            message = f"{self.title} {what}."
            reason = Reason.deny("plugin.failed", message, suggestion=_LOOK, location=self.location)
        raise Denied(Decision.of([reason]))
