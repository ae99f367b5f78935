"""What a call of a tool with no manifest does, going by the tool's name and its input."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from checkrein.parse.sql import parse_sql
from checkrein.parse.tool_names import effect_of, words_of

_SQL_KEYS = frozenset({"sql", "statement", "statements", "ddl"})
# These as often hold a search or some other language.
_CODE_KEYS = frozenset({"query", "queries", "command", "script"})
_PLACE_KEYS = frozenset(
    {"url", "urls", "uri", "link", "host", "hostname", "domain", "endpoint", "server", "address", "webhook"}
)
_LIKE_SQL = re.compile(
    r"(?:\A|[;\n]|\*/)[ \t(]*+(?:with|insert|update|delete|merge|replace|create|alter|drop|truncate)\s", re.I
)


def effect_of_call(name: str, given: Any) -> Literal["read", "write", "destroy"]:
    """A read asks an MCP server for what it holds. One that is told where to connect may send data there."""
    named = effect_of(name)
    effects = {named if "__" in name or named == "destroy" else "write"}
    for key, text in _fields(given):
        if not _PLACE_KEYS.isdisjoint(key):
            effects.add("write")
        if not _SQL_KEYS.isdisjoint(key) or (not _CODE_KEYS.isdisjoint(key) and _LIKE_SQL.search(text)):
            sql = parse_sql(text)
            is_search = named == "read" and not sql.parsed and _SQL_KEYS.isdisjoint(key)
            effects |= {"write"} if is_search else {sql.effect, "write" if sql.escapes else "read"}
    return "destroy" if "destroy" in effects else "write" if "write" in effects else "read"


def _fields(given: Any) -> Iterator[tuple[list[str], str]]:
    """Each string, with the words of the nearest key above it."""
    pending: list[tuple[str, Any]] = [("", given)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += ((key, item) for item in value)
        elif isinstance(value, str):
            yield words_of(key), value
