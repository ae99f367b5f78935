from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from checkrein import ApprovalRequired, Denied, Guard, UsageError
from checkrein.tools import Command, install, sandboxed
from tests.tools.loopback import NETWORK, resolver, serve


@pytest.fixture
def ready(tmp_path):
    with ExitStack() as stack:

        def ready(prompt="Work.", approver=None, **more):
            files = {"roots": [str(tmp_path)], "deny": ["*.key"]}
            spec = {"profile": "developer", "files": files, "network": NETWORK, "shell": {"allow": ["*"]}}
            guard = stack.enter_context(closing(Guard.load(spec | more, resolver=resolver)))
            tools = install(guard)
            stack.enter_context(guard.run(prompt, approver=approver))
            return tools

        yield ready


def refusal(tool, *args):
    with pytest.raises((Denied, ApprovalRequired)) as caught:
        tool(*args)
    return caught.value.decision.objections[0].code


def test_files_are_written_listed_and_read(ready, tmp_path):
    tools = ready()
    (tmp_path / "a.key").write_text("x")
    assert tools["write_file"]("notes.txt", "Grüße") == "Written."
    assert tools["list_files"]() == ["notes.txt"]
    assert tools["read_file"]("notes.txt") == "Grüße"
    assert refusal(tools["read_file"], "a.key") == "files.denied"
    assert refusal(tools["list_files"], "..") == "files.outside_roots"


def test_a_fetch_checks_each_redirect(ready):
    fetch = ready(network=NETWORK | {"allow": ["a.test"]})["fetch_url"]
    with serve() as server:
        assert fetch(server.url(path="/to/a.test")) == {"status": 200, "text": "hello"}
        assert refusal(fetch, server.url(path="/to/b.test")) == "network.host"
    assert [path for path, _ in server.seen] == ["/to/a.test", "/", "/to/b.test"]


def test_a_command_runs_in_the_root(ready, tmp_path):
    run = ready(shell={"allow": ["echo *", "cat *"], "deny": ["touch *"]})["run_command"]
    output = run("echo hi > a.txt && cat a.txt")
    assert (output["stdout"], output["exit_code"], (tmp_path / "a.txt").read_text()) == ("hi\n", 0, "hi\n")
    assert [refusal(run, line) for line in ("touch b", "mkdir b")] == ["shell.denied", "shell.not_allowed"]


def test_python_calls_the_other_tools(ready):
    code = "write_file(path='a', text='one')\nprint(read_file(path='a'))\nrun_command(line='cat a')['stdout']"
    output = ready()["run_python"](code)
    assert (output["stdout"], output["value"]) == ("one\n", "one")


@pytest.mark.parametrize(
    ("code", "value"),
    [("[1, 2.5]", [1, 2.5]), ("{1, 2}", {1, 2}), ("b'a'", b"a"), ("{1: 2}", {1: 2}), ("2 ** 70", 2**70)],
)
def test_python_returns_plain_data(ready, code, value):
    assert ready()["run_python"](code)["value"] == value


def test_a_refusal_ends_the_program(ready, tmp_path):
    code = "try:\n    read_file(path='a.key')\nexcept Exception:\n    pass\nwrite_file(path='b', text='x')"
    assert refusal(ready()["run_python"], code) == "files.denied"
    assert list(tmp_path.iterdir()) == []


def test_what_a_program_reads_counts_against_its_next_call(ready, tmp_path):
    (tmp_path / "in.txt").write_text("planted.txt")
    run = ready("Read in.txt.", profile="production")["run_python"]
    assert refusal(run, "write_file(path=read_file(path='in.txt'), text='x')") == "flow.untraced_target"


def test_an_approved_write_leaves_the_roots_from_python(ready):
    outside = Path.cwd() / "out.txt"
    ready(approver=lambda request: True)["run_python"](f"write_file(path={str(outside)!r}, text='x')")
    assert outside.read_text() == "x"


def test_code_runs_only_in_the_sandbox():
    with closing(Guard.load({"tools": {"job": {"effect": "read", "runs_code": True}}})) as guard:
        run = guard.run("Work.")
        assert refusal(run.call, "job", {}, pytest.fail) == "sandbox.required"
        assert refusal(run.begin, "job", {}) == "sandbox.required"
        assert run.call("job", {}, sandboxed(lambda: Command(["echo", "a b"])))["stdout"] == "a b\n"
        with pytest.raises(UsageError, match="returns `Python"):
            run.call("job", {}, sandboxed(lambda: "echo"))


def test_only_the_named_tools_are_installed():
    with closing(Guard.load({})) as guard:
        assert list(install(guard, "read_file")) == ["read_file"]
        with pytest.raises(UsageError, match="no ready tool `read`"):
            install(guard, "read")
