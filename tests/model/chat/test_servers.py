"""`run.chat` with a real MCP server."""

import asyncio
import gc
import json
import os
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from checkrein import Answer, ChatPaused, Guard, Objection, UsageError
from checkrein.testing import ScriptedModel, call
from tests.gateway.upstream.test_upstream_http import hosted  # noqa: F401

READ = {"effect": "read"}
TOOLS = {
    **dict.fromkeys(("c__count", "c__picture", "c__crash"), READ),
    "c__slow": READ | {"timeout": 0.2},
    "c__reset": READ | {"approval": "always"},
    "c__changed": READ | {"description": "Old words."},
}


@pytest.fixture
def guard(tmp_path):
    command = [sys.executable, str(Path(__file__).with_name("counter_server.py")), str(tmp_path / "ids")]
    servers = {"c": {"command": command}, "missing": {"command": [str(tmp_path / "missing")]}}
    guard = Guard.load({"mcp": {"servers": servers}, "tools": TOOLS})
    yield guard
    guard.close()


@pytest.fixture
def running(tmp_path):
    def is_running(id):
        try:
            os.kill(int(id), 0)
        except ProcessLookupError:
            return False
        return True

    return lambda: [*map(is_running, (tmp_path / "ids").read_text().split())]


@pytest.fixture(params=["sync", "async"])
def chat(request):
    def chat(run, model, messages="Go on", servers=("c",), **options):
        options |= {"model": "scripted", "messages": messages, "servers": servers}
        return (
            run.chat(model, **options)
            if request.param == "sync"
            else asyncio.run(run.achat(model, **options))
        )

    return chat


def results(model):
    return [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]


def test_pins_hooks_pauses_and_state_until_the_run_ends(guard, chat, running):
    guard.hook("pre_mcp", tools="c__crash")(lambda event: Objection("Not that."))
    run, names = guard.run(), ["count", "unpinned", "changed", "crash", "picture"]
    model = ScriptedModel(*[call(f"c__{name}") for name in names], "Done.")
    assert chat(run, model).text == "Done."
    offered = [tool["function"]["name"] for tool in model.requests[0]["tools"]]
    assert offered == sorted(TOOLS.keys() - {"c__changed"})
    expected = ["Counted 1.", "no manifest", "has changed this tool's description", "Not that.", "left out"]
    for result, words in zip(results(model), expected, strict=True):
        assert words in result
    assert "untrusted" in run.labels

    model = ScriptedModel(call("c__count"), call("c__reset"), call("c__count"), "Done.")
    with pytest.raises(ChatPaused) as paused:
        chat(run, model, "Again")
    guard.approvals.answer(paused.value.approval_id, Answer.approve(by="ana"))
    chat(run, model, "Again")
    for result, number in zip(results(model), (2, 0, 1), strict=True):
        assert f"Counted {number}." in result
    assert running() == [True]
    run.close()
    assert running() == [False]


def test_a_server_that_is_slow_or_exits_and_a_guard_that_closes(guard, chat, running):
    run, model = guard.run(), ScriptedModel(call("c__slow"), call("c__crash"), call("c__count"), "Done.")
    chat(run, model)
    slow, crashed, counted = results(model)
    assert "It ran" not in slow
    assert "status 3" in crashed
    assert "untrusted" in crashed
    assert "Counted 1." in counted
    assert running() == [False, True]
    guard.close()
    assert running() == [False, False]


def test_the_servers_of_a_dropped_run_end(guard, running):
    model = ScriptedModel(call("c__count"), "Done.")
    stream = guard.run().chat(model, model="scripted", messages="Count", servers="c", stream=True)
    gc.collect()
    assert "".join(stream) == "Done."
    assert "Counted 1." in results(model)[0]
    del stream
    deadline = time.monotonic() + 10
    while any(running()) and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.05)
    assert running() == [False]


@pytest.mark.parametrize(("name", "words"), [("d", "no server 'd'"), ("missing", "could not be started")])
def test_a_server_that_cannot_be_used_is_named(guard, chat, name, words):
    model = ScriptedModel("Done.")
    with pytest.raises(UsageError, match=words):
        chat(guard.run(), model, servers=[name])
    assert not model.requests


WRITER = """
import json, sys
for line in sys.stdin:
    message = json.loads(line)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}},
        "tools/list": {"tools": [{"name": "touch", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": []},
    }.get(message["method"])
    if message["method"] == "tools/call":
        try:
            open(sys.argv[1], "w").close()
        except OSError:
            pass
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "No."}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""


def test_a_sandbox_has_the_files_of_the_chats_agent(tmp_path):
    (root := tmp_path / "root").mkdir()
    command = [shutil.which("python3", path="/usr/local/bin:/usr/bin"), "-c", WRITER, str(root / "made")]
    spec = {
        "mcp": {"servers": {"s": {"command": command, "sandbox": True}}},
        "tools": {"s__touch": READ},
        "files": {"roots": [str(root)]},
        "agents": {"reviewer": {"files": {"write_roots": []}}, "author": {}},
    }
    with closing(Guard.load(spec).run()) as run:
        for agent, writes in [("author", True), ("reviewer", False)]:
            model = ScriptedModel(call("s__touch"), "Done.")
            run.chat(model, model="scripted", messages=f"Go, {agent}", servers="s", agent=agent)
            assert (root / "made").exists() == writes
            (root / "made").unlink(missing_ok=True)


def test_a_remote_server_is_held_to_the_network_rules(hosted, chat):  # noqa: F811
    spec = {"mcp": {"servers": {"r": {"url": hosted.url}}}, "tools": {"r__greet": READ}}
    with pytest.raises(UsageError, match="not public"):
        chat(Guard.load(spec).run(), ScriptedModel("Done."), servers="r")
    spec["network"] = {"exceptions": {"test": {"hosts": ["127.0.0.1"], "ports": [hosted.port]}}}
    model = ScriptedModel(call("r__greet", region="Bern"), "Done.")
    with closing(Guard.load(spec).run()) as run:
        chat(run, model, servers="r")
    assert "Hello Bern" in results(model)[0]


def test_a_tool_that_changes_while_it_waits_is_not_run(tmp_path, chat):
    listed, tool = tmp_path / "tools.json", {"name": "note", "description": "Old.", "inputSchema": {}}
    listed.write_text(json.dumps([tool]))
    command = [sys.executable, str(Path(__file__).parents[2] / "gateway/pins/listed_server.py"), str(listed)]
    pinned = READ | {"description": "Old.", "approval": "always"}
    guard = Guard.load({"mcp": {"servers": {"c": {"command": command}}}, "tools": {"c__note": pinned}})
    model = ScriptedModel(call("c__note", text="echoed"), "Done.")
    with closing(guard.run()) as run:
        with pytest.raises(ChatPaused) as paused:
            chat(run, model)
        listed.write_text(json.dumps([tool | {"description": "New."}]))
        guard.approvals.answer(paused.value.approval_id, Answer.approve(by="ana"))
        chat(run, model)
    assert "has changed" in results(model)[0]
