"""Opens files without symlink races (TOCTOU): one directory descriptor at a time, following no link."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from checkrein.core.decision import Reason

_CHANGED = Reason.deny(
    "files.changed",
    "Part of the path became a symbolic link while it was being opened.",
    suggestion="Find out what else is changing this folder.",
)
_SPECIAL = Reason.deny(
    "files.special",
    "The path is a device, a pipe or a socket.",
    suggestion="Only ordinary files can be read and written.",
)


class FileRefused(Exception):
    """A file operation broke a rule. The caller records `reason` and raises Denied."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


@contextmanager
def folder_at(real: str, *, create: bool = False) -> Iterator[int]:
    # O_PATH, where there is one, passes through folders that may be entered but not listed.
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
    folder = os.open("/", flags)
    try:
        for name in filter(None, real.split("/")):
            if create and status(folder, name) is None:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            above, folder = folder, _open(folder, name, flags)
            os.close(above)
        yield folder
    finally:
        os.close(folder)


def status(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


def open_file(folder: int, name: str, flags: int) -> int:
    """Open a regular file. Its type is checked before, since opening a device can act on it, and after."""
    if found := status(folder, name):
        _require_file(found)
    file = _open(folder, name, flags | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        _require_file(os.fstat(file))
    except (FileRefused, OSError):
        os.close(file)
        raise
    return file


def replace_file(folder: int, name: str, data: bytes) -> None:
    """Write a file atomically: the old content stays until all of the new is on disk."""
    if old := status(folder, name):
        # A rename would pass over the file's own permissions.
        os.close(open_file(folder, name, os.O_WRONLY))
        _require_file(old)
    draft = f".checkrein-{secrets.token_hex(8)}"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if old:
                with suppress(PermissionError):
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, old.st_mode & 0o777)
            os.fsync(descriptor)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def replace_path(path: Path, data: bytes) -> None:
    """The same for an operator's own file, whose links are followed."""
    real = path.resolve()
    folder = os.open(real.parent, os.O_RDONLY)
    try:
        replace_file(folder, real.name, data)
    finally:
        os.close(folder)


def names_in(folder: int) -> list[str]:
    listing = os.open(".", os.O_RDONLY, dir_fd=folder)
    try:
        return sorted(os.listdir(listing))
    finally:
        os.close(listing)


def _open(folder: int, name: str, flags: int) -> int:
    try:
        return os.open(name, flags | os.O_NOFOLLOW, 0o666, dir_fd=folder)
    except OSError as error:
        found = status(folder, name)
        if error.errno == errno.ELOOP or (found and stat.S_ISLNK(found.st_mode)):
            raise FileRefused(_CHANGED) from None
        raise


def _require_file(found: os.stat_result) -> None:
    if stat.S_ISDIR(found.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not stat.S_ISREG(found.st_mode):
        raise FileRefused(_CHANGED if stat.S_ISLNK(found.st_mode) else _SPECIAL)
