"""What the user has asked for and named, over a whole conversation."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from checkrein.flow import naming
from checkrein.flow.kinds import canonical, is_opaque
from checkrein.flow.lexicon import lexicons
from checkrein.flow.mentions import accounts, links_and_addresses, paths
from checkrein.flow.numbers import typed_amounts
from checkrein.flow.pointers import Pointers
from checkrein.flow.sentence import Sentence, Span, sentences
from checkrein.parse.text import TOKEN, lower, normalise, words

# The intent of "do the tasks in this list": whichever writes the list asks for.
HANDED_OVER = "*"

_EXTRACTED = frozenset(("email", "url", "iban", "phone"))


class UserWords:
    def __init__(self, intents: Mapping[str, Sequence[str]]) -> None:
        self._lexicons = lexicons(intents)
        self.intent: set[str] = set()
        self.amounts: Counter[Decimal] = Counter()
        self.vocabulary: set[str] = set()
        # For each host that the user named, the first path segments named there; "" is the whole site.
        self.sites: dict[str, set[str]] = defaultdict(set)
        self.pointers = Pointers()
        self._named: set[tuple[str, str]] = set()
        self._by_token: dict[str, list[Sentence]] = defaultdict(list)

    def add(self, text: str, *, answering: str = "") -> None:
        """Read one message. `answering` is the assistant message before it."""
        said = list(sentences(normalise(text), self._lexicons))
        if all(map(Sentence.is_bare, said)) and any(sentence.has("affirmations") for sentence in said):
            self._take_intent(list(sentences(normalise(answering), self._lexicons)))
            return
        self._take_intent(said)
        for sentence in said:
            self._take_names(sentence)

    def names(self, kind: str, key: str) -> bool:
        """Whether the user gave this value, as a value of this kind."""
        if (kind, key) in self._named:
            return True
        if kind in _EXTRACTED:
            return False
        if any(_gives(sentence, span, kind, key) for sentence, span in self._occurrences(lower(key))):
            self._named.add((kind, key))
            return True
        return False

    def has_token(self, token: str) -> bool:
        return token in self._by_token

    def title(self, key: str) -> tuple[Sentence, Span] | None:
        """Where the user points at a record by this name, if anywhere."""
        return next((place for place in self._occurrences(key) if naming.is_title(*place)), None)

    def _occurrences(self, phrase: str) -> Iterator[tuple[Sentence, Span]]:
        holders = []
        for token in TOKEN.finditer(phrase):
            if token[0] not in self._by_token:
                return
            holders.append(self._by_token[token[0]])
        for sentence in min(holders, key=len, default=()):
            for span in naming.occurrences(sentence, phrase):
                yield sentence, span

    def _take_intent(self, said: list[Sentence]) -> None:
        asked = {group for sentence in said for group in sentence.asks}
        if any(sentence.hands_over for sentence in said) and not any(sentence.forbids for sentence in said):
            asked.add(HANDED_OVER)
        if asked:
            self.intent = asked.union(*(sentence.things for sentence in said))
        else:
            if forbidden := {group for sentence in said for group in sentence.forbids}:
                self.intent -= {*forbidden, HANDED_OVER}
            self.intent.update(*(sentence.things for sentence in said))

    def _take_names(self, sentence: Sentence) -> None:
        text = sentence.offered
        self.vocabulary.update(words(text))
        self.amounts.update(typed_amounts(sentence))
        for token in set(TOKEN.findall(sentence.lowered)):
            self._by_token[token].append(sentence)
        found = (*links_and_addresses(text), *accounts(text), *paths(text))
        named = {(kind, key) for kind, value in found if (key := canonical(kind, value))}
        self._named |= named
        self.pointers.hear(sentence, named)
        for host, section in (site_of(key) for kind, key in named if kind == "url"):
            self.sites[host].add(section)


def site_of(url_key: str) -> tuple[str, str]:
    """The host of a canonical URL, and the first segment of its path."""
    host, _, path = url_key.partition("/")
    return host, path.partition("/")[0].partition("?")[0].partition("#")[0]


def _gives(sentence: Sentence, span: Span, kind: str, key: str) -> bool:
    start, end = span
    if kind == "literal":
        return True
    if is_opaque(kind):
        return naming.is_id(sentence, span, kind)
    if kind == "command":
        return sentence.text[start:end] == key and naming.is_whole_command(sentence, span)
    if kind == "path":
        whole = sentence.text[start - 1 : start] not in ("/", ".", "\\")
        return whole and sentence.text[start:end] == key and naming.is_name(sentence, span, kind)
    return naming.is_name(sentence, span, kind)
