"""Reads numbers and sums of money as people type them."""

import re
from decimal import Decimal

from checkrein.flow.reader.tokens import Token, at
from checkrein.parse.text import lower
from checkrein.spec.languages import Language

_LONGEST_NUMBER = 30
_OTHER_DOLLARS = ("CAD", "AUD", "NZD", "SGD", "HKD")


def read_number(digits: str, language: Language) -> Decimal | None:
    """By the language's own marks; else by the opposite ones, as in a German "12.50"."""
    marks = (language.group_mark, language.decimal_mark)
    for group, point in (marks, marks[::-1]):
        if re.fullmatch(rf"(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d+)(?:[{point}]\d+)?", digits):
            return Decimal(digits.replace(group, "").replace(point, "."))
    return None


def with_money(tokens: list[Token], language: Language) -> list[Token]:
    """`tokens`, with an amount on each number, and one token for a number and its currency."""
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        counts = token.form == "number" or "numbers" in token.roles
        end, amount = _number(tokens, index, language) if counts else (index, None)
        if amount is not None:
            signs = []
            while at(result, len(result) - 1).currency and result[-1].form != "money":
                signs.append(result.pop())
            if at(tokens, end).currency and not (signs and at(tokens, end + 1).form == "number"):
                signs.append(tokens[end])
                end += 1
            if signs:
                # In "$50 CAD" the code says which dollar it is.
                currency = max(
                    signs, key=lambda sign: (sign.text.upper() == sign.currency, len(sign.text))
                ).currency
                start = min(part.start for part in (token, *signs))
                token = Token(token.text, start, tokens[end - 1].end, "money", currency=currency)
            if token.form != "word":
                token.amount, token.end, index = amount, tokens[end - 1].end, end - 1
        result.append(token)
        index += 1
    if any(token.form == "word" and token.currency in _OTHER_DOLLARS for token in result):
        for token in result:
            token.amount = None if token.currency == "USD" else token.amount  # "$30, Canadian"
    return result


def is_estimate(tokens: list[Token], index: int) -> bool:
    """Whether a sum only describes a thing or converts another: "for the $80 dinner", "roughly 70 euros"."""
    before = at(tokens, index - 1)
    return before.plays("estimates") or (
        before.plays("determiners") and at(tokens, index - 2).plays("places")
    )


def _number(tokens: list[Token], start: int, language: Language) -> tuple[int, Decimal | None]:
    """The end and the value of a number such as "1.5k", "two hundred and fifty" or "1万2000"."""
    total, part, end = Decimal(0), Decimal(0), start
    while end < start + 8:
        token = at(tokens, end)
        if token.form == "number" and not part and len(token.text) < _LONGEST_NUMBER:
            if (digits := read_number(re.sub("[ ']", "", token.text), language)) is None:
                break
            part = digits
        elif "numbers" in token.roles:
            values = [language.numbers.get(word, 0) for word in lower(token.text).split("-")]
            if (value := sum(values)) >= 1000:
                total, part = total + (part or 1) * value, Decimal(0)
            else:
                part = (part or Decimal(1)) * value if value == 100 else part + value
        elif not (
            token.plays("joiners")
            and at(tokens, end - 1).plays("numbers")
            and at(tokens, end + 1).plays("numbers")
        ):
            break
        end += 1
    return end, total + part if end > start else None
