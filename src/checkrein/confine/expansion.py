"""The files that a shell glob would name now."""

import os
import re
from fnmatch import fnmatchcase

from checkrein.confine.places import absolute

MAX_ENTRIES = 10_000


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
