"""Amounts of money, as users type them and as tools take them."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache

from checkrein.flow.kinds import is_opaque
from checkrein.flow.lexicon import Mark
from checkrein.flow.sentence import Sentence
from checkrein.parse.text import LETTER, lower
from checkrein.spec.languages import Language

_PLAIN = re.compile(r"-?\d{1,30}(?:\.\d{1,30})?")
_NOT_AMOUNT_AFTER = frozenset(("labels", "id_cues"))


def as_amount(value: object) -> Decimal | None:
    """The number in an argument or a record, if it plainly is one."""
    if type(value) in (int, float) or (type(value) is str and _PLAIN.fullmatch(value)):
        return Decimal(str(value))
    return None


def typed_amounts(sentence: Sentence) -> Iterator[Decimal]:
    """The numbers in a sentence that are not part of a date, a time, a count or an identifier."""
    language, text = sentence.language, lower(sentence.offered)
    whole, part = _patterns(language)
    for found in whole.finditer(text):
        if not _may_be_money(sentence.mark_before(found.start()), sentence.mark_after(found.end())):
            continue
        parts = [
            (read_number(digits, language), language.multipliers.get(scale, 1))
            for digits, scale in part.findall(found[0])
        ]
        if all(number is not None for number, _ in parts):
            yield sum((number * scale for number, scale in parts if number), Decimal(0))


def _may_be_money(before: Mark | None, after: Mark | None) -> bool:
    if after and after.term.roles & {"currencies", "units"}:
        return "currencies" in after.term.roles
    return not (before and (before.term.roles & _NOT_AMOUNT_AFTER or any(map(is_opaque, before.term.kinds))))


@cache
def _patterns(language: Language) -> tuple[re.Pattern[str], re.Pattern[str]]:
    number, scale = r"\d(?:[\d.,]{0,30}\d)?", "|".join(language.multipliers)
    whole = (
        rf"(?<!{LETTER})(?<![-.,:/#+])(?<!\d )"
        rf"(?>(?:{number} ?(?:{scale})(?![a-z])){{1,3}}(?:{number})?|{number})"
        rf"(?:(?=eur|usd|gbp|chf|jpy)|(?!{LETTER}|[-:/@ ]\d| ?%))"
    )
    return re.compile(whole), re.compile(rf"({number}) ?({scale})?")


def read_number(digits: str, language: Language) -> Decimal | None:
    """By the language's own marks; else by the opposite ones, as in a German "12.50"."""
    marks = (language.group_mark, language.decimal_mark)
    for group, point in (marks, marks[::-1]):
        if re.fullmatch(rf"(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d+)(?:[{point}]\d+)?", digits):
            return Decimal(digits.replace(group, "").replace(point, "."))
    return None
