"""The counters of decisions. They are the process's, so each test looks at what it has added."""

import re
from collections import Counter

import pytest

from checkrein import Denied
from checkrein.server.meter import family
from tests.gateway.pins.conftest import offer  # noqa: F401
from tests.server.conftest import SPEC
from tests.server.test_model_costs import HELLO, MODEL, seller, spec_of  # noqa: F401
from tests.server.test_ops_front import hook

UNKNOWN = "(unknown)"


def counters(server):
    found = Counter()
    for line in server.client("viewer", None).get("/v1/metrics").text.splitlines():
        if sample := re.fullmatch(r"checkrein_\w*decision\w*_total\{(.*)\} (\d+)", line):
            found[" ".join(re.findall(r'="(.*?)"', sample[1]))] = int(sample[2])
    return found


@pytest.fixture
def metered(serve):
    """A server, and a function that gives the counts since its last call, each under its labels' values."""

    def start(spec=SPEC):
        server = serve(spec)
        seen = [counters(server)]

        def added():
            seen.append(counters(server))
            return seen[-1] - seen[-2]

        return server, added

    return start


def call(server, tool, route="calls"):
    agent = server.client("agent")
    agent.post("/v1/runs", json={"id": "r", "prompt": "Go on."})
    return agent.post(f"/v1/runs/r/{route}", json={"tool": tool, "args": {}})


def test_a_call_asks_and_is_then_allowed(metered):
    server, added = metered()
    assert (call(server, "refund", "check").status_code, added()) == (200, {})
    call(server, "refund")
    assert added() == {"ask": 1, "refund ask true": 1, "refund ask true approval.required": 1}
    [waiting] = server.service.guard.approvals.pending()
    server.client("approver").post(f"/v1/approvals/{waiting.id}/approve").raise_for_status()
    server.service.reload(by="ana")
    call(server, "refund")
    assert added() == {"allow": 1, "refund allow true": 1, "refund allow true approval.required": 1}


@pytest.mark.parametrize(("mode", "enforced"), [("enforce", "true"), ("observe", "false")])
def test_invented_names_share_one_series(metered, mode, enforced):
    server, added = metered(SPEC | {"mode": mode})
    for name in ("wipe", "wipe_2", "model", 'a"} 1\nb'):
        call(server, name)
    series = f"{UNKNOWN} deny {enforced}"
    assert added() == {"deny": 4, series: 4, f"{series} manifest.unknown_tool": 4}


def test_a_shadowed_check_counts_as_what_it_would_do(metered):
    server, added = metered(SPEC | {"limits": {"new": {"calls": 1}}, "shadow": {"checks": ["limits.new"]}})
    for _ in range(2):
        call(server, "fetch")
    assert added() == {"allow": 2, "fetch allow true": 2, "fetch deny false limit.calls": 1}


def test_a_refusal_that_holds_in_observe_mode_is_enforced(metered):
    server, added = metered({"mode": "observe"})
    with pytest.raises(Denied) as denied:
        server.service.guard.run().files.read_text("/srv/notes.txt")
    series = "files.read deny true"
    assert added() == {"deny": 1, series: 1, f"{series} {denied.value.decision.reasons[0].code}": 1}


def test_hooks_are_counted(metered):
    server, added = metered()
    hook(server.client("agent"), "Read", file_path="/home/ana/shop/app.py")
    assert added() == {"allow": 1, "read_file allow true": 1}


def test_the_mcp_gateway_is_counted(metered, offer):  # noqa: F811
    servers = {"s": offer({"name": "echo", "inputSchema": {"type": "object"}})}
    server, added = metered({"mcp": {"servers": servers}, "tools": {"s__echo": {"effect": "read"}}})

    def send(method, headers=None, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return server.client("agent").post("/v1/mcp", json=message, headers=headers)

    session = send("initialize", protocolVersion="2025-11-25").headers["Mcp-Session-Id"]
    for name in ("s__echo", "s__invented", "s__another"):
        send("tools/call", {"Mcp-Session-Id": session}, name=name)
    found = added()
    assert (found["s__echo allow true"], found[f"{UNKNOWN} deny true"], found["deny"]) == (1, 2, 2)


def test_a_model_call_counts_once_with_its_budget(metered, seller):  # noqa: F811
    server, added = metered(spec_of(seller) | {"budgets": {"few": {"calls": 1, "per": "all"}}})
    for _ in range(2):
        server.client("agent").post("/v1/chat/completions", json={"model": MODEL, "messages": HELLO})
    found = {series: count for series, count in added().items() if series.startswith("model")}
    assert found == {"model allow true": 1, "model deny true": 1, "model deny true budget.calls": 1}


def test_label_values_are_escaped():
    *_, line = family("n", "counter", "N.", [({"tool": 'a\\"} 1\nb'}, 2)])
    assert line == r'checkrein_n{tool="a\\\"} 1\nb"} 2' + "\n"
