"""Globs: matching a path against the spec's patterns, and expanding a shell line's against the disk."""

import fnmatch
import glob
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import groupby, takewhile

from checkrein.confine.places import absolute, folded, resolve

MAX_ENTRIES = 10_000


def names_of(path: str) -> list[str]:
    return [name for name in folded(path).split("/") if name and name != "."]


class PathGlob:
    """A glob from the spec. One that matches a folder matches all that is below it.

    It is held as runs of name patterns, with any number of folders between one run and the next.
    """

    def __init__(self, pattern: str) -> None:
        names = names_of(pattern)
        self._anchored = pattern.startswith("/") and names[:1] != ["**"]
        self._runs = [
            [re.compile(fnmatch.translate(name)).match for name in run]
            for gap, run in groupby(names, lambda name: name == "**")
            if not gap
        ]

    def matches(self, names: Sequence[str]) -> bool:
        """Whether the path matches. Each run takes its earliest place, so there is no backtracking."""
        start, anchored = 0, self._anchored
        for first, *rest in self._runs:
            end = len(names) - len(rest)
            for at in range(start, min(end, 1) if anchored else end):
                if first(names[at]) and all(match(names[at + n]) for n, match in enumerate(rest, 1)):
                    start, anchored = at + 1 + len(rest), False
                    break
            else:
                return False
        return True

    def leads_to(self, names: Sequence[str]) -> bool:
        """Whether the path is a folder that the glob names on its way, as `.git` is for `.git/hooks`."""
        if self._anchored or not self._runs or not names:
            return False
        return len(self._runs[0]) > 1 and bool(self._runs[0][0](names[-1]))


def glob_for(pattern: str, folder: str, *, follow_links: bool = True) -> PathGlob:
    """Compile a pattern. One that starts at `/`, `~`, `.` or `..` is anchored; any other matches at every depth."""
    names = pattern.split("/")
    anchored = names[0] in ("", "~", ".", "..")
    fixed = list(takewhile(lambda name: not re.search(r"[*?[]", name), names)) if anchored else []
    rest = names[len(fixed) :]
    if ".." in rest:
        raise ValueError("`..` can only come at the start of a glob.")
    if not anchored:
        return PathGlob(pattern)
    start = absolute("/".join([*fixed, ""]), resolve(folder).real if not follow_links else folder)
    real = resolve(start).real if follow_links else os.path.normpath(start)
    return PathGlob("/".join([glob.escape(real), *rest]))


class Expansion:
    """Expands the globs of one line, within one budget of folder entries."""

    def __init__(self, start: str) -> None:
        self._start = start
        self._left = MAX_ENTRIES

    def matches(self, glob: str) -> list[str] | None:
        """Every match, and perhaps more. None once the budget is spent."""
        paths = [""]
        for part in absolute(glob, self._start).split("/")[1:]:
            if not re.search(r"[*?\[]", part):
                paths = [f"{path}/{part}" for path in paths]
                continue
            # Bash and fnmatch read brackets differently, so they stand for anything.
            pattern = re.sub(r"\[.*\]", "*", part)
            paths = [
                f"{path}/{name}"
                for path in paths
                for name in self._names(path or "/")
                if fnmatchcase(name, pattern) and (name[0] != "." or part[0] == ".")
            ]
        return paths if self._left > 0 else None

    def _names(self, folder: str) -> list[str]:
        try:
            with os.scandir(folder) as entries:
                names = [entry.name for _, entry in zip(range(self._left), entries, strict=False)]
        except OSError:
            return []
        self._left -= len(names)
        return names
