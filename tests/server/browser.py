"""The real browser, for the console's tests. `conftest.py` offers these fixtures to every test here."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 412, "height": 915}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium():
    """For one module only: while Playwright runs, its event loop keeps async tests from starting theirs."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def new_page(chromium):
    """`new_page(**options)` has cookies of its own.

    A script's error fails the test, and so does anything that the content security policy blocks.
    """
    pages, faults = [], []

    def note(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def start(**options):
        pages.append(page := chromium.new_context(**DESKTOP | options).new_page())
        page.on("pageerror", faults.append)
        page.on("console", note)
        return page

    yield start
    for page in pages:
        page.context.close()
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def phone(new_page):
    return new_page(**PHONE)


def sign_in(page, url, token, path="/console"):
    """Signs in through the form, and opens `path`."""
    page.goto(f"{url}/console/sign-in")
    page.get_by_label("Token").fill(token)
    page.get_by_label("Token").press("Enter")
    page.wait_for_url(f"{url}/console")
    if path != "/console":
        page.goto(url + path)
