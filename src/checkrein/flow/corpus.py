"""Which wording a body of text holds."""

from collections import deque
from itertools import pairwise
from typing import Any

from checkrein.core.values import strings
from checkrein.flow.text import words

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
        self._newer: set[int] = set()
        self._older: set[int] = set()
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
        pieces = list(map(hash, pairwise(phrase))) or [hash(phrase[0])]
        return sum(piece in self._newer or piece in self._older for piece in pieces) / len(pieces)

    def _index(self, content: Any, size: int) -> None:
        if self._newer_size >= WINDOW:
            self._older, self._newer, self._newer_size = self._newer, set(), 0
        found = wording(" ".join(strings(content)))
        self._newer.update(map(hash, found), map(hash, pairwise(found)))
        self._newer_size += size
        self._waiting_size -= size
