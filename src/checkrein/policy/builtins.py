"""The built-in tests and functions. Each returns None for arguments of the wrong type."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from fnmatch import translate
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple

from jsonschema_rs import ValidationError

from checkrein.parse.address import canonical_address, mailboxes
from checkrein.parse.shell import parse_line
from checkrein.parse.shell_line import ShellLine
from checkrein.parse.sql import UNKNOWN, Statement, statements
from checkrein.parse.url import parse_url
from checkrein.spec.patterns import linear_search


class Builtin(NamedTuple):
    arity: int
    function: Callable[..., Any]


@lru_cache(maxsize=1024)
def pattern(text: str) -> Callable[[str], bool] | None:
    """A search that takes linear time, in the dialect of argument schemas. None if it is no such pattern."""
    try:
        return linear_search(text)
    except ValidationError:
        return None


@lru_cache(maxsize=1024)
def _glob(text: str) -> Callable[[str], bool]:
    forms = {text, text.removeprefix("**/")}
    match = re.compile("|".join(map(translate, forms))).match
    return lambda value: match(value) is not None


# For each test of one text against another: how to prepare the second, once.
TEXT_TESTS: dict[str, Callable[[str], Callable[[str], bool] | None]] = {
    "contains": lambda part: lambda text: part in text,
    "starts_with": lambda start: lambda text: text.startswith(start),
    "ends_with": lambda end: lambda text: text.endswith(end),
    "matches": pattern,
    "glob": _glob,
}


def _text_test(name: str) -> Builtin:
    def test(text: object, other: object) -> bool | None:
        prepared = TEXT_TESTS[name](other) if type(text) is str and type(other) is str else None
        return prepared(text) if prepared else None  # type: ignore[arg-type]

    return Builtin(2, test)


def _of(types: tuple[type, ...], function: Callable[[Any], Any]) -> Builtin:
    return Builtin(1, lambda value: function(value) if type(value) in types else None)


def _mod(number: Any, divisor: Any) -> float | None:
    fits = type(number) in _NUMBER and type(divisor) in _NUMBER and divisor and isfinite(number)
    return number % divisor if fits else None


def _domain(text: str) -> str | None:
    """Of exactly one address, so that a second cannot hide behind the first."""
    found = mailboxes(text)
    return (canonical_address(found[0]) or "").partition("@")[2] if len(found) == 1 else None


def _host(text: str) -> str | None:
    url = parse_url(text)
    return url.host.removesuffix(".") if url else None


def _timestamp(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _calendar(part: Callable[[datetime], int]) -> Builtin:
    return _of(
        _NUMBER, lambda seconds: part(datetime.fromtimestamp(seconds, UTC)) if 0 <= seconds < 2**37 else None
    )


def _shell(part: Callable[[ShellLine], list[str]]) -> Builtin:
    """Unknown for a line that cannot be known without running it."""
    return _of(_TEXT, lambda text: None if (line := parse_line(text)).unknown else part(line))


def _programs(line: ShellLine) -> list[str]:
    """Wrappers such as `sudo` are programs too."""
    names: list[str] = []
    for command in line.commands:
        names += [*(words[0].rpartition("/")[2] for words in command.wrappers), command.program]
    return list(filter(None, names))


def _sql(part: Callable[[Statement], Iterable[str] | None]) -> Builtin:
    """Unknown for a text of which any statement is."""

    def read(text: str) -> list[str] | None:
        parts = [None if one.type == UNKNOWN else part(one) for one in statements(text)]
        return None if None in parts else list(dict.fromkeys(name for one in parts for name in one or ()))

    return _of(_TEXT, read)


_TEXT, _NUMBER = (str,), (int, float)

SQL_FUNCTIONS = ("tables", "statements")
TESTS = {name: _text_test(name) for name in TEXT_TESTS}
FUNCTIONS = {
    "lower": _of(_TEXT, str.lower),
    "length": _of((str, list, dict), len),
    "keys": _of((dict,), list),
    "positions": _of((list,), lambda items: list(range(len(items)))),
    "domain": _of(_TEXT, _domain),
    "host": _of(_TEXT, _host),
    "programs": _shell(_programs),
    "commands": _shell(
        lambda line: [
            " ".join(filter(None, (one.program, one.subcommand))) for one in line.commands if one.program
        ]
    ),
    "effects": _shell(lambda line: sorted(line.effects)),
    # A statement that reaches beyond the database, as `dblink()` does, may read tables that it does not name.
    "tables": _sql(lambda statement: None if statement.escapes else statement.tables),
    "statements": _sql(lambda statement: [statement.type]),
    "abs": _of(_NUMBER, abs),
    "mod": Builtin(2, _mod),
    "timestamp": _of(_TEXT, _timestamp),
    "hour": _calendar(lambda moment: moment.hour),
    "weekday": _calendar(datetime.isoweekday),
}
