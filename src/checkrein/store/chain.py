"""The audit log's tamper evidence: a hash chain, signed checkpoints, and their verification.

Each record's MAC covers the MAC before it, its own number and its stored bytes.
"""

import hmac
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

from checkrein.core.errors import StoreError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey


Mac = Callable[[bytes], bytes]  # HMAC-SHA256 under one key
Link = tuple[int, bytes]  # seq, mac
Row = tuple[int, bytes, bytes]  # seq, body, mac

START: Link = (0, bytes(32))


class BrokenChain(StoreError):
    """The audit log was altered. `seq` is the first record that is missing or wrong."""

    def __init__(self, seq: int, fault: str) -> None:
        super().__init__(seq, fault)
        self.seq = seq
        self.fault = fault

    def __str__(self) -> str:
        return f"The audit log is broken at record {self.seq}: {self.fault}."


class ChainKeys(NamedTuple):
    """The current key, and each retired one with the last record that it covers, oldest first."""

    current: Mac
    retired: list[tuple[Mac, Link]]

    def of_record(self, seq: int) -> Mac:
        for keyed, (last, _) in self.retired:
            if seq <= last:
                return keyed
        return self.current


def next_link(keyed: Mac, previous: Link, body: bytes) -> Link:
    seq = previous[0] + 1
    return seq, keyed(b"%b%d:%b" % (previous[1], seq, body))


def follow(keys: ChainKeys, link: Link, rows: Iterable[Row]) -> Iterator[Row]:
    """Yield each row once it is shown to continue the chain from `link`."""
    ends = dict(last for _, last in keys.retired)
    for row in rows:
        seq, body, mac = row
        link = next_link(keys.of_record(seq), link, body)
        if seq > link[0]:
            raise BrokenChain(link[0], f"it is missing, and the next is record {seq}")
        if seq < link[0] or not hmac.compare_digest(mac, link[1]):
            raise BrokenChain(seq, "it was edited, moved or forged")
        if ends.get(seq, mac) != mac:
            raise BrokenChain(seq, "it, or a record before it, was rewritten with a retired master key")
        yield row


# A checkpoint says that the log reached a record; an anchor, that it was pruned through one. The kind is
# signed, so an exported checkpoint cannot excuse a deletion.
Kind = Literal["checkpoint", "anchor"]


class ChainPosition(NamedTuple):
    """One record's place in the chain: what a checkpoint or a pruning anchor signs."""

    log: str  # tells one store's chain from another's: the MAC of record 1
    seq: int
    mac: str
    time: str

    @property
    def link(self) -> Link:
        return self.seq, bytes.fromhex(self.mac)


def sign(kind: Kind, mark: ChainPosition, key: "Ed25519PrivateKey") -> str:
    """Sign a position with Ed25519, as one line of JSON."""
    proof = {"public_key": public_key(key).hex(), "signature": key.sign(_message(kind, mark)).hex()}
    return json.dumps({"format": _format(kind), **mark._asdict(), **proof})


def read_signed(kind: Kind, text: str | bytes, trusted_key: bytes) -> ChainPosition | None:
    """Verify and parse what `sign` wrote; None if it is invalid. The key that the text names is ignored."""
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    with suppress(InvalidSignature, ValueError, TypeError, KeyError, RecursionError):
        fields = json.loads(text)
        mark = ChainPosition._make(fields[name] for name in ChainPosition._fields)
        signature = bytes.fromhex(fields["signature"])
        Ed25519PublicKey.from_public_bytes(trusted_key).verify(signature, _message(kind, mark))
        return mark
    return None


def public_key(key: "Ed25519PrivateKey") -> bytes:
    return key.public_key().public_bytes_raw()


def _format(kind: Kind) -> str:
    return f"checkrein-{kind}/1"


def _message(kind: Kind, mark: ChainPosition) -> bytes:
    return json.dumps([_format(kind), *mark], separators=(",", ":")).encode()


class Verified(NamedTuple):
    """A verified log: how many records were pruned from its start, and its last record."""

    pruned: int
    head: ChainPosition

    @property
    def records(self) -> int:
        return self.head.seq - self.pruned


def verify_log(
    keys: ChainKeys,
    anchor: ChainPosition | None,
    rows: Iterable[Row],
    checkpoint: ChainPosition | None,
    now: str,
) -> Verified:
    """Verify the chain from its anchor to its head, and against a checkpoint. Raises BrokenChain."""
    seq, mac = start = anchor.link if anchor else START
    log = anchor.log if anchor else ""
    wanted, found = checkpoint.seq if checkpoint else None, mac
    for seq, _, mac in follow(keys, start, rows):
        log = log or mac.hex()
        if seq == wanted:
            found = mac
    if keys.of_record(seq) is not keys.current:
        raise BrokenChain(seq + 1, "it is missing: the log ends before the master key's replacement")
    verified = Verified(start[0], ChainPosition(log, seq, mac.hex(), now))
    if checkpoint:
        _compare(verified, checkpoint, found)
    return verified


def _compare(verified: Verified, checkpoint: ChainPosition, found: bytes) -> None:
    head = verified.head
    if head.log and head.log != checkpoint.log:
        raise BrokenChain(1, "this is not the log that the checkpoint was taken from")
    if head.seq < checkpoint.seq:
        raise BrokenChain(
            head.seq + 1, f"it is missing, though the checkpoint reaches record {checkpoint.seq}"
        )
    if checkpoint.seq >= verified.pruned and found.hex() != checkpoint.mac:
        raise BrokenChain(checkpoint.seq, "it differs from the checkpoint, so the log was cut and continued")
