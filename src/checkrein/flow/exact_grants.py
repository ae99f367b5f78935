"""Grants that name a tool and its arguments: the application's, and the user's confirmation of one call."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from checkrein.core.action import Action, Target
from checkrein.core.grant import Grant, Pointer
from checkrein.core.values import same_numbers, select
from checkrein.flow.kinds import as_text, canonical
from checkrein.flow.pointers import Pointers
from checkrein.flow.trust import TrustedPatterns


def application_grant(written: Mapping[str, Any]) -> Grant:
    """`written` has the shape of `spec.models.WrittenGrant`."""
    tool = written["tool"]
    tools = (tool,) if isinstance(tool, str) else tuple(tool)
    return Grant(
        tools=tools, args=written.get("args") or {}, times=written.get("times"), source="application"
    )


def confirmation(tool: str, encoded: bytes, *, for_policy: bool = False) -> Grant:
    args = same_numbers(encoded)
    return Grant(tools=(_literal(tool),), args=args, times=1, source="confirmation", for_policy=for_policy)


def fits(grant: Grant, call: Action, targets: Sequence[Target], pointers: Pointers) -> bool:
    """Whether each argument that the grant names is as it says. A list in the call must fit item by item."""
    if grant.source == "confirmation":
        return _same(grant.args, same_numbers(call.encoded))
    for argument, allowed in (grant.args or {}).items():
        choices = choices_of(allowed)
        if own := [target for target in targets if target.argument == argument]:
            fit = all(any(_is_target(choice, target, pointers) for choice in choices) for target in own)
        else:
            given = [*_items(select(call.args, argument))] or [None]
            fit = all(any(_is_value(choice, value) for choice in choices) for value in given)
        if not fit:
            return False
    return True


def choices_of(allowed: Any) -> list[Any]:
    return allowed if type(allowed) is list else [allowed]


def _items(values: list[Any]) -> Iterator[Any]:
    for value in values:
        yield from value if type(value) is list else [value]


def _is_target(choice: Any, target: Target, pointers: Pointers) -> bool:
    kind, key = target.kind, target.key
    if type(choice) is dict:
        return key is not None and pointers.value(Pointer(kind, choice.get("in"), choice.get("from"))) == key
    if choice is None or key is None:
        return choice is not None and as_text(choice) == target.text
    text = as_text(choice)
    return (
        TrustedPatterns({kind: [_glob(text)]}).match(kind, key)
        if "*" in text
        else canonical(kind, text) == key
    )


def _is_value(choice: Any, value: Any) -> bool:
    if type(choice) is str and "*" in choice:
        return type(value) in (str, int, float) and fnmatchcase(as_text(value), _glob(choice))
    scalars = {type(choice), type(value)} <= {str, int, float}
    return as_text(choice) == as_text(value) if scalars else _same(choice, value)


def _same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells `1` from `true`."""
    if type(one) is dict and type(other) is dict:
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if type(one) is list and type(other) is list:
        return len(one) == len(other) and all(map(_same, one, other))
    return type(one) is type(other) and one == other


def _glob(text: str) -> str:
    """Only `*` is special, since URLs and names hold the other signs."""
    return text.replace("[", "[[]").replace("?", "[?]")


def _literal(text: str) -> str:
    return _glob(text).replace("*", "[*]")
