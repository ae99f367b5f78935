"""How a step or a workflow ends, as JSON. No error reaches DBOS, which would log its text."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from checkrein.core.decision import Decision, Reason
from checkrein.core.errors import CheckreinError, ConfirmationRequired, Denied, ToolTimeout, UsageError

Outcome = dict[str, Any]  # has a `value`, or an `error` and its `detail`


class InvalidData(UsageError):
    """An input, an output or a resume payload does not fit its type."""


class Uncertain(CheckreinError):
    """A side effect may have happened, and is not repeated."""


class InputTimeout(CheckreinError):
    """Nobody gave the input in time."""


class Failed(CheckreinError):
    """The application's code raised an exception of class `kind`. Its text, `detail`, may hold content."""

    def __init__(self, kind: str, detail: str = "") -> None:
        super().__init__(f"Failed with {kind}.")
        self.kind, self.detail = kind, detail


class Stopped(BaseException):
    """Unwinds a waiting workflow and records nothing: its process is closing, or may no longer run it."""


_REBUILT = {kind.__name__: kind for kind in (InvalidData, Uncertain, InputTimeout, UsageError)}


def capture(work: Callable[[], Any]) -> Outcome:
    try:
        return {"value": work()}
    except Exception as error:  # noqa: BLE001 - it is stored, and `unwrap` raises it
        return failure(error)


def failure(error: Exception) -> Outcome:
    if isinstance(error, Denied):
        reasons = [asdict(reason) for reason in error.decision.reasons]
        asked = {"question": error.question} if isinstance(error, ConfirmationRequired) else {}
        return {"error": "Denied", "detail": error.note, "reasons": reasons, "id": error.decision.id} | asked
    if isinstance(error, Failed):
        return {"error": error.kind, "detail": error.detail}
    if isinstance(error, ToolTimeout):
        error = Uncertain(str(error))
    return {"error": type(error).__name__, "detail": str(error), "ours": type(error) in _REBUILT.values()}


def unwrap(outcome: Outcome) -> Any:
    """The first execution goes through here as a replay does, so that both take the same branches."""
    if "error" not in outcome:
        return outcome["value"]
    if "reasons" in outcome:
        reasons = [Reason.decode(each) for each in outcome["reasons"]]
        decision = replace(Decision.of(reasons), id=outcome.get("id"))
        if "question" in outcome:
            raise ConfirmationRequired(decision, outcome["question"])
        raise Denied(decision, outcome["detail"])
    if outcome.get("ours"):
        raise _REBUILT[outcome["error"]](outcome["detail"])
    raise Failed(outcome["error"], outcome["detail"])
