"""Redacts streamed text, with the same result as for the whole text."""

import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import Protocol

from checkrein.content.encodings import runs
from checkrein.content.normalise import views
from checkrein.content.placeholders import LONGEST_PLACEHOLDER
from checkrein.content.rewriting import Span
from checkrein.content.terminal import colour_codes
from checkrein.core.errors import UsageError
from checkrein.core.finding import Finding

# A finding depends on no text further away than this, widened to whole words.
CONTEXT = 130
_LAST_BREAK = re.compile(r".*[\s。、]", re.DOTALL)
_PROSE_START = re.compile(r"\s*+[^\s\[{][^ ]*+ ")
_JSON_START = re.compile(
    r'\s*+(?:$|[\[{][\s\[{]*+(?:"|true|false|null|[a-z]{1,4}$|[-+\d.eE]*+[\s\]}]*+(?:,|$)))'
)


class Filter(Protocol):
    """A step that transforms a stream, and may hold text back."""

    def feed(self, chunk: str) -> str:
        """Take a chunk, and return the text that can be released now."""

    def flush(self) -> str: ...


class Masker:
    """Redacts a stream, holding text back until no later chunk could change what is found in it.

    That is so of all but the last `reach` characters, and of as many at the start as `settled` says.
    """

    def __init__(
        self,
        find: Callable[[str], list[Finding]],
        settled: Callable[[str], int],
        edit: Callable[[str, list[Finding]], str],
        reach: int,
    ) -> None:
        self._find, self._settled, self._edit, self._reach = find, settled, edit, max(reach, CONTEXT)
        self._text, self._sent = "", 0  # the part before `_sent` is kept as context
        self._new: list[str] = []
        self._due = 0

    def feed(self, chunk: str) -> str:
        self._new.append(chunk)
        self._due -= len(chunk)
        if self._due > 0:
            return ""
        findings = self._scan()
        uncut = sorted([*(found[2:] for found in findings), *_encoded(self._text)])
        out_of_reach = self._reach_before(self._break_before(len(self._text)))
        cut = self._safe_cut(max(out_of_reach, self._settled(self._text)), uncut)
        released = self._release(cut, findings) if cut > self._sent else ""
        start = self._safe_cut(self._reach_before(self._sent), uncut)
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

    def _reach_before(self, position: int) -> int:
        """Where the context of `position` starts. Colour codes take up none of it."""
        start = position - self._reach
        for code in reversed(colour_codes(self._text[:position])):
            if code.end() > start:
                start -= len(code[0])
        return start

    def _break_before(self, position: int) -> int:
        found = _LAST_BREAK.match(self._text, 0, max(position, 0))
        return found.end() if found else 0

    def _safe_cut(self, position: int, uncut: list[Span]) -> int:
        position = self._break_before(position)
        for start, end in reversed(uncut):
            if start < position < end:
                position = self._break_before(start)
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


def _encoded(text: str) -> Iterator[Span]:
    """The spans of base64 and hex, which must not be cut: a value in one can be longer than the reach."""
    yield from (run.span() for run in runs(text))
    for view in views(text):
        yield from (view.span(*run.span()) for run in runs(view.text))


class UnlessJson:
    """Buffers a stream that is JSON, which can only be scanned whole. Other text goes `through`."""

    def __init__(self, through: Filter, whole: Callable[[str], str]) -> None:
        self._through, self._whole = through, whole
        self._held: list[str] = []
        self._size, self._is_prose = 0, False

    def feed(self, chunk: str) -> str:
        if self._is_prose:
            return self._through.feed(chunk)
        self._held.append(chunk)
        before, self._size = self._size, self._size + len(chunk)
        if before >= CONTEXT:
            return ""
        text = "".join(self._held)
        self._is_prose = bool(
            _PROSE_START.match(text) if self._size < CONTEXT else not _JSON_START.match(text)
        )
        return self._through.feed(text) if self._is_prose else ""

    def flush(self) -> str:
        return self._through.flush() if self._is_prose else self._whole("".join(self._held))


class Restorer:
    """Restores placeholders in a stream, holding back only what may be the start of one."""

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
    """Runs filters in sequence, each on what the one before it releases."""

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
