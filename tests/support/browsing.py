"""Drives the review app in Chromium."""

import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from cutline.review.app.team import NAME_COOKIE

PHONE = {"width": 375, "height": 667}
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@contextmanager
def chromium():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@contextmanager
def tabs(browser, name=None):
    """Yield a function that opens a link in a new tab. No tab may fail or fetch from elsewhere.

    With a `name`, the browser remembers that from an earlier day.
    """
    troubles = []

    def visit(link):
        origin, page = "/".join(link.split("/")[:3]), context.new_page()
        page.on("pageerror", troubles.append)
        page.on("console", lambda m: "Failed to load" in m.text or troubles.append(m.text))
        page.on("request", lambda r: r.url.startswith(origin) or troubles.append(r.url))
        page.goto(link)
        return page

    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        if name:
            context.add_cookies([{"name": NAME_COOKIE, "value": name, "url": "http://127.0.0.1"}])
        yield visit
    assert troubles == []


def moves(page, key):
    """Press a key that leads to another page, and wait for that."""
    with page.expect_navigation():
        page.keyboard.press(key)


def heading(page):
    return page.locator("h1").inner_text()


def says(page, message):
    """Wait for exactly this message, wherever the page puts it."""
    expect(page.get_by_text(message, exact=True)).to_be_visible()


def check_access(page):
    found = Axe().run(page).response["violations"]
    assert [(one["id"], [node["html"] for node in one["nodes"]]) for one in found] == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
