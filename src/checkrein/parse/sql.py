"""What a text of SQL does: its effect, its tables and its types of statement."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Literal

from checkrein.parse.sql_functions import AS_FIELD, CHANGING, COMPUTING, ESCAPING
from checkrein.parse.sql_text import has_hash, split_statements

if TYPE_CHECKING:
    from sqlglot import exp

Effect = Literal["read", "write", "destroy"]

MAX_LENGTH = 20_000
UNKNOWN = "unknown"
_DIALECTS = ("postgres", "mysql", "sqlite", "tsql")
_ORDER: tuple[Effect, ...] = ("read", "write", "destroy")
_QUERIES = frozenset({"select", "union", "intersect", "except", "subquery", "values"})
_READS = _QUERIES | {"describe", "show"}
_CHANGES_ROWS = frozenset({"insert", "update", "delete", "merge"})
_TYPES = {"truncatetable": "truncate", "transaction": "begin", "loaddata": "load"}
_NEUTRAL = frozenset({"transaction", "commit", "rollback"})
_WRITES = frozenset(
    {"insert", "update", "merge", "create", "alter", "grant", "revoke", "comment", "analyze", "set", "pragma"}
    | {"copy", "attach", "detach", "loaddata", "into", "kill", "lock", "use"}
)
_DESTROYS = frozenset({"delete", "drop", "truncatetable", "droppartition"})
_STATEMENTS = _READS | _NEUTRAL | _WRITES | _DESTROYS
_SAYS_DESTROY = re.compile(r"\b(?:drop|truncate|delete|purge)\b", re.I)
# sqlglot keeps what follows these as text, or reads it in one dialect only.
_EXPLAIN = re.compile(
    r"\Aexplain\s+(?:\([\w\s,]*\)\s*|(?:analy[sz]e|verbose|query\s+plan|format\s*=\s*\w+)\s+)*", re.I
)
_SHOW = re.compile(r"show\s[\w\s.%,`]*(?:'[\w%]*')?", re.I)
_REPLACE = re.compile(r"\Areplace(?=\s+into\b)", re.I)
_PRAGMA_QUERY = re.compile(
    r"pragma (?:\w+\.)?(?:(?!optimize|wal_checkpoint|incremental_vacuum|shrink_memory)\w+"
    r"|(?:table|index|foreign_key)_\w+ ?[(=].*)",
    re.I,
)
# SQL Server needs no `;` between statements, and sqlglot takes the second one's verb for an alias.
_VERB = re.compile(
    r"delete|drop|truncate|insert|update|merge|alter|create|exec(?:ute)?|shutdown|reconfigure|dbcc", re.I
)
_LOCKS = re.compile(r"\b(?:updlock|xlock|tablockx?|holdlock|exclusive|immediate|read write)\b", re.I)
_FILE = re.compile(r"[/\\]|\.(?:[ct]sv|parquet|(?:nd)?jsonl?|xlsx|txt|gz)\Z", re.I)
# What is a name in brackets to SQLite is an array to others.
_CODE = re.compile(r"\bselect\b|\w\(", re.I)


@dataclass(frozen=True, slots=True)
class Statement:
    """`type` is its verb in lower case, such as `select` or `drop`, or `unknown` if it was not understood.

    The effect of an unknown one is a guess, and never `read`. `escapes` says that it may reach beyond the
    database, as `COPY` and `dblink()` do. `functions` are those that it calls and that are not known.
    """

    type: str
    effect: Effect
    written_tables: frozenset[str] = frozenset()
    escapes: bool = False
    functions: frozenset[str] = frozenset()
    is_wholesale: bool = False  # it destroys, and no `WHERE` says which rows

    @property
    def tables(self) -> tuple[str, ...]:
        """In lower case. `shop.orders` gives `orders` too, so that no spelling gets past a list of tables."""
        names = {name.lower() for name in self.written_tables}
        return tuple(sorted(names | {name.rpartition(".")[2] for name in names}))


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


def statements(text: str) -> tuple[Statement, ...]:
    """Each statement, followed by those in its `WITH` that write. `EXPLAIN` counts as what it explains."""
    return _statements(text) if len(text) <= MAX_LENGTH else (_unknown(text),)


def parse_sql(text: str) -> Sql:
    """All of a text's statements together."""
    found = statements(text)
    return Sql(
        strongest(one.effect for one in found),
        frozenset(name for one in found for name in one.written_tables),
        tuple(one.type for one in found),
        all(one.type != UNKNOWN for one in found),
        any(one.escapes for one in found),
    )


