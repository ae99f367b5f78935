"""A view of the host's files, as options for bubblewrap."""

import os
from contextlib import ExitStack
from pathlib import Path

from checkrein.confine.sandbox.view import SYSTEM, View
from checkrein.core.errors import Denied

SCRATCH = "/tmp"  # noqa: S108 - the sandbox's own


class Mounts:
    """`descriptors` stay open for as long as `held` does."""

    def __init__(self, view: View, held: ExitStack, *, scratch_bytes: int) -> None:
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
        for path, mode in sorted(view.modes.items()):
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
        self.options += ["--chdir", str(view.start or SCRATCH)]

    def _open(self, path: Path) -> str:
        """What is mounted is what was opened, so a link that is swapped in later leads nowhere."""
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
