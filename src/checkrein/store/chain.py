"""The audit chain: each record's MAC covers the MAC before it, its own number and its stored bytes."""

import hmac
from collections.abc import Callable, Iterable, Iterator

from checkrein.core.errors import StoreError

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


def next_link(keyed: Mac, previous: Link, body: bytes) -> Link:
    seq = previous[0] + 1
    return seq, keyed(b"%b%d:%b" % (previous[1], seq, body))


def follow(keyed: Mac, link: Link, rows: Iterable[Row]) -> Iterator[Row]:
    """Yield each row once it is shown to continue the chain from `link`."""
    for row in rows:
        seq, body, mac = row
        link = next_link(keyed, link, body)
        if seq > link[0]:
            raise BrokenChain(link[0], f"it is missing, and the next is record {seq}")
        if seq < link[0] or not hmac.compare_digest(mac, link[1]):
            raise BrokenChain(seq, "it was edited, moved or forged")
        yield row
