"""A model reader's answer as grants. The reader chooses among the user's words, and can add none of its own."""

import re
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from typing import Any

from checkrein.core.grant import ID, NAME, Grant, Pointer, Reading, Value
from checkrein.flow.kinds import STRUCTURED, as_amount, as_text, canonical, name_key
from checkrein.flow.mentions import accounts
from checkrein.parse.text import normalise, stands_in

_MOST_GRANTS = 50
_MOST_TIMES = 100
_CURRENCY = re.compile(r"[A-Z]{3}")
_NUMBER = re.compile(r"(?<![\dA-Za-z.,])\d+(?:[.,' ]\d+){0,6}|(?<=[A-Z]{3})\d+(?:[.,]\d+){0,6}")
# What may follow a number and multiply it. After a word that is not here, the larger amount asks.
_SCALES = {
    10**2: r"hundred|hundert|ratus|百|백",
    10
    ** 3: r"(?:k|mil|mille|mila|bin|grand)\b|thousand|tausend|duizend|tusen|tuhat|tys|ti[sš]|тыс|тис|ribu|rb\b"
    r"|nghìn|ngàn|hazaa?r|हज|ألف|آلاف|พัน|千|천",
    10**4: r"[万萬만]",
    10**5: r"lakh|लाख",
    10
    ** 6: r"(?:m|mn|mio|mln|jt)\b|mill?i[oó]|mill[oó]n|milh|mil[jy]o|млн|миллион|juta|triệu|مليون|百[万萬]|백만",
}
_SCALE_WORDS = {scale: re.compile(rf" ?(?:{words})", re.IGNORECASE) for scale, words in _SCALES.items()}

Json = dict[str, Any]


def verified(answer: object, said: str, tools: Collection[str]) -> Json:
    """What may be kept of an answer, given all the words that its reader saw. Raises ValueError for rubbish."""
    answer = {"grants": answer} if isinstance(answer, list) else answer
    if not (isinstance(answer, Mapping) and isinstance(answer.get("grants"), list)):
        raise ValueError
    words = normalise(said)
    grants = [_verified(one, words, tools) for one in answer["grants"][:_MOST_GRANTS]]
    withdrawn = [_verified(one, words, tools) for one in _listed(answer, "withdrawn", Mapping)]
    return {
        "grants": [grant for grant in grants if grant["tools"]],
        "withdrawn": withdrawn,
        "agrees": answer.get("agrees") is True,
    }


def reading_of(kept: Json) -> Reading:
    """`kept` is what `verified` gave."""
    return Reading(tuple(map(_grant, kept["grants"])), tuple(map(_grant, kept["withdrawn"])), kept["agrees"])


def _verified(grant: object, words: str, tools: Collection[str]) -> Json:
    if not isinstance(grant, Mapping):
        raise ValueError
    folded = name_key(words)

    def stands(literal: object) -> bool:
        return isinstance(literal, str) and stands_in(name_key(normalise(literal)), folded)

    def is_account(literal: str) -> bool:
        keys = {canonical(kind, text) for kind, text in accounts(words)} - {None}
        return canonical("iban", literal) in keys or canonical("phone", literal) in keys

    values = [as_text(value) for value in _listed(grant, "values", str | int)]
    amount, currency, times = as_amount(grant.get("amount")), grant.get("currency"), grant.get("times")
    is_stated = amount is not None and amount in _amounts_in(words)
    return {
        "tools": [tool for tool in _listed(grant, "tools", str) if tool in tools],
        "request": grant["request"] if stands(grant.get("request")) else "",
        "values": [value for value in values if stands(value) or is_account(value)],
        "amount": str(amount) if is_stated else None,
        "currency": currency if isinstance(currency, str) and _CURRENCY.fullmatch(currency) else None,
        "times": times if type(times) is int and 1 < times <= _MOST_TIMES else None,
        "pointers": [
            [one["kind"], *(one.get(key) if stands(one.get(key)) else None for key in ("in", "from"))]
            for one in _listed(grant, "points_to", Mapping)
            if one.get("kind") in ("email", "url") and (stands(one.get("in")) or stands(one.get("from")))
        ],
    }


def _listed(holder: Mapping[str, Any], key: str, kind: Any) -> list[Any]:
    items = holder.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, kind) for item in items):
        raise ValueError
    return items


def _amounts_in(words: str) -> set[Decimal]:
    """Every way to read each number, since the reader knows the language and this does not."""
    found = set[Decimal]()
    for number in _NUMBER.finditer(words):
        scales = [1, *(scale for scale, word in _SCALE_WORDS.items() if word.match(words, number.end()))]
        for digits in {number[0], *number[0].split(" ")}:
            found.update(read * scale for read in _readings(digits) for scale in scales)
    return found


def _readings(digits: str) -> Iterator[Decimal]:
    """With every mark grouping digits, and with the last as the decimal point."""
    *groups, last = re.split(r"[.,' ]", digits)
    if not groups or len(last) == 3:
        yield Decimal("".join([*groups, last]))
    if groups and digits[-len(last) - 1] in ".,":
        yield Decimal(f"{''.join(groups)}.{last}")


def _grant(kept: Json) -> Grant:
    return Grant(
        tools=tuple(tool.replace("[", "[[]") for tool in kept["tools"]),
        values=frozenset(value for literal in kept["values"] for value in _as_any_kind(normalise(literal))),
        amount=kept["amount"] and Decimal(kept["amount"]),
        currency=kept["currency"],
        text=kept["request"],
        pointers=tuple(Pointer(*one) for one in kept["pointers"]),
        times=kept["times"],
    )


def _as_any_kind(literal: str) -> Iterator[Value]:
    from checkrein.flow.reader import named_links

    yield from ((NAME, name_key(literal)), (ID, literal.lstrip("#").lower()))
    kinds = STRUCTURED if any(named_links(literal)) else STRUCTURED - {"url"}
    yield from ((kind, key) for kind in kinds if (key := canonical(kind, literal)))
