"""`guard.mask` for code that reports on an application: it never raises, and never re-enters itself."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from checkrein.runtime.guard import Guard

T = TypeVar("T")

WITHHELD = "[Withheld: this could not be masked.]"

_thread = threading.local()


def or_else(work: Callable[[], T], fallback: T) -> T:
    """`fallback` stands in if `work` fails, or if it is masking itself that logs or ends a span."""
    if getattr(_thread, "masking", False):
        return fallback
    _thread.masking = True
    try:
        return work()
    except Exception:  # noqa: BLE001 - whatever fails, the text is withheld and the application goes on
        return fallback
    finally:
        _thread.masking = False


def masked_text(guard: Guard, text: str) -> str:
    return or_else(lambda: guard.mask(text), WITHHELD)


def masked_fields(guard: Guard, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Each value is judged with its name, and one that fails costs no other."""
    masked: dict[str, Any] = {}
    for name, value in fields.items():
        masked |= _masked_field(guard, name, value)
    return masked


def _masked_field(guard: Guard, name: str, value: Any) -> dict[str, Any]:
    def work() -> dict[str, Any]:
        return {key: _however_shown(guard, item) for key, item in guard.mask({name: value}).items()}

    return or_else(work, {}) or {masked_text(guard, name): WITHHELD}


def _however_shown(guard: Guard, value: Any) -> Any:
    """An object's repr may show more than the fields that `guard.mask` reads."""
    if isinstance(value, str | int | float | None):
        return value
    shown = repr(value)
    return value if (masked := guard.mask(shown)) == shown else masked
