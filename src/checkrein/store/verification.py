"""Checking the whole audit log: from its anchor to its head, and against a checkpoint."""

from collections.abc import Iterable
from typing import NamedTuple

from checkrein.store.chain import START, BrokenChain, Mac, Row, follow
from checkrein.store.checkpoint import Mark
from checkrein.store.record import now


class Verified(NamedTuple):
    pruned: int
    head: Mark

    @property
    def records(self) -> int:
        return self.head.seq - self.pruned


def verify_log(keyed: Mac, anchor: Mark | None, rows: Iterable[Row], checkpoint: Mark | None) -> Verified:
    seq, mac = start = anchor.link if anchor else START
    log = anchor.log if anchor else ""
    wanted, found = checkpoint.seq if checkpoint else None, mac
    for seq, _, mac in follow(keyed, start, rows):
        log = log or mac.hex()
        if seq == wanted:
            found = mac
    verified = Verified(start[0], Mark(log, seq, mac.hex(), now()))
    if checkpoint:
        _compare(verified, checkpoint, found)
    return verified


def _compare(verified: Verified, checkpoint: Mark, found: bytes) -> None:
    head = verified.head
    if head.log and head.log != checkpoint.log:
        raise BrokenChain(1, "this is not the log that the checkpoint was taken from")
    if head.seq < checkpoint.seq:
        raise BrokenChain(
            head.seq + 1, f"it is missing, though the checkpoint reaches record {checkpoint.seq}"
        )
    if checkpoint.seq >= verified.pruned and found.hex() != checkpoint.mac:
        raise BrokenChain(checkpoint.seq, "it differs from the checkpoint, so the log was cut and continued")
