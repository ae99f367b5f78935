import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from checkrein.runtime.mcp.jsonrpc import RpcError
from checkrein.runtime.mcp.upstream import stdio
from checkrein.runtime.mcp.upstream.launch import INHERITED


@pytest.fixture(autouse=True)
def _short_grace(monkeypatch):
    monkeypatch.setattr(stdio, "GRACE_SECONDS", 0.25)


def eventually(holds):
    deadline = time.monotonic() + 20
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.02)
    return holds()


def gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("mode", ["", "banner", "brittle", "deaf"])
def test_older_servers_connect_and_list_every_page(server, mode):
    upstream = server(mode, start_timeout=2).upstream
    assert upstream.capabilities() == {"tools": {}}
    assert upstream.list("tools/list", "tools") == [{"name": "t0"}, {"name": "t1"}, {"name": "t2"}]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"mode": "mute", "start_timeout": 0.3}, "did not answer within 0.3 seconds of starting"),
        ({"mode": "ancient"}, "speaks no revision"),
        ({"mode": "pages"}, "has no end"),
        ({"command": ["no-such-program"]}, "no program 'no-such-program'"),
        ({"command": ["false"]}, "exited with status 1"),
        ({"command": ["yes"]}, "flooded"),
        ({"command": ["yes", ""]}, "flooded"),
        ({"cwd": "missing"}, "not a folder"),
        ({"secrets": {"KEY": "absent"}}, "There is no secret `absent`"),
    ],
)
def test_a_server_that_cannot_be_used_says_why(server, settings, said):
    with pytest.raises(RpcError, match=f"The MCP server `s` .*{said}"):
        server(**settings).upstream.list("tools/list", "tools")


@pytest.mark.parametrize(
    ("tool", "text", "said"),
    [
        ("crash", "", "exited with status 3"),
        ("flood", "", "flooded"),
        ("endless", "", "over 100,000 bytes"),
        ("print", '{"jsonrpc": "2.0", "private', "not JSON"),
        ("print", '{"jsonrpc": "2.0", "result": {}, "result": {"private": 1}}', "repeats a key"),
        ("print", '{"jsonrpc": "2.0", "private": 1}', "not JSON-RPC"),
    ],
)
def test_a_fault_is_a_clear_error_and_the_server_is_restarted(server, tool, text, said):
    faulty = server(max_message_bytes=100_000)
    first, waiting = faulty.result("echo")["pid"], faulty.start("ignore")
    message = faulty.error(tool, {"text": text})
    assert said in message
    assert "private" not in message
    assert waiting.response["error"]["message"] == message
    assert faulty.notice("notifications/tools/list_changed")
    assert faulty.result("echo")["pid"] != first
    assert gone(first)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"id": ID, "result": 1}', "malformed answer"),
        ('{"id": ID, "error": {"code": "x"}}', "malformed answer"),
        ('{"id": ID, "result": {"resultType": "task"}}', "cannot check"),
        ('{"id": ID, "error": {"code": 7, "message": "Its own"}}', "Its own"),
    ],
)
def test_a_bad_answer_ends_only_its_request(server, text, said):
    one = server()
    pid = one.result("echo")["pid"]
    assert said in one.error("print", {"text": text})
    assert one.result("echo")["pid"] == pid


def test_a_slow_request_is_cancelled_and_the_server_kept(server):
    one = server(timeout=0.5)
    pid = one.result("echo")["pid"]
    assert one.error("ignore") == "The MCP server `s` did not answer within 0.5 seconds."
    after = one.result("echo")
    assert (after["pid"], len(after["cancelled"])) == (pid, 1)


def test_a_server_that_stops_reading_blocks_nobody_and_is_replaced(server):
    one = server(timeout=0.5)
    pid = one.result("echo")["pid"]
    one.start("freeze")
    assert "did not answer" in one.error("echo", {"text": "x" * 2**20})
    assert eventually(lambda: gone(pid))
    assert one.result("echo")["pid"] != pid


