"""What a text of SQL does: its effect, its tables and its types of statement."""

import logging
import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from sqlglot import exp

Effect = Literal["read", "write", "destroy"]

MAX_LENGTH = 20_000
_DIALECTS = ("postgres", "mysql", "sqlite", "tsql")
_ORDER: tuple[Effect, ...] = ("read", "write", "destroy")
_READS = frozenset({"select", "union", "intersect", "except", "subquery", "values", "describe", "show"})
_NEUTRAL = frozenset({"transaction", "commit", "rollback", "use"})
_WRITES = frozenset(
    {"insert", "update", "merge", "create", "alter", "grant", "revoke", "comment", "analyze", "set", "pragma"}
    | {"copy", "attach", "detach", "loaddata", "into", "kill"}
)
_DESTROYS = frozenset({"delete", "drop", "truncatetable", "droppartition"})
_STATEMENTS = _READS | _NEUTRAL | _WRITES | _DESTROYS
_SAYS_DESTROY = re.compile(r"\b(?:drop|truncate|delete|purge)\b", re.I)
# sqlglot keeps what follows these as text, or reads it in one dialect only.
_EXPLAIN = re.compile(r"(\A|;)\s*explain\s+(?:\([\w\s,]*\)\s*|(?:analy[sz]e|verbose|query\s+plan)\s+)*", re.I)
_SHOW = re.compile(r"(\A|;)\s*show\s[\w\s.%,]*(?:'[\w%]*'\s*)?(?=;|\Z)", re.I)
_PRAGMA_QUERY = re.compile(r"pragma (?:\w+|(?:table|index|foreign_key)_\w+ ?[(=].*)", re.I)
# Functions that change the server, or reach its files, its programs or another host.
_ACTIVE_FUNCTION = re.compile(
    r"pg_(?:terminate|cancel|reload|read|write|ls|file|drop|create|promote|switch|notify)\w*|lo_\w+|dblink\w*"
    r"|setval|nextval|set_config|load_\w+|(?:read|write)_?(?:file|csv|json|parquet|text|blob)\w*|edit|sys_\w+"
    r"|xp_\w+|open(?:rowset|query|datasource)|http\w*|url|s3|remote\w*|query_to_xml\w*",
    re.I,
)


@dataclass(frozen=True, slots=True)
class Sql:
    """`parsed` is false if any statement was not understood. The effect is then a guess, and never `read`.

    `escapes` says that it may reach beyond the database, as `COPY` and `dblink()` do.
    """

    effect: Effect
    tables: frozenset[str] = frozenset()
    statements: tuple[str, ...] = ()
    parsed: bool = True
    escapes: bool = False


def parse_sql(text: str, dialect: str | None = None) -> Sql:
    """With no dialect, the first that understands every statement counts."""
    # MySQL runs the text of such a comment.
    if len(text) <= MAX_LENGTH and not re.search(r"/\*M?!", text):
        plain = _SHOW.sub(r"\1 select 1", _EXPLAIN.sub(r"\1", text))
        for name in [dialect] if dialect else _DIALECTS:
            if (trees := _trees(plain, name)) is not None:
                return _summary(trees)
    return Sql("destroy" if _SAYS_DESTROY.search(text) else "write", parsed=False, escapes=True)


@cache
def _silence() -> None:
    """sqlglot logs the text of each statement that it does not understand."""
    logging.getLogger("sqlglot").addFilter(lambda record: "unsupported syntax" not in record.getMessage())


def _trees(text: str, dialect: str) -> "list[exp.Expr] | None":
    import sqlglot  # slow to import, and most processes never see SQL

    _silence()
    try:
        trees = [tree for tree in sqlglot.parse(text, read=dialect) if tree and tree.key != "semicolon"]
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    understood = all(tree.key in _STATEMENTS and not tree.find(sqlglot.exp.Command) for tree in trees)
    return trees if understood else None


def _summary(trees: "list[exp.Expr]") -> Sql:
    from sqlglot import exp

    nodes = [node for tree in trees for node in tree.walk()]
    aliases = {node.alias for node in nodes if isinstance(node, exp.CTE)}
    tables = {
        ".".join(part.name for part in node.parts)
        for node in nodes
        if isinstance(node, exp.Table) and node.name
    }
    functions = [
        node.name if isinstance(node, exp.Anonymous) else node.sql_name()
        for node in nodes
        if isinstance(node, exp.Func)
    ]
    active = any(map(_ACTIVE_FUNCTION.fullmatch, functions))
    effects: list[Effect] = ["write" if active else "read", *map(_effect, nodes)]
    return Sql(
        max(effects, key=_ORDER.index),
        frozenset(tables - aliases),
        tuple(tree.key.removesuffix("table") for tree in trees),
        escapes=active or any(tree.key in ("copy", "attach", "loaddata") for tree in trees),
    )


def _effect(node: "exp.Expr") -> Effect:
    if node.key in _DESTROYS or node.args.get("overwrite"):
        return "destroy"
    if (
        node.key == "update"
        and not node.args.get("where")
        and not (node.parent and node.parent.key == "when")
    ):
        return "destroy"  # every row loses its value
    if node.key == "when" and node.text("then").lower() == "delete":
        return "destroy"
    if node.key == "create" and node.args.get("replace") and node.args.get("kind") in ("TABLE", "DATABASE"):
        return "destroy"
    if node.key == "pragma" and _PRAGMA_QUERY.fullmatch(node.sql()):
        return "read"
    return "write" if node.key in _WRITES else "read"
