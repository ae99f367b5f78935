"""The audit chain: each record's MAC covers the MAC before it, its own number and its stored bytes."""

import hmac
from collections.abc import Iterable

from checkrein.core.errors import StoreError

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


def next_link(key: bytes, previous: Link, body: bytes) -> Link:
    seq = previous[0] + 1
    return seq, hmac.digest(key, b"%b%d:%b" % (previous[1], seq, body), "sha256")


def verify_chain(key: bytes, rows: Iterable[Row]) -> int:
    """The number of rows, if they form one whole chain."""
    link = START
    for seq, body, mac in rows:
        link = next_link(key, link, body)
        if seq > link[0]:
            raise BrokenChain(link[0], f"it is missing, and the next is record {seq}")
        if seq < link[0] or not hmac.compare_digest(mac, link[1]):
            raise BrokenChain(seq, "it was edited, moved or forged")
    return link[0]
