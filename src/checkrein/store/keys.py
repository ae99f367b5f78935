"""The master key, and the keys derived from it: one for each purpose."""

import os
import secrets
from codecs import BOM_UTF8
from pathlib import Path

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from checkrein.core.errors import StoreError
from checkrein.store.folder import KEY_FILE

KEY_VARIABLE = "CHECKREIN_MASTER_KEY"
MIN_KEY_LENGTH = 32


class Keys:
    def __init__(self, master: bytes, *, source: str) -> None:
        master = master.removeprefix(BOM_UTF8).strip()
        if len(master) < MIN_KEY_LENGTH:
            raise StoreError(
                f"The master key in {source} is too short. Use at least {MIN_KEY_LENGTH} random characters."
            )
        self.source = source
        self.fingerprint = _derive(master, b"fingerprint").hex()
        self.audit_chain = _derive(master, b"audit-chain")
        self.content_hash = _derive(master, b"content-hash")


def _derive(master: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), length=32, salt=None, info=b"checkrein/1/" + purpose).derive(master)


def find_keys(folder: Path) -> Keys | None:
    if KEY_VARIABLE in os.environ:
        return Keys(os.fsencode(os.environ[KEY_VARIABLE]), source=KEY_VARIABLE)
    file = folder / KEY_FILE
    return Keys(file.read_bytes(), source=str(file)) if file.exists() else None


def generate_keys(folder: Path) -> Keys:
    """Save a new master key, whole or not at all. The caller holds the database's write lock."""
    master = secrets.token_hex(32).encode()
    draft = folder / f"{KEY_FILE}.new"
    draft.unlink(missing_ok=True)
    with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(master + b"\n")
        file.flush()
        os.fsync(file.fileno())
    return Keys(master, source=str(draft.replace(folder / KEY_FILE)))


def matching_keys(folder: Path, fingerprint: str | None) -> Keys:
    """The keys that the store was created with. Any others would fork its chain."""
    keys = find_keys(folder)
    if keys is None:
        raise StoreError(
            f"The master key of the store at {folder} is missing. Restore {KEY_FILE} or set {KEY_VARIABLE}."
        )
    if keys.fingerprint != fingerprint:
        raise StoreError(
            f"The master key in {keys.source} does not match the store at {folder}. "
            "Supply the key that the store was created with."
        )
    return keys