def test_large_requests_arrive_whole_and_in_order(server):
    one = server()
    texts = [letter * 300_000 for letter in "abc"]
    calls = [one.start("echo", {"text": text}) for text in texts]
    assert [call.response["result"]["params"]["arguments"]["text"] for call in calls] == texts


def test_a_cancelled_request_ends_once(server):
    one = server()
    call = one.start("ignore")
    call.cancel()
    call.cancel()
    assert "cancel" in call.response["error"]["message"]
    assert len(one.result("echo")["cancelled"]) == 1
    assert call.responses.empty()


def test_a_server_that_keeps_crashing_is_left_alone(server):
    one = server()
    assert ["left alone" in one.error("crash") for _ in range(6)] == [False] * 5 + [True]


def test_closing_ends_every_process(server):
    one = server()
    pids = one.result("stubborn")["pids"]
    one.upstream.close()
    assert eventually(lambda: all(map(gone, pids)))
    assert "disconnected" in one.error("echo")


def test_no_process_outlives_a_gateway_that_is_killed(unruly):
    program = f"""
import os, types
from checkrein import Guard
from checkrein.runtime.mcp.upstream import connect
def end(response):
    print(response["result"]["pids"], flush=True)
    os.kill(os.getpid(), 9)
guard = Guard.load({{"mcp": {{"servers": {{"s": {{"command": {unruly!r}}}}}}}}})
connect(guard, "s", print).send("tools/call", {{"name": "stubborn"}}, types.SimpleNamespace(end=end, input=None))
__import__("time").sleep(30)
"""
    pids = json.loads(
        subprocess.run([sys.executable, "-c", program], capture_output=True, check=False).stdout
    )
    assert eventually(lambda: all(map(gone, pids)))


def test_a_server_gets_only_its_own_environment_and_nothing_of_the_clients(server, monkeypatch):
    monkeypatch.setenv("CLIENT_TOKEN", "the client's")
    one = server(env={"MODE": "test"}, secrets={"KEY": "key"})
    one.guard.secrets.set("key", "from-the-vault")
    seen = one.result("echo", _meta={"authorization": "the client's"}, requestState="x", task={})
    own = {name: value for name, value in seen["env"].items() if name not in (*INHERITED, "LC_CTYPE")}
    assert own == {"MODE": "test", "KEY": "from-the-vault"}
    assert seen["params"] == {"name": "echo", "arguments": {}}


def test_stderr_is_logged_as_text_without_secrets(server, caplog):
    one = server(stderr="log", secrets={"KEY": "key"})
    one.guard.secrets.set("key", "from-the-vault")
    one.result("mutter")
    assert eventually(lambda: len(caplog.messages) == 2)
    assert caplog.messages == ["MCP server s: '(a long line)'", r"MCP server s: '\x1b[2Jkey [secret]'"]


def test_only_sampling_and_input_reach_the_gateway_and_a_persons_time_is_free(server):
    one = server(timeout=0.5)
    slowly = one.result(
        "ask", {"method": "elicitation/create"}, lambda: time.sleep(0.8) or {"action": "decline"}
    )
    assert slowly["answer"]["result"] == {"action": "decline"}
    assert one.result("ask", {"method": "roots/list"})["answer"]["error"]["code"] == -32601


def test_a_sandboxed_server_sees_only_the_roots(server, unruly, tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    root.mkdir()
    outside.touch()
    script = shutil.copy(unruly[-1], root)
    python = shutil.which("python3", path="/usr/local/bin:/usr/bin")
    one = server(
        command=[python, script], sandbox=True, secrets={"KEY": "key"}, spec={"files": {"roots": [str(root)]}}
    )
    one.guard.secrets.set("key", "from-the-vault")
    seen = one.result("look", {"paths": [script, str(outside)]})
    assert (seen[script], seen[str(outside)]) == (True, False)
    assert not any(name.startswith(("eth", "en", "wl")) for name in seen["net"])
    assert one.result("echo")["env"]["KEY"] == "from-the-vault"
    one.result("stubborn")
    one.upstream.close()
    assert subprocess.run(["pgrep", "-f", script], check=False).returncode == 1
