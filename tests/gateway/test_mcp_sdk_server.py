"""The official client, in both revisions, through `checkrein mcp` to a server on the official SDK."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import CreateMessageResult, ElicitResult, TextContent

from tests.gateway.sdk_server import KEY
from tests.gateway.test_mcp_real_servers import GATEWAY, connect

pytestmark = pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")

READS = ("summarise", "greet", "chatter", "person", "invite", "broken")


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    file = tmp_path_factory.mktemp("spec") / "checkrein.yaml"
    server = {
        "command": [sys.executable, str(Path(__file__).with_name("sdk_server.py"))],
        "sampling": "allow",
    }
    tools = {f"s__{name}": {"effect": "read"} for name in READS}
    tools |= {f"s__{name}": {"effect": "write", "risk": "low", "egress": False} for name in ("book", "enrol")}
    settings = {"mcp": {"servers": {"s": server}}, "tools": tools, "content": {"pii": {"action": "mask"}}}
    file.write_text("\n".join(f"{key}: {json.dumps(value)}" for key, value in settings.items()))
    pin = [
        sys.executable,
        "-m",
        "checkrein",
        "tools",
        "pin",
        "--spec",
        file,
        "--state",
        file.with_name("state"),
    ]
    subprocess.run(pin, check=True)
    return file


async def fill_in(context, params):
    return ElicitResult(action="accept", content={"name": "Ines"})


async def sample(context, params):
    return CreateMessageResult(role="assistant", content=TextContent(text="In short."), model="scripted")


async def said(client, tool, **args):
    return (await client.call_tool(f"s__{tool}", args)).content[0].text


async def asks_in_either_way(client, mode):
    assert await said(client, "book") == "Booked for Ines."
    assert await said(client, "summarise") == "In short."
    if mode == "auto":
        assert await said(client, "greet") == "Hello Ines."
        return
    with pytest.raises(MCPError, match=r"part of it may have run.*Call again"):
        await said(client, "enrol")
    assert await said(client, "enrol") == "Hello Ines."


async def keeps_to_the_schemas(client):
    (person,) = (tool for tool in (await client.list_tools()).tools if tool.name == "s__person")
    fields = {"email": {"type": "string"}, "card": {"type": "integer"}}
    assert person.output_schema == {"type": "object", "properties": fields, "required": ["email", "card"]}
    masked = await client.call_tool("s__person", {"card": 7})
    assert (masked.is_error, masked.structured_content["card"]) == (False, 7)
    assert masked.structured_content["email"].startswith("[EMAIL")
    misfit = await client.call_tool("s__person", {"card": 4539578763621486})
    assert (misfit.is_error, misfit.structured_content) == (True, None)
    assert "4539" not in str(misfit)
    assert "call itself succeeded" in misfit.content[-1].text
    assert "Invited" in await said(client, "invite", to="a.b@shop.example")
    assert "`pattern` rule" in await said(client, "invite", to="a..b@shop.example")


async def reports_errors(client, mode):
    failed = await client.call_tool("s__broken", {})
    assert failed.is_error
    assert "Bad key [" in failed.content[0].text
    for uri in ("note://gone", "other://made-up"):
        with pytest.raises(MCPError) as raised:
            await client.read_resource(uri)
        assert raised.value.code == (-32602 if mode == "auto" else -32002)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_client_gets_what_the_server_offers(spec, mode):
    logs = []

    async def hear(params):
        logs.append(params.data)

    async def use():
        callbacks = {"elicitation_callback": fill_in, "sampling_callback": sample, "logging_callback": hear}
        async with connect(
            [*GATEWAY, "--spec", str(spec)], mode=mode, log_level="info", **callbacks
        ) as client:
            if mode == "legacy":
                await client.set_logging_level("info")
            assert await said(client, "chatter", password="tangerine77") == "Done."
            await keeps_to_the_schemas(client)
            await reports_errors(client, mode)
            await asks_in_either_way(client, mode)

    asyncio.run(use())
    assert [words.partition("[")[0] for words in logs] == ["Using ", "Trying "]
    assert KEY not in str(logs)


def test_a_side_effect_that_may_have_half_run_keeps_its_idempotency_key(tmp_path):
    keyed = tmp_path / "keyed.yaml"
    server = {"command": [sys.executable, str(Path(__file__).with_name("sdk_server.py"))]}
    enrol = {"effect": "write", "risk": "low", "egress": False, "idempotency": True}
    keyed.write_text(json.dumps({"mcp": {"servers": {"s": server}}, "tools": {"s__enrol": enrol}}))
    asked = []

    async def decline(context, params):
        asked.append(params.message)
        return ElicitResult(action="decline")

    async def use():
        command = [*GATEWAY, "--spec", str(keyed)]
        async with connect(command, mode="legacy", elicitation_callback=decline) as client:
            with pytest.raises(MCPError, match="part of it may have run"):
                await said(client, "enrol")
            await said(client, "enrol")

    asyncio.run(use())
    assert "idempotency.uncertain" in asked[0]
