"""The limits, the probes, and the hooks and the MCP gateway behind them."""

import re

import pytest

from checkrein.server.access import Refused
from checkrein.server.limits import Limits, Rates
from tests.gateway.pins.conftest import offer  # noqa: F401
from tests.server.conftest import SPEC
from tests.server.test_ops_policies import bind, codes


@pytest.mark.parametrize("headers", [{"Host": "rebound.example"}, {"Origin": "https://site.example"}])
def test_every_route_refuses_a_foreign_host_or_origin(server, headers):
    for route in server.app.routes:
        path = re.sub(r"\{.*?\}", "x", route.path)
        response = server.client("admin", None).request(route.verbs[0], path, headers=headers)
        assert (response.status_code, "Origin" in response.text) == (403, True), path
    assert server.client().get("/v1/health", headers={"Origin": server.url}).json() == {"status": "ok"}


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("extra", "status"), [(0, 200), (1, 413)])
def test_the_size_of_a_body_is_limited(server, chunked, extra, status):
    body = b"{}".ljust(Limits().body_bytes + extra)
    response = server.client("agent").post("/v1/runs", content=iter([body]) if chunked else body)
    assert response.status_code == status


def test_a_tenant_s_agents_use_up_only_their_own_rate(server):
    now = [0.0]
    server.service.rates = Rates(1, lambda: now[0])
    replies = [server.client("agent").get("/v1/ready") for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert replies[-1].headers["Retry-After"] == "1"
    assert (
        server.client("agent").post("/v1/runs/one/check", json={"tool": "x", "args": {}}).status_code == 429
    )
    assert server.client("agent", "globex").get("/v1/ready").status_code == 200
    assert server.client("approver").get("/v1/ready").status_code == 200
    now[0] += 1
    server.service.rates.spend(server.grants("agent"))
    with pytest.raises(Refused):
        server.service.rates.spend(server.grants("agent"))


@pytest.mark.parametrize(("mode", "status"), [("enforce", 200), ("observe", 409)])
def test_security_readiness_follows_the_doctor(serve, mode, status):
    server = serve({"mode": mode})
    response = server.client("viewer", None).get("/v1/ready/security")
    found = [one["code"] for one in response.json()["findings"]]
    assert (response.status_code, "observe_mode" in found) == (status, mode == "observe")
    assert response.json()["protection"] == ("off" if mode == "observe" else "full")
    assert server.client("admin").get("/v1/ready/security").status_code == 403


def test_metrics_count_decisions_and_name_no_run(server):
    def read():
        text = server.client("viewer", None).get("/v1/metrics").text
        assert "payroll" not in text
        return dict(line.split(" ") for line in text.splitlines() if line[0] != "#")

    asks, route = 'checkrein_decisions_total{verdict="ask"}', 'route="/v1/runs/{run}/calls"'
    before = read()
    codes(server.client("agent"), "payroll", "refund")
    server.client().get("/payroll")
    after = read()
    assert int(after[asks]) - int(before[asks]) == 1
    assert after["checkrein_approvals_waiting"] == "1"
    assert after[f'checkrein_http_requests_total{{{route},status="200"}}'] == "1"
    assert after[f'checkrein_http_response_seconds_bucket{{{route},le="+Inf"}}'] == "1"
    assert server.client("viewer").get("/v1/metrics").status_code == 403


def hook(client, tool, stage="PreToolUse", **given):
    event = {"hook_event_name": stage, "session_id": "s", "cwd": "/home/ana/shop", "tool_response": "done"}
    reply = client.post("/v1/hooks/claude-code", json=event | {"tool_name": tool, "tool_input": given})
    return reply.json().get("hookSpecificOutput", {}).get("permissionDecision")


def test_hooks_judge_a_workspace_on_another_machine(server):
    agent = server.client("agent")
    assert hook(agent, "Read", file_path="/home/ana/shop/app.py") is None
    assert hook(agent, "Read", file_path="/home/ana/shop/.env") == "deny"
    assert hook(agent, "Write", file_path="/home/ana/other/app.py", content="") == "deny"
    bind(server.client("admin"), 'deny :- call("read_file").')
    assert hook(agent, "Read", file_path="/home/ana/shop/app.py") == "deny"
    assert hook(server.client("agent", "globex"), "Read", file_path="/home/ana/shop/app.py") is None
    assert [len(server.client("viewer", name).get("/v1/runs").json()) for name in ("acme", "globex")] == [
        1,
        1,
    ]


def test_an_agent_s_hook_events_approve_nothing(server):
    agent, approver, path = server.client("agent"), server.client("approver"), "/srv/notes.txt"
    assert hook(agent, "Read", file_path=path) == "deny"
    [asked] = approver.get("/v1/approvals").json()
    hook(agent, "Read", "PostToolUse", file_path=path)
    assert hook(agent, "Read", file_path=path) == "deny"
    assert approver.post(f"/v1/approvals/{asked['id']}/approve").status_code == 200
    assert hook(agent, "Read", file_path=path) is None


def test_an_event_that_cannot_be_checked_blocks(server):
    agent = server.client("agent")
    assert agent.post("/v1/hooks/claude-code", content=b"[").json()["decision"] == "block"
    assert agent.post("/v1/hooks/codex", content=b"[").status_code == 422
    assert agent.post("/v1/hooks/other", json={}).status_code == 404


def test_an_mcp_session_does_not_outlive_its_policy(serve, offer):  # noqa: F811
    servers = {"s": offer({"name": "echo", "inputSchema": {"type": "object"}})}
    server = serve({"mcp": {"servers": servers}, "tools": {"s__echo": {"effect": "read"}}})

    def send(method, session=None, tenant="acme", **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {"Mcp-Session-Id": session} if session else {}
        return server.client("agent", tenant).post("/v1/mcp", json=message, headers=headers)

    def start():
        return send("initialize", protocolVersion="2025-11-25").headers["Mcp-Session-Id"]

    session = start()
    assert not send("tools/call", session, name="s__echo").json()["result"].get("isError")
    assert send("tools/call", session, "globex", name="s__echo").status_code == 404
    bind(server.client("admin"), 'deny :- call("s__echo").')
    assert send("tools/call", session, name="s__echo").status_code == 404
    assert send("tools/call", start(), name="s__echo").json()["result"]["isError"]


def test_without_servers_there_is_no_mcp_gateway(serve):
    assert serve(SPEC).client("agent").post("/v1/mcp", json={}).status_code == 404
