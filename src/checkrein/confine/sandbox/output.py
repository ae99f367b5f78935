"""What comes back from a sandbox."""

from dataclasses import dataclass, field
from typing import Any, Literal

Stop = Literal["time", "cpu", "memory", "output", "file_size", "tool_calls", "crash"]


@dataclass(frozen=True, slots=True)
class Output:
    """A sandboxed program's result.

    `value` is a Python program's last expression. `stopped` names the limit that ended the program.
    """

    value: Any = field(repr=False)
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)
    exit_code: int
    stopped: Stop | None = None


class LimitReached(Exception):
    """The program reached a limit."""

    def __init__(self, limit: Stop) -> None:
        self.limit = limit


class Capture:
    """Collects stdout and stderr, up to one limit between them."""

    def __init__(self, limit: int) -> None:
        self._room = limit
        self._streams = {"stdout": bytearray(), "stderr": bytearray()}
        self.overflowed = False

    def add(self, stream: str, data: bytes) -> None:
        kept = data[: self._room]
        self._streams[stream] += kept
        self._room -= len(kept)
        self.overflowed |= len(kept) < len(data)

    def stop_if_overflowed(self) -> None:
        if self.overflowed:
            raise LimitReached("output")

    def output(self, exit_code: int, stopped: Stop | None = None, value: Any = None) -> Output:
        stdout, stderr = (data.decode(errors="replace") for data in self._streams.values())
        return Output(value, stdout, stderr, exit_code, "output" if self.overflowed else stopped)
