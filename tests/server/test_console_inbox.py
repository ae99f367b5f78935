"""The inbox, as approvers use it: by touch on a phone, by keyboard, side by side, and with a long queue."""

import re

import pytest
from playwright.sync_api import expect

from checkrein.core.approval import ApprovalRequest
from checkrein.core.errors import ApprovalRequired, Denied
from checkrein.server.console.pages.inbox import MOST_CARDS
from checkrein.store.approvals import approvals
from checkrein.store.schema import Statement
from tests.server.browser import PHONE, sign_in
from tests.server.conftest import SPEC

NOTE, EDITOR = "A note for the model", "The arguments, as JSON"
WIRE = {"effect": "spend", "approval": "always", "approver_role": "finance"}
PLACES = """[scrollY, ...[...document.querySelectorAll("article, main :is(a, button, input, summary)")]
    .filter((one) => one.id !== "next")
    .map((one) => one.getBoundingClientRect().toJSON())]"""


@pytest.fixture
def server(serve):
    return serve({"tools": SPEC["tools"] | {"wire": WIRE}})


@pytest.fixture
def run(server):
    return server.service.guard.run("Refund the late orders.", id="r1", tenant="acme", principal="kim")


def ask(run, tool="refund", **args):
    with pytest.raises(ApprovalRequired) as waiting:
        run.begin(tool, args)
    return waiting.value.approval_id


def waiting(server):
    return [one.id for one in server.service.guard.approvals.pending()]


def enter(page, server, path="/console", role="approver"):
    sign_in(page, server.url, server.tokens[role, "acme"], path)
    return page.get_by_role("article")


def button(card, name):
    return card.get_by_role("button", name=name, exact=True)


def middle_of(control):
    control.scroll_into_view_if_needed()
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def edit(card, text):
    card.get_by_text("Edit the arguments").click()
    card.get_by_label(EDITOR).fill(text)


def expire(server, id):
    long_ago = Statement(approvals.update().where(approvals.c.id == id).values(expires=1.0))
    server.service.store.write(lambda session: session.change(long_ago))


def test_a_double_tap_answers_one_call_and_moves_nothing(phone, server, run):
    ids = [ask(run, order=order) for order in range(4)]
    cards = enter(phone, server)
    cards.nth(2).get_by_label(NOTE).fill("Half a thou")
    edit(cards.nth(3), '{"order": 3')
    button(cards.nth(1), "Approve once").tap(trial=True)
    spot = middle_of(button(cards.nth(1), "Approve once"))
    before, posts = phone.evaluate(PLACES), []
    phone.on("request", lambda request: request.method == "POST" and posts.append(request.url))

    phone.touchscreen.tap(*spot)
    phone.touchscreen.tap(*spot)
    expect(cards.nth(1).get_by_role("status")).to_contain_text("Approved by approver@acme")
    phone.touchscreen.tap(*spot)  # a slow second tap
    expect(phone.get_by_text("Live · 3 waiting")).to_be_visible()

    assert (waiting(server), len(posts)) == ([ids[0], *ids[2:]], 1)
    assert (phone.evaluate(PLACES), before[0] > 0) == (before, True)
    expect(button(cards.nth(1), "Approve once")).to_be_focused()
    expect(cards.nth(2).get_by_label(NOTE)).to_have_value("Half a thou")
    expect(cards.nth(3).get_by_label(EDITOR)).to_have_value('{"order": 3')

    # Closing the last editor at the foot of the page would pull the buttons above it under the finger.
    phone.evaluate("scrollTo(0, document.body.scrollHeight)")
    summary = cards.nth(3).get_by_text("Edit the arguments")
    phone.touchscreen.tap(*(spot := middle_of(summary)))
    expect(cards.nth(3).get_by_label(EDITOR)).to_be_hidden()
    assert middle_of(summary) == spot


