"""The application's own check of an answer."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from checkrein.core.decision import Reason
from checkrein.engine.waits import Late, within

FAILED = "answer.verifier_failed"


@dataclass(frozen=True, slots=True)
class Draft:
    """An answer under review. `evidence` has a copy of each source, unmasked, by its event id."""

    text: str = field(repr=False)
    citations: tuple[int, ...]
    evidence: Mapping[int, Any] = field(repr=False)


Verifier = Callable[[Draft], bool | Awaitable[bool]]


def verify(verifier: Verifier, draft: Draft, seconds: float) -> list[Reason]:
    try:
        verdict = within(seconds, lambda: verifier(draft))
    except (Late, TimeoutError):
        return _failed("did not answer in time")
    except Exception as error:  # noqa: BLE001 - whatever fails, the answer is denied
        return _failed(f"failed with {type(error).__name__}")
    if type(verdict) is not bool:
        return _failed("returned neither True nor False")
    suggestion = "Ask again, or look at what the verifier requires."
    return [] if verdict else [Reason.deny("answer.rejected", "The verifier objects.", suggestion=suggestion)]


def _failed(how: str) -> list[Reason]:
    suggestion = "It must return True or False within `answers.verifier_seconds`."
    return [Reason.deny(FAILED, f"The verifier {how}.", suggestion=suggestion)]
