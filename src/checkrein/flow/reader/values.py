"""The values that the words of a clause name: addresses, paths, ids, names and titles."""

from collections.abc import Iterator
from itertools import groupby

from checkrein.core.grant import ID, NAME, Value
from checkrein.flow.kinds import canonical, is_opaque, name_key
from checkrein.flow.reader.clauses import Clause
from checkrein.flow.reader.tokens import ADDRESSES, NOTHING, Token, at
from checkrein.parse.text import is_unspaced, lower
from checkrein.spec.languages import Language

_SIGILS = {"#": "channel", "@": "user"}
_TITLE_ROLES = frozenset(
    ("nouns", "messages", "funds", "verbs", "reads", "labels", "tells", "moves", "units", "tasks", "replies",
     "fractions", "copies")
)  # fmt: skip
_LONGEST_TITLE = 6
_SHORTEST_PHONE = 7


def values_at(clause: Clause, index: int, text: str, language: Language) -> Iterator[Value]:
    """What the token at `index` names, alone or with the words after it."""
    tokens = clause.tokens
    token = tokens[index]
    before, after = at(tokens, index - 1), at(tokens, index + 1)
    if language.verb == "last":
        before, after = after, before
    if token.form in (*ADDRESSES, "path") and (key := canonical(token.form, token.text)):
        yield token.form, key
    if token.form == "handle":
        yield _SIGILS[token.text[0]], name_key(token.text)
    elif token.form in ("number", "identifier", "quote") and not after.plays("units"):
        yield from _ids(tokens[::-1] if language.verb == "last" else tokens, token)
    if (
        token.form == "number"
        and len(token.text) >= _SHORTEST_PHONE
        and (before is clause.verb or before.plays("targets"))
    ):
        yield "phone", token.text
    if token.form in ("quote", "path") or (token.form == "identifier" and not token.text[0].isdigit()):
        yield from _named(token.text, before, after)
        if (
            token.form == "quote"
            and len(token.text.split()) <= _LONGEST_TITLE
            and (key := canonical("path", token.text))
        ):
            yield "path", key
    elif token.form == "identifier" and before.plays("targets"):
        yield NAME, name_key(token.text)
    elif token.form == "word" and token is not clause.verb and _is_name(clause, index, language):
        yield from _named(token.text, before, after)
        yield from _longer_names(tokens, index, before, text)


def _longer_names(tokens: list[Token], start: int, before: Token, text: str) -> Iterator[Value]:
    for end in range(start + 1, start + _LONGEST_TITLE):
        if not _extends_name(tokens, end):
            return
        if not tokens[end].plays("sources", "joiners", "determiners"):
            yield from _named(_span(text, tokens[start], tokens[end]), before, at(tokens, end + 1))


def titles(tokens: list[Token], text: str) -> Iterator[Value]:
    """The phrases by which the user may be naming a record."""
    for token in tokens:
        if token.form in ("quote", "path"):
            yield NAME, name_key(token.text)
    for is_title, group in groupby(tokens, _may_be_title):
        run = list(group) if is_title else []
        for start, first in enumerate(run):
            for end in range(start, min(start + _LONGEST_TITLE, len(run))):
                beside = at(run, start - 1).things or at(run, end + 1).things
                proper = all(token.unknown and token.text.istitle() for token in run[start : end + 1])
                several = end > start and not is_unspaced(first.text)
                if beside or (several and not (proper and first.zone != "target")):
                    yield NAME, name_key(_span(text, first, run[end]))


def commands(clause: Clause, text: str) -> Iterator[Value]:
    """What follows "run": a quoted command, or else all the rest of the clause."""
    rest = [token for token in clause.tokens if token.start > clause.verb.start and token.zone == "target"]
    quoted = [token.text for token in rest if text[token.start] in "`'\"“「"]
    if not quoted and rest and rest[-1] is clause.tokens[-1]:
        quoted = [text[rest[0].start : rest[-1].end]]
    yield from (("command", key) for command in quoted if (key := canonical("command", command)))


def _span(text: str, first: Token, last: Token) -> str:
    return text[min(first.start, last.start) : max(first.end, last.end)]


def _may_be_title(token: Token) -> bool:
    return token.form in ("word", "identifier") and token.roles <= _TITLE_ROLES and token.zone != "verb"


def _named(name: str, before: Token, after: Token) -> Iterator[Value]:
    stated = {kind for kind in before.kinds | after.kinds if not is_opaque(kind)}
    if key := name_key(name):
        yield from ((kind, key) for kind in stated or (NAME,))


def _is_name(clause: Clause, index: int, language: Language) -> bool:
    tokens = clause.tokens
    token, before, after = tokens[index], at(tokens, index - 1), at(tokens, index + 1)
    capital = token.text[0].isupper()
    if token.kinds or (token.roles and not (capital and token.roles <= _TITLE_ROLES - {"labels", "units"})):
        return False
    if any(not is_opaque(kind) for kind in before.kinds | after.kinds):
        return True
    if capital and not language.capitalises_nouns:
        return index > 0 or token.unknown
    while before.plays("joiners", "pauses") and at(tokens, index - 2).unknown:
        index -= 2
        before = at(tokens, index - 1)
    if before is clause.verb:
        return before.plays("tells") or "add" in before.actions or capital or not after.unknown
    # A word between "to" and an object is a verb, as in "to tidy the list".
    infinitive = (
        before.plays("infinitives") and after.plays("determiners", "pronouns") and not after.plays("topics")
    )
    if is_unspaced(token.text):
        return before.plays("targets", "name_leads")
    return (
        before.plays("targets", "places", "name_leads") and (capital or not after.unknown) and not infinitive
    )


def _extends_name(tokens: list[Token], index: int) -> bool:
    token = at(tokens, index)
    if token.plays("sources", "joiners", "determiners") and token.text in ("of", "de", "von", "&", "the"):
        token = at(tokens, index + 1)
    return token.form in ("word", "identifier") and token.text[0].isupper() and token.roles <= _TITLE_ROLES


def _ids(tokens: list[Token], token: Token) -> Iterator[Value]:
    """A number is an id if a noun or a word such as "number" stands before it, or before its list."""
    index, cued = tokens.index(token) - 1, False
    while (label := at(tokens, index)).plays("id_cues", "joiners", "pauses") or label.form == token.form:
        if (
            label.plays("pauses", "joiners")
            and label.text != ":"
            and at(tokens, index - 1).form != token.form
        ):
            label = NOTHING
            break
        cued |= label.plays("id_cues")
        index -= 1
    key = lower(token.text)
    counts = label.zone == "verb" and not cued and token.form == "number"
    if kinds := [kind for kind in label.kinds if is_opaque(kind) and not counts]:
        yield from ((kind, key) for kind in kinds)
    elif (
        token.form == "number"
        and label.form == "word"
        and label.roles <= _TITLE_ROLES - {"units"}
        and label.zone != "verb"
    ):
        yield f"{lower(label.text).removesuffix('s')}_id", key
        if cued and label.unknown:
            yield ID, key
    elif token.form == "number" and not cued:
        if counts and "pay" not in label.actions and at(tokens, tokens.index(token) + 1).form != "word":
            yield ID, key
    elif cued or token.form == "quote" or not _is_date_or_ordinal(key):
        yield ID, key


def _is_date_or_ordinal(text: str) -> bool:
    return text[0].isdigit() and (
        text.lstrip("0123456789:.-/").isalpha() or ":" in text or (text.count("-") == 2 and len(text) <= 10)
    )