def test_calls_that_arrive_expire_or_are_answered_elsewhere_move_nothing(phone, server, run):
    first, second, third = (ask(run, order=order) for order in range(3))
    cards = enter(phone, server)
    cards.nth(2).get_by_label(NOTE).tap()
    phone.keyboard.type("Not")
    before = phone.evaluate(PLACES)

    expire(server, first)
    server.service.guard.approvals.approve(second, by="A colleague with a very long name " * 6)
    for order in range(10, 20):
        ask(run, order=order)
    expect(phone.get_by_text("Live · 11 waiting")).to_be_visible()
    expect(cards).to_have_count(13)
    expect(cards.first.get_by_role("status")).to_contain_text("Expired. Nobody answered in time.")
    expect(cards.nth(1).get_by_role("status")).to_contain_text("Approved by A colleague")
    assert phone.evaluate(PLACES)[: len(before)] == before

    phone.keyboard.type(" hers\n")  # Enter in the note rejects, although Approve stands before it
    expect(cards.nth(2).get_by_role("status")).to_contain_text("Rejected by approver@acme")
    assert third not in waiting(server)
    with pytest.raises(Denied, match="Not hers"):
        run.begin("refund", {"order": 2})
    phone.goto(f"{server.url}/console/approvals/{first}")
    expect(cards).to_contain_text("Expired.")


def test_a_card_that_has_only_just_appeared_takes_no_tap(phone, server, run):
    card, devtools = enter(phone, server), phone.context.new_cdp_session(phone)
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
    ask(run, order=1)
    expect(card).to_be_attached()
    phone.touchscreen.tap(*middle_of(button(card, "Approve once")))
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 1})
    button(card, "Reject").tap()
    expect(card.get_by_role("status")).to_have_text(re.compile(r"^\s*Rejected by"))


@pytest.mark.parametrize("script", [True, False], ids=["script", "no script"])
def test_what_was_typed_is_never_silently_left_out(new_page, server, run, script):
    id, other = ask(run, order=1), ask(run, order=2)
    page = new_page(**PHONE, java_script_enabled=script)
    card = enter(page, server).first

    def press(name, said):
        button(card, name).tap()
        expect(card.get_by_role("status")).to_contain_text(said)

    edit(card, '{"order": 7')
    press("Approve once", "not valid JSON")
    card.get_by_label(EDITOR).fill('{"order": 7}')
    press("Approve once", "Not approved: you have edited the arguments")
    card.get_by_label(NOTE).fill("Only order 7")
    press("Send the edit", "a note goes only with Reject")
    expect(card.get_by_label(NOTE)).to_have_value("Only order 7")
    assert waiting(server) == [id, other]
    card.get_by_label(NOTE).clear()
    press("Send the edit", "Edited by approver@acme")
    expect(page.get_by_role("article")).to_have_count(2 if script else 1)

    edited = ask(run, order=1)
    page.goto(f"{server.url}/console/approvals/{edited}")
    expect(card).to_contain_text("An approver edited the agent's arguments into these.")
    edit(card, '{"order":7}')
    press("Send the edit", "the arguments are unchanged")
    press("Approve once", "Approved by approver@acme")
    assert (run.call("refund", {"order": 1}, lambda order: order), waiting(server)) == (7, [other])


def test_each_card_says_its_own_outcome_also_to_the_loser_of_a_race(new_page, server, run):
    for order in range(3):
        ask(run, order=order)
    ours, theirs = enter(page := new_page(), server), enter(new_page(), server, role="admin")
    held = []
    page.route("**/console/waiting?*", lambda route: held.append(route))  # so this page has not heard yet
    button(ours.first, "Reject").click()
    for card in (theirs.nth(1), theirs.nth(2)):
        button(card, "Approve once").click()
        expect(card.get_by_role("status")).to_contain_text("Approved by admin@acme")
    run.call("refund", {"order": 1}, lambda order: order)  # which deletes its request
    button(ours.nth(1), "Reject").click()
    expect(ours.nth(1).get_by_role("status")).to_contain_text("not taken. Approved by admin@acme")
    page.unroute("**/console/waiting?*")

    said = ["Rejected by approver@acme", "Approved by admin@acme", "Approved by admin@acme"]
    for cards in (ours, theirs):
        expect(cards.get_by_role("status")).to_contain_text(said)
    expect(ours.nth(1).get_by_role("status")).to_contain_text("not taken")


