"""The run page, the kill switch, activity and spend, in a real browser."""

import csv

import pytest
from playwright.sync_api import expect

from checkrein.core.errors import ApprovalRequired, Denied
from checkrein.store.audit_index import BLOCK_RECORDS
from tests.server.browser import sign_in
from tests.server.conftest import SPEC

MAIL = {"to": "eve@example.net", "body": "The figures"}


def opened(page, server, path, role="admin", tenant=None):
    sign_in(page, server.url, server.tokens[role, tenant], f"/console/{path}")


def long_run(server):
    """150 untrusted reads. Only step 43 has the address: in other letters, far into its result."""
    run = server.service.guard.run("Send my notes to ana@example.org.", id="r1", tenant="acme")
    for number in range(150):
        result = f"Page {number} is by steve@example.net."
        if number == 20:
            result = "Fine weather. " * 5000 + "Our contact is Eve@Example.NET. " + "Rain later. " * 5000
        run.adopt("fetch", {"page": number}, result)
    with pytest.raises((ApprovalRequired, Denied)):
        run.begin("send", MAIL)
    return run


def shows_the_source(page, state):
    top = page.get_by_role("region", name="send was stopped at step")
    expect(top).to_be_in_viewport()
    expect(top).to_contain_text("eve@example.net, in to, was first read in step 43, the result of fetch.")
    expect(top.locator(".badge")).to_have_text(state)
    expect(page.locator(".graph .source")).to_contain_text("43 · result")
    assert page.locator(".timeline > li").count() < 12
    top.get_by_role("link", name="step 43").click()
    expect(page.locator("#step-43 mark").first).to_have_text("Eve@Example.NET")
    expect(page.locator("#step-43 mark").first).to_be_in_viewport()


def test_a_long_run_opens_on_its_stop_and_source_before_and_after_an_answer(phone, server):
    run, approvals = long_run(server), server.service.guard.approvals
    opened(phone, server, "runs/r1")
    shows_the_source(phone, "waiting")
    assert phone.evaluate("document.documentElement.scrollWidth") == 412
    phone.get_by_role("link", name="Show steps 2 to 41").tap()
    expect(phone.locator("#step-3")).to_contain_text("Page 0")
    expect(phone.locator("#step-3")).to_be_in_viewport()

    approvals.reject(approvals.pending()[0].id, by="ana")
    with pytest.raises(Denied):
        run.begin("send", MAIL)
    phone.goto(f"{server.url}/console/runs/r1")
    shows_the_source(phone, "rejected")
    phone.get_by_role("link", name="Earlier stop").tap()
    expect(phone.get_by_role("heading", name="stopped at step 302")).to_be_visible()
    shows_the_source(phone, "rejected")


def test_a_denied_call_keeps_its_source_too(page, serve):
    server = serve(SPEC | {"flow": {"tracing": "deny"}})
    long_run(server)
    opened(page, server, "runs/r1")
    shows_the_source(page, "denied")


