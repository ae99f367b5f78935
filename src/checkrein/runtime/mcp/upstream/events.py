"""Server-sent events, read within a size limit."""

import re
from collections.abc import Iterator

from checkrein.runtime.mcp.jsonrpc import too_large

_LINE_END = re.compile(rb"\r\n|\r|\n")


class Events:
    """Parses an event stream. `last_id` and `retry_seconds` say how to resume it once it has ended."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self.last_id: str | None = None
        self.retry_seconds = 1.0
        self.restart()

    def restart(self) -> None:
        self._line, self._data, self._after_cr, self._id = bytearray(), bytearray(), False, self.last_id

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """The data of each event that `chunk` completes, which may be empty. Raises RpcError."""
        if not chunk:
            return
        *lines, rest = _LINE_END.split(chunk.removeprefix(b"\n") if self._after_cr else chunk)
        self._after_cr = chunk.endswith(b"\r")
        for end in lines:
            line, self._line = bytes(self._line + end), bytearray()
            if line:
                self._field(line)
            else:
                data, self._data, self.last_id = bytes(self._data.strip()), bytearray(), self._id
                yield data
        self._line += rest
        if len(self._line) + len(self._data) > self._max_bytes + len(b"data: "):
            raise too_large(self._max_bytes)

    def _field(self, line: bytes) -> None:
        name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data += value + b"\n"
        elif name == b"id" and re.fullmatch(rb"[!-~]{1,1024}", value):
            self._id = value.decode()
        elif name == b"retry" and re.fullmatch(rb"\d{1,9}", value):
            self.retry_seconds = min(max(int(value) / 1000, 0.1), 60)
