"""What the sandbox needs of Linux: memory files, process descriptors, and a cgroup that limits root's processes.

The system calls go through ctypes, because a Python built against an old C library, as conda's is, lacks them.
"""

import ctypes
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from checkrein.core.errors import Denied

# The C library has wrapped these two only since glibc 2.36.
_PIDFD_SEND_SIGNAL = 424
_PIDFD_OPEN = 434

CGROUPS = Path("/sys/fs/cgroup")


def memory_file() -> int:
    return _call("memfd_create", b"checkrein", 1)  # MFD_CLOEXEC


def open_process(pid: int) -> int:
    return _call("syscall", *map(ctypes.c_long, (_PIDFD_OPEN, pid, 0)))


def kill_process(descriptor: int) -> None:
    _call("syscall", *map(ctypes.c_long, (_PIDFD_SEND_SIGNAL, descriptor, signal.SIGKILL, 0, 0)))


def _call(name: str, *args: object) -> int:
    result: int = ctypes.CDLL(None, use_errno=True)[name](*args)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


@contextmanager
def process_limit(count: int) -> Iterator[list[str]]:
    """Yield the words that start a command in a cgroup of `count` processes. RLIMIT_NPROC exempts root."""
    if os.getuid() != 0:
        yield []
        return
    with ExitStack() as cleanup:
        try:
            group = Path(tempfile.mkdtemp(prefix="checkrein-", dir=_own_group()))
            cleanup.callback(_remove, group)
            with (group / "pids.max").open("r+") as limit:
                limit.write(str(count))
        except OSError:
            raise Denied.because(
                "sandbox.unavailable",
                "The command cannot be run, because root's processes cannot be limited here.",
                suggestion="Run the application as an ordinary user, or in a control group "
                "under which it may create groups that have the `pids` controller.",
            ) from None
        yield ["/bin/sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs")]


def _remove(group: Path) -> None:
    """Remove the cgroup, once the processes of a killed sandbox have left it."""
    deadline = time.monotonic() + 2
    while (group / "cgroup.procs").read_text() and time.monotonic() < deadline:
        time.sleep(0.01)
    group.rmdir()


def _own_group() -> Path:
    """This process's cgroup. The new one goes under it, so the application's own limits still apply."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    groups = dict(line.split(":", 2)[1:] for line in lines)
    controller = "pids" if "pids" in groups else ""
    return CGROUPS / controller / groups.get(controller, "").lstrip("/")