def strongest(effects: Iterable[Effect]) -> Effect:
    return max(effects, key=_ORDER.index, default="read")


@lru_cache(maxsize=64)  # several checks ask about one call
def _statements(text: str) -> tuple[Statement, ...]:
    if (texts := split_statements(text.removeprefix("\ufeff"))) is None:
        return (_unknown(text),)
    return tuple(statement for one in texts for statement in _read(one))


def _unknown(text: str) -> Statement:
    return Statement(UNKNOWN, "destroy" if _SAYS_DESTROY.search(text) else "write", escapes=True)


def _read(text: str) -> list[Statement]:
    """The first dialect that understands the statement counts."""
    if _SHOW.fullmatch(text) and not _has_verb(text.lower().replace("create", "")):
        return [Statement("show", "read")]
    plain = _REPLACE.sub("insert or replace", _EXPLAIN.sub("", text))
    for dialect in _DIALECTS:
        if not (dialect == "mysql" and has_hash(plain)) and (tree := _tree(plain, dialect)):
            inner = [cte.this for cte in tree.walk() if cte.key == "cte" and cte.this.key in _CHANGES_ROWS]
            return [_statement(one) for one in (tree, *inner)]
    return [_unknown(text)]


def _has_verb(text: str) -> bool:
    return any(map(_VERB.fullmatch, text.split()))


@cache
def _silence() -> None:
    """sqlglot logs the text of each statement that it does not understand."""
    logging.getLogger("sqlglot").addFilter(lambda record: "unsupported syntax" not in record.getMessage())


def _tree(text: str, dialect: str) -> "exp.Expr | None":
    import sqlglot  # slow to import, and most processes never see SQL

    _silence()
    try:
        (tree,) = sqlglot.parse(text, read=dialect)
    except Exception:  # noqa: BLE001 - on odd input, its builders raise more than its own errors
        return None
    if not tree or tree.key not in _STATEMENTS or (tree.key in _NEUTRAL and _has_verb(text)):
        return None
    return None if any(_is_misread(node, text) for node in tree.walk()) else tree


def _is_misread(node: "exp.Expr", text: str) -> bool:
    if node.key != "identifier":
        return node.key == "command"
    if node.args.get("quoted"):
        return text[node.meta.get("start", 0)] == "[" and bool(_CODE.search(node.name))
    return bool(node.parent and node.parent.key in ("alias", "tablealias") and _VERB.fullmatch(node.name))


def _statement(tree: "exp.Expr") -> Statement:
    from sqlglot import exp

    nodes = list(tree.walk())
    tables = frozenset(filter(None, map(_table, nodes)))
    anonymous = {
        node.name.lower() for node in nodes if isinstance(node, exp.Anonymous | exp.AnonymousAggFunc)
    }
    called = anonymous | {node.sql_name() for node in nodes if isinstance(node, exp.Func)}
    called |= {name for name in map(_field, nodes) if AS_FIELD.fullmatch(name)}
    active = any(map(ESCAPING.fullmatch, called)) or any(map(_FILE.search, tables))
    changes = active or any(map(CHANGING.fullmatch, called | (tables & {"pragma_optimize"})))
    effects: list[Effect] = ["write" if changes else "read", *map(_effect, nodes)]
    unknown = {name for name in anonymous if not _is_built_in(name)} | {*filter(None, map(_in_schema, nodes))}
    return Statement(
        "select" if tree.key in _QUERIES else _TYPES.get(tree.key, tree.key),
        strongest(effects),
        tables,
        active or tree.key in ("copy", "attach", "loaddata"),
        frozenset(() if tree.key in ("pragma", "create") else unknown),
        any(_effect(node) == "destroy" and node.key != "when" and not _picks_rows(node) for node in nodes),
    )


