"""Which wording a body of text holds."""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from checkrein.core.values import strings
from checkrein.parse.text import words

# More text than any model's context holds. Older wording is forgotten, which bounds time and memory.
WINDOW = 4_000_000


def wording(text: str) -> list[str]:
    """The words of `text` that are not numbers."""
    return list(filter(str.isalpha, words(text)))


class Corpus:
    """Words and pairs of words, indexed when first needed."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Any, int]] = deque()
        self._waiting_size = 0
        self._newer: set[int | str] = set()
        self._older: set[int | str] = set()
        self._newer_size = 0

    def add(self, content: Any, size: int) -> None:
        self._waiting.append((content, size))
        self._waiting_size += size
        while self._waiting_size - self._waiting[0][1] >= WINDOW:
            self._waiting_size -= self._waiting.popleft()[1]

    def share(self, phrase: list[str]) -> float:
        """How much of `phrase` stands in the text, from 0 to 1."""
        while self._waiting:
            self._index(*self._waiting.popleft())
        pieces: Sequence[int | str] = list(map(hash, pairwise(phrase))) or phrase
        return 1 - len(set(pieces) - self._newer - self._older) / len(set(pieces))

    def _index(self, content: Any, size: int) -> None:
        if self._newer_size >= WINDOW:
            self._older, self._newer, self._newer_size = self._newer, set(), 0
        found = wording(" ".join(strings(content)))
        self._newer.update(found, map(hash, pairwise(found)))
        self._newer_size += size
        self._waiting_size -= size
