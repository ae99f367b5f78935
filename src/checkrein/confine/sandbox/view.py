"""Which of the host's paths a command may write, read, or not see."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from checkrein.confine.paths import PathRules
from checkrein.confine.places import Place
from checkrein.core.errors import Denied

Mode = Literal["write", "read", "hide"]

MAX_ENTRIES = 500_000
MAX_MOUNTS = 500

_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64")
SYSTEM = (
    *(Path("/", name) for name in _PROGRAMS),
    *(Path("/usr", name) for name in (*_PROGRAMS, "libexec", "share", "include", "local")),
    *(Path("/etc", name) for name in ("alternatives", "ld.so.cache", "localtime")),
)


class View:
    """`modes` holds one entry for each mount. A path takes the mode of the nearest one above it."""

    def __init__(self, rules: PathRules, agent: str | None) -> None:
        self._rules, self._bounds = rules, rules.bounds(agent).rooted()
        read, write = rules.roots(agent)
        roots = [root for root in (*read, *write) if os.path.isdir(root) and not self._refused(str(root))]
        if any(map(_shows_kernel, roots)):
            raise _unfit(
                "a root holds the kernel's own files", "Use no root in /proc or /sys, nor / or /dev."
            )
        self.start = read[0] if read and read[0] in roots else None
        self.modes: dict[Path, Mode] = {
            root: "write" if self._bounds.write.hold(str(root)) else "read" for root in roots
        }

        replaceable = self._hide_refused([root for root in self.modes if set(root.parents).isdisjoint(roots)])
        for path in rules.hidden():
            if not os.path.lexists(path):
                replaceable.append(path)
            elif self._mode(path) is None and any(path.is_relative_to(system) for system in SYSTEM):
                self._set(path, "hide")
        for folder in sorted({next(filter(os.path.exists, path.parents)) for path in replaceable}):
            self._freeze(folder)
        self._pin_parents()

    def _refused(self, path: str) -> bool:
        return self._rules.objection(Place(path), "read", self._bounds) is not None

    def _mode(self, path: Path) -> Mode | None:
        return next((self.modes[step] for step in (path, *path.parents) if step in self.modes), None)

    def _set(self, path: Path, mode: Mode) -> None:
        self.modes[path] = mode
        if len(self.modes) > MAX_MOUNTS:
            raise _unfit(
                f"the roots need more than {MAX_MOUNTS} mounts", "Deny whole folders, or narrow the roots."
            )

    def _hide_refused(self, folders: list[Path]) -> list[Path]:
        """Hides sockets and pipes too, which lead out. Returns the links that may not be replaced."""
        links = []
        for count, entry in enumerate(self._entries(folders)):
            if count >= MAX_ENTRIES:
                raise _unfit(f"the roots hold more than {MAX_ENTRIES} files", "Narrow `files.roots`.")
            if entry.is_symlink():
                reason = self._rules.objection(Place(entry.path), "write", self._bounds)
                if reason and reason.code == "files.protected":
                    links.append(Path(entry.path))
            elif self._refused(entry.path) or not (entry.is_dir() or entry.is_file()):
                self._set(Path(entry.path), "hide")
            elif entry.is_dir():
                folders.append(Path(entry.path))
        return links

    def _entries(self, folders: list[Path]) -> Iterator[os.DirEntry[str]]:
        while folders:
            folder = folders.pop()
            try:
                with os.scandir(folder) as entries:
                    yield from entries
            except PermissionError:
                self._set(folder, "hide")
            except FileNotFoundError:
                continue

    def _freeze(self, folder: Path) -> None:
        """No mount can cover a link or a missing name. Their folder keeps its names instead."""
        if self._mode(folder) == "write":
            self._set(folder, "read")
            for child in folder.iterdir() if folder.is_dir() else ():
                if child not in self.modes and not child.is_symlink():
                    self._set(child, "write")

    def _pin_parents(self) -> None:
        """A mount point cannot be renamed, which would move a hidden path from under its rule."""
        for parent in {parent for path in self.modes for parent in path.parents}:
            if self._mode(parent) == "write":
                self._set(parent, "write")


def _shows_kernel(root: Path) -> bool:
    return Path("/dev").is_relative_to(root) or root.parts[1] in ("proc", "sys")


def _unfit(cause: str, suggestion: str) -> Denied:
    return Denied.because(
        "sandbox.roots", f"The command cannot be run, because {cause}.", suggestion=suggestion
    )
