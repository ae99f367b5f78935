"""What `tools pin` leaves to read, and what becomes of an operator's edits."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from checkrein.spec.load import load_spec
from tests.gateway.pins.test_pinning import READ, SEND, code, write_spec

REVIEW, PINS = Path("checkrein.tools.yaml"), Path("checkrein.pins.yaml")
NODE = Path(__file__).parents[2] / "node/node_modules/.bin"
FROB = {"name": "frob", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}


def rows():
    return [line.strip() for line in REVIEW.read_text().splitlines() if "{effect:" in line]


def test_five_real_servers_in_two_commands(cli):
    here, token = Path("project").absolute(), "plum-" + "orchard-lantern"
    subprocess.run(["git", "init", "-q", here], check=True)
    (here / "notes.txt").write_text("Bring the map.")
    (here / "graph.jsonl").write_text('{"type":"entity","name":"Oslo","entityType":"city","observations":[]}')
    servers = {
        "files": {"command": str(NODE / "mcp-server-filesystem"), "args": [str(here)]},
        "git": {"command": sys.executable, "args": ["-m", "mcp_server_git"]},
        "memory": {
            "command": str(NODE / "mcp-server-memory"),
            "env": {"MEMORY_FILE_PATH": f"{here}/graph.jsonl"},
        },
        "think": {"command": str(NODE / "mcp-server-sequential-thinking")},
        "demo": {
            "command": str(NODE / "mcp-server-everything"),
            "env": {"API_TOKEN": token, "LOG_LEVEL": "quiet"},
        },
    }
    Path("client.json").write_text(json.dumps({"mcpServers": servers}))

    entry = cli("init", "--from", "client.json", "--json").json["mcpServers"]["checkrein"]
    pinned = cli("tools", "pin")

    tools = load_spec().settings.tools
    assert (pinned.status, len(pinned.out.splitlines()), len(rows())) == (0, len(tools) + 1, len(tools))
    drafted = [row for row in rows() if not row.startswith("#")]
    assert (len(tools), len(drafted), len(REVIEW.read_text().splitlines())) == (49, 23, 60)
    thought = {"thought": "Hm.", "nextThoughtNeeded": False, "thoughtNumber": 1, "totalThoughts": 1}
    calls = [
        ("files__read_text_file", {"path": f"{here}/notes.txt"}, "Bring the map."),
        ("git__git_status", {"repo_path": str(here)}, "notes.txt"),
        ("memory__read_graph", {}, "Oslo"),
        ("think__sequentialthinking", thought, "thoughtHistoryLength"),
        ("demo__get-env", {}, r'(?s)(?=.*"API_TOKEN").*"LOG_LEVEL": "quiet"'),
        ("memory__delete_entities", {"entityNames": ["Oslo"]}, "Approval apr_"),
    ]

    async def work():
        async with Client(StdioServerParameters(**entry, cwd="/", env=dict(os.environ))) as client:
            async with asyncio.timeout(90):  # a list does not wait for a server that is slow to start
                while {tool.name for tool in (await client.list_tools()).tools} != set(tools):
                    await asyncio.sleep(0.2)
            return [(await client.call_tool(tool, args)).content[0].text for tool, args, _ in calls]

    for text, (_, _, expected) in zip(asyncio.run(work()), calls, strict=True):
        assert re.search(expected, text)
        assert token not in text


def test_one_line_a_tool_with_the_doubtful_first(cli, offer):
    write_spec(s=offer(READ, SEND, FROB))
    assert cli("tools", "pin").out.splitlines()[:3] == [
        "? read    s__frob       (only the server's hint suggests a read)",
        "  write   s__send_mail  to: recipient",
        "  read    s__get_note",
    ]
    assert rows() == [
        "s__frob: {effect: read}  # ? only the server's hint suggests a read",
        "s__send_mail: {effect: write, intent: [send], targets: {to: recipient}}",
        "s__get_note: {effect: read}",
    ]


def test_a_doubt_stays_until_it_is_deleted(cli, offer):
    write_spec(s=offer(FROB))
    cli("tools", "pin")
    offer(FROB, SEND)
    cli("tools", "pin")
    assert "# ?" in rows()[0]
    REVIEW.write_text(re.sub(r"  # \?.*", "", REVIEW.read_text()))
    offer(FROB, SEND, READ)
    cli("tools", "pin")
    assert rows()[1] == "s__frob: {effect: read}"


def test_a_tool_whose_line_is_deleted_is_not_served(cli, offer):
    write_spec(s=offer(READ, SEND))
    cli("tools", "pin")
    REVIEW.write_text(REVIEW.read_text().replace("  s__get_note: {effect: read}\n", ""))
    assert (code(READ), code(SEND)) == ("manifest.unknown_tool", None)


def test_a_packs_line_can_be_overridden_and_its_server_removed(cli, offer):
    schema = {"type": "object", "properties": {"repo_path": {}}}
    status, log = ({"name": name, "inputSchema": schema} for name in ("git_status", "git_log"))
    write_spec(s=offer(status, log, READ) | {"pack": "git"})
    cli("tools", "pin")
    REVIEW.write_text(
        REVIEW.read_text().replace("# s__git_status: {effect: read", "s__git_status: {effect: write")
    )
    assert code(status) == "manifest.digest_mismatch"
    cli("tools", "pin")
    assert (code(status), code(log)) == (None, None)
    assert [row.partition(":")[0] for row in rows()] == ["s__git_status", "s__get_note", "# s__git_log"]
    write_spec("extends: [checkrein.tools.yaml]")
    assert set(load_spec().settings.tools) == {"s__git_status", "s__get_note"}


@pytest.mark.parametrize("odd", ["a}  # b", 'a"\nmode: observe\n#', "a\u2028b", "é" * 200], ids=range(4))
def test_an_odd_argument_stays_a_name(cli, offer, odd):
    send = SEND | {"inputSchema": {"type": "object", "properties": {odd: {"format": "email"}}}}
    write_spec(s=offer(send))
    cli("tools", "pin")
    before = rows()
    offer(send, READ)
    cli("tools", "pin")
    assert (rows()[:1], code(send)) == (before, None)
    assert load_spec().settings.tools["s__send_mail"].targets == {odd: "email"}


def test_a_file_of_the_same_name_is_kept(cli, offer):
    write_spec(s=offer(READ))
    PINS.write_text("# Mine.\n")
    assert ("Rename it" in cli("tools", "pin").err, PINS.read_text()) == (True, "# Mine.\n")


def test_a_file_with_the_pins_inside_works_and_is_split_by_the_next_pin(cli, offer):
    REVIEW.write_bytes(Path(__file__).with_name("released.tools.yaml").read_bytes())
    write_spec("extends: [checkrein.tools.yaml]", s=offer(SEND, READ))
    before = load_spec().settings.tools
    assert (code(SEND), code(READ), cli("tools", "diff").status) == (None, None, 0)
    offer(SEND, READ, FROB)
    assert cli("tools", "pin", "--json").json["pinned"] == {"s__frob": "new"}
    assert {name: load_spec().settings.tools[name] for name in before} == before
    assert (len(rows()), "sha256" in REVIEW.read_text()) == (3, False)
