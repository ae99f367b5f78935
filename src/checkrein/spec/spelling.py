"""Suggestions for names that were probably mistyped."""

from collections.abc import Collection
from difflib import get_close_matches

_MAX_LISTED = 25


def slip_of(name: str, known: Collection[str]) -> str | None:
    """The known name that `name` misses only by letter case, one character or one swap."""
    if name in known:
        return None
    return next((other for other in sorted(known) if _one_edit(name.lower(), other.lower())), None)


def _one_edit(first: str, second: str) -> bool:
    if abs(len(first) - len(second)) > 1:
        return False
    same = next((i for i, char in enumerate(first) if char != second[i : i + 1]), len(first))
    a, b = first[same:], second[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or a == b[1::-1] + b[2:]


def closest(name: str, known: Collection[str]) -> str | None:
    """The likeliest intended name, in any letter case."""
    by_lower = {other.lower(): other for other in known}
    close = get_close_matches(name.lower(), by_lower, n=1, cutoff=0.65)
    return by_lower[close[0]] if close else None


def did_you_mean(name: str, known: Collection[str]) -> str:
    """The likeliest intended name as a sentence, or nothing."""
    if (meant := closest(name, known)) is None:
        return ""
    return (
        f"Letter case matters: write `{meant}`."
        if meant.lower() == name.lower()
        else f"Did you mean `{meant}`?"
    )


def suggest(name: str, known: Collection[str], otherwise: str = "") -> str:
    """The likeliest intended name; failing that, the choices and `otherwise`."""
    listed = f"Choose from: {', '.join(sorted(known))}." if 0 < len(known) <= _MAX_LISTED else ""
    return did_you_mean(name, known) or f"{listed} {otherwise}".strip() or "Check its spelling."
