"""What the statements that are given to a database's client do."""

import re
from typing import NamedTuple

from checkrein.parse.shell_line import UNKNOWN
from checkrein.parse.sql import Effect, parse_sql

# The clients' own commands that only show something. Others run programs, and read and write files.
_SHOWS = re.compile(
    r"^[ \t]*(?:\\(?:d[a-zA-Z]*|l|list|x|z|q|sf|conninfo|timing|pset|echo)\+?"
    r"|\.(?:tables?|schema|fullschema|indexes|indices|databases|dbinfo|dump|headers?|mode|width|timer|show|quit|exit)"
    r")(?:[ \t]+[\w.*%\"'-]+)*+[ \t;]*$",
    re.M,
)
_VERTICAL = re.compile(r"\\G(?=[\s;]|\Z)")
_CLIENT_COMMAND = re.compile(r"\\|://|^[ \t]*(?:[.!:]|system\b|source\b)", re.M | re.I)
_CALL = re.compile(r"(\b\w++|[\])])\s*+[(`]")
_MONGO_READS = re.compile(
    r"find(?:One)?|count\w*|estimatedDocumentCount|distinct|aggregate|get(?:Collection|Indexes|Sibling|Name|Users)\w*"
    r"|stats|serverStatus|status|version|explain|limit|skip|sort|pretty|toArray|print(?:json)?|stringify"
    r"|ObjectId|ISODate|Date"
)
_MONGO_WRITES = re.compile(r"(?:insert|update|replace|create|findOneAnd[UR])\w*")
_MONGO_DESTROYS = re.compile(r"\b(?:drop\w*|delete(?:One|Many)|remove|findOneAndDelete|shutdownServer)\b")


class Statements(NamedTuple):
    effect: Effect
    hides: bool = False  # they may reach beyond the database
    tables: frozenset[str] = frozenset()


def read_statements(language: str, text: str) -> Statements:
    found = _mongo(text) if language == "mongo" else _sql(text)
    return found._replace(hides=True) if UNKNOWN in text else found


def _sql(text: str) -> Statements:
    rest = _VERTICAL.sub(";", _SHOWS.sub("", text)).replace(UNKNOWN, " ")
    if not rest.strip():
        return Statements("read")
    sql = parse_sql(rest)
    return Statements(sql.effect, sql.escapes or bool(_CLIENT_COMMAND.search(rest)), sql.tables)


def _mongo(text: str) -> Statements:
    calls = [name for name in _CALL.findall(text) if not _MONGO_READS.fullmatch(name)]
    hides = "=" in text or "/*" in text or "//" in text or not all(map(_MONGO_WRITES.fullmatch, calls))
    if _MONGO_DESTROYS.search(text):
        return Statements("destroy", hides)
    return Statements("write" if calls or "$out" in text or "$merge" in text else "read", hides)
