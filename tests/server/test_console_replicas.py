"""The console of two server processes on one PostgreSQL, in front of a remote MCP server."""

import json
import re
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from mcp.server.mcpserver import MCPServer
from playwright.sync_api import expect

from checkrein.runtime.mcp import jsonrpc
from checkrein.store import Store
from checkrein.store.tokens import Tokens
from tests.server.browser import sign_in
from tests.server.conftest import listening
from tests.server.test_ops_processes import Replica, until


@pytest.fixture
def shop():
    """The official SDK's server, over streamable HTTP. Yields its URL and the orders that it has refunded."""
    sdk, refunded = MCPServer("shop"), []

    @sdk.tool()
    def refund(order: int) -> str:
        refunded.append(order)
        return f"Order {order} is refunded."

    with listening(sdk.streamable_http_app()) as url:
        yield url, refunded


@pytest.fixture
def replicas(shop, postgres, monkeypatch):
    url, _ = shop
    spec = {
        "version": 1,
        "mcp": {"servers": {"shop": {"url": f"{url}/mcp"}}},
        "network": {"exceptions": {"shop": {"hosts": ["127.0.0.1"], "ports": [int(url.split(":")[-1])]}}},
        "agents": {"clerk": {"tools": ["shop__refund"], "task": "Refund the late orders."}},
        "tools": {"shop__refund": {"effect": "spend", "targets": {}, "approval": "always"}},
    }
    Path("checkrein.yaml").write_text(json.dumps(spec))
    monkeypatch.setenv("CHECKREIN_STATE", postgres.new_database())
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", secrets.token_hex(32))
    with ExitStack() as stack:
        started = [one.started() for one in [Replica(stack), Replica(stack)]]
        for one in started:  # a full pipe would stop it
            threading.Thread(target=one.process.stderr.buffer.raw.readall, daemon=True).start()
        yield started


def new_token(role, **grants):
    with closing(Store()) as store:
        return Tokens(store).create(role, **grants)[0]


def test_a_call_that_asks_on_one_replica_is_approved_on_the_other_and_runs_once(phone, shop, replicas):
    (first, second), (_, refunded) = replicas, shop
    agent = new_token("agent", tenant="acme", agents=["clerk"])
    clients = {one: one.client(agent) for one in replicas}

    def refund(replica, order):
        meta = {jsonrpc.META_VERSION: jsonrpc.STATELESS, jsonrpc.META_CAPABILITIES: {}}
        params = {"name": "shop__refund", "arguments": {"order": order}, "_meta": meta}
        reply = clients[replica].post(
            "/v1/mcp",
            json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
            headers={
                "MCP-Protocol-Version": jsonrpc.STATELESS,
                "Mcp-Method": "tools/call",
                "Mcp-Name": "shop__refund",
            },
        )
        return reply.raise_for_status().json()["result"]["content"][0]["text"]

    def approval(replica, order):
        return re.search(r"apr_\w+", refund(replica, order))[0]

    # The session starts on one replica, and the other accepts its cookie and its forms.
    sign_in(phone, first.url, new_token("admin", principal="lee"))
    phone.goto(f"{second.url}/console")
    expect(phone.get_by_text("Live · 0 waiting")).to_be_visible()
    id, card = approval(first, 7), phone.get_by_role("article").first
    expect(card).to_contain_text("Refund the late orders")
    assert refunded == []
    card.get_by_role("button", name="Approve once").tap()
    expect(card.get_by_role("status")).to_contain_text("Approved by lee")

    with ThreadPoolExecutor(2) as racers:
        told = list(racers.map(refund, replicas, (7, 7)))
    assert (refunded, sum("Order 7 is refunded." in text for text in told)) == ([7], 1)
    phone.goto(f"{first.url}/console/approvals/{id}")
    expect(card).to_contain_text("Approved by lee")

    # A switch that is set on one replica stops even an approved call on both, until the other lifts it.
    phone.goto(f"{first.url}/console/approvals/{approval(second, 8)}")
    card.get_by_role("button", name="Approve once").tap()
    expect(card.get_by_role("status")).to_contain_text("Approved by lee")
    phone.goto(f"{second.url}/console/switch")
    phone.get_by_label("One tool").fill("shop__refund")
    phone.get_by_role("button", name="Stop tool").tap()
    expect(phone.get_by_role("button", name="Resume")).to_be_visible()
    for replica in replicas:
        until(lambda replica=replica: "stopped" in refund(replica, 9))
        assert "stopped" in refund(replica, 8)
    assert refunded == [7]
    phone.goto(f"{first.url}/console/switch")
    phone.get_by_role("button", name="Resume").tap()
    until(lambda: "Order 8 is refunded." in refund(second, 8))
    assert refunded == [7, 8]