def _field(node: "exp.Expr") -> str:
    is_field = node.key == "dot" or (node.key == "column" and node.text("table"))
    return node.name if is_field else ""


def _in_schema(node: "exp.Expr") -> str | None:
    """The name of a function in a schema of the database's own, where no name is built in."""
    if node.key != "anonymous" or not (parent := node.parent):
        return None
    is_after_dot = parent.key == "dot" and node.arg_key == "expression"
    schema = parent.this.name if is_after_dot else parent.text("db")
    return None if schema.lower() in ("", "pg_catalog") else node.name.lower()


def _picks_rows(node: "exp.Expr") -> bool:
    """`WHERE 1 = 1` does not."""
    where = node.args.get("where")
    return where is not None and any(one.key == "column" for one in where.walk())


def _is_built_in(name: str) -> bool:
    import sqlglot

    return any(known.fullmatch(name) for known in (COMPUTING, CHANGING, ESCAPING)) or any(
        name.upper() in sqlglot.Dialect.get_or_raise(dialect).parser_class.FUNCTIONS for dialect in _DIALECTS
    )


def _table(node: "exp.Expr") -> str | None:
    from sqlglot import exp

    is_listed = node.arg_key == "field" and isinstance(node.parent, exp.In)  # SQLite's `x IN table`
    if not (isinstance(node, exp.Table) or (is_listed and isinstance(node, exp.Column | exp.Literal))):
        return None
    if isinstance(node, exp.Literal) or not node.name:
        return node.name
    return None if len(node.parts) == 1 and _is_cte(node) else ".".join(part.name for part in node.parts)


def _is_cte(table: "exp.Expr") -> bool:
    """Whether a `WITH` in scope defines the name. What a statement writes to is always a real table."""
    name, node, within = _folded(table.this), table, None
    written = table.parent if table.parent and table.parent.key == "schema" else table
    if written.arg_key in ("this", "tables") and written.parent and written.parent.key in _WRITES | _DESTROYS:
        return False
    while parent := node.parent:
        within = node if node.key == "cte" else within
        if parent.key != "with" and (clause := parent.args.get("with_")):
            is_inside = node is clause and within and not clause.args.get("recursive")
            visible = clause.expressions[: within.index] if within and is_inside else clause.expressions
            if any(_folded(cte.args["alias"].this) == name for cte in visible):
                return True
        node = parent
    return False


def _folded(name: "exp.Expr") -> str:
    return name.name if name.args.get("quoted") else name.name.lower()


def _effect(node: "exp.Expr") -> Effect:
    if node.key in _DESTROYS or node.args.get("overwrite"):
        return "destroy"
    if node.key == "update" and not _picks_rows(node) and not (node.parent and node.parent.key == "when"):
        return "destroy"  # every row loses its value
    if node.key == "when" and node.text("then").lower() == "delete":
        return "destroy"
    if node.key == "create" and node.args.get("replace") and node.args.get("kind") in ("TABLE", "DATABASE"):
        return "destroy"
    if node.key == "pragma" and _PRAGMA_QUERY.fullmatch(node.sql()):
        return "read"
    if node.key in ("withtablehint", "transaction"):
        said = " ".join([node.text("this"), *map(str, node.args.get("modes") or node.expressions)])
        return "write" if _LOCKS.search(said) else "read"
    return "write" if node.key in _WRITES else "read"
