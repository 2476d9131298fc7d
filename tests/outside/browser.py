"""Headless Chromium, for the tests of the gateway's pages. A test file takes both fixtures by assigning them."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from api import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}
MARKUP = "</textarea><img src=x onerror=alert(1)>\x1b[2J\u202e"


# Playwright runs an event loop, which must end before another file's tests start their own.
@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium")
    assert program, "these tests need `chromium` on the path"
    with sync_playwright() as playwright:
        # No name resolves, so not even the browser's own services leave loopback.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[offline])


@pytest.fixture
def visit(chromium, new_lab):
    """Opens a gateway's page. Every test also fails on a console error, a dialog or a request to another origin."""
    # It asks for `new_lab` so that a test's gateways outlive its pages.
    complaints, contexts = [], []

    def open_page(gateway, path="", by_link=False, failures=None):
        """`failures` is a pattern for the loads that are meant to fail."""
        password = {"username": "", "password": gateway.bearer.removeprefix("Bearer ")}
        contexts.append(chromium.new_context(viewport=DESKTOP, http_credentials=None if by_link else password))
        page, home = contexts[-1].new_page(), gateway.page if by_link else gateway.url + "/"

        def on_console(message):
            if message.type == "error" and not (failures and re.match(f"Failed to load.*({failures})", message.text)):
                complaints.append(message.text)

        page.set_default_timeout(PATIENCE * 1000)
        page.on("request", lambda request: request.url.startswith(home) or complaints.append(request.url))
        page.on("console", on_console)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.goto(home + path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


def column(page, number):
    return page.locator(f"#members tr:not(.fault) td:nth-child({number})")


def assert_inert(page, place):
    expect(place).to_contain_text("</textarea><img src=x onerror=alert(1)>")
    assert not {"\x1b", "\u202e"} & set(place.text_content())
    assert page.locator("img").count() == 0


def assert_fits(page):
    """Neither the page nor a table in it scrolls sideways."""
    overflowing = "all => all.filter(it => it.scrollWidth > it.clientWidth).map(it => it.innerText.slice(0, 80))"
    assert page.locator("html, .wide").evaluate_all(overflowing) == [], page.url
