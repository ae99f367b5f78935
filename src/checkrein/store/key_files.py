"""The master key as a file, and its replacement in steps that a crash may come between.

The new key is saved as pending, the store commits to it, and then it takes the old key's name. Whoever writes
one of these files holds the database's write lock.
"""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from checkrein.store.keys import Keys


def read(file: Path) -> Keys | None:
    try:
        return Keys(file.read_bytes(), source=str(file))
    except FileNotFoundError:
        return None


def generate(file: Path) -> Keys:
    """A new key, which is not saved yet."""
    return Keys(secrets.token_hex(32).encode(), source=str(file))


def save(keys: Keys, target: Path) -> None:
    """Whole or not at all."""
    draft = target.with_name(f"{target.name}.new")
    draft.unlink(missing_ok=True)
    with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(keys.master + b"\n")
        file.flush()
        os.fsync(file.fileno())
    _rename(draft, target)


def pending_file(file: Path, keys: Keys) -> Path:
    return file.with_name(f"{file.name}.pending-{keys.fingerprint[:12]}")


def retired_file(file: Path, keys: Keys) -> Path:
    return file.with_name(f"{file.name}.retired-{keys.fingerprint[:12]}")


def pending(file: Path) -> list[Keys]:
    files = (each for each in file.parent.glob(f"{file.name}.pending-*") if each.suffix != ".new")
    return [keys for keys in map(read, files) if keys]


def adopt(file: Path, keys: Keys) -> None:
    """Give a pending key the name `file`, and keep the key that had it."""
    if (old := read(file)) and old.fingerprint == keys.fingerprint:
        return  # another process was first
    if old:
        save(old, retired_file(file, old))
    _rename(Path(keys.source), file)


def _rename(source: Path, target: Path) -> None:
    source.replace(target)
    with suppress(PermissionError):  # Windows does not open folders
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
