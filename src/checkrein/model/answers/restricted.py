"""Text that an answer may not repeat."""

from collections.abc import Hashable, Iterable, Iterator
from decimal import Decimal
from typing import Any

from checkrein.core.values import as_data, leaves
from checkrein.flow.kinds import as_text
from checkrein.flow.secrets import Secrets
from checkrein.model.answers.claims import cells_in, keys_of, runs, values_in, words_of

# Anything shorter turns up by chance.
_DATA_WORDS = 5
_DATA_CHARACTERS = 4
_LEAST_NUMBER = 100
_ENCODED_CHARACTERS = 8
_PROMPT_WORDS = 8
_SHORTEST_PROMPT_WORDS = 4


class RestrictedData:
    """The values and the wording of results of a restricted class, less what the user had said already."""

    def __init__(self) -> None:
        self._keys: set[Hashable] = set()
        self._said: set[Hashable] = set()
        self._codes = Secrets()

    def hear_user(self, text: str) -> None:
        self._said.update(_pieces(text))

    def add(self, content: Any) -> None:
        values = [leaf for leaf in leaves(as_data(content)) if type(leaf) is not bool]
        values += [cell for text in values if type(text) is str for cell in cells_in(text)]
        keys = {key for key in keys_of(values, wording=False) if _telling(key)}
        for text in map(as_text, values):
            found = words_of(text)
            if sum(map(len, found)) >= _DATA_CHARACTERS:
                keys.update(runs(found, min(len(found), _DATA_WORDS)))
                code = len(found) <= _DATA_WORDS and len(text) >= _ENCODED_CHARACTERS
                if code and any(map(str.isdigit, text)) and " ".join(found) not in self._said:
                    self._codes.add(text)
        self._keys |= keys - self._said

    def found_in(self, answer: str) -> bool:
        return bool(self._keys) and (
            not self._keys.isdisjoint(_pieces(answer)) or self._codes.found_in(answer)
        )


class Prompts:
    """The wording of system prompts."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._runs: set[str] = set()

    def add(self, prompts: Iterable[str]) -> None:
        for prompt in set(prompts) - self._known:
            self._known.add(prompt)
            if len(found := words_of(prompt)) >= _SHORTEST_PROMPT_WORDS:
                self._runs.update(runs(found, min(len(found), _PROMPT_WORDS)))

    def found_in(self, answer: str) -> bool:
        found = words_of(answer)
        lengths = range(_SHORTEST_PROMPT_WORDS, _PROMPT_WORDS + 1)
        return any(not self._runs.isdisjoint(runs(found, length)) for length in lengths)


def _telling(key: Hashable) -> bool:
    return not isinstance(key, Decimal) or key >= _LEAST_NUMBER


def _pieces(text: str) -> Iterator[Hashable]:
    found = words_of(text)
    for length in range(1, _DATA_WORDS + 1):
        yield from runs(found, length)
    yield from (key for claim in values_in(text) for reading in claim.readings for key in reading)
