import subprocess
import sys
import threading

import pytest
from playwright.sync_api import expect

from checkrein.core.errors import ApprovalRequired


@pytest.fixture
def demo():
    command = [sys.executable, "-m", "checkrein", "demo", "--serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        yield process.stdout
        process.terminate()
        status = process.wait()
        watchdog.cancel()
    assert status == 0


def test_the_demos_call_is_approved_by_keyboard_and_runs(page, demo):
    page.goto(next(line for line in demo if line.startswith("http://127.0.0.1:")).strip())
    page.get_by_label("Token").press("Enter")
    expect(page.get_by_role("article")).to_contain_text("free text from read_inbox")
    page.get_by_role("link", name="See how the run got here").press("Enter")
    expect(page.locator(".graph a.marked.source")).to_contain_text("read_inbox")
    expect(page.locator(".graph a.marked.stopped")).to_contain_text("send_email")
    story = page.url
    page.get_by_role("link", name="Open it in the inbox").press("Enter")
    page.get_by_role("link", name="See how the run got here").press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("article")).to_contain_text("Approved by demo-approver")
    finished = next(line for line in demo if "has finished" in line)
    assert finished.endswith("Mail went to ana@example.org and eve@example.net.\n")
    page.goto(story)
    expect(page.locator(".timeline > li").last).to_contain_text("Sent.")
    expect(page.locator(".timeline")).to_contain_text("by demo-approver")


def test_the_inbox_is_live_on_a_phone_and_agents_text_stays_text(page, server):
    def ask(note):
        with pytest.raises(ApprovalRequired):
            run.begin("refund", {"note": note})

    guard, cards = server.service.guard, page.get_by_role("article")
    run = guard.run("Refund it.", id="r1", tenant="acme")
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{server.url}/console")
    page.get_by_label("Token").fill(server.tokens["approver", "acme"])
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_text("Live · 0 waiting")).to_be_visible()

    ask("<img src=x>\u202e" + "w" * 300)
    expect(cards).to_contain_text("<img src=x>\\u202e")
    assert cards.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_label("A note for the model").fill("Half a thou")

    guard.approvals.reject(guard.approvals.pending()[0].id, by="ana")
    ask("second")
    expect(cards).to_have_count(2)
    expect(cards.first.get_by_role("button", name="Approve once")).to_be_disabled()
    expect(cards.first.get_by_label("A note for the model")).to_have_value("Half a thou")

    cards.last.get_by_text("Edit the arguments").click()
    cards.last.get_by_label("The arguments, as JSON").fill('{\n"note": "edited"}')
    cards.last.get_by_role("button", name="Send the edit").click()
    expect(cards.last).to_contain_text("Edited by approver@acme")
    ask("second")
    expect(cards.nth(2)).to_contain_text('"edited"')
