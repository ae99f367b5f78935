"""Treats text that arrives in pieces exactly as it would be treated whole."""

import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import Protocol

from checkrein.content.placeholders import LONGEST_PLACEHOLDER
from checkrein.core.errors import UsageError
from checkrein.core.finding import Finding

# A finding depends on no text further away than this, widened to whole words.
CONTEXT = 130
_LAST_BREAK = re.compile(r".*[\s。、]", re.DOTALL)
_JSON_START = re.compile(
    r'\s*+(?:$|[\[{][\s\[{]*+(?:"|true|false|null|[a-z]{1,4}$|[-+\d.eE]*+[\s\]}]*+(?:,|$)))'
)


class Filter(Protocol):
    def feed(self, chunk: str) -> str:
        """What can be released now."""

    def flush(self) -> str: ...


class Masker:
    """Holds back text until nothing that may follow could change what is found in it."""

    def __init__(
        self, find: Callable[[str], list[Finding]], edit: Callable[[str, list[Finding]], str], reach: int
    ) -> None:
        self._find, self._edit, self._reach = find, edit, max(reach, CONTEXT)
        self._text, self._sent = "", 0  # the part before `_sent` is kept as context
        self._new: list[str] = []
        self._due = self._reach

    def feed(self, chunk: str) -> str:
        self._new.append(chunk)
        self._due -= len(chunk)
        if self._due > 0:
            return ""
        findings = self._scan()
        cut = self._safe_cut(self._break_before(len(self._text)) - self._reach, findings)
        released = self._release(cut, findings) if cut > self._sent else ""
        start = self._safe_cut(self._sent - self._reach, findings)
        self._text, self._sent = self._text[start:], self._sent - start
        # Waiting in proportion to what is held keeps the total work linear.
        self._due = len(self._text) // 8
        return released

    def flush(self) -> str:
        findings = self._scan()
        return self._release(len(self._text), findings)

    def _scan(self) -> list[Finding]:
        self._text += "".join(self._new)
        self._new.clear()
        return self._find(self._text)

    def _break_before(self, position: int) -> int:
        found = _LAST_BREAK.match(self._text, 0, max(position, 0))
        return found.end() if found else 0

    def _safe_cut(self, position: int, findings: list[Finding]) -> int:
        position = self._break_before(position)
        for finding in reversed(findings):
            if finding.start < position < finding.end:
                position = self._break_before(finding.start)
        return position

    def _release(self, end: int, findings: list[Finding]) -> str:
        start = self._sent
        inside = [
            finding._replace(start=max(finding.start - start, 0), end=finding.end - start)
            for finding in findings
            if start < finding.end <= end
        ]
        released = self._edit(self._text[start:end], inside)
        self._sent = end  # only now, so that text which was refused is refused again
        return released


class UnlessJson:
    """JSON text is read as data, which takes all of it. Other text goes `through`."""

    def __init__(self, through: Filter, whole: Callable[[str], str]) -> None:
        self._through, self._whole = through, whole
        self._held: list[str] = []
        self._size, self._is_prose = 0, False

    def feed(self, chunk: str) -> str:
        if self._is_prose:
            return self._through.feed(chunk)
        self._held.append(chunk)
        before, self._size = self._size, self._size + len(chunk)
        if before < CONTEXT <= self._size and not _JSON_START.match(text := "".join(self._held)):
            self._is_prose = True
            return self._through.feed(text)
        return ""

    def flush(self) -> str:
        return self._through.flush() if self._is_prose else self._whole("".join(self._held))


class Restorer:
    """Holds back only what may be the start of a placeholder."""

    def __init__(self, restore: Callable[[str], str]) -> None:
        self._restore, self._held = restore, ""

    def feed(self, chunk: str) -> str:
        text = self._held + chunk
        opening = text.rfind("[", -LONGEST_PLACEHOLDER)
        cut = opening if opening >= 0 and "]" not in text[opening:] else len(text)
        self._held = text[cut:]
        return self._restore(text[:cut])

    def flush(self) -> str:
        return self._held


class Chain:
    """Each filter is fed what the one before it releases."""

    def __init__(self, filters: Iterable[Filter]) -> None:
        self._filters = tuple(filters)

    def feed(self, chunk: str) -> str:
        for through in self._filters:
            chunk = chunk and through.feed(chunk)
        return chunk

    def flush(self) -> str:
        rest = ""
        for through in self._filters:
            rest = through.feed(rest) + through.flush()
        return rest


def filtered(chunks: Iterable[str], through: Filter) -> Iterator[str]:
    for chunk in chunks:
        if released := through.feed(_text(chunk)):
            yield released
    if released := through.flush():
        yield released


async def afiltered(chunks: AsyncIterable[str], through: Filter) -> AsyncIterator[str]:
    async for chunk in chunks:
        if released := through.feed(_text(chunk)):
            yield released
    if released := through.flush():
        yield released


def _text(chunk: object) -> str:
    if not isinstance(chunk, str):
        raise UsageError(f"Each piece of a stream must be text, not {type(chunk).__name__}.")
    return chunk
