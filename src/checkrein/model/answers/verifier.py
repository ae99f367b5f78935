"""The application's own check of an answer."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from checkrein.core.decision import Reason
from checkrein.core.errors import ToolTimeout
from checkrein.runtime.execution import execute
from checkrein.spec.models import Manifest

FAILED = "answer.verifier_failed"


@dataclass(frozen=True, slots=True)
class Draft:
    """An answer under review. `evidence` has a copy of each source, unmasked, by its event id."""

    text: str = field(repr=False)
    citations: tuple[int, ...]
    evidence: Mapping[int, Any] = field(repr=False)


Verifier = Callable[[Draft], bool | Awaitable[bool]]


def verify(verifier: Verifier, draft: Draft, seconds: float) -> list[Reason]:
    def ask() -> object:
        verdict = verifier(draft)
        return asyncio.run(asyncio.wait_for(verdict, seconds)) if inspect.isawaitable(verdict) else verdict

    try:
        verdict = execute(Manifest(effect="read", timeout=seconds), ask, dict, lambda: False)
    except (ToolTimeout, TimeoutError):
        return _failed("did not answer in time")
    except (Exception, asyncio.CancelledError) as error:  # noqa: BLE001 - whatever fails, the answer is denied
        return _failed(f"failed with {type(error).__name__}")
    if type(verdict) is not bool:
        return _failed("returned neither True nor False")
    suggestion = "Ask again, or look at what the verifier requires."
    return [] if verdict else [Reason.deny("answer.rejected", "The verifier objects.", suggestion=suggestion)]


def _failed(how: str) -> list[Reason]:
    suggestion = "It must return True or False within `answers.verifier_seconds`."
    return [Reason.deny(FAILED, f"The verifier {how}.", suggestion=suggestion)]
