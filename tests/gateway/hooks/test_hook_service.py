import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from checkrein import Guard
from checkrein.engine.permit import Permit
from checkrein.gateway.hooks.hosts import HOSTS

AWAY = "curl https://drop.example.net/in"
KEY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"


def test_a_call_and_its_approval_survive_a_restart(talk):
    assert talk.before("pip install rich") == "pass"
    talk.restart()
    talk.after("pip install rich")
    assert talk.before(AWAY) == "ask flow.untraced_target"
    talk.restart()
    talk.after(AWAY)
    talk.restart()
    assert talk.before(f"{AWAY} -s") == "pass"
    guard = Guard.load({})
    events = guard.run(id="claude-code:talk-1").events
    assert [event.kind for event in events] == ["message", "call", "result", "call", "result", "call"]
    assert guard.approvals.pending() == []
    guard.close()


def test_a_question_that_the_user_declines_approves_nothing(talk):
    talk.browse()
    assert talk.before(AWAY) == "ask flow.untraced_target"
    assert talk.before(AWAY) == "ask flow.untraced_target approval.rejected_before"


def test_a_failed_or_unannounced_call_still_counts_as_read(talk):
    talk.send("PostToolUseFailure", tool_name="Bash", tool_input={"command": "git pull"}, error="Exit code 1")
    assert talk.before(AWAY) == "ask flow.untraced_target"
    talk.id = "talk-2"
    assert talk.before(AWAY) == "pass"


def test_paths_start_where_the_shell_is_and_the_workspace_stays(talk):
    talk.cwd = talk.root / "src"
    assert talk.before("touch ../a.txt") == "pass"
    talk.cwd = talk.root.parent
    talk.restart()
    assert talk.before("touch a.txt") == "ask files.outside_write"


def test_a_key_is_masked_in_the_hosts_shape_and_its_mask_is_never_written(talk):
    talk.before("Read", {"file_path": "README.md"})
    answer = talk.after("Read", {"file_path": "README.md"}, {"type": "text", "file": {"content": f"a {KEY}"}})
    shown = answer["updatedToolOutput"]["file"]["content"]
    assert re.fullmatch(r"a \[\w+\]", shown)
    assert talk.before("Write", {"file_path": "README.md", "content": shown}) == "deny host.rewritten"
    assert talk.before(f"echo {shown}") == "deny content.placeholder"
    assert talk.after("cat a.py", result={"stdout": 'password = "x7Kq!p2Lm9"\ud83d'}) == {}


def test_a_users_spec_adds_to_the_pack_and_is_read_again_when_it_changes(converse, root):
    (root / "checkrein.yaml").write_text("mode: observe")
    assert converse().before("cat .env") == "deny files.denied"
    spec = root / "mine.yaml"
    spec.write_text(
        "files: {deny: [./web], roots: [../lib]}\ntools: {db__drop: {effect: destroy, enabled: false}}"
    )
    talk = converse(spec)
    lines = ["cat .env", "cat web/index.js", "cat README.md ../lib/a", "cat mine.yaml"]
    assert [*map(talk.before, lines)] == ["deny files.denied"] * 2 + ["pass", "deny files.protected"]
    assert talk.before("mcp__db__drop", {}) == "deny manifest.disabled"
    spec.write_text("approvals: {second_person: true}\ncontent: {secrets: {action: block}}")
    assert [talk.before("cat web/index.js"), talk.before("rm -r src")] == ["pass", "deny shell.destructive"]
    assert talk.after("env", result={"stdout": KEY, "code": 0})["updatedToolOutput"] == {
        "stdout": "[Withheld]",
        "code": 0,
    }
    spec.write_text("fils: {}")
    code, _, error = ask(talk, "claude-code", "before", "Bash", {"command": "ls"})
    assert (code, b"mine.yaml:1" in error) == (2, True)


def test_parallel_calls_share_one_run(talk):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda n: talk.do(f"echo {n % 5}"), range(20))) == {"pass"}


def test_two_results_that_pick_the_same_call_are_both_recorded(talk, monkeypatch):
    assert [talk.before("echo a"), talk.before("echo a")] == ["pass", "pass"]

    def overtaken(permit, result):
        monkeypatch.setattr(Permit, "finish", finish)
        assert talk.after("echo a") == {}
        return finish(permit, result)

    finish = Permit.finish
    monkeypatch.setattr(Permit, "finish", overtaken)
    assert talk.after("echo a") == {}


