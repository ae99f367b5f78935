import csv
import io
import re
import sqlite3
import sys
import time
from contextlib import closing, suppress
from html import unescape

import pytest

from checkrein.core.errors import Denied
from checkrein.server import chores
from checkrein.store import chain_watch
from checkrein.store.audit_index import BLOCK_RECORDS, blocks

SPEC = {
    "tools": {
        "fetch": {"effect": "read", "description": "<b>Read</b>\u202e a page"},
        "drifted": {"effect": "read", "digest": "sha256:" + "0" * 64},
        "globex_payroll": {"effect": "read", "tenants": ["globex"]},
    },
    "budgets": {
        "monthly": {"money": 10, "per": "tenant", "every": "month", "soft": True},
        "task": {"tokens": 1000, "seconds": 600},
        "shared": {"calls": 100, "every": "month"},
    },
}
UPSTREAM = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {}},
        "tools/list": {"tools": [{"name": "find", "description": "<i>New</i>", "inputSchema": {}}]},
    }
    if "id" in request:
        known = results.get(request["method"])
        reply = {"result": known} if known else {"error": {"code": -32601, "message": "Unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


@pytest.fixture
def server(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(chain_watch, "PATIENCE_SECONDS", 30)
    served = serve(SPEC, tmp_path / "pages")
    for tenant, money in (("acme", 8.5), ("globex", 15)):
        run = served.service.guard.run(
            "Read it", id=f"{tenant}-run", tenant=tenant, principal=f"{tenant}-user"
        )
        run.call("fetch", {"url": "a-private-value"}, lambda **_: "a-private-result")
        with suppress(Denied):
            run.call("drifted", {}, dict)
        run.reserve(money=money, tokens=250).settle(money=money, tokens=250)
    return served


def html(server, path, role="viewer", tenant=None, **query):
    reply = server.client(role, tenant).get(f"/console/{path}", params=query or None)
    assert reply.status_code == 200, reply.text
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    return reply.text


def exported(server, tenant=None, **query):
    return list(
        csv.DictReader(io.StringIO(html(server, "activity.csv", tenant=tenant, **query).lstrip("\ufeff")))
    )


def flip(server, action, tenant=None, role="admin", **form):
    return server.client(role, tenant).post(f"/console/switch/{action}", data=form).status_code


def keys(server, tenant=None, role="admin"):
    return re.findall(r'name="key" value="(\w+)"', html(server, "switch", role, tenant))


def verdict(server, tenant):
    try:
        server.service.guard.run("Read it", tenant=tenant).call("fetch", {}, dict)
    except Denied:
        return "deny"
    return "allow"


def test_no_page_shows_content_or_another_tenant(server):
    server.service.guard.switches.stop(tenant="globex", by="globex-oncall")
    server.service.guard.switches.stop(tool="globex_payroll", by="globex-oncall")
    server.service.guard.switches.stop(agent="mailer", by="globex-oncall")
    for path in ("activity", "activity.csv", "spend", "tools", "posture", "switch"):
        whole = html(server, path, "admin")
        assert "globex" in whole
        assert "a-private" not in whole
        assert "globex" not in html(server, path, "admin", "acme")
        assert server.client("agent").get(f"/console/{path}").status_code == 403
    assert exported(server, "acme", run="globex-run") == []
    assert server.client("admin").get("/console/activity.csv?tenant=globex").status_code == 403


def test_filters_apply_to_the_page_and_its_export(server):
    (row,) = exported(server, "acme", verdict="deny", tool="", first_day="2020-01-01")
    assert (row["tool"], row["result"], row["reasons"]) == ("drifted", "deny", "manifest.digest_mismatch")
    page = html(server, "activity", verdict="deny", run="acme-run", agent="")
    assert page.count('<td class="what">') == 1
    assert 'href="/console/runs/acme-run"' in page
    assert "No records match" in html(server, "activity", last_day="2020-01-01")
    for bad in ("before=0", f"before={2**63}", "first_day=soon", "first_day=2021-01-01&last_day=2020-01-01"):
        assert server.client("viewer").get(f"/console/activity?{bad}").status_code == 422


def test_paging_keeps_the_filters(server):
    for _ in range(60):
        server.service.store.audit.append({"type": "decision", "tool": "many"})
    first = html(server, "activity", tool="many")
    second = html(server, unescape(re.search(r'rel="next" href="/console/([^"]+)"', first)[1]))
    assert [page.count("<code>many</code>") for page in (first, second)] == [50, 10]
    assert 'rel="next"' not in second


def test_the_server_indexes_the_log_and_keeps_tenants_apart(serve, monkeypatch):
    monkeypatch.setattr(chores, "INDEX_SECONDS", 0.01)
    server = serve()
    store = server.service.store
    entries = [{"agent": "mailer", "tenant": tenant} for tenant in ("acme", "globex")] + [{}] * BLOCK_RECORDS
    store.write(lambda _: [store.audit.append(entry) for entry in entries])
    deadline = time.monotonic() + 30
    while not store.read(lambda session: session.connection.execute(blocks.select()).all()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    for tenant, expected in ((None, ["globex", "acme"]), ("acme", ["acme"])):
        assert [row["tenant"] for row in exported(server, tenant, agent="mailer")] == expected
        found = server.client("viewer", tenant).get("/v1/audit", params={"agent": "mailer"}).json()
        assert [record["tenant"] for record in found["records"]] == expected


def test_names_stay_text(server):
    cells = {
        "=1+1": "'=1+1",
        " @SUM(1)": "' @SUM(1)",
        "a;-2": "a;'-2",
        "\t=1": "\\t=1",
        "\uff1d1": "'\uff1d1",
        "<script>\u200b\ud800": "<script>\\u200b\\ud800",
        'dana+x@example.com, "Zoë"': 'dana+x@example.com, "Zoë"',
    }
    for name in reversed(cells):
        server.service.store.audit.append({"type": "odd", "principal": name, "run": name})
    assert [row["principal"] for row in exported(server, type="odd")] == [*cells.values()]
    page = (
        html(server, "activity", tool="")
        + html(server, "activity", tool='"><script>')
        + html(server, "tools")
    )
    assert not re.search("<script>|<b>|[\u200b\u202e]", page)
    assert "&lt;b&gt;Read" in page


def test_an_edited_record_is_reported(server, tmp_path):
    assert "The chain is intact." in html(server, "activity")
    with closing(sqlite3.connect(tmp_path / "pages" / "checkrein.db", isolation_level=None)) as database:
        database.execute("UPDATE audit SET body = ? WHERE seq = 2", [b'{"time": 7, "reasons": 1, "run": []}'])
    assert "Record 2: it was edited" in html(server, "activity")
    own = html(server, "activity", tenant="acme")
    assert "The chain is broken." in own
    assert "Record 2" not in own
    assert "broken_chain" in html(server, "posture")


def test_spend_is_drawn_against_the_cap(server):
    def bars(tenant):
        page = html(server, "spend", tenant=tenant)
        return re.findall(
            r'class="used" y="5" width="([\d.]+)%".*?"number">([^<]+)<.*?share">(\d+)%', page, re.S
        )

    assert bars(None)[:2] == [("100.0", "15.00", "150"), ("56.67", "8.50", "85")]
    assert len(bars(None)) == 7
    assert bars("acme") == [("85.0", "8.50", "85"), ("25.0", "250", "25"), ("0.01", "250", "0")]


def test_pins_and_findings(server):
    pins = re.findall(r'class="result"><span[^>]*>([^<]+)', html(server, "tools"))
    assert pins == ["edited, blocked", "not pinned", "not pinned"]
    posture = html(server, "posture")
    assert "Not ready" in posture
    assert "pin_mismatch" in posture
    assert "pin_mismatch" not in html(server, "posture", tenant="acme")


def test_comparing_with_the_servers(serve):
    server = serve({"mcp": {"servers": {"docs": {"command": [sys.executable, "-c", UPSTREAM]}}}})
    assert server.client("admin", "acme").post("/console/tools").status_code == 403
    assert "+&lt;i&gt;New&lt;/i&gt;" in server.client("admin", None).post("/console/tools").text


def test_the_switch_stops_and_resumes_calls(server):
    refused = [
        flip(server, "stop", role="approver", kind="everything"),
        flip(server, "stop", kind="tool", name=" "),
        flip(server, "stop", kind="by", name="x"),
    ]
    assert (refused, verdict(server, "acme")) == ([403, 400, 422], "allow")
    for form in ({"kind": "everything"}, {"kind": "tool", "name": " fetch "}):
        assert (flip(server, "stop", **form), verdict(server, "acme")) == (303, "deny")
        (key,) = keys(server)
        assert keys(server, role="viewer") == []
        assert (flip(server, "resume", key=key), verdict(server, "acme")) == (303, "allow")
        assert flip(server, "resume", key=key) == 404
    assert [row["by"] for row in exported(server, type="switch")] == ["admin@all"] * 4
    targets = ["tool fetch"] * 2 + ["everything"] * 2
    assert [row["target"] for row in exported(server, type="switch")] == targets
    assert re.findall("<code>([^<]+)</code>", html(server, "activity", type="switch")) == targets


def test_a_tenant_switches_only_itself(server):
    for form in (
        {"kind": "everything"},
        {"kind": "tool", "name": "fetch"},
        {"kind": "tenant", "name": "globex"},
    ):
        assert flip(server, "stop", "acme", **form) == 403
    assert flip(server, "stop", "acme", kind="tenant") == 303
    assert (verdict(server, "acme"), verdict(server, "globex")) == ("deny", "allow")
    (key,) = keys(server, "acme")
    assert (flip(server, "resume", "globex", key=key), flip(server, "resume", "acme", key=key)) == (404, 303)

    flip(server, "stop", "acme", kind="tenant")
    flip(server, "stop", kind="tenant", name="acme")
    flip(server, "stop", "acme", kind="tenant")
    assert keys(server, "acme") == []
    assert (flip(server, "resume", "acme", key=keys(server)[0]), verdict(server, "acme")) == (404, "deny")
