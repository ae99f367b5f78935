"""Every hog has a fixed count, size and time, and so ends even if the sandbox fails."""

import os
import secrets
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from checkrein import Denied, UsageError
from checkrein.confine.paths import PathRules
from checkrein.confine.sandbox import command, linux, mounts, run_command
from checkrein.confine.sandbox.supervisor import supervise
from checkrein.spec.confine import CommandLimits
from checkrein.spec.load import load_spec

SPIN = "while ((SECONDS < 8)); do :; done"
SPAWN = """
$| = 1; my $made = 0;
for (1 .. 30) { my $pid = fork; last unless defined $pid; unless ($pid) { sleep 8; exit } $made++ }
print $made
"""


@pytest.fixture
def root(tmp_path):
    for name in ("work/notes.txt", "work/app/.env", "work/keys/a", "work/var/state/key", "docs/a", "other/a"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("public" if name in ("work/notes.txt", "docs/a") else "private")
    return tmp_path / "work"


@pytest.fixture
def prepare(root):
    def prepare(protected="var/state", agent=None, **limits):
        docs = str(root.parent / "docs")
        files = {"roots": [str(root), docs], "write_roots": [str(root)], "deny": [".env", "keys"]}
        agents = {"reader": {"files": {"roots": [docs]}}}
        spec = load_spec({"version": 1, "files": files, "agents": agents, "sandbox": {"command": limits}})
        rules = PathRules(spec, lambda: [root / protected])
        return lambda argv, stdin: run_command(argv, spec.settings.sandbox, rules, agent=agent, stdin=stdin)

    return prepare


@pytest.fixture
def run(prepare):
    return lambda argv, stdin=None, **options: prepare(**options)(argv, stdin)


def running(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [path] * (mark.encode() in path.read_bytes())
    return found


def test_a_command_runs_in_the_first_root(run, root):
    output = run("cat notes.txt ../docs/a - > out; cat out; echo oh >&2; exit 3", stdin="é")
    assert (output.stdout, output.stderr, output.exit_code, output.stopped) == (
        "publicpublicé",
        "oh\n",
        3,
        None,
    )
    assert (root / "out").read_text() == "publicpublicé"


def test_words_are_not_expanded(run):
    assert run(["echo", "$HOME; *"]).stdout == "$HOME; *\n"
    assert run(["no-such-program"]).exit_code == 127


@pytest.mark.parametrize(
    "line",
    [
        "cat ../other/a",
        "ln -s ../other/a link && cat link",
        "cat app/.env",
        "cat keys/a",
        "cat var/state/key",
        "echo x > app/.env",
        "echo x > var/state/new",
        "echo x > ../docs/a",
        "rm app/.env",
        "mv var moved",
        "mv app moved",
        "ln app/.env copy",
    ],
)
def test_what_is_out_of_reach(run, root, line):
    def files():
        return {
            path: path.read_text()
            for path in root.parent.rglob("*")
            if path.is_file() and not path.is_symlink()
        }

    before = files()
    output = run(line)
    assert (output.exit_code, output.stdout) == (1, "")
    assert files() == before


def test_an_agent_has_its_own_roots(run):
    assert run("cat a ../work/notes.txt", agent="reader").stdout == "public"


def test_a_missing_protected_file_cannot_be_made(run, root):
    run("echo x > checkrein.yaml; echo x > notes.txt; echo x > app/new", protected="checkrein.yaml")
    assert not (root / "checkrein.yaml").exists()
    assert (root / "notes.txt").read_text() == (root / "app/new").read_text() == "x\n"


def test_a_link_to_a_protected_path_cannot_be_replaced(run, root):
    (root / "app/state").symlink_to(root / "var/state")
    assert run("rm app/state", protected="app/state").exit_code == 1
    assert (root / "app/state").is_symlink()


def test_a_root_that_became_a_link_is_refused(prepare, root):
    start = prepare()
    (root.parent / "docs").rename(root.parent / "old")
    (root.parent / "docs").symlink_to("other")
    with pytest.raises(Denied, match="become a link"):
        start("cat ../docs/a", None)


def test_only_the_roots_and_scratch_space_are_writable(run, root):
    mounts = [line.split() for line in run(["cat", "/proc/self/mountinfo"]).stdout.splitlines()]
    writable = {
        mount[4] for mount in mounts if mount[5].startswith("rw") and not mount[4].startswith("/dev/")
    }
    assert writable == {"/tmp", str(root), str(root / "app"), str(root / "var")}


def test_it_has_no_privileges_and_nothing_of_the_application(run, monkeypatch):
    monkeypatch.setenv("CHOSEN", "yes")
    monkeypatch.setenv("OTHER", "no")
    names = {line.split("=")[0] for line in run(["env"], env=["CHOSEN", "UNSET"]).stdout.splitlines()}
    assert names == {"PATH", "HOME", "LANG", "PWD", "CHOSEN"}
    status = dict(line.split(":\t") for line in run(["cat", "/proc/self/status"]).stdout.splitlines())
    assert [int(status[key], 16) for key in ("CapEff", "CapBnd", "NoNewPrivs", "NSsid")] == [0, 0, 1, 1]
    assert run(["ls", "/proc/self/fd"]).stdout.split() == ["0", "1", "2", "3"]


def test_there_is_no_network(run):
    with socket.create_server(("127.0.0.1", 0)) as server:
        line = f": > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert run(line).exit_code == 1
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
        assert subprocess.run(["bash", "-c", line]).returncode == 0


def test_a_socket_in_a_root_is_hidden(run, root, monkeypatch):
    monkeypatch.chdir(root)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("service")
        assert run("test -S service").exit_code == 1


@pytest.mark.parametrize(
    ("line", "limits", "stopped"),
    [
        (SPIN, {"seconds": 0.3}, "time"),
        (SPIN, {"seconds": 0.001}, "time"),
        (f"exec >&- 2>&-; trap '' TERM; {SPIN}", {"seconds": 0.3}, "time"),
        (f"setsid bash -c '{SPIN}' \"$0\" & sleep 8", {"seconds": 0.3}, "time"),
        (SPIN, {"cpu_seconds": 1}, "cpu"),
        ("seq 1000000; sleep 8", {"output_bytes": 500}, "output"),
        ("head -c 3000000 /dev/zero > big", {"file_mb": 1}, "file_size"),
        ("head -c 500 /dev/zero | tee small", {"file_mb": 1, "output_bytes": 500}, None),
        ("(sleep 8; echo late) &", {}, None),
    ],
)
def test_limits_leave_nothing_running(run, line, limits, stopped):
    mark = secrets.token_hex()
    output = run(["bash", "-c", line, mark], **limits)
    assert output.stopped == stopped
    assert len(output.stdout) <= 500
    assert "late" not in output.stdout
    assert running(mark) == []


@pytest.mark.parametrize(("megabytes", "stdout"), [(5, "held"), (100, "")])
def test_a_memory_hog_ends_at_its_limit(run, megabytes, stdout):
    output = run(["perl", "-e", "$x = 'x' x ($ARGV[0] * 2**20); print 'held'", str(megabytes)], memory_mb=64)
    assert output.stdout == stdout
    assert ("Out of memory" in output.stderr) == (not stdout)


@pytest.mark.parametrize(("limit", "children"), [(10, "9"), (40, "30")])
def test_a_spawner_ends_at_its_limit(run, limit, children):
    mark = secrets.token_hex()
    assert run(["perl", "-e", SPAWN, mark], processes=limit).stdout == children
    assert running(mark) == []


def test_descriptors_are_limited_for_good(run):
    assert run("ulimit -n 64; ulimit -n", descriptors=32).stdout == "32\n"


@pytest.mark.parametrize("argv", [[], "echo \0", "x" * 200_000], ids=["empty", "nul", "long"])
def test_bad_commands(run, argv):
    with pytest.raises(UsageError):
        run(argv)


@pytest.mark.parametrize("limit", ["MAX_ENTRIES", "MAX_MOUNTS"])
def test_roots_that_are_too_large_are_refused(run, monkeypatch, limit):
    monkeypatch.setattr(mounts, limit, 3)
    with pytest.raises(Denied, match="more than 3"):
        run("true")


@pytest.mark.parametrize("cause", ["not installed", "could not make a sandbox", "cannot be limited"])
def test_without_isolation_nothing_runs(run, root, tmp_path, monkeypatch, cause):
    if cause == "cannot be limited":
        monkeypatch.setattr(os, "getuid", lambda: 0)
        monkeypatch.setattr(linux, "CGROUPS", tmp_path)
    else:
        monkeypatch.setattr(command, "SYSTEM_PATH", str(tmp_path))
    if cause == "could not make a sandbox":
        for name in ("bwrap", "prlimit"):
            (tmp_path / name).symlink_to("/bin/false")
    with pytest.raises(Denied, match=cause) as refused:
        run(["touch", str(root / "ran")])
    assert refused.value.decision.reasons[0].code == "sandbox.unavailable"
    assert not (root / "ran").exists()


@pytest.mark.parametrize("folder", ["/dev", "/proc/sys/kernel/random"])
def test_the_kernels_own_files_cannot_be_a_root(folder):
    with pytest.raises(Denied, match="kernel's own files"):
        mounts.MountPlan(PathRules(load_spec({"files": {"roots": [folder]}}), list), None)


def test_a_failed_setup_is_not_the_commands_own_exit():
    with pytest.raises(Denied, match="could not make a sandbox"):
        supervise(
            ["/bin/false"], options=[], command=["true"], descriptors=[], stdin=b"", limits=CommandLimits()
        )
