"""Many patterns in one linear pass, with Hyperscan."""

import hashlib
import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path


class Pattern(NamedTuple):
    """Matched against bytes. Tracking where a match starts can cost several times the scan.

    Those that are `apart` get a pass of their own. One that starts with a rare byte then costs next to nothing,
    where among the others it can treble their time.
    """

    regex: str
    caseless: bool = False
    track_start: bool = False
    apart: bool = False


class Matcher:
    def __init__(self, patterns: Sequence[Pattern]) -> None:
        groups = ([at for at, one in enumerate(patterns) if one.apart == apart] for apart in (False, True))
        self._passes = [_Pass([patterns[at] for at in ids], ids) for ids in groups if ids]

    def scan(self, data: bytes) -> list[tuple[int, int, int]]:
        """Every match as the pattern's index, its start (0 unless tracked) and its end, in bytes.

        A pattern that can end in several places matches once for each.
        """
        found: list[tuple[int, int, int]] = []
        for each in self._passes:
            each.scan(data, _collect, found)
        return found

    def first_end(self, data: bytes | memoryview) -> int | None:
        """Where the earliest match ends. Nothing after it is read."""
        ends: list[int] = []
        for each in self._passes:
            each.scan(data, _stop, ends)
        return min(ends, default=None)


class _Pass:
    """Compiles on first use. The result is cached on disk, since compiling takes a thousand times a load."""

    def __init__(self, patterns: Sequence[Pattern], ids: list[int]) -> None:
        self._patterns, self._ids = patterns, ids
        self._local = threading.local()

    def scan(self, data: bytes | memoryview, on_match: Callable[..., bool | None], context: object) -> None:
        """An `on_match` that returns True ends the scan."""
        try:
            scratch = self._local.scratch
        except AttributeError:
            import hyperscan

            self._ended = hyperscan.ScanTerminated
            scratch = self._local.scratch = hyperscan.Scratch(self._database)
        try:
            self._database.scan(data, on_match, 0, context, scratch)
        except self._ended:
            return

    @cached_property
    def _database(self) -> Any:
        import hyperscan

        release = hyperscan.__version__  # type: ignore[attr-defined]
        name = hashlib.sha256(repr((release, self._ids, *self._patterns)).encode()).hexdigest()
        file = user_cache_path("checkrein") / f"{name[:32]}.patterns"
        with suppress(OSError, hyperscan.error):
            return hyperscan.loadb(file.read_bytes(), hyperscan.HS_MODE_BLOCK)
        database = hyperscan.Database(mode=hyperscan.HS_MODE_BLOCK)
        database.compile(
            expressions=[pattern.regex.encode() for pattern in self._patterns],
            ids=self._ids,
            flags=[
                hyperscan.HS_FLAG_CASELESS * pattern.caseless
                | hyperscan.HS_FLAG_SOM_LEFTMOST * pattern.track_start
                for pattern in self._patterns
            ],
        )
        with suppress(OSError):  # without a cache, each process compiles
            _save(file, hyperscan.dumpb(database))
        return database


def _collect(index: int, start: int, end: int, flags: int, found: list[tuple[int, int, int]]) -> None:
    found.append((index, start, end))


def _stop(index: int, start: int, end: int, flags: int, ends: list[int]) -> bool:
    ends.append(end)
    return True


def _save(file: Path, data: bytes) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
        draft.write(data)
    os.replace(draft.name, file)
