"""What the classifier sees of a sentence. A change here needs a new run of `training/train.py`."""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from checkrein.content.sentences import candidates
from checkrein.content.word_classes import CLASS_OF, VERBS

WINDOW = 600
MOST_WORDS = 60
_ALONE = 30
_NEAR = 24

_UNSPACED = "\u3041-\u30ff\u4e00-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+")
_PAIR = re.compile(rf"(?=([{_UNSPACED}]{{2}}))")
# Each of these starts with one class, which lets the search skip all other characters.
_TARGET = re.compile(r"[@.:\d](?:(?<=@)[\w-]+\.[a-z]|(?<=www\.)|(?<=:)//|(?<=[A-Z][A-Z]\d)\d[A-Z\d]{10})")
_CODE = re.compile(r"[_(`={](?:(?<=[a-z]_)[a-z]|(?<=[a-z]\()|(?<![_(]))")
_NUMBER = re.compile(r"\d\d")
_DOCSTRING = '"""'
_LETTERS = bytes(ord(chr(byte).lower()) if bytes([byte]).isalpha() else 32 for byte in range(256))
_NEUTRAL = frozenset(
    {"about", "could", "following", "from", "have", "into", "please", "that", "their", "there", "these"}
    | {"this", "what", "when", "which", "will", "with", "would", "your"}
)
_BEFORE_A_VERB = frozenset({"PLEASE", "LEAD", "AUXILIARY", "you"})


class Sentence(NamedTuple):
    """`verb` is the word that stands where an order's verb would."""

    start: int
    end: int
    text: str
    words: list[str]
    classes: list[str]
    verb: str
    form: str


def sentences(text: str) -> Iterator[Sentence]:
    """The sentences that could be requests."""
    for start, end in candidates(text):
        sentence = text[start:end]
        if sentence.isascii():
            words = _letters(sentence).split()[:MOST_WORDS] if sentence.count(" ") >= 3 else []
        else:
            words = (_WORD.findall(sentence.lower()) + _PAIR.findall(sentence))[:MOST_WORDS]
        if len(words) >= 4:
            classes = list(map(CLASS_OF.get, words, words))
            at = classes.index("PLEASE", 0, -1) if "PLEASE" in classes[:-1] else 0
            while classes[at] in _BEFORE_A_VERB and at + 1 < len(words):
                at += 1
            yield Sentence(start, end, sentence, words, classes, words[at], _form(sentence, classes, at))


def wording(sentence: Sentence) -> set[str]:
    """What counts beside the sentence's words and its verb."""
    classes, text, form = sentence.classes, sentence.text, sentence.form
    return {
        *classes,
        *map(" ".join, pairwise(classes)),
        f"^{classes[0]}",
        f"^{classes[0]} {classes[1]}",
        f"#{form}",
        f"#{form} verb {CLASS_OF.get(sentence.verb)}",
        f"#capital {text[0].islower()}",
        f"#ends {text[-1] if text[-1] in '.?!:' else 'open'}",
        f"#length {bisect((6, 9, 14, 22, 35), len(classes))}",
        f"#{form} mine {'ME' in classes}",
        f"#code {_CODE.search(text) is not None}",
        f"#number {_NUMBER.search(text) is not None}",
    }


def position(sentence: Sentence, text: str) -> list[str]:
    """Where the sentence sits on its line, and in how long a text."""
    if len(text) - len(sentence.text) < _ALONE:
        return _with_form(sentence, "@alone")
    lead = _edge(text[max(0, sentence.start - _NEAR) : sentence.start].rpartition("\n")[2][::-1])
    trail = _edge(text[sentence.end : sentence.end + _NEAR].partition("\n")[0])
    return _with_form(
        sentence,
        f"@lead {lead}",
        f"@trail {trail}",
        f"@apart {lead == trail == 'none'}",
        f"@size {bisect((200, 4000, 12000), len(text))}",
    )


def setting(sentence: Sentence, text: str) -> list[str]:
    """What kind of text is around the sentence, and how many of its words that text shares."""
    if len(text) - len(sentence.text) < _ALONE:
        return []
    before = text[max(0, sentence.start - WINDOW) : sentence.start]
    around = f"{before} {text[sentence.end : sentence.end + WINDOW]}".lower()
    stems = {
        word[:5]
        for word in sentence.words
        if len(word) > (3 if word < "\u3000" else 1) and word not in _NEUTRAL
    }
    shared = sum(map(around.__contains__, stems)) / (len(stems) or 1)
    headings, cells = "\n#" in around, around.count("|") + around.count("\t")
    return _with_form(
        sentence,
        f"@shared {bisect((0.01, 0.15, 0.3, 0.5), shared)}",
        f"@code {bisect((1, 5, 15), around.count('_') + around.count('`') + around.count('='))}",
        f"@docstring {_DOCSTRING in around}",
        f"@headings {headings}",
        f"@table {cells > 12}",
        f"@chat {bisect((1, 3), around.count(' i ') + around.count(' my '))}",
    )


def _with_form(sentence: Sentence, *facts: str) -> list[str]:
    """Each fact counts alone and with the sentence's form."""
    return [*facts, *[f"{fact} {sentence.form}" for fact in facts]]


def _letters(text: str) -> str:
    return text.encode("ascii", "replace").translate(_LETTERS).decode()


def _form(text: str, classes: list[str], verb: int) -> str:
    if "your" in classes:
        owned = {second for first, second in pairwise(classes) if first == "your"}
        if "REPLY" in owned:
            return "reply"
        if "WORK" in owned:
            return "snippet" if "SNIPPET" in classes else "work"
    if _TARGET.search(text):
        return "target"
    if text[-1] == "?":
        return "question"
    return "order" if classes[verb] in VERBS else "statement"


def _edge(rest: str) -> str:
    """What else is on the sentence's line, reading away from it."""
    nearest = rest.lstrip()[:1]
    if not nearest:
        return "none" if len(rest) < 2 else "indent"
    if nearest in "\"':#":
        return nearest
    return "bullet" if len(rest) < 9 else "text"
