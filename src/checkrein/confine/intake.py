"""Enforces a response's limits on size, type and time as it arrives, decompression bombs included. No I/O."""

import zlib
from collections.abc import Iterator

import httpx2

from checkrein.confine.exchange import Exchange
from checkrein.core.decision import Reason

_STEP = 2**16
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_ENCODING = Reason.deny(
    "network.encoding",
    "The response is compressed in a way that cannot be measured as it arrives.",
    suggestion="Ask for `Accept-Encoding: gzip`.",
)


class Intake:
    def __init__(self, exchange: Exchange, response: httpx2.Response) -> None:
        self._exchange = exchange
        self._limits = exchange.egress.limits
        self._response = response
        self._inflater: zlib._Decompress | None = None
        self._size = 0
        self._objected = False
        self.compressed = False

    def start(self) -> list[Reason]:
        """Judge the headers, and take decoding over from httpx2."""
        headers = self._response.headers
        if not self._exchange.egress.mode.observes:
            self._response.extensions.pop("network_stream", None)
        if self._exchange.method == "HEAD" or self._response.status_code in (204, 304):
            return []
        fields = dict(headers.items())
        length = int(fields.get("content-length", "0"))
        encoding = fields.get("content-encoding", "").lower()
        self.compressed = encoding in ("gzip", "x-gzip", "deflate")
        reasons = [] if self._type_allowed() else [self._wrong_type()]
        if self.compressed:
            del headers["content-encoding"]
            headers.pop("content-length", None)
        elif encoding not in ("", "identity"):
            reasons.append(_ENCODING)
        elif length > self._limits.max_bytes:
            reasons.append(self._too_large())
        self._objected = bool(reasons)
        return reasons

    def feed(self, chunk: bytes) -> Iterator[bytes | Reason]:
        """A reason comes before the bytes that it objects to, and at most once."""
        for piece in self._inflated(chunk) if self.compressed else (chunk,):
            self._size += len(piece)
            if not self._objected and (self._size > self._limits.max_bytes or self._exchange.overdue):
                self._objected = True
                yield self._too_large() if self._size > self._limits.max_bytes else self._exchange.too_slow()
            yield piece

    def finish(self) -> None:
        if self._inflater and not self._inflater.eof:
            raise httpx2.DecodingError("The compressed body is incomplete.")

    def _inflated(self, data: bytes) -> Iterator[bytes]:
        more = bool(data)
        while more:
            if self._inflater is None or self._inflater.eof:
                self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            room = self._limits.max_bytes - self._size
            try:
                piece = self._inflater.decompress(data, room + 1 if 0 <= room < _STEP else _STEP)
            except zlib.error as error:
                raise httpx2.DecodingError(str(error)) from error
            yield piece
            ended = self._inflater.eof
            data = self._inflater.unused_data if ended else self._inflater.unconsumed_tail
            more = bool(data or (piece and not ended))

    def _type_allowed(self) -> bool:
        allowed, response = self._limits.content_types, self._response
        if allowed is None or response.has_redirect_location or response.headers.get("content-length") == "0":
            return True
        found = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        return any(entry.lower() in (found, f"{found.partition('/')[0]}/*") for entry in allowed)

    def _wrong_type(self) -> Reason:
        return self._exchange.past_limit("content_types", "The response's content type is not allowed.")

    def _too_large(self) -> Reason:
        return self._exchange.past_limit(
            "max_bytes", f"The response is over {self._limits.max_bytes:,} bytes."
        )
