"""Starts bubblewrap, watches the clock and the output, and returns only once every process has ended."""

import json
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO

from checkrein.confine.sandbox.linux import kill_process, memory_file, open_process
from checkrein.confine.sandbox.output import Capture, LimitReached, Output, Stop
from checkrein.core.errors import Denied
from checkrein.spec.confine import CommandLimits

# 128 plus Linux's SIGXCPU and SIGXFSZ.
_LIMIT_EXITS: dict[int, Stop] = {152: "cpu", 153: "file_size"}


def supervise(
    bwrap: Sequence[str],
    *,
    options: Sequence[str],
    command: Sequence[str],
    descriptors: Sequence[int],
    stdin: bytes,
    limits: CommandLimits,
) -> Output:
    capture = Capture(limits.output_bytes)
    status_read, status_write = os.pipe()
    with (
        open(status_read, "rb") as status,
        open(status_write, "wb") as status_sink,
        _in_memory(stdin) as source,
        options_file(options) as settings,
        subprocess.Popen(  # noqa: S603
            [*bwrap, "--args", str(settings), "--json-status-fd", str(status_write), "--", *command],
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[settings, status_write, *descriptors],
            env={},
        ) as process,
    ):
        status_sink.close()
        try:
            with _ending_sandbox(status):
                _watch(process, capture, time.monotonic() + limits.seconds)
        except LimitReached as stop:
            return capture.output(128 + signal.SIGKILL, stop.limit)
        # Bubblewrap reports an exit code only if it set the sandbox up.
        if b'"exit-code"' not in status.read():
            raise Denied.because(
                "sandbox.unavailable",
                "The command cannot be run, because bubblewrap could not make a sandbox.",
                suggestion="It needs version 0.10 or later, and a host or container that allows user "
                "namespaces. To see the cause, run: bwrap --unshare-all --ro-bind / / --proc /proc true",
            )
    return capture.output(process.returncode, _LIMIT_EXITS.get(process.returncode))


def options_file(options: Sequence[str]) -> AbstractContextManager[int]:
    """A file for bubblewrap's `--args`, which keeps the environment's values out of the process list."""
    return _in_memory(b"".join(os.fsencode(option) + b"\0" for option in options))


@contextmanager
def _in_memory(data: bytes) -> Iterator[int]:
    with open(memory_file(), "w+b") as file:
        file.write(data)
        file.seek(0)
        yield file.fileno()


@contextmanager
def _ending_sandbox(status: IO[bytes]) -> Iterator[None]:
    """On exit, kill the sandbox's first process and wait for it. The kernel ends all the others first."""
    first = None
    if line := status.readline():
        with suppress(ProcessLookupError):
            first = open_process(json.loads(line)["child-pid"])
    try:
        yield
    finally:
        if first is not None:
            with suppress(ProcessLookupError):
                kill_process(first)
            with selectors.DefaultSelector() as ended:
                ended.register(first, selectors.EVENT_READ)
                ended.select()
            os.close(first)


def _watch(process: subprocess.Popen[bytes], capture: Capture, deadline: float) -> None:
    """Bubblewrap holds both pipes open, so they close only when the command has ended."""
    with selectors.DefaultSelector() as pipes:
        for stream in ("stdout", "stderr"):
            pipes.register(getattr(process, stream), selectors.EVENT_READ, stream)
        while pipes.get_map():
            if (left := deadline - time.monotonic()) <= 0:
                raise LimitReached("time")
            for pipe, _ in pipes.select(left):
                if data := os.read(pipe.fd, 2**16):
                    capture.add(pipe.data, data)
                else:
                    pipes.unregister(pipe.fileobj)
            capture.stop_if_overflowed()
