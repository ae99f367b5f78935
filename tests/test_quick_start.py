"""Follows the quick start, with the page's own blocks, in an empty folder and home."""

import asyncio
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import platformdirs
import pytest
from mcp import Client, StdioServerParameters

from checkrein import Guard

TESTS = Path(__file__).parent
PAGE = (TESTS.parent / "docs" / "quick-start.md").read_text()


def block(heading, language):
    section = PAGE.partition(f"\n## {heading}")[2].partition("\n## ")[0]
    return re.search(rf"^```{language}\n(.*?)^```", section, re.M | re.S)[1]


def shell(script, status=0, given=""):
    done = subprocess.run(["bash", "-ec", script], input=given, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", platformdirs.user_cache_dir())  # keeps the compiled patterns
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    programs = [Path(sys.executable).parent, TESTS / "node" / "node_modules" / ".bin", os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, programs)))
    return tmp_path


@pytest.fixture
def support():
    spec = Path("checkrein.yaml")
    spec.write_text(block("Python", "yaml"))
    return spec


def test_the_support_agent(support, capsys, caplog):
    Path("agent.py").write_text(block("Python", "py"))
    runpy.run_path("agent.py")
    small, large, foreign = capsys.readouterr().out.splitlines()
    assert small == "Refunded A-1002."
    assert large.endswith("is required: A large refund needs a manager.")
    assert "in `order`, that does not come from the user or a trusted field" in foreign
    assert caplog.messages == []
    runpy.run_path("agent.py")
    assert capsys.readouterr().out.startswith("Denied: ")


def test_the_command_line(support):
    said = shell(block("The command line", "sh"), status=1)
    assert "Ready: 0 errors, 0 warnings" in said
    assert "flow.untraced_target" in said


def test_an_mcp_client(home):
    project = home / "project"
    shell(f"git init -q {project} && echo A=1 > {project}/.env")

    def here(language):
        return block("An MCP client", language).replace("/home/ana", str(home))

    Path(".mcp.json").write_text(here("json"))
    said = shell(here("sh"))
    assert "`task`" in said
    assert re.search(r"read +git__git_status +repo_path: path", said)
    with open("checkrein.yaml", "a") as spec:
        spec.write(here("yaml"))
    entry = json.loads(re.search(r"^\{.*^\}", said, re.M | re.S)[0])["mcpServers"]["checkrein"]
    calls = [
        ("files__write_file", {"path": f"{project}/a.txt", "content": "Hello"}, "Successfully wrote"),
        ("git__git_add", {"repo_path": str(project), "files": ["a.txt"]}, "Files staged"),
        ("git__git_commit", {"repo_path": str(project), "message": "Add a"}, "Changes committed"),
        ("files__read_text_file", {"path": f"{project}/.env"}, "Denied"),
        ("files__write_file", {"path": f"{home}/a.txt", "content": "Hello"}, "Approval apr_"),
    ]

    async def work():
        async with Client(StdioServerParameters(**entry, cwd="/", env=dict(os.environ))) as client:
            return [(await client.call_tool(tool, args)).content[0].text for tool, args, _ in calls]

    for text, (_, _, start) in zip(asyncio.run(work()), calls, strict=True):
        assert text.startswith(start), text


def test_a_coding_agent(home, monkeypatch):
    monkeypatch.setenv("CHECKREIN_HOOK_IDLE", "3")
    shell(block("A coding agent", "sh"))
    hooks = json.loads((home / ".claude" / "settings.json").read_text())["hooks"]

    def verdict(line):
        event = {"session_id": "s", "cwd": os.getcwd(), "hook_event_name": "PreToolUse", "tool_use_id": line}
        event |= {"tool_name": "Bash", "tool_input": {"command": line}}
        answer = json.loads(shell(hooks["PreToolUse"][0]["hooks"][0]["command"], given=json.dumps(event)))
        return answer and answer["hookSpecificOutput"]["permissionDecision"]

    assert [verdict(line) for line in ("cat .env", "git reset --hard", "pytest")] == ["deny", "ask", {}]


def test_http(support):
    with subprocess.Popen(["checkrein", "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stdout if "serving at" in line).split()[-1]
            said = shell(block("Any language", "sh").replace("http://127.0.0.1:8700", address))
        finally:
            server.terminate()
    assert json.loads(said.splitlines()[-1])["status"] == "waiting"


def test_the_provider_fits_the_spec(support):
    support.write_text(support.read_text() + block("An OpenAI", "yaml"))
    assert list(Guard.load().spec.settings.providers) == ["openai"]
