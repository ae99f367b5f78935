"""Whether a stretch of a sentence is used as a name, a title or an id, and is not just some word of it."""

import re
from collections.abc import Iterator
from functools import cache

from checkrein.flow.kinds import is_opaque
from checkrein.flow.lexicon import Mark
from checkrein.flow.sentence import Sentence, Span
from checkrein.parse.text import is_unspaced
from checkrein.spec.languages import languages

# A letter beside a digit or an inner mark, as in `report.txt` or `A-17`.
_IDENTIFIER = re.compile(r"(?=.*[^\W\d_])(?=.*(?:\d|\w[_.@/]\w))\S+")
_ORDINAL_OR_TIME = re.compile(r"\d+(?:[:.]\d+)?-?[a-z]{1,6}")
_SIGILS = {"#": "channel", "@": "user"}
_LONGEST_LIST = 50
_LONGEST_COUNT = 3


def occurrences(sentence: Sentence, phrase: str) -> Iterator[Span]:
    """Where a lower-case phrase stands with no token cut at either end."""
    start = sentence.lowered.find(phrase)
    while start >= 0:
        end = start + len(phrase)
        whole = (start in sentence.tokens or not phrase[0].isalnum()) and (
            end in sentence.token_ends or not phrase[-1].isalnum()
        )
        if whole and sentence.offered[start:end] == sentence.text[start:end]:
            yield start, end
        start = sentence.lowered.find(phrase, end)


def is_name(sentence: Sentence, span: Span, kind: str) -> bool:
    """Whether `span` names something of this kind."""
    start, end = span
    text, language = sentence.text[start:end], sentence.language
    quoted = sentence.quotes.get(start) == end
    before, after = sentence.mark_before(start - quoted), sentence.mark_after(end + quoted)
    stated = {name for mark in (before, after) if mark for name in mark.term.kinds if not is_opaque(name)}
    if sigil := _SIGILS.get(sentence.text[start - 1 : start]):
        stated = {sigil}
    if stated and kind in language.kinds and kind not in stated:
        return False
    if quoted or sigil or _IDENTIFIER.fullmatch(text):
        return True
    if sentence.quoted(start) or not _uncommon_words(sentence, span):
        return False
    if kind in stated or _beside(sentence, span, kind):
        return True
    if text[0].isupper() and not language.capitalises_nouns and (start or any(map(str.isupper, text[1:]))):
        return True
    ends_phrase = after is not None or not sentence.text[end + 1 : end + 2].isalnum() or text[0].isupper()
    return _plays(after, "name_trails") or (
        _plays(before, "name_leads") and ends_phrase and not _is_infinitive(before, after)
    )


def is_title(sentence: Sentence, span: Span) -> bool:
    """Whether `span` could be the user's way to point at one record."""
    start, end = span
    if sentence.quoted(start):
        return sentence.quotes.get(start) == end
    text, uncommon = sentence.text[start:end], _uncommon_words(sentence, span)
    if not uncommon or _is_address(text):
        return False
    if uncommon > 1 or _IDENTIFIER.fullmatch(text) or (is_unspaced(text) and len(text) > 2):
        return True
    marks = (sentence.mark_before(start), sentence.mark_after(end), sentence.mark_at(end - 1))
    return any(mark and mark.term.things for mark in marks)


def is_id(sentence: Sentence, span: Span, kind: str) -> bool:
    """Whether the user spelt `span` out as an id of this kind."""
    start, end = span
    text = sentence.lowered[start:end]
    if sentence.quotes.get(start) == end:
        return True
    if not any(map(str.isdigit, text)):
        return _plays(sentence.mark_before(start), "id_cues") and _uncommon_words(sentence, span) > 0
    if _IDENTIFIER.fullmatch(text) and not _ORDINAL_OR_TIME.fullmatch(text):
        return True
    after = sentence.mark_after(end)
    return not (_plays(after, "units") or _plays(after, "currencies")) and _is_labelled(sentence, span, kind)


