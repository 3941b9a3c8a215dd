"""The app in Chromium. No page may fail, break its own policy, or fetch from elsewhere."""

import errno
import shutil
from contextlib import ExitStack

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from cutline import decide
from cutline.formats.xmp import with_description
from cutline.people import log
from cutline.review.server import serving

pytestmark = pytest.mark.needs("chromium")

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
MARKUP = """"><img src=x onerror="document.title=1">{{ 7*7 }}"""
PHONE = {"width": 375, "height": 667}
FOCUS_BEFORE_THE_FIRST_FRAME = """
    new MutationObserver(() => document.activeElement?.matches("body") && window.main?.focus())
        .observe(document, { childList: true, subtree: true });
"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def tab(browser, photos):
    """Open the printed link in a new tab. The first call starts the app."""
    links, troubles = [], []

    def open_tab():
        links[:] = links or [stack.enter_context(serving(author="Ann"))]
        origin, page = links[0].partition("?")[0], context.new_page()
        page.on("pageerror", troubles.append)
        page.on("console", lambda m: "Failed to load" in m.text or troubles.append(m.text))
        page.on("request", lambda r: r.url.startswith(origin) or troubles.append(r.url))
        page.goto(links[0])
        return page

    with ExitStack() as stack, browser.new_context() as context:
        context.set_default_timeout(60_000)
        yield open_tab
    assert troubles == []


def moves(page, key):
    """Press a key that leads to another page, and wait for that."""
    with page.expect_navigation():
        page.keyboard.press(key)


def heading(page):
    return page.locator("h1").inner_text()


def check_access(page):
    found = Axe().run(page).response["violations"]
    assert [(one["id"], [node["html"] for node in one["nodes"]]) for one in found] == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_queue_is_reviewed_by_keyboard_alone(photos, tab):
    captions = {"z.tif": "a dog", "b.jpg": "a cat", "c.jpg": "a cow", "d.jpg": "a hen"}
    photos.run(captions | {"twin.jpg": "a bird"}, keywords={"d.jpg": ["sky"]})
    photos.group("d.jpg", "twin.jpg")
    page = tab()
    assert heading(page) == "z.tif" and "token" not in page.url
    expect(page.locator(".why")).to_contain_text("Its confidence is low")
    page.keyboard.press("z")
    expect(page.locator("#zoom img")).to_have_js_property("naturalWidth", 64)
    page.keyboard.press("Escape")
    moves(page, "a")
    page.keyboard.type("e, asleep")
    moves(page, "Enter")
    moves(page, "r")
    moves(page, "u")
    assert heading(page) == "c.jpg"
    expect(page.locator(".history")).to_contain_text("undone")
    page.keyboard.press("1")
    moves(page, "Enter")
    page.keyboard.type("dkhens; Yard")
    moves(page, "Enter")
    page.get_by_label("Remove the keyword sky").focus()
    moves(page, "Enter")
    moves(page, "a")
    assert heading(page) == "Nothing is left to review"
    expect(page.locator("#progress")).to_have_text("5 of 5 reviewed")
    assert photos.shown("caption, status, keywords") == {
        "b.jpg": ("a cat, asleep", "edited", []),
        "c.jpg": ("Another view of c.jpg.", "edited", []),
        "d.jpg": ("a hen", "approved", ["Yard", "hens"]),
        "twin.jpg": ("a hen", "edited", ["Yard", "hens"]),
        "z.tif": ("a dog", "approved", []),
    }


def test_a_dialog_takes_the_focus_when_it_opens_and_not_while_the_page_loads(photos, tab):
    photos.run({"a.jpg": "a dog"})
    page = tab()
    page.add_init_script(FOCUS_BEFORE_THE_FIRST_FRAME)
    for key, dialog in (("z", "#zoom"), ("?", "#help")):
        page.reload()
        page.keyboard.press(key)
        expect(page.locator(dialog).get_by_role("button", name="Close", exact=True)).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator(dialog)).to_be_hidden()


def test_the_grid_filters_decides_for_a_selection_and_keeps_its_place(photos, tab):
    photos.run({f"{name}.jpg": f"a {name}" for name in ("old mine", "mine", "mines", "mill")})
    page = tab()
    moves(page, "g")
    page.keyboard.type("/mine")
    moves(page, "Enter")
    for key in ("ArrowRight", "ArrowRight", "Space", "ArrowRight", "Space"):
        page.keyboard.press(key)
    page.reload()
    moves(page, "Enter")
    assert heading(page) == "mines.jpg"
    page.go_back()
    expect(page.locator("#selected")).to_have_text("2 selected")
    page.keyboard.type("eA headframe")
    moves(page, "Enter")
    expect(page.locator(".cards a")).to_have_text(["a old mine"])
    assert [text for (text,) in photos.shown("caption").values()] == [
        *("a mill", "A headframe", "A headframe", "a old mine")
    ]


def test_typed_text_outlasts_a_failed_save_a_reload_and_another_tab(photos, tab, monkeypatch):
    def broken(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    photos.run({"a.jpg": "a dog", "b.jpg": "a cat"})
    page, other = tab(), tab()
    page.locator("#caption").fill("Rex")
    with monkeypatch.context() as patch:
        patch.setattr(log, "record", broken)
        page.keyboard.press("Enter")
        expect(page.locator("#alert")).to_contain_text("Not saved. The workspace cannot be written")
    page.reload()
    expect(page.locator("#caption")).to_have_value("Rex")
    other.locator("#caption").fill("Fido")
    moves(other, "Enter")
    page.locator("#caption").focus()
    moves(page, "Enter")
    expect(page.locator("#alert")).to_contain_text("changed elsewhere, and now reads “Fido”")
    assert photos.shown("caption")["a.jpg"] == ("Fido",)
    page.keyboard.press("e")
    moves(page, "Enter")
    assert photos.shown("caption")["a.jpg"] == ("Rex",)
    page.go_back()
    expect(page.locator(".history span")).to_have_text(["Wrote “Rex”", "Wrote “Fido”"])


def test_text_stays_text_and_axe_passes_at_desktop_and_phone_width(photos, tab):
    name = f"{MARKUP}/{MARKUP}{'n' * 80}.jpg"
    photos.draw("told.jpg", xmp=with_description(b"", "Gran"))
    captions = {name: MARKUP, "twin.jpg": "a cat", "told.jpg": "a cow"}
    photos.run(captions, keywords={name: [MARKUP]})
    photos.group(name, "twin.jpg")
    decide(photos / name, add_keywords=[f"<b>{MARKUP}"], author=MARKUP)
    page = tab()
    assert heading(page).startswith(MARKUP) and page.locator("#caption").input_value() == MARKUP
    assert page.locator("img[src=x], .panel b").count() == 0
    check_access(page)
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    page.get_by_role("button", name="Filter").click()
    check_access(page)
    expect(page.locator("#accept")).to_be_in_viewport()
    page.get_by_role("link", name="All 3").click()
    page.get_by_role("link", name="Grid").click()
    expect(page.locator(".cards a")).to_have_text([MARKUP, "a cat", "Gran"])
    page.locator("#all").check()
    check_access(page)
