"""What git's repositories say about a path: which one holds it, and whether its last commit can restore it."""

import hashlib
import os
import shutil
import stat
import subprocess
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

_MOST_FILES = 100
_MOST_BYTES = 2**22
_SECONDS = 2
# The user's own PATH may lead into the workspace.
_SYSTEM_PATH = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin"
# A partial clone would fetch what it lacks, through a program that its configuration chooses.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none", "GIT_LITERAL_PATHSPECS": "1"}


def repository_of(real: str) -> Path | None:
    """A repository of dotfiles, which holds the whole home folder, does not count."""
    for place in (Path(real), *Path(real).parents):
        if Path.home().is_relative_to(place):
            break
        if os.path.exists(place / ".git"):
            return place
    return None


def is_committed(reals: Sequence[str], workspace: str) -> bool:
    """Whether these files and folders, if they are few, hold nothing but what the workspace's last commit holds."""
    paths = [Path(real) for real in reals]
    if not all(Path(workspace) in path.parents and os.path.exists(path) for path in paths):
        return False
    files = [file for path in paths for file in islice(_below(path), _MOST_FILES + 1)]
    if not files or len(files) > _MOST_FILES:
        return False
    names = [str(file.relative_to(workspace)) for file in files]
    try:
        blobs = _blobs(workspace, names)
        return all(
            name in blobs and _holds(file, blobs[name]) for name, file in zip(names, files, strict=True)
        )
    except (OSError, subprocess.SubprocessError):
        return False


def _below(path: Path) -> Iterator[Path]:
    """A folder that cannot be listed stands for itself, and so matches no file of a commit."""
    try:
        entries = [] if path.is_symlink() else list(islice(path.iterdir(), _MOST_FILES + 1))
    except OSError:
        entries = []
    if not entries:
        yield path
    for entry in entries:
        yield from _below(entry)


def _blobs(workspace: str, names: list[str]) -> dict[str, str]:
    """Unlike `status` and `diff`, `ls-tree` starts no hook, filter or file monitor."""
    if not (git := shutil.which("git", path=_SYSTEM_PATH)):
        return {}
    listing = subprocess.run(  # noqa: S603
        [git, "-C", workspace, "ls-tree", "-z", "HEAD", "--", *names],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=_OFFLINE,
        timeout=_SECONDS,
        check=True,
    )
    rows = (row.partition("\t") for row in os.fsdecode(listing.stdout).split("\0") if row)
    return {name: entry.split()[2] for entry, _, name in rows}


def _holds(file: Path, blob: str) -> bool:
    status = file.lstat()
    if not stat.S_ISREG(status.st_mode) or status.st_size > _MOST_BYTES:
        return False
    content = file.read_bytes()
    algorithm = "sha1" if len(blob) == 40 else "sha256"
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest() == blob
