"""The master key, and the keys derived from it: one for each purpose."""

import os
import secrets
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from checkrein.core.errors import StoreError

KEY_VARIABLE = "CHECKREIN_MASTER_KEY"
MIN_KEY_LENGTH = 32
_SEALED_1 = b"\x01"  # the format's version


class Tampered(StoreError):
    """Encrypted content failed authentication: it was altered, or moved to another row."""


class Keys:
    """The keys for encryption, keyed hashes and signatures, derived from the master key with HKDF."""

    def __init__(self, master: bytes, *, source: str) -> None:
        master = master.removeprefix(BOM_UTF8).strip()
        if len(master) < MIN_KEY_LENGTH:
            raise StoreError(
                f"The master key in {source} is too short. Use at least {MIN_KEY_LENGTH} random characters."
            )
        self.source = source
        self._master = master
        self._derived: dict[bytes, bytes] = {}
        self._content = AESGCM(self.derive(b"content"))

    @cached_property
    def fingerprint(self) -> str:
        return self.derive(b"fingerprint").hex()

    @cached_property
    def audit_chain(self) -> Callable[[bytes], bytes]:
        return _mac(self.derive(b"audit-chain"))

    @cached_property
    def audit_queue(self) -> Callable[[bytes], bytes]:
        return _mac(self.derive(b"audit-queue"))

    @cached_property
    def audit_signing(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(self.derive(b"audit-signing"))

    @cached_property
    def content_hash(self) -> Callable[[bytes], bytes]:
        return _mac(self.derive(b"content-hash"))

    def derive(self, purpose: bytes) -> bytes:
        if purpose not in self._derived:
            self._derived[purpose] = _derive(self._master, purpose)
        return self._derived[purpose]

    def hash(self, data: bytes) -> str:
        """A keyed hash of `data`, for comparing content without storing it."""
        return self.content_hash(data).hex()

    def seal(self, data: bytes, place: str) -> bytes:
        """Encrypt with AES-GCM. `place` is the associated data, so the result cannot be moved to another row."""
        nonce = os.urandom(12)
        return _SEALED_1 + nonce + self._content.encrypt(nonce, data, place.encode())

    def unseal(self, sealed: bytes, place: str) -> bytes:
        with suppress(InvalidTag, ValueError, TypeError):
            if sealed[:1] == _SEALED_1:
                return self._content.decrypt(sealed[1:13], sealed[13:], place.encode())
        raise Tampered("Stored content was altered, or is in the wrong place.")


def _derive(master: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), length=32, salt=None, info=b"checkrein/1/" + purpose).derive(master)


def _mac(key: bytes) -> Callable[[bytes], bytes]:
    """HMAC-SHA256. Setting the key up costs more than a short message does, so it is done once."""
    keyed = HMAC(key, SHA256())

    def mac(message: bytes) -> bytes:
        state = keyed.copy()
        state.update(message)
        return state.finalize()

    return mac


def keys_from_environment() -> Keys | None:
    return (
        Keys(os.fsencode(os.environ[KEY_VARIABLE]), source=KEY_VARIABLE)
        if KEY_VARIABLE in os.environ
        else None
    )


def keys_from_file(file: Path) -> Keys | None:
    return Keys(file.read_bytes(), source=str(file)) if file.exists() else None


def generate_keys(target: Path) -> Keys:
    """Save a new master key, whole or not at all. The caller holds the database's write lock."""
    master = secrets.token_hex(32).encode()
    draft = target.with_name(f"{target.name}.new")
    draft.unlink(missing_ok=True)
    with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(master + b"\n")
        file.flush()
        os.fsync(file.fileno())
    return Keys(master, source=str(draft.replace(target)))
