"""Splits text into words, marks and the values that have a shape of their own, in any language."""

import re
from dataclasses import dataclass
from decimal import Decimal

from checkrein.flow.reader.links import named_links
from checkrein.parse.text import LETTER, UNSPACED

ADDRESSES = frozenset(("email", "url", "iban", "phone"))

_QUOTE = (
    rf"(?<!{LETTER})(?:'(?=\S)[^\n]{{1,600}}?'(?!{LETTER})|\"[^\"]*\"?)|`[^`\n]+`"
    r"|[“„][^“”]*[”“]?|«[^»]*»?|»[^«]*«?|「[^」]*」?|『[^』]*』?"
)
_URL_PART = r"[^\s<>\"'`|\u3000-\u9fff\uff00-\uffef]"
_FORMS = {
    "quote": _QUOTE,
    "line": r"\n\s*(?:(?:[-*•]|\d{1,2}[.)])[ \t]+)?|(?<= )[1-9]\)(?= )",
    "gap": r"\[\.\.\.\]",
    "url": rf"[a-zA-Z]{{2,12}}://{_URL_PART}*(?<![.,;:!?*)\]])",
    "email": rf"{LETTER}(?:{LETTER}|[.+'=-]){{0,63}}@{LETTER}+(?:[.-]+{LETTER}+)+",
    "iban": r"(?:[A-Z]{2}\d\d(?: [A-Z\d]{4}){2,7}(?: \d{1,3})?|[A-Za-z]{2}\d\d[A-Za-z\d]{0,4}\d[A-Za-z\d]{6,25})"
    r"(?![A-Za-z\d])",
    "phone": r"(?:\+\d|\(?0\d(?=[\d )/]))(?:[ ().-]{0,2}\d){6,13}(?!\d)|\(?\d{3}\)?[ .-]\d{3}[.-]\d{4}(?!\d)",
    "path": r"(?:[A-Za-z]:\\|~?/|\.\.?/)(?:[\w./\\@+-]|\(\d\)){0,200}?\.[A-Za-z\d]+(?![A-Za-z\d_/\\-]|\.\w)"
    rf"|(?:[A-Za-z]:\\|~?/|\.\.?/|\.(?<!\S\.))(?:{LETTER}|[./\\@+-])*(?:{LETTER}|/)"
    r"|(?:(?<![^\s。、,])(?:\w{1,20}/){1,6})?[\u30a0-\u9fff]{1,20}[A-Za-z\d_-]{0,20}\.[a-z][a-z\d]{1,4}(?![a-z])",
    "handle": rf"[#@](?!\d+\b){LETTER}+(?:[-.]{LETTER}+)*",
    "number": r"(?>\d{1,3}(?:[ ']\d{3})+(?:[.,]\d\d)?(?= ?(?:€|(?i:eur|chf)))|\d+(?:[.,]\d+)*)"
    rf"(?:(?=(?i:k|eur|euros?|usd|gbp|chf|jpy)\b)|(?!{LETTER}|[-:/.]{LETTER}))",
    "word": r"(?i:[cdjlmnst]'(?=[aeiouhéèêà])|qu'|'s\b|(?:eur|usd|gbp|chf)(?=\d)"
    r"|e\.g\.|i\.e\.|(?:mrs?|ms|dr|nr)\.|no\.(?= ?\d))"
    rf"|{LETTER}+(?:(?:[-./\\+]|:(?=\d)|'(?![sS]\b)){LETTER}+)*(?:/(?!\S))?|[{UNSPACED}]",
    "mark": r"->|\.{2,}|--+|\S",
}
_TOKEN = re.compile("|".join(f"(?P<{form}>{pattern})" for form, pattern in _FORMS.items()))
_PLAIN_WORD = re.compile(r"[^\W\d_]*(?:['-][^\W\d_]*)*\.?|e\.g\.|i\.e\.")
_FILE = re.compile(r".*[^\W\d].*[/\\].*|.*[/\\].*[^\W\d].*|.+\.[^\W\d]\w{0,9}")


@dataclass(slots=True, eq=False)
class Token:
    """`form` is a key of `_FORMS`, "identifier" or "money". The sets say what a language knows of it."""

    text: str
    start: int
    end: int
    form: str
    roles: frozenset[str] = frozenset()
    actions: frozenset[str] = frozenset()
    things: frozenset[str] = frozenset()
    kinds: frozenset[str] = frozenset()
    amount: Decimal | None = None
    currency: str | None = None
    zone: str = "target"

    def plays(self, *roles: str) -> bool:
        return not self.roles.isdisjoint(roles)

    @property
    def unknown(self) -> bool:
        return self.form == "word" and not self.roles


NOTHING = Token("", 0, 0, "mark")


def at(tokens: list[Token], index: int) -> Token:
    return tokens[index] if 0 <= index < len(tokens) else NOTHING


def scan(text: str) -> list[Token]:
    return [_token(found) for found in _TOKEN.finditer(text)]


def _token(found: re.Match[str]) -> Token:
    text, form = found[0], found.lastgroup or ""
    if form == "quote":
        text = text[1:-1].strip()
        # Quotation marks around one value only set it off.
        inner = _TOKEN.fullmatch(text)
        if inner and (value := _token(inner)).form in (*ADDRESSES, "path", "handle"):
            text, form = value.text, value.form
    elif form == "word" and not text.isalpha() and not _PLAIN_WORD.fullmatch(text):
        if "." in text and text.rstrip("/") in (link.rstrip("/") for link in named_links(text)):
            form = "url"
        else:
            form = "path" if _FILE.fullmatch(text) else "identifier"
    return Token(text, *found.span(), form)