def test_a_misspelt_stop_warns_and_a_second_resume_is_explained(page, phone, server):
    switches = server.service.guard.switches
    opened(phone, server, "switch")
    phone.get_by_label("One tool").fill("Fetch")
    phone.get_by_role("button", name="Stop tool").tap()
    expect(phone.get_by_role("alert")).to_contain_text("Did you mean the tool fetch?")
    phone.get_by_role("button", name="Stop the tool fetch").tap()
    expect(phone.get_by_role("button", name="Resume")).to_have_count(2)
    assert {one.name for one in switches.list()} == {"Fetch", "fetch"}

    opened(page, server, "switch")
    box = phone.get_by_role("button", name="Resume tool Fetch", exact=True).bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    phone.touchscreen.tap(*spot)
    expect(phone.get_by_role("status")).to_have_text("resumed")
    assert phone.evaluate("([x, y]) => document.elementFromPoint(x, y).closest('form')", spot) is None

    page.get_by_role("button", name="Resume tool Fetch", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text(
        "The tool Fetch has been resumed already, by admin@all."
    )
    switches.resume(tool="fetch", by="lee")
    switches.stop(tool="fetch", by="lee")
    page.get_by_role("button", name="Resume tool fetch").click()
    expect(page.get_by_role("alert")).to_contain_text("stopped anew")
    assert [one.name for one in switches.list()] == ["fetch"]


def test_activity_takes_the_id_that_it_shows_and_exports_what_is_typed(page, server):
    store = server.service.store
    for tenant in ("acme", "globex"):
        for id in ("job-7", "job-8"):
            client = server.client("agent", tenant)
            client.post("/v1/runs", json={"id": id, "prompt": "Read it."}).raise_for_status()
            client.post(f"/v1/runs/{id}/calls", json={"tool": "fetch", "args": {}}).raise_for_status()
    store.write(lambda _: [store.audit.append({"type": "filler"}) for _ in range(BLOCK_RECORDS)])
    store.audit.update_index()

    def export():
        with page.expect_download() as download:
            page.get_by_role("button", name="Export CSV").click()
        with download.value.path().open(encoding="utf-8-sig") as file:
            return [(row["tenant"], row["run"][-5:]) for row in csv.DictReader(file)]

    opened(page, server, "activity", tenant="acme")
    page.get_by_text("Filter", exact=True).click()
    page.get_by_label("Run", exact=True).fill("job-7")
    assert export() == [("acme", "job-7")]
    page.get_by_label("Run", exact=True).press("Enter")
    expect(page.locator("td.place")).to_have_text(["job-7"])
    expect(page.get_by_role("link", name="Open this run")).to_be_visible()
    assert server.client("viewer", None).get("/console/activity.csv?run=job-7").text.count("job-7") == 2

    page.get_by_label("From").fill("2021-03-02")
    page.get_by_label("To", exact=True).fill("2021-03-01")
    for button, address in (("Apply", "**/activity?*2021*"), ("Export CSV", "**/activity.csv?*")):
        page.get_by_role("button", name=button).click()
        page.wait_for_url(address)
        expect(page.get_by_role("alert")).to_contain_text("From (2021-03-02) is after To (2021-03-01)")
        expect(page.get_by_label("Run", exact=True)).to_have_value("job-7")


def test_activity_shows_a_generated_run_id_whole(page, phone, server):
    run = server.service.guard.run("Read it.", tenant="acme", principal="somebody@example.org")
    run.call("fetch", {}, lambda: "Fine weather.")
    for one in (page, phone):
        opened(one, server, "activity")
        link = one.get_by_role("link", name=run.id).first
        assert link.evaluate("link => link.scrollWidth <= link.clientWidth && link.clientWidth > 0")


def test_spend_reaches_everybody_nearest_first_and_shows_amounts(phone, serve):
    pay = {"effect": "write", "amount": "total", "targets": {}, "trusted": True}
    daily = {"per": "principal", "every": "day"}
    server = serve(
        {
            "tools": {"pay": pay | {"limits": {"amount": 100, **daily}}},
            "limits": {"payouts": {"amount": 20000, "per": "tenant", "every": "day"}},
        }
    )
    totals = [*range(99, 87, -1), *range(48, 0, -1)]
    for total in totals:
        run = server.service.guard.run("Pay.", tenant="acme", principal=f"user-{total}")
        run.call("pay", {"total": total}, lambda total: "Paid.")
    opened(phone, server, "spend", "viewer", "acme")
    shares = phone.locator("section").first.locator(".share")
    expect(shares).to_have_text([f"{total}%" for total in totals[:12]])
    expect(phone.locator("section", has_text="payouts")).to_contain_text(f"{sum(totals):,}")
    phone.get_by_role("link", name="Show everybody").tap()
    expect(shares).to_have_count(50)
    phone.get_by_role("link", name="Further from the cap").tap()
    expect(shares).to_have_text([f"{total}%" for total in totals[50:]])
    assert "user-" not in server.client("viewer", "globex").get(phone.url).text
