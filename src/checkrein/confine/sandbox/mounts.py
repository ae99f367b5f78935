"""The sandbox's file system: which host paths a command may write, read or not see, as bubblewrap mounts."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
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

SCRATCH = "/tmp"  # noqa: S108 - the sandbox's own


class MountPlan:
    """Decides what to mount. `modes` has one entry a mount, and a path takes the mode of the nearest above it."""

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
        """Make a folder's own entries unchangeable, since no mount can cover a link or a missing name."""
        if self._mode(folder) == "write":
            self._set(folder, "read")
            for child in folder.iterdir() if folder.is_dir() else ():
                if child not in self.modes and not child.is_symlink():
                    self._set(child, "write")

    def _pin_parents(self) -> None:
        """Mount each writable parent on itself, so that renaming it cannot move a hidden path from its rule."""
        for parent in {parent for path in self.modes for parent in path.parents}:
            if self._mode(parent) == "write":
                self._set(parent, "write")


def _shows_kernel(root: Path) -> bool:
    return Path("/dev").is_relative_to(root) or root.parts[1] in ("proc", "sys")


def _unfit(cause: str, suggestion: str) -> Denied:
    return Denied.because(
        "sandbox.roots", f"The command cannot be run, because {cause}.", suggestion=suggestion
    )


class Mounts:
    """A plan as bubblewrap's options. `descriptors` stay open for as long as `held` does."""

    def __init__(self, plan: MountPlan, held: ExitStack, *, scratch_bytes: int) -> None:
        self._held = held
        self.descriptors: list[int] = []
        self.options = ["--proc", "/proc", "--dev", "/dev"]
        for folder in (SCRATCH, "/dev/shm"):  # noqa: S108
            self.options += ["--size", str(scratch_bytes), "--tmpfs", folder]
        for path in SYSTEM:
            if path.is_symlink():
                self.options += ["--symlink", os.readlink(path), str(path)]
            else:
                self.options += ["--ro-bind-try", str(path), str(path)]

        # Root could write to /proc/sys even without capabilities.
        sealed = ["/", "/dev", "/proc"]
        for path, mode in sorted(plan.modes.items()):
            if mode != "hide":
                self.options += [
                    "--bind-fd" if mode == "write" else "--ro-bind-fd",
                    self._open(path),
                    str(path),
                ]
            elif path.is_dir():
                self.options += ["--perms", "0111", "--tmpfs", str(path)]
                sealed.append(str(path))
            else:
                self.options += ["--ro-bind", os.devnull, str(path)]
        self.options += [word for folder in sealed for word in ("--remount-ro", folder)]
        self.options += ["--chdir", str(plan.start or SCRATCH)]

    def _open(self, path: Path) -> str:
        """Open a path to mount by descriptor, so that a link which is swapped in later has no effect."""
        descriptor = os.open(path, os.O_PATH)
        self._held.callback(os.close, descriptor)
        if os.readlink(f"/proc/self/fd/{descriptor}") != str(path):
            raise Denied.because(
                "sandbox.roots",
                "The command cannot be run, because a root or a folder in it has become a link.",
                suggestion="Find out what replaced it, and load the spec again.",
            )
        self.descriptors.append(descriptor)
        return str(descriptor)