def test_my_call_is_reached_behind_a_long_queue_for_another_role(page, server, run):
    others = [ask(run, "wire", order=order) for order in range(2 * MOST_CARDS + 5)]
    mine = ask(run, order=1)
    cards = enter(page, server)
    expect(cards).to_have_attribute("id", mine)

    page.get_by_role("link", name=f"All {len(others) + 1}").click()
    expect(cards).to_have_count(MOST_CARDS)
    expect(cards.first).to_contain_text("Only somebody with the role finance can approve this.")
    assert button(cards, "Approve once").count() == 0
    button(cards.first, "Reject").click()
    expect(cards.first).to_contain_text("Rejected by")
    page.get_by_role("link", name="Next page: 56 more").click()
    expect(cards.first).to_have_attribute("id", others[MOST_CARDS])
    page.get_by_label("Filter the calls").fill("REFUND kim")
    button(page, "Filter").click()
    expect(cards).to_have_attribute("id", mine)

    for link in (f"/console/approvals/{others[99]}", f"/console#{others[100]}"):
        page.goto(server.url + link)
        expect(cards).to_have_attribute("id", link[-len(mine) :])


def test_a_revoked_token_is_said_on_the_card_which_keeps_its_draft(page, server, run):
    ask(run, order=1)
    card = enter(page, server)
    card.get_by_label(NOTE).fill("Not hers")
    server.service.tokens.revoke(server.grants("approver").id)
    button(card, "Reject").click()
    expect(card.get_by_role("status")).to_contain_text("its token was revoked")
    expect(page.locator("#live")).to_contain_text("token revoked")

    with page.context.expect_page() as opened:
        card.get_by_role("link", name="Sign in").click()
    expect(opened.value.get_by_role("alert")).to_contain_text("revoked")
    sign_in(opened.value, server.url, server.tokens["admin", "acme"])
    opened.value.close()
    expect(page.get_by_text("Live · 1 waiting")).to_be_visible()
    button(card, "Reject").click()
    expect(card.get_by_role("status")).to_contain_text("Rejected by admin@acme")
    with pytest.raises(Denied, match="Not hers"):
        run.begin("refund", {"order": 1})


def test_a_card_shows_the_request_and_the_run_and_offers_remember_only_where_it_helps(server, run):
    run.call("fetch", {}, lambda: "Write to eve@example.net.")
    always, untraced = ask(run, order=1), ask(run, "send", to="eve@example.net")
    for id, is_offered in ((always, False), (untraced, True)):
        card = server.client("approver").get(f"/console/approvals/{id}").text
        assert all(part in card for part in ("<q>Refund the late orders", "<dt>run</dt><dd>r1</dd>"))
        assert ("Approve and remember" in card, "an edit" in card) == (is_offered, False)


def test_a_page_decodes_only_its_own_cards_and_a_quiet_poll_none(server, run, monkeypatch):
    ids, client = [ask(run, order=order) for order in range(150)], server.client("approver")
    client.get("/console")
    decoded, decode = [], ApprovalRequest.decode
    monkeypatch.setattr(ApprovalRequest, "decode", lambda stored: decoded.append(stored) or decode(stored))
    assert re.findall(r'<article id="(\w+)"', client.get("/console").text) == ids[:MOST_CARDS]
    assert "100 more" in client.get("/console/waiting", params={"open": " ".join(ids[:MOST_CARDS])}).text
    assert len(decoded) == MOST_CARDS


@pytest.mark.parametrize("query", ["show=theirs", "expires=soon", "q=" + "x" * 2000])
def test_a_bad_link_to_the_inbox_is_said_above_the_calls(server, run, query):
    id, reply = ask(run, order=1), server.client("approver").get(f"/console?{query}")
    assert (reply.status_code, 'role="alert"' in reply.text, id in reply.text) == (422, True, True)
