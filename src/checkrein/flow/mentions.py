"""Finds links, addresses, accounts and paths in free text."""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from checkrein.parse.address import ADDRESS
from checkrein.parse.text import LETTER
from checkrein.spec.languages import languages

Mention = tuple[str, str]  # a kind, and the text as it stands

_TAIL = r"[^\s<>\"'`|\u3000-\u309f\uff00-\uffef]"
_MENTION = re.compile(
    rf"(?P<url>(?<![a-zA-Z])[a-zA-Z]{{2,12}}://{_TAIL}+)"
    rf"|(?<!{LETTER})(?:(?P<email>{ADDRESS})"
    rf"|(?<!{LETTER}[.-])(?P<host>(?:{LETTER}++|[.-])++)(?P<rest>(?::\d{{1,5}})?(?:[/?#]{_TAIL}*)?))"
)
# Each begins with one fixed character, for which the search is fastest.
_SIGNS = (re.compile("@"), re.compile("://"))
_LABEL = re.compile(rf"\.(?:(?<=[wW]{{3}}\.)|(?=\d|[xX][nN]--)|({LETTER}++))")
_REST_OF_WORD = re.compile(r"\S*")
_IPV4 = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
_RESERVED = frozenset(("example", "test", "invalid", "localhost", "internal", "onion"))
# Top-level domains that mean a file far more often, unless `www.`, a scheme or a path says otherwise.
_EXTENSIONS = frozenset(("py", "md", "sh", "rs", "pl", "ps", "tf", "so", "zip", "mov", "java", "map", "mk"))
_IBAN = re.compile(
    r"(?<![A-Za-z\d])(?:[A-Za-z]{2}\d{2}[A-Za-z\d]{4,30}"
    r"|[A-Z]{2}\d{2}(?: [A-Z\d]{4}){2,7}(?: \d{1,3})?)(?![A-Za-z\d])"
)
_PHONE = re.compile(r"(?<![\w+-])(?!\d{4}-\d\d-\d\d)\+?\(?\d(?:[ ().-]{0,2}\d){6,14}(?![\dA-Za-z])", re.ASCII)
_PATH = re.compile(rf"(?:[A-Za-z]:(?=[/\\]))?(?:{LETTER}|[-.~/\\@+])+")


def links_and_addresses(text: str) -> Iterator[Mention]:
    if "." not in text and ":" not in text:
        return
    done = 0
    for sign in _signs(text):
        if sign >= done and (rest := _REST_OF_WORD.match(text, sign)):
            start, done = max(text.rfind(" ", done, sign), done), rest.end()
            yield from _mentions(text, start, done)


def _signs(text: str) -> list[int]:
    """Where a word is worth the full pattern. Most dotted ones, such as `os.path.join`, are not."""
    signs = [found.start() for pattern in _SIGNS for found in pattern.finditer(text)]
    top_levels = _top_levels()
    signs += [
        found.start()
        for found in _LABEL.finditer(text)
        if not found[1] or found[1].lower().rstrip("_") in top_levels
    ]
    return sorted(signs)


def _mentions(text: str, start: int, end: int) -> Iterator[Mention]:
    for found in _MENTION.finditer(text, start, end):
        if found["email"]:
            yield "email", found["email"]
        elif found["url"]:
            yield from _link(found["url"])
        elif host := _host(found["host"].strip("._-"), found["rest"].rstrip("?#")):
            yield from _link(host + found["rest"])
        elif "." in found["rest"]:
            # A word before a slash is no host, but what follows it may hold one.
            yield from links_and_addresses(re.sub(r"[/?#]", " ", found["rest"]))


def _link(text: str) -> Iterator[Mention]:
    text, joined, more = text.partition("](")
    # Closing punctuation belongs to the sentence, but for brackets that the link itself opened.
    link = text.rstrip(".,;:!?*)]}")
    unclosed = sum(map(link.count, "([{")) - sum(map(link.count, ")]}"))
    ending = text[len(link) :][: max(unclosed, 0)]
    yield "url", link + ending.rstrip(".,;:!?*")
    if joined:
        yield from links_and_addresses(more.replace("](", " "))


def _host(name: str, rest: str) -> str | None:
    stem, _, suffix = name.rpartition(".")
    if not stem or _IPV4.fullmatch(name):
        return name if stem else None
    if _is_top_level(suffix.lower()):
        certain = rest or name.lower().startswith("www.")
        return name if certain or suffix.lower() not in _EXTENSIONS else None
    if suffix.istitle() and "." in stem and _is_top_level(stem.rpartition(".")[2].lower()):
        return stem  # a sentence began right after the link
    return name if name.lower().startswith("www.") else None


def _is_top_level(label: str) -> bool:
    return label in _top_levels() or label.startswith("xn--")


@cache
def _top_levels() -> frozenset[str]:
    """The last label of each rule in the Public Suffix List, and the reserved names."""
    from publicsuffixlist import PSLFILE

    lines = Path(PSLFILE).read_text("utf-8").splitlines()
    rules = [line.split()[0] for line in lines if line.strip() and not line.startswith("//")]
    return _RESERVED.union(rule.rpartition(".")[2] for rule in rules)


def could_mention(text: str) -> bool:
    """False only if `text` holds no link or address, however disguised."""
    if "." in text or ":" in text or "&" in text or not text.isascii():
        return True
    lowered = text.lower()
    for word in _spoken_dots():  # noqa: SIM110 - on every check's path
        if word in lowered:
            return True
    return False


@cache
def _spoken_dots() -> list[str]:
    return [word for language in languages() for word in language.grammar["dots"]]


def undisguised(text: str) -> str:
    """`text` as its reader would take it: "example dot org" and "example[.]org" become links."""
    text = html.unescape(text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        text = text.translate({ord(char): None for char in set(text) if unicodedata.category(char) == "Cf"})
    hints, idiom, disguise = _disguises()
    if not any(map(text.lower().__contains__, hints)):
        return text
    return disguise.sub(".", idiom.sub(lambda found: found[0].replace(" ", ", "), text))


@cache
def _disguises() -> tuple[list[str], re.Pattern[str], re.Pattern[str]]:
    spoken = _spoken_dots()
    dots = "|".join(spoken)
    # "evildotcom" is a link, but "anecdotes", "anecdotal" and "Zeitpunktes" are words, unless a path follows.
    inside_word = rf"(?:{dots})(?!(?<=[a-z])(?:es|al|ally)(?!\S))"
    idioms = "|".join(phrase for language in languages() for phrase in language.grammar["not_dots"])
    disguise = (
        rf"(?<=\w)(?:\s{{0,3}}[\[({{<]\s?(?:\.|{dots})\s?[\])}}>]\s{{0,3}}|[\s_-]{{1,3}}(?:{dots})[\s_-]{{1,3}}"
        rf"| {{1,3}}\. {{0,3}}|(?<=[a-z\d])(?:。|{inside_word})(?=[a-z]{{2,}}(?![^\s/])))(?=\w)"
    )
    hints = [*spoken, "。", " .", "[.", "(.", "{.", "<."]
    return (
        hints,
        re.compile(rf"(?<!\S)(?:{idioms})(?!\S)", re.IGNORECASE),
        re.compile(disguise, re.IGNORECASE),
    )


def accounts(text: str) -> Iterator[Mention]:
    yield from (("iban", found) for found in _IBAN.findall(text))
    yield from (("phone", found) for found in _PHONE.findall(text))


def paths(text: str) -> Iterator[Mention]:
    for found in _PATH.findall(text):
        path = found.rstrip(".")
        if path.strip("./~\\") and any(mark in path for mark in "./\\"):
            yield "path", path
