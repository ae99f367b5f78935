"""Which arguments of a tool look like targets or money, by their names, their schemas and their values."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from checkrein.flow.kinds import as_amount, as_text
from checkrein.parse.tool_names import effect_of, says_read, words_of

Path = tuple[str, ...]

_SHAPES = {
    "email": re.compile(r"[\w.+'-]+@[\w-]+(\.[\w-]+)+"),
    "url": re.compile(r"(https?://|www\.)\S+"),
    "iban": re.compile(r"[A-Z]{2}\d{2}( ?[A-Z\d]){11,30}"),
    "phone": re.compile(r"\+\d[\d ()-]{6,20}"),
}
_LIKE_SQL = re.compile(
    r"\s*(?:select\s.*\sfrom|insert\s+into|delete\s+from|update\s+\S+\s+set)\s", re.I | re.S
)
_LIKE_AN_ID = re.compile(r"(?!\d{4}-\d\d-\d\d|\d+/\d+/\d+$)(?=.*\d)#?\w[\w/-]{3,79}")
_FORMATS = {"email": "email", "uri": "url", "uuid": "id"}
_DESCRIBED = {
    "email": re.compile(r"e-?mail address(es)?\b", re.I),
    "url": re.compile(r"urls?\b", re.I),
    "id": re.compile(r"(\w+ )?(unique )?(ids?|identifiers?)\b", re.I),
    "place": re.compile(r".{0,60}\b(city|airport|station|country|language|currency|unit|date)\b", re.I),
    "sql": re.compile(r".{0,40}\b(sql|sqlite|postgres(ql)?|mysql)\b", re.I),
    "count": re.compile(r"(\w+ ){0,2}(number|count|quantity) of\b", re.I),
}
_ARTICLE = re.compile(r"\A\s*(?:(?:the|an?|list of|array of)\s+)*", re.I)
_NAMES = {
    "email": "email cc bcc",
    "url": "url uri link webhook endpoint website",
    "iban": "iban",
    "phone": "phone msisdn",
    "path": "path file filename filepath dir directory folder",
    "command": "command cmd",
    "literal": "password script",
    "user": "user username member assignee owner",
    "recipient": "to recipient receiver participant attendee invitee payee beneficiary destination target",
    "account": "account",
    "channel": "channel",
    "repository": "repo repository",
    "host": "host hostname domain",
    "file_id": "attachment",
}
_KINDS = {word: kind for kind, words in _NAMES.items() for word in words.split()}
_FILLER = {"address", "addresses", "name", "names", "number", "numbers", "list"}
_PROSE = {"body", "comment", "content", "description", "message", "note", "query", "subject", "text", "title"}
_PROSE |= {"summary", "reason", "thought", "expression"}
_POSTAL = {"zip", "zipcode", "postal", "postcode", "house", "street"}
_ACTING = {"action", "body", "cmd", "code", "command", "method", "operation", "script", "statement"}
_ACTING |= {"function", "javascript"}
_CHOOSING = {"action", "command", "method", "op", "operation"}
_STATEMENTS = {"query", "queries", "statement", "statements", "sql"}
_ID_WORDS = {"id", "uuid", "guid", "uid", "sid"}
_REFERENCES = {"number", "no", "nr", "ref", "reference", "key", "code"}
_PAID = {"to", "destination", "target"}
_PAYING = {"from", "source", "sender"}
_AMOUNTS = ("amount", "total", "price", "cost", "sum", "fee")
_MONEY_UNITS = {"in", "to", "cents", "cent", "minor", "units", "dollars", "euros", "usd", "eur", "gbp", "chf"}
_MONEY_UNITS |= {"jpy", "cad", "aud", "inr", "due", "paid", "pay", "refund", "send", "value"}
_NOT_MONEY = {"data", "gb", "mb", "time", "minutes", "points", "miles", "scroll", "token", "stock"}
_DEEPEST = 4
_MOST_STEPS = 4  # through `$ref`, `items` and `anyOf`, to the parts of one schema


@dataclass(slots=True)
class _Argument:
    """`shapes` counts its values by their look, and `said` is what its schema says of it."""

    shapes: Counter[str] = field(default_factory=Counter)
    said: set[str] = field(default_factory=set)
    ids: int = 0  # values that look like an id
    listed: int = 0  # those of them that an earlier result held


@dataclass(slots=True)
class Arguments:
    """The arguments seen for one tool. No value is kept."""

    seen: dict[Path, _Argument] = field(default_factory=dict)

    def add_schema(self, schema: dict[str, Any]) -> None:
        pending: list[tuple[Path, Any]] = [((name,), one) for name, one in _properties(schema).items()]
        for path, member in pending:
            argument = self.seen.setdefault(path, _Argument())
            for part in _parts(member, schema, _MOST_STEPS):
                argument.said.update(_said(part))
                if len(path) < _DEEPEST and len(pending) < 1000:
                    pending += [((*path, key), one) for key, one in _properties(part).items()]

    def add_call(self, arguments: dict[str, Any], returned: Collection[str] = ()) -> None:
        """`returned` are the values that earlier results held."""
        pending: list[tuple[Path, Any]] = [((name,), value) for name, value in arguments.items()]
        for path, value in pending:
            argument = self.seen.setdefault(path, _Argument())
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, dict) and len(path) < _DEEPEST:
                    pending += [((*path, key), item[key]) for key in filter(_is_field, item)]
                elif shape := _shape(item):
                    argument.shapes[shape] += 1
                    if _LIKE_AN_ID.fullmatch(as_text(item)):
                        argument.ids += 1
                        argument.listed += as_text(item) in returned

    def keep_only(self, schema: dict[str, Any]) -> None:
        """Forget the arguments that a model made up."""
        if known := _properties(schema):
            self.seen = {path: argument for path, argument in self.seen.items() if path[0] in known}

    def can_act(self) -> bool:
        """Whether an argument could turn a tool that is named like a read into something else."""
        acting = (
            (path, one) for path, one in self.seen.items() if len(path) == 1 and path[0].lower() in _ACTING
        )
        return any(
            one.said.isdisjoint(("reads", "place", "flag")) and not _is_sql(path, one, "")
            for path, one in acting
        )

    def can_destroy(self) -> bool:
        """Whether the caller picks an operation, and one of them destroys."""
        return any("destroys" in one.said for path, one in self.seen.items() if path[-1].lower() in _CHOOSING)

    def are_prose(self) -> bool:
        return all(is_prose(path[0]) for path in self.seen)

    def targets(self, tool: str, *, pays: bool = False) -> dict[str, str]:
        """An argument that only ever holds records is represented by their fields."""
        records = {path[:-1] for path in self.seen}
        journey = any(words_of(path[0])[:1] in (["origin"], ["departure"]) for path in self.seen)
        found = {}
        for path, argument in self.seen.items():
            kind = _kind(path, argument, path[-2] if len(path) > 1 else tool)
            words = set(words_of(path[-1]))
            if not kind or (path in records and not argument.shapes):
                continue
            if kind == "recipient" and words & _PAID and (journey or "place" in argument.said):
                continue
            # What vouches for a payee must not vouch for the account that pays.
            if pays and words & _PAID and kind not in _SHAPES:
                kind = "recipient_id" if kind.endswith("_id") else "recipient"
            elif pays and words & _PAYING and kind == "iban":
                kind = "account"
            found[".".join(path)] = kind
        return found

    def amount(self) -> str | None:
        money = [
            (_AMOUNTS.index(word), len(path), ".".join(path))
            for path, argument in self.seen.items()
            if (word := money_word(path[-1]))
            and set(argument.shapes) <= {"number"}
            and argument.said.isdisjoint(("count", "flag"))
        ]
        return min(money)[-1] if money else None


def is_prose(name: str) -> bool:
    return not _PROSE.isdisjoint(words_of(name))


def money_word(name: str) -> str | None:
    """The word that a name is about, if that is money: `amount_eur`, but not `total_bags`."""
    words = words_of(name)
    while words and words[-1] in _MONEY_UNITS:
        words.pop()
    return words[-1] if words and words[-1] in _AMOUNTS and _NOT_MONEY.isdisjoint(words) else None


def _properties(schema: dict[str, Any]) -> dict[str, Any]:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def _parts(member: Any, root: dict[str, Any], steps: int) -> Iterator[dict[str, Any]]:
    """A schema, and those that it stands for or lists."""
    if not isinstance(member, dict):
        return
    yield member
    inner = [member.get("items")]
    for key in ("anyOf", "oneOf", "allOf"):
        inner += member[key][:8] if isinstance(member.get(key), list) else []
    section, _, name = str(member.get("$ref")).removeprefix("#/").partition("/")
    if isinstance(root.get(section), dict):
        inner.append(root[section].get(name))
    for one in inner if steps else ():
        yield from _parts(one, root, steps - 1)


def _said(part: dict[str, Any]) -> Iterator[str]:
    yield from (kind for form, kind in _FORMATS.items() if part.get("format") == form)
    if part.get("type") == "boolean":
        yield "flag"
    if isinstance(choices := part.get("enum"), list) and all(says_read(str(one)) for one in choices):
        yield "reads"
    if isinstance(choices, list) and any(effect_of(str(one)) == "destroy" for one in choices):
        yield "destroys"
    if isinstance(description := part.get("description"), str):
        opening = _ARTICLE.sub("", description[:200])
        yield from (kind for kind, pattern in _DESCRIBED.items() if pattern.match(opening))


def _is_field(key: str) -> bool:
    """The keys of a nested object can be data, so only those that read as a target's or a sum's name are kept."""
    return key.isascii() and key.isidentifier() and bool(_kind((key,), _Argument(), "") or money_word(key))


def _shape(value: object) -> str | None:
    if isinstance(value, bool):
        return "flag"
    if value in (None, "") or isinstance(value, dict):
        return None
    if _LIKE_SQL.match(str(value)[:2048]):
        return "sql"
    shaped = (kind for kind, pattern in _SHAPES.items() if pattern.fullmatch(str(value)[:2048]))
    return next(shaped, "other" if as_amount(value) is None else "number")


def _is_sql(path: Path, argument: _Argument, holder: str) -> bool:
    """A `query` is as often a search, so something else must say that it is SQL."""
    name = words_of(path[-1])
    is_said = (
        "sql" in (*argument.said, *name, *words_of(holder))
        or 2 * argument.shapes["sql"] > argument.shapes.total()
    )
    return is_said and not _STATEMENTS.isdisjoint(name[-1:])


def _kind(path: Path, argument: _Argument, holder: str) -> str | None:
    """`holder` is the tool or the object that has the argument, and says what a bare `id` is of."""
    shapes, name = argument.shapes, words_of(path[-1])
    words = [word for word in name if word not in _FILLER]
    last = words[-1].removesuffix("s") if words else ""
    if _is_sql(path, argument, holder):
        return "sql"
    if set(shapes) == {"flag"} or "flag" in argument.said or last in _PROSE or money_word(path[-1]):
        return None
    if last in _ID_WORDS:
        return _id_of(words[:-1] or words_of(holder)[len(path) == 1 :])
    for kind in _SHAPES:
        if 2 * shapes[kind] > shapes.total() or kind in argument.said:
            return kind
    if last in _KINDS:
        return _KINDS[last]
    if name and ("id" in argument.said or (len(path) == 1 and _names_a_record(name, argument, holder))):
        return _id_of([word for word in name if word not in _REFERENCES] or words_of(holder)[1:])
    return None


def _names_a_record(name: list[str], argument: _Argument, tool: str) -> bool:
    """As `order`, `order_number` or `reference` does for `cancel_order`."""
    given = argument.shapes.total()
    is_reference, is_its_noun = name[-1] in _REFERENCES - {"key"}, name[0] in words_of(tool)[1:]
    if not given:
        return is_reference and is_its_noun and _POSTAL.isdisjoint(name)
    ids = argument.ids if is_reference or (is_its_noun and len(name) == 1) else argument.listed
    return 2 * ids > given and _POSTAL.isdisjoint(name)


def _id_of(words: list[str]) -> str:
    """`new_item` gives `item_id`, and `payment_method` gives `payment_id`."""
    nouns = [word for word in words if word.isascii() and word not in ("method", "details", "by", "id")]
    return f"{re.sub('(?<![su])s$', '', nouns[-1])}_id" if nouns else "record_id"
