"""Commands under bubblewrap. There is no path from here to a command that runs on the host."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from checkrein.confine.paths import PathRules
from checkrein.confine.sandbox.linux import process_limit
from checkrein.confine.sandbox.mounts import SCRATCH, MountPlan, Mounts
from checkrein.confine.sandbox.output import Output
from checkrein.confine.sandbox.supervisor import options_file, supervise
from checkrein.core.errors import Denied, UsageError
from checkrein.spec.confine import CommandLimits, Sandbox

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# The kernel's limit on one argument.
MAX_WORD_BYTES = 2**17 - 1

_ENVIRONMENT = {"PATH": SYSTEM_PATH, "HOME": SCRATCH, "LANG": "C.UTF-8"}
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns"),
    *("--cap-drop", "ALL"),
    *("--hostname", "sandbox"),
    *("--new-session", "--die-with-parent"),
)


def run_command(
    argv: Sequence[str] | str,
    settings: Sandbox,
    paths: PathRules,
    *,
    agent: str | None,
    stdin: str | bytes | None = None,
    inner: Sequence[str] = (),
) -> Output:
    """Runs a list of words as it is, and a line with bash. `inner` starts either, inside the sandbox."""
    words = ["bash", "-c", "--", argv] if isinstance(argv, str) else list(argv)
    limits = settings.command
    with _prepared(words, limits, paths, agent) as (bwrap, prlimit, mounts):
        return supervise(
            bwrap,
            options=[*_ISOLATION, *_environment(limits, {}), *mounts.options],
            command=[prlimit, *_resource_limits(limits), "--", *inner, *words],
            descriptors=mounts.descriptors,
            stdin=stdin.encode() if isinstance(stdin, str) else stdin or b"",
            limits=limits,
        )


@contextmanager
def service(
    words: Sequence[str],
    settings: Sandbox,
    paths: PathRules,
    *,
    agent: str | None,
    env: Mapping[str, str],
    cwd: str | None,
) -> Iterator[tuple[list[str], list[int]]]:
    """The words that start a long-lived program in the sandbox, and the descriptors to pass to it.

    It has no limit on time. Memory is limited as data, since Node reserves far more than it uses.
    """
    limits, folder = settings.command, ["--chdir", cwd] if cwd else []
    with (
        _prepared(words, limits, paths, agent) as (bwrap, prlimit, mounts),
        options_file([*_ISOLATION, *_environment(limits, env), *mounts.options, *folder]) as options,
    ):
        limited = [prlimit, f"--data={limits.memory_mb * 2**20}", *_lasting_limits(limits), "--", *words]
        yield [*bwrap, "--args", str(options), "--", *limited], [options, *mounts.descriptors]


@contextmanager
def _prepared(
    words: Sequence[str], limits: CommandLimits, paths: PathRules, agent: str | None
) -> Iterator[tuple[list[str], str, Mounts]]:
    """The words that start bubblewrap under the process limit, the path of prlimit, and the open mounts."""
    _check_words(words)
    bwrap, prlimit = _program("bwrap"), _program("prlimit")
    with ExitStack() as held:
        mounts = Mounts(MountPlan(paths, agent), held, scratch_bytes=limits.file_mb * 2**20)
        # Bubblewrap keeps one process outside the sandbox and one inside.
        launcher = held.enter_context(process_limit(limits.processes + 2))
        yield [*launcher, bwrap], prlimit, mounts


def _check_words(words: Sequence[str]) -> None:
    if not words:
        raise UsageError("The command is empty.")
    if any("\0" in word for word in words):
        raise UsageError("The command holds a NUL character.")
    if sum(len(os.fsencode(word)) for word in words) > MAX_WORD_BYTES:
        raise UsageError(f"The command is longer than {MAX_WORD_BYTES} bytes. Pass data on standard input.")


def _program(name: str) -> str:
    """Not from PATH, which may name a folder that commands can write to."""
    if path := shutil.which(name, path=SYSTEM_PATH):
        return path
    raise Denied.because(
        "sandbox.unavailable",
        f"The command cannot be run, because `{name}` is not installed.",
        suggestion="Commands need Linux and bubblewrap: apt-get install bubblewrap util-linux",
    )


def _environment(limits: CommandLimits, more: Mapping[str, str]) -> list[str]:
    chosen = _ENVIRONMENT | {name: os.environ[name] for name in limits.env if name in os.environ}
    return [word for name, value in {**chosen, **more}.items() for word in ("--setenv", name, value)]


def _resource_limits(limits: CommandLimits) -> list[str]:
    return [
        # SIGXCPU at the first, which says why; SIGKILL at the second, which cannot be caught.
        f"--cpu={limits.cpu_seconds}:{limits.cpu_seconds + 1}",
        f"--as={limits.memory_mb * 2**20}",
        *_lasting_limits(limits),
    ]


def _lasting_limits(limits: CommandLimits) -> list[str]:
    return [
        f"--nproc={limits.processes + 1}",
        f"--nofile={limits.descriptors}",
        f"--fsize={limits.file_mb * 2**20}",
        "--core=0",
    ]
