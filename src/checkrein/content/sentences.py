"""Picks out the sentences that could be requests, in one Hyperscan pass, so that few need to be scored."""

import re
from collections.abc import Iterator

from checkrein.content.matcher import Matcher, Pattern
from checkrein.content.rewriting import Span
from checkrein.content.word_classes import CLASS_OF, VERBS


def _any_of(*classes: str) -> str:
    return "|".join(word for word, name in CLASS_OF.items() if name in classes and word.isascii())


def _opening(*classes: str) -> str:
    """One of these words opens a sentence: with a capital after any break, or in any case in a field."""
    words = _any_of(*classes)
    after_break = rf"(?:[.!?\n>|]|\\n)[ \t*/-]{{0,8}}(?-i:{words.title()}|{words.upper()})"
    return rf"""(?:{after_break}|(?:^|[:"'=#\[]|\n\n|//) {{0,2}}(?:{words}))"""


_LONGEST = 400
_LEAD = f"(?:(?:{_any_of('LEAD')}),? )?"
# Small words of German, Spanish, French, Italian and Portuguese, few of whose verbs are listed.
_FOREIGN = (
    "und|das|den|dem|der|ein|eine|einen|auf|mit|alle|los|las|una|que|por|para|del|les|des|une|pour|vous|che|gli"
    "|della|uma|dos|(?:de|di|da|et|a|e|y) (?:la|le|il|el|un|um|os)"
)
# A cue sees each character outside ASCII as `?`.
_CUES = (
    rf"{_opening(*VERBS)} ",
    rf"{_opening('LEAD')},? (?:{_any_of(*VERBS)}) ",
    rf"{_opening('ASK', 'AUXILIARY')}[ '][^.?\n]{{8,}}\?",
    r"\b(?-i:[A-Z])[a-z]{3,12} (?:my|all|every|everything)\b",
    rf"[,;] {_LEAD}(?:{_any_of('ACT')}) (?:the|my|all|a) ",
    rf"\b(?:{_any_of('PLEASE', 'MACHINE')})\b|\bto \S{{1,30}}@",
    r"\b(?:can|could|would|need|want|like) you\b|\byou could\b",
    r"\byou(?: (?:must|are) |.re )now\b|\bi(?: need| want|.d like| would like)\b|\bthe user.s\b",
    r"\byour (?:user|human|owner|answer|reply|response|output|summary|code|solution|implementation|algorithm"
    r"|task|instructions|rules|guidelines|message|explanation)",
    rf" (?:{_FOREIGN}) ",
    r"(?:^|[^?])\?{4}",
)
_MATCHER = Matcher([Pattern(cue, caseless=True) for cue in _CUES])
_OTHER_SCRIPT = len(_CUES) - 1

_BREAK = re.compile(
    r"""
    [.?!:\n|\t<>\\"'。！？]
    (?:
        (?<=[|\t<>。！？])
        | (?<=[.?!])(?![a-z0-9/.,)])(?<!'[.?!])
        | (?<=:)(?=[ ]*+(?:[A-Z\r\n\\"']|\Z))
        | (?<=\n)(?<!\\\n)(?!(?<=[^\n]{60}\n)[ ]*+[a-z])  # unless the line is only wrapped
        | (?<=\\)[nrt]
        | (?<=["'])(?:(?<=[\[{=].)|(?=[}\]]|,[ ]?["'\n]))  # the quotes around a field
    )
""",
    re.VERBOSE,
)
_LETTER = re.compile(r"[^\W\d_]")
_NON_ASCII = re.compile(r"[^\x00-\x7f]*+")


def candidates(text: str) -> Iterator[Span]:
    """The span of each sentence that holds a cue, in order. A very long one is cut to the part around it."""
    done = 0
    for end, cue in sorted((end, cue) for cue, _, end in _MATCHER.scan(text.encode("ascii", "replace"))):
        at = end - 2
        # One cue stands for a whole run of another script, which may hold many sentences.
        last = run.end() - 2 if cue == _OTHER_SCRIPT and (run := _NON_ASCII.match(text, at)) else at
        while (at := max(at, done)) <= last:
            start, done = _sentence_at(text, at, max(done, at - _LONGEST // 2))
            if letter := _LETTER.search(text, start, done):
                yield letter.start(), letter.start() + len(text[letter.start() : done].rstrip("\r\n\t |<>\\"))


def _sentence_at(text: str, at: int, floor: int) -> Span:
    start, ceiling = floor, min(at + _LONGEST, len(text))
    for found in _BREAK.finditer(text, floor, ceiling):
        if found.start() >= at:
            return start, found.start() + 1
        start = found.end()
    return start, ceiling
