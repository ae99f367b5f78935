"""The real Claude Code and Codex, through a real server, to a scripted provider."""

import json
import os
import subprocess
from functools import partial

import pytest

from tests.gateway.resident import real_hosts
from tests.providers import Step, responses
from tests.server.test_model_gateway import LEAK, gateway
from tests.server.test_model_routes import answering

__all__ = ["answering", "gateway"]

OPTIONS = {
    "claude-code": [],
    "codex": ["-c", 'model_providers.scripted.env_key="CHECKREIN_TOKEN"', "-c", 'web_search="disabled"'],
}


@pytest.fixture
def ask(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir(exist_ok=True)
    (home / "notes.txt").write_text(f"The shop opens at nine. {LEAK}")
    monkeypatch.setenv("HOME", str(home))

    def run(host, server, *options):
        command, variables = real_hosts.HOSTS[host][0](server, *OPTIONS[host], *options)
        token = dict.fromkeys(("ANTHROPIC_API_KEY", "CHECKREIN_TOKEN"), server.tokens["agent", "acme"])
        environment = {name: os.environ[name] for name in ("PATH", "HOME")} | variables | token
        return subprocess.run(
            command,
            input="Read notes.txt.",
            env=environment,
            cwd=home,
            capture_output=True,
            text=True,
            timeout=25,
        )

    return run


@pytest.mark.parametrize(
    ("host", "tool", "argument"), [("claude-code", "Bash", "command"), ("codex", "exec_command", "cmd")]
)
def test_a_coding_agent_finishes_a_tool_round(gateway, ask, monkeypatch, host, tool, argument):
    _, kind, format = real_hosts.HOSTS[host]
    monkeypatch.setattr(format, "check", lambda body: None)  # the hosts use newer features than it knows
    way = gateway(kind, provider={"models": ["*"]}, tools={tool: {"effect": "read"}})
    step = partial(Step, chunk=1000, usage=None if host == "codex" else (10, 5))
    way.script(step(calls=[(tool, {argument: "cat notes.txt"})]), step("Finished."))
    done = ask(host, way.server, "--model", "test-model")
    assert done.stdout.strip() == "Finished.", done.stdout + done.stderr
    _, second = way.sent
    assert "The shop opens at nine." in json.dumps(second)
    assert LEAK not in json.dumps(second)
    assert [offered["name"] for offered in second["tools"]] == [tool]


def test_codex_finishes_a_round_of_code_with_its_default_model(gateway, ask, monkeypatch):
    """That model is offered its tools in an input item, and calls them from a script."""
    script = 'text(await tools.exec_command({cmd: "cat notes.txt"}))'
    call = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "call_1", "name": "exec", "input": script}
    calling = [
        {"type": "response.created", "response": {"id": "resp_1", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": call | {"input": ""}},
        {"type": "response.output_item.done", "output_index": 0, "item": call},
        {"type": "response.completed", "response": {"id": "resp_1", "output": [call]}},
    ]
    events = responses.events
    monkeypatch.setattr(responses, "check", lambda body: None)
    monkeypatch.setattr(
        responses, "events", lambda step, n, body: calling if n == 1 else events(step, n, body)
    )
    way = gateway("responses", provider={"models": ["*"]}, tools={"exec": {"effect": "read"}})
    way.script(Step(), Step("Finished.", usage=None))
    done = ask("codex", way.server)
    assert done.stdout.strip() == "Finished.", done.stdout + done.stderr
    _, second = way.sent
    assert "The shop opens at nine." in json.dumps(second)
    assert LEAK not in json.dumps(second)
    assert [tool["name"] for space in second["input"][0]["tools"] for tool in space["tools"]] == ["exec"]


def test_codex_understands_a_full_context(gateway, answering, ask):
    error = {"code": "context_length_exceeded", "message": "Too much."}
    heard = answering([{"type": "response.failed", "response": {"error": error}}])
    done = ask("codex", gateway("responses", provider={"models": ["*"]}).server)
    assert ("context window" in done.stderr, len(heard)) == (True, 1), done.stderr
