"""The master key, and the keys derived from it: one for each purpose.

A store whose master key was replaced holds the retired ones, encrypted under the current one.
"""

import json
import os
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from checkrein.core.errors import StoreError
from checkrein.store.chain import ChainKeys, Link

KEY_VARIABLE = "CHECKREIN_MASTER_KEY"
MIN_KEY_LENGTH = 32
_SEALED_1 = b"\x01"  # the format's version
_RETIRED_PLACE = "retired-keys"


class Tampered(StoreError):
    """Encrypted content failed authentication: it was altered, or moved to another row."""


class Retired(NamedTuple):
    """A master key that was replaced."""

    keys: "Keys"
    last_record: Link  # where the audit chain ended then
    memory_is_trusted: bool


class Keys:
    """The keys for encryption, keyed hashes and signatures, derived from the master key with HKDF."""

    def __init__(self, master: bytes, *, source: str, retired: tuple[Retired, ...] = ()) -> None:
        master = master.removeprefix(BOM_UTF8).strip()
        if len(master) < MIN_KEY_LENGTH:
            raise StoreError(
                f"The master key in {source} is too short. Use at least {MIN_KEY_LENGTH} random characters."
            )
        self.source = source
        self.master = master
        self.retired = retired  # oldest first
        self._derived: dict[bytes, bytes] = {}
        self._content = AESGCM(self.derive(b"content"))

    @property
    def generations(self) -> list["Keys"]:
        """Every master key that the store has had, oldest first."""
        return [*(each.keys for each in self.retired), self]

    @cached_property
    def fingerprint(self) -> str:
        return self.derive(b"fingerprint").hex()

    @cached_property
    def audit_chain(self) -> Callable[[bytes], bytes]:
        return _mac(self.derive(b"audit-chain"))

    @cached_property
    def chain(self) -> ChainKeys:
        """For verifying the audit chain. New records are written with `audit_chain` alone."""
        retired = [(each.keys.audit_chain, each.last_record) for each in self.retired]
        return ChainKeys(self.audit_chain, retired)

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
            self._derived[purpose] = _derive(self.master, purpose)
        return self._derived[purpose]

    def hash(self, data: bytes) -> str:
        """A keyed hash of `data`, for finding a row by content that is not stored.

        Such a hash cannot be made again under another key, so it stays under the store's first.
        """
        return self.generations[0].content_hash(data).hex()

    def seal(self, data: bytes, place: str) -> bytes:
        """Encrypt with AES-GCM. `place` is the associated data, so the result cannot be moved to another row."""
        nonce = os.urandom(12)
        return _SEALED_1 + nonce + self._content.encrypt(nonce, data, place.encode())

    def unseal(self, sealed: bytes, place: str) -> bytes:
        with suppress(InvalidTag, ValueError, TypeError):
            if sealed[:1] == _SEALED_1:
                return self._content.decrypt(sealed[1:13], sealed[13:], place.encode())
        raise Tampered("Stored content was altered, or is in the wrong place.")

    def stamp(self) -> str:
        """What the store keeps to know its key by: the fingerprint, or else the retired keys, encrypted."""
        if not self.retired:
            return self.fingerprint
        fields = [[old.master.hex(), seq, mac.hex(), memory] for old, (seq, mac), memory in self.retired]
        return self.seal(json.dumps(fields).encode(), _RETIRED_PLACE).hex()

    def opening(self, stamp: str) -> "Keys | None":
        """These keys with the retired ones of the store that keeps `stamp`. None if it has another key."""
        if stamp == self.fingerprint:
            return self
        try:
            fields = json.loads(self.unseal(bytes.fromhex(stamp), _RETIRED_PLACE))
        except (Tampered, ValueError, TypeError):
            return None
        retired = tuple(
            Retired(Keys(bytes.fromhex(master), source="the store"), (seq, bytes.fromhex(mac)), memory)
            for master, seq, mac, memory in fields
        )
        return Keys(self.master, source=self.source, retired=retired)

    def has_retired(self, other: "Keys") -> bool:
        return any(each.keys.fingerprint == other.fingerprint for each in self.retired)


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


def keys_from_environment(variable: str = KEY_VARIABLE) -> Keys | None:
    return Keys(os.fsencode(os.environ[variable]), source=variable) if variable in os.environ else None