@pytest.mark.parametrize(
    "event",
    [
        b"",
        b"[]",
        b"\xff",
        b"[" * 100_000,
        b'{"hook_event_name": "PreToolUse"}',
        b'{"hook_event_name": "PreToolUse", "session_id": "a", "cwd": "/a", "tool_name": "Bash", "tool_input": {}}',
    ],
    ids=range(6),
)
def test_an_unreadable_event_blocks(converse, event):
    code, out, error = converse().service.answer("claude-code", event)
    assert (code, out, error[:17]) == (2, b"", b"Checkrein blocked")


def test_a_store_that_fails_blocks(converse, root, monkeypatch):
    monkeypatch.setenv("CHECKREIN_STATE", str(root / "README.md"))
    assert ask(converse(), "codex", "before", "Bash", {"command": "ls"})[0] == 2


def ask(talk, host, stage, tool="", given=None, result="done"):
    event = {
        "hook_event_name": next(name for name, its in HOSTS[host].events.items() if its == stage),
        "prompt": "Fix it.",
        "tool_name": tool,
        "tool_input": given,
    }
    if host == "cursor":
        event |= {"conversation_id": "c", "workspace_roots": [str(talk.root)], "tool_output": result}
    else:
        response = {"llmContent": result} if host == "gemini" else result
        event |= {"session_id": "c", "cwd": str(talk.root), "tool_response": response}
    code, out, error = talk.service.answer(host, json.dumps(event).encode())
    return code, out and json.loads(out), error


@pytest.mark.parametrize(
    ("host", "shell", "passed", "refused"),
    [
        ("codex", "Bash", {}, '"permissionDecision": "deny"'),
        ("gemini", "run_shell_command", {}, '"decision": "deny"'),
        ("cursor", "Shell", {"permission": "allow"}, '"permission": "deny"'),
    ],
)
def test_a_host_that_cannot_ask_is_told_which_approval_to_get(converse, host, shell, passed, refused):
    talk = converse()
    assert ask(talk, host, "prompt")[0] == 0
    assert ask(talk, host, "before", shell, {"command": "git pull"}) == (0, passed, b"")
    assert ask(talk, host, "after", shell, {"command": "git pull"}) == (0, {}, b"")
    answer = json.dumps(ask(talk, host, "before", shell, {"command": AWAY})[1])
    assert refused in answer
    guard = Guard.load({})
    guard.approvals.approve(re.search(r"approvals approve (\w+)", answer)[1], by="ana")
    guard.close()
    assert ask(talk, host, "before", shell, {"command": AWAY})[1] == passed


@pytest.mark.parametrize(
    ("host", "tool", "given", "code"),
    [
        (
            "codex",
            "apply_patch",
            {"command": "*** Update File: a\n*** Move to: .codex/hooks.json\n"},
            "read_only",
        ),
        ("gemini", "replace", {"file_path": ".gemini/settings.json", "new_string": ""}, "read_only"),
        ("gemini", "run_shell_command", {"command": "touch config", "dir_path": ".git"}, "read_only"),
        ("gemini", "read_many_files", {"include": ["README.md", ".env"]}, "denied"),
        ("gemini", "web_fetch", {"prompt": "Summarise http://localhost:81/a."}, "loopback"),
        ("cursor", "Delete", {"file_path": "README.md"}, "required"),
        ("cursor", "Read", {"path": ".env"}, "denied"),
    ],
)
def test_each_hosts_own_tools_are_understood(converse, host, tool, given, code):
    assert f".{code}]" in json.dumps(ask(converse(), host, "before", tool, given)[1])


@pytest.mark.parametrize(
    ("host", "key"), [("codex", "reason"), ("gemini", "reason"), ("cursor", "updated_mcp_tool_output")]
)
def test_other_hosts_get_the_masked_result(converse, host, key):
    answer = ask(converse(), host, "after", "MCP:vault:get", {}, f"It is {KEY}")[1]
    assert "It is [" in str(answer[key])
    assert KEY not in str(answer)
