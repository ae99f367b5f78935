"""Starts a stdio server: its program, folder, environment and sandbox. None of its processes outlives the gateway."""

import fcntl
import logging
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO

from checkrein.core.errors import CheckreinError
from checkrein.runtime.mcp.interface import GuardLike
from checkrein.runtime.mcp.jsonrpc import RpcError
from checkrein.runtime.mcp.upstream.session import failure

PIPE_BYTES = 2**18
INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER")

log = logging.getLogger("checkrein")

# It leads the process group, and kills the group when the gateway's end of its input closes.
_WARDEN = ("/bin/sh", "-c", "trap '' TERM; read line; kill -KILL 0")


@dataclass(frozen=True, slots=True, repr=False)
class Launch:
    words: list[str]
    env: dict[str, str]
    cwd: str
    descriptors: list[int]
    log: Callable[[bytes], None]


@contextmanager
def launch(guard: GuardLike, name: str, agent: str | None) -> Iterator[Launch]:
    """Holds what the server needs until it has ended. Turns a failure to start into RpcError."""
    spec, settings = guard.spec, guard.spec.settings.mcp.servers[name]
    program, *arguments = settings.command or []
    cwd = spec.folder
    if settings.cwd:
        cwd = os.path.join(spec.folder_of("mcp", "servers", name, "cwd"), os.path.expanduser(settings.cwd))
    if not os.path.isdir(cwd):
        raise _not_started(name, "Its `cwd` is not a folder.")
    program = os.path.expanduser(program)
    # By the gateway's own PATH, so that `env` cannot give an allowed name to another program.
    found = shutil.which(os.path.join(cwd, program) if os.sep in program else program)
    if found is None:
        raise _not_started(name, f"There is no program {program!r} that can be run.")
    words = [os.path.abspath(found), *arguments]
    with ExitStack() as held:
        try:
            secrets = {variable: guard.secrets.get(secret) for variable, secret in settings.secrets.items()}
            if any("\0" in value for value in secrets.values()):
                raise _not_started(name, "One of its secrets holds a NUL character.")
            env = settings.env | secrets
            report = partial(_log, guard, name, [line for one in secrets.values() for line in one.split()])
            if settings.sandbox:
                from checkrein.confine.sandbox.command import service

                paths, folder = guard.bounds.paths, cwd if settings.cwd else None
                boxed = service(words, spec.settings.sandbox, paths, agent=agent, env=env, cwd=folder)
                words, descriptors = held.enter_context(boxed)
                yield Launch(words, {}, cwd, descriptors, report)
            else:
                inherited = {key: os.environ[key] for key in INHERITED if key in os.environ}
                yield Launch(words, inherited | env, cwd, [], report)
        except CheckreinError as error:
            raise _not_started(name, str(error)) from None
        except OSError as error:
            raise _not_started(name, f"{error.strerror}.") from None


def _not_started(name: str, why: str) -> RpcError:
    return failure(name, f"could not be started. {why}")


def _log(guard: GuardLike, name: str, secrets: list[str], line: bytes) -> None:
    text = line.decode(errors="replace").rstrip()
    # The scanner knows whole secrets, and a line may hold one part of a longer one.
    for secret in secrets:
        text = text.replace(secret, "[secret]")
    log.warning("MCP server %s: %r", name, guard.mask(text))


@contextmanager
def process_group() -> Iterator[int]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(  # noqa: S603
        _WARDEN, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={}, process_group=0
    ) as warden:
        try:
            yield warden.pid
        finally:
            signal_group(warden.pid, signal.SIGKILL)


def signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def widen(pipe: IO[bytes]) -> None:
    """So that most messages pass in one write. Only Linux can, and only for a pipe."""
    with suppress(AttributeError, OSError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def start(launch: Launch, group: int, *, keep_stderr: bool) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(  # noqa: S603
        launch.words,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE if keep_stderr else subprocess.DEVNULL,
        cwd=launch.cwd,
        env=launch.env,
        bufsize=PIPE_BYTES,
        pass_fds=launch.descriptors,
        process_group=group,
    )
