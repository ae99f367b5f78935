"""Finds the language of a message, and the words and phrases in it that the language's pack knows."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain

from checkrein.flow.reader.tokens import Token, at, scan
from checkrein.parse.text import TOKEN, is_unspaced, lower, normalise
from checkrein.spec.languages import CODES, language

Phrase = tuple[str, ...]
Intents = tuple[tuple[str, tuple[str, ...]], ...]
Meaning = tuple[frozenset[str], ...]  # roles, actions, things, kinds, currencies

_MARKS = {
    "stops": (".", "!", "?", ";", "。"),
    "pauses": (",", "、", ":", "(", ")", "-", "--", "–", "—", "..", "..."),
    "joiners": ("&", "+"),
    "targets": ("->", "→"),
    "id_cues": ("#",),
    "units": ("%",),
    "estimates": ("~", "≈"),
    "leads": ("¿", "¡", "*", "🙏", "🙂", "😊", "👋"),
}
_KANA = re.compile("[\u3040-\u30ff]")
_HAN = re.compile("[\u3400-\u9fff]")
_OTHER_SCRIPT = re.compile("[\u0370-\u1dff\uac00-\ud7af]")
_UNSPACED_CODES = ("ja", "zh")
_SAMPLE = 60  # tokens that choose the language


class Lexicon:
    """One language's words, and the operator's."""

    def __init__(self, code: str, intents: Intents) -> None:
        self.language = pack = language(code)
        # Symbols and codes of currencies are the same everywhere, unless a pack says otherwise.
        own = {word for words in pack.currencies.values() for word in words}
        shared = {iso: {*words} - own for iso, words in language("en").currencies.items()}
        grammar = {role: words for role, words in pack.grammar.items() if role not in _NOT_WORDS}
        added = dict(intents)
        tables = (
            (0, "", grammar),
            (0, "", _MARKS),
            (0, "", {"numbers": [*pack.numbers, *_compounds(pack.numbers)]}),
            (1, "verbs", pack.actions),
            (1, "verbs", {group: added[group] for group in added.keys() - pack.things}),
            (1, "participles", pack.participles),
            (1, "hints", pack.hints),
            (2, "nouns", pack.things),
            (2, "nouns", {group: added[group] for group in added.keys() & pack.things}),
            (3, "nouns", pack.kinds),
            (4, "currencies", shared),
            (4, "currencies", pack.currencies),
        )
        found: dict[Phrase, list[set[str]]] = defaultdict(lambda: [set(), set(), set(), set(), set()])
        # For the first part of a verb such as "let ... know": its second parts, and their groups.
        self.split_verbs: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for slot, role, table in tables:
            for name, entries in table.items():
                for spelling in chain.from_iterable(map(_spellings, entries)):
                    first, split, second = spelling.partition(" ... ")
                    meaning = found[_phrase(first)]
                    meaning[0].update(role.split())
                    if split:
                        self.split_verbs[first][second].add(name)
                    else:
                        meaning[slot].update(name.split() if slot == 3 else (name,))
        self._meanings = {phrase: tuple(map(frozenset, meaning)) for phrase, meaning in found.items()}
        self._starts = {phrase[:size] for phrase in found for size in range(1, len(phrase))}
        self._stems = tuple(phrase[-1][:-1] for phrase in found if phrase and phrase[-1][1:].endswith("*"))
        self._endings = tuple(pack.grammar.get("verb_endings", ()))

    def read(self, tokens: list[Token]) -> list[Token]:
        """New tokens, in which each known phrase is one, as is each unknown run of a script without spaces."""
        words = [
            lower(token.text) if token.form in ("word", "mark", "identifier") else "" for token in tokens
        ]
        read: list[Token] = []
        index = 0
        while index < len(tokens):
            first = tokens[index]
            size, meaning = self._longest(words, index)
            token = Token(first.text, first.start, tokens[index + size - 1].end, first.form)
            if size > 1:
                token.text = ("" if is_unspaced(first.text) else " ").join(
                    part.text for part in tokens[index : index + size]
                )
            index += size
            if meaning:
                token.roles, token.actions, token.things, token.kinds, currencies = meaning
                token.currency = min(currencies, default=None)
            elif not token.text.isascii() and _continues(last := at(read, len(read) - 1), token):
                last.text, last.end = last.text + token.text, token.end
                continue
            read.append(token)
        return read

    def _longest(self, words: list[str], index: int) -> tuple[int, Meaning | None]:
        best: tuple[int, Meaning | None] = (1, None)
        start: Phrase = ()
        for position in range(index, len(words)):
            if meaning := self._meaning(start, words[position]):
                best = (len(start) + 1, meaning)
            if (start := (*start, words[position])) not in self._starts:
                break
        return best

    def _meaning(self, start: Phrase, word: str) -> Meaning | None:
        meaning = self._meanings.get((*start, word))
        if word.startswith(self._stems):
            # A word means what it is listed under, and what each stem that it starts with does.
            stems = (
                self._meanings.get((*start, f"{stem}*")) for stem in self._stems if word.startswith(stem)
            )
            listings = [listing for listing in (meaning, *stems) if listing]
            return tuple(frozenset().union(*parts) for parts in zip(*listings, strict=True))
        if not meaning and not start and word.endswith(self._endings):
            for ending in filter(word.endswith, self._endings):
                verb = self._meanings.get((_unaccented(word.removesuffix(ending)),))
                if verb and not verb[0].isdisjoint(("verbs", "reads")):
                    personal = ["persons"] * (ending.lstrip("-") in self.language.grammar["persons"])
                    return (
                        verb[0] & {"verbs", "reads", "tells", "moves", "replies"} | {"pronouns", *personal},
                        *verb[1:],
                    )
        return meaning


# Lists that other code reads, and that give a word no role in a request.
_NOT_WORDS = (
    "dots",
    "not_dots",
    "forward_marks",
    "reply_marks",
    "header_fields",
    "introductions",
    "verb_endings",
    "foreign",
)
_lexicon = lru_cache(maxsize=64)(Lexicon)


def understand(text: str, intents: Mapping[str, Sequence[str]]) -> tuple[Lexicon, list[Token]] | None:
    """The tokens of `text`, read in the language that knows most of it. None if no pack fits."""
    tokens = scan(text)
    words = [token.text for token in tokens if token.form == "word"]
    letters = "".join(words)
    if not letters.isascii() and 4 * len(_OTHER_SCRIPT.findall(letters)) > len(letters):
        return None
    added = tuple((group, tuple(entries)) for group, entries in intents.items())
    sample, readings = tokens[:_SAMPLE], []
    for code in _candidates(letters):
        lexicon = _lexicon(code, added)
        readings.append((_known(read := lexicon.read(sample)), lexicon, read))
        if readings[-1][0] > 0.6 * sum(token.form == "word" for token in sample):
            break
    known, lexicon, read = max(readings, key=lambda reading: reading[0])
    if len(tokens) > _SAMPLE:
        known = _known(read := lexicon.read(tokens))
    unknown = [token.text for token in read if token.unknown and not token.text.istitle()]
    foreign = sum(map(language("en").grammar["foreign"].count, map(lower, unknown)))
    fits = 3 * foreign + len(unknown) // 4 <= (known if foreign else 2 * known)
    return (lexicon, read) if fits and (known or len(unknown) < 2) else None


def _candidates(letters: str) -> Iterator[str]:
    if 8 * len(_HAN.findall(letters) + _KANA.findall(letters)) > len(letters):
        yield from (
            ("ja",) if _KANA.search(letters) else (code for code in CODES[::-1] if code in _UNSPACED_CODES)
        )
    yield from (code for code in CODES if code not in _UNSPACED_CODES)


def _known(tokens: list[Token]) -> int:
    """How many words speak for a language."""
    words = (token for token in tokens if token.form == "word" and token.roles and not token.currency)
    return sum(token.text.count(" ") + 1 for token in words)


def _continues(last: Token, token: Token) -> bool:
    joined = last.unknown and token.unknown and last.end == token.start and is_unspaced(token.text)
    return joined and TOKEN.fullmatch(last.text + token.text) is not None


def _compounds(numbers: Mapping[str, int]) -> list[str]:
    units = [word for word, value in numbers.items() if value < 10]
    return [f"{tens}-{unit}" for tens, value in numbers.items() if 20 <= value < 100 for unit in units]


def _spellings(entry: str) -> set[str]:
    """People leave out accents and apostrophes, though not where another word would result."""
    if entry.isascii():
        return {entry.lower(), entry.lower().replace("n't", "nt")}
    entry = lower(normalise(entry))
    return {entry} if is_unspaced(entry) or len(entry) < 5 else {entry, _unaccented(entry)}


def _unaccented(word: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFD", word) if not unicodedata.combining(char))


def _phrase(entry: str) -> Phrase:
    if entry.isascii() and entry.replace(" ", "").isalpha():
        return tuple(entry.split())
    words = [token.text for token in scan(f"{entry} 0")[:-1]]  # "no." is one word only before a number
    if len(words) > 1 and words[-1] == "*":
        words[-2:] = [words[-2] if is_unspaced(entry) else f"{words[-2]}*"]
    return tuple(words)
