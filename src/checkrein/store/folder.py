"""Where the state lives, and who can read it."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

DATABASE_FILE = "checkrein.db"
KEY_FILE = "master.key"


def state_folder(chosen: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(chosen or user_state_path("checkrein"))))


def prepare_folder(folder: Path) -> None:
    """Create the folder and the database file, for their owner only. SQLite's side files copy that mode."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A folder that also serves something else, or that another user lends us, keeps its mode.
    if not any(folder.iterdir()) and not folder.stat().st_mode & stat.S_ISVTX:
        with suppress(PermissionError):
            folder.chmod(0o700)
    (folder / DATABASE_FILE).touch(mode=0o600)
    for file in (folder / DATABASE_FILE, folder / KEY_FILE):
        if file.exists() and file.stat().st_mode & 0o077:
            file.chmod(0o600)
