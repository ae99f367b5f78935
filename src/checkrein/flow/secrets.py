"""Values of `secret` fields, and whether a text holds one in any common spelling."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import unquote

from checkrein.parse.text import normalise, words

_SEPARATORS = re.compile(r"[\W_]+")
# A shorter secret, such as a PIN, turns up inside other text by chance, so it must stand as a word.
_SHORT = 6
# Up to this many spellings, a search for each is quicker than one pass over the text.
_FEW = 500


class Secrets:
    def __init__(self) -> None:
        self._short: set[str] = set()
        self._long: set[str] = set()
        self._lengths_by_start: dict[str, set[int]] = defaultdict(set)

    def add(self, secret: str) -> None:
        bare = _SEPARATORS.sub("", secret)
        for spelling in {secret, bare, bare[::-1], *_encodings(secret), *_encodings(bare)}:
            if len(squashed := _squash(spelling)) >= _SHORT:
                self._long.add(squashed)
                self._lengths_by_start[squashed[:_SHORT]].add(len(squashed))
        if 2 < len(bare) < _SHORT:
            self._short |= {_squash(bare), _squash(base64.b64encode(secret.encode()).decode())}

    def found_in(self, text: str) -> bool:
        text = unquote(text)
        if self._short and not self._short.isdisjoint(words(normalise(text).replace("_", " "))):
            return True
        squashed = _squash(text)
        if len(self._long) <= _FEW:
            return any(secret in squashed for secret in self._long)
        return any(
            squashed[at : at + length] in self._long
            for at in range(len(squashed))
            for length in self._lengths_by_start.get(squashed[at : at + _SHORT], ())
        )


def _squash(text: str) -> str:
    return _SEPARATORS.sub("", normalise(text)).lower()


def _encodings(secret: str) -> Iterator[str]:
    """Hex, and the part of its base64 that is the same whatever surrounds it, at each alignment."""
    data = secret.encode()
    yield data.hex()
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + data).decode()
        yield encoded[(offset * 4 + 2) // 3 : (offset + len(data)) * 4 // 3]