def _is_labelled(sentence: Sentence, span: Span, kind: str) -> bool:
    """Whether the words before a number, or before the list that it is in, call it an id of this kind."""
    start, end = span
    noun, own_kinds = _nouns(kind)
    could_count, cued = end - start <= _LONGEST_COUNT, False
    for _ in range(_LONGEST_LIST):
        cued |= sentence.text[start - 1 : start] == "#"
        start, word = _word_before(sentence, start)
        mark = sentence.mark_at(start) if word else None
        stated = set(filter(is_opaque, mark.term.kinds)) if mark else set()
        if stated & own_kinds or word.removesuffix("s").endswith(noun):
            # In "order 2 pizzas" the noun is a verb and the number a count.
            return cued or not (could_count and start == 0 and mark and mark.term.actions & sentence.asks)
        if stated and own_kinds:
            return False
        if _plays(mark, "id_cues"):
            cued = True
        elif not (word.isdigit() or _plays(mark, "joiners")):
            break
    return cued


@cache
def _nouns(kind: str) -> tuple[str, frozenset[str]]:
    """The last word of an id's kind, and the entries of the languages' `kinds` that mean the same."""
    name = kind.removesuffix("_id").replace("_", " ")
    noun = name.rpartition(" ")[2]
    known = languages()[0].kinds
    alike = [kind] if kind in known else [other for other in known if {name, noun} & {*known[other]}]
    return noun.removesuffix("s"), frozenset(filter(is_opaque, alike))


def authors(sentence: Sentence) -> Iterator[frozenset[str]]:
    """The names of those who the user says have written, as in "Lena sent me" or "the email from Lena"."""
    for mark in sentence.marks:
        spans: list[Span] = []
        if "wrote_after" in mark.term.roles:
            end = mark.start - (sentence.text[mark.start - 1 : mark.start] == " ")
            while len(spans) < 2 and _is_proper(sentence, span := (sentence.token_ends.get(end, end), end)):
                spans.append(span)
                end = span[0] - 1
        elif "wrote_before" in mark.term.roles:
            start = mark.end + 1
            while len(spans) < 2 and _is_proper(sentence, span := (start, sentence.tokens.get(start, start))):
                spans.append(span)
                start = span[1] + 1
        if spans and not sentence.quoted(mark.start):
            yield frozenset(sentence.lowered[start:end] for start, end in spans)


def _is_proper(sentence: Sentence, span: Span) -> bool:
    word = sentence.offered[span[0] : span[1]]
    return word.isalpha() and word[0].isupper() and _uncommon_words(sentence, span) > 0


def is_whole_command(sentence: Sentence, span: Span) -> bool:
    """Whether `span` is all of a command that the user gave: `rm -r .` is only part of `rm -r ./out`."""
    start, end = span
    if sentence.quoted(start):
        return sentence.quotes.get(start) == end
    before = sentence.mark_before(start)
    ends = sentence.text[end : end + 2] in ("", ".", "!", "?") or (
        sentence.text[end] in " ," and sentence.mark_after(end)
    )
    return bool(ends and before and ("run" in before.term.actions or "pauses" in before.term.roles))


def _word_before(sentence: Sentence, position: int) -> tuple[int, str]:
    for end in range(position, max(position - 4, 0), -1):
        if (start := sentence.token_ends.get(end)) is not None:
            return start, sentence.lowered[start:end]
    return 0, ""


def _beside(sentence: Sentence, span: Span, kind: str) -> bool:
    noun = kind.rpartition("_")[2]
    start, end = span
    return (
        _word_before(sentence, start)[1] == noun
        or sentence.lowered[end + 1 : sentence.tokens.get(end + 1, 0)] == noun
    )


def _uncommon_words(sentence: Sentence, span: Span) -> int:
    return sum(
        1
        for start in range(*span)
        if start in sentence.tokens
        and not ((mark := sentence.mark_at(start)) and mark.end >= sentence.tokens[start] - 1)
    )


def _plays(mark: Mark | None, role: str) -> bool:
    return mark is not None and role in mark.term.roles


def _is_infinitive(before: Mark | None, after: Mark | None) -> bool:
    """In "to tidy the list" an object follows, so the word after "to" is a verb."""
    return _plays(after, "objects") and not (before and before.term.actions)


def _is_address(text: str) -> bool:
    return "@" in text or "://" in text or text.startswith("www.")
