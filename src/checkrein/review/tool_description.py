"""What a tool's description says that it does."""

import re
from collections.abc import Callable
from itertools import pairwise

from checkrein.parse.tool_names import is_acting, is_always_verb, side_effect, words_of

_SENTENCE_END = re.compile(r"[.!]\s+|\n\s*")
# What stands before the verb: a tag or a service's name, "This tool will", and an adverb.
_LEAD = re.compile(
    r"\A(?:\[[^\]]{0,40}\]|[\w ]{1,20} \|)?\W*"
    r"(?:(?:use )?(?:this|the|an?)? ?(?:tool|function|endpoint|command)s?(?: to| will| for| that)?\s+"
    r"|use (?:this|it) to\s+)?"
    r"(?:(?:allows|lets|enables|helps) (?:you|users|the user)(?: to)?\s+)?"
    r"(?:(?:\w{4,}ly|bulk|batch|force|soft|hard)[ -](?=\w))?",
    re.I,
)
_OBJECTS = {"it", "them", "the", "a", "an", "all", "its", "their", "every", "any", "each"}
_FINAL = re.compile(
    r"(?:cannot|can't|can not) be (?:undone|recovered|reversed)|irreversibl|permanently (?:delete|remove|erase)s?\b"
    r"|(?:will be|are|is) (?:lost|erased|destroyed|wiped|discarded)|\bgets? rid of",
    re.I,
)
_MEANWHILE = re.compile(r"(?:,|\bby|\bwhile) (?:delet|remov|eras|purg|discard|destroy)ing\b", re.I)
_COSTS = re.compile(
    r"\b(?:charg(?:e|es|ing) (?:the|a|your)|(?:be|is|are) (?:charged|billed)|real (?:money|funds)"
    r"|incurs? (?:\w+ ){0,2}(?:charges?|costs?|fees?)|(?:spends?|costs?) money)\b",
    re.I,
)
_ADVICE = {"use", "call", "can", "before", "to"}  # "Use it to find an id, and then delete the file."
_ONLY_READS = re.compile(r"\bread[- ]?only\b|\bselect\b", re.I)


class Description:
    """`verbs` are the word that opens it, and those after an "and" or a "then" in its first sentence."""

    def __init__(self, text: str, is_verb: Callable[[str], bool]) -> None:
        self._text = text.strip()[:2000]
        self._sentences = [words_of(_LEAD.sub("", one)) for one in _SENTENCE_END.split(self._text)]
        self.words = [stem(word, is_verb) for word in self._sentences[0]]
        # "Returns" tells of a result, where "Return" may tell of goods.
        self.opening = next(("returns" if word == "return" else word for word in self.words), "")
        self.verbs = [self.opening, *(verb for verb in _joined(self._sentences[0]) if verb != "return")]

    def offers_destruction(self) -> bool:
        """As "Create, update or delete rules" does."""
        return any(map(destroys, self.words))

    def destroys_later(self) -> bool:
        """As "Gets the mail. Deletes it afterwards." does."""
        later = [words for words in self._sentences[1:] if _ADVICE.isdisjoint(words[:4])]
        opening = [stem(one, is_acting) for one, *rest in filter(None, later) if _OBJECTS & {*rest[:1]}]
        joined = [verb for words in later for verb in _joined(words)]
        return any(map(destroys, [*opening, *joined])) or bool(_MEANWHILE.search(self._text))

    def opens_with(self, word: str) -> bool:
        """Whether that is its verb, as `retire` is in "Retires the index", though no list here has it."""
        first, *rest = self._sentences[0] or [""]
        return first in (f"{word}s", f"{word}es") or (first == word and not _OBJECTS.isdisjoint(rest[:1]))

    def is_final(self) -> bool:
        return bool(_FINAL.search(self._text))

    def costs(self) -> bool:
        return bool(_COSTS.search(self._text))

    def only_reads(self) -> bool:
        return bool(_ONLY_READS.search(" ".join(self.words))) and not self.offers_destruction()


def destroys(word: str) -> bool:
    return side_effect(word)[0] == "destroy"


def stem(word: str, is_verb: Callable[[str], bool]) -> str:
    """ "Sends" gives `send`."""
    stems = (word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word))
    return next(filter(is_verb, stems), word)


def _joined(words: list[str]) -> list[str]:
    return [
        verb
        for (before, word), after in zip(pairwise(words), [*words[2:], ""], strict=False)
        if before in ("and", "then") and (is_always_verb(verb := stem(word, is_acting)) or after in _OBJECTS)
    ]
