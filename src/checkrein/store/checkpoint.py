"""Signed statements about one place in the audit chain."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

from checkrein.store.chain import Link

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

# A checkpoint says that the log reached a record; an anchor, that it was pruned through one. The kind is
# signed, so an exported checkpoint cannot excuse a deletion.
Kind = Literal["checkpoint", "anchor"]


class Mark(NamedTuple):
    log: str  # tells one store's chain from another's: the MAC of record 1
    seq: int
    mac: str
    time: str

    @property
    def link(self) -> Link:
        return self.seq, bytes.fromhex(self.mac)


def sign(kind: Kind, mark: Mark, key: "Ed25519PrivateKey") -> str:
    """One line of JSON."""
    proof = {"public_key": public_key(key).hex(), "signature": key.sign(_message(kind, mark)).hex()}
    return json.dumps({"format": _format(kind), **mark._asdict(), **proof})


def read_signed(kind: Kind, text: str | bytes, trusted_key: bytes) -> Mark | None:
    """None unless `trusted_key` signed it as this kind. The key that the text names is not consulted."""
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    with suppress(InvalidSignature, ValueError, TypeError, KeyError, RecursionError):
        fields = json.loads(text)
        mark = Mark._make(fields[name] for name in Mark._fields)
        signature = bytes.fromhex(fields["signature"])
        Ed25519PublicKey.from_public_bytes(trusted_key).verify(signature, _message(kind, mark))
        return mark
    return None


def public_key(key: "Ed25519PrivateKey") -> bytes:
    return key.public_key().public_bytes_raw()


def _format(kind: Kind) -> str:
    return f"checkrein-{kind}/1"


def _message(kind: Kind, mark: Mark) -> bytes:
    return json.dumps([_format(kind), *mark], separators=(",", ":")).encode()
