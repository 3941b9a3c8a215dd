"""A reviewer in a hurry. The tests share one app, and each has a folder of its own."""

import shutil
from urllib.parse import urlencode

import pytest
from browsing import PHONE, check_access, heading, moves, says, tabs
from collection import Collection
from playwright.sync_api import expect

from cutline import decide
from cutline.formats.metadata.xmp import with_description
from cutline.review.app import pages
from cutline.review.app.server import serving
from cutline.storage.workspace import Workspace

pytestmark = pytest.mark.needs("chromium")

FOLDERS = "typing stray approve aside lost truth back bulk range twins gone restart stale"
LONG = "a-name-that-is-much-too-long-for-one-line-of-a-card-0001.jpg"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    made = Collection(Workspace(tmp_path_factory.mktemp("home")), tmp_path_factory.mktemp("photos"))
    made.draw("twins/told.jpg", xmp=with_description(b"", "Gran"))
    names = [f"{folder}/{letter}.jpg" for folder in FOLDERS.split() for letter in "abcde"]
    names += ["twins/told.jpg", f"box 7/{LONG}"]
    made.run(dict.fromkeys(names, "a dog"), keywords={name: ["sky"] for name in names[::5]})
    made.group("twins/a.jpg", "twins/b.jpg", "twins/told.jpg")
    return made


@pytest.fixture(scope="module")
def link(photos):
    with serving(author="Ann", workspace=photos.home.root) as printed:
        yield printed


@pytest.fixture
def tab(browser, photos, link):
    def open_tab(folder, view="", link=link, **filters):
        query = urlencode({"folder": photos / folder} | filters)
        return visit(f"{link.replace('/?', f'/{view}?')}&{query}")

    shutil.rmtree(photos.home.root / "drafts", ignore_errors=True)
    with tabs(browser, "Ann") as visit:
        yield open_tab


def decided(photos, folder):
    """The folder's photos that have a verdict."""
    rows = photos.shown("caption, status").items()
    return {n[-5:]: row for n, row in rows if n.startswith(folder) and row[1] != "unreviewed"}


def names(page):
    return page.locator(".file small:first-child")


def test_one_keyword_after_another_decides_nothing(photos, tab):
    page = tab("typing")
    page.keyboard.type("kmines\nrock walls\nrare")
    says(page, "Added “rock walls” to a.jpg.")
    page.keyboard.type(" ore\n")
    expect(page.locator(".keywords a")).to_have_text(["mines", "rare ore", "rock walls", "sky"])
    page = tab("typing", "grid")
    page.keyboard.type("skroads\narches\n")
    says(page, "Added “arches” to 5 photos.")
    expect(page.locator("#show-drafts")).to_be_hidden()
    assert photos.shown("keywords")["typing/e.jpg"] == (["arches", "roads"],)
    assert decided(photos, "typing") == {}


def test_words_typed_outside_any_field_decide_nothing(photos, tab):
    page = tab("stray")
    page.clock.install()
    page.clock.pause_at("2100-01-01")
    for words in ("rock walls\n", "a rare view", "war"):
        page.locator("#reject").focus()
        page.keyboard.type(words)
        page.clock.run_for(2000)
    with page.expect_navigation():
        page.keyboard.press("a")
        page.clock.run_for(2000)
    assert decided(photos, "stray") == {"a.jpg": ("a dog", "approved")}


def test_a_typed_keyword_goes_in_with_approve_and_comes_out_with_undo(photos, tab):
    page = tab("approve")
    page.keyboard.type("kmines")
    with page.expect_navigation():
        page.locator("#accept").click()
    says(page, "Approved a.jpg, with “mines”.")
    assert photos.shown("status, keywords")["approve/a.jpg"] == ("approved", ["mines", "sky"])
    moves(page, "u")
    says(page, "Undone: Approved a.jpg, with “mines”.")
    assert photos.shown("status, keywords")["approve/a.jpg"] == ("unreviewed", ["sky"])


def test_a_draft_outlasts_an_alternative_a_rejection_and_its_tab_until_discarded(photos, tab):
    page = tab("aside")
    page.keyboard.type("e, asleep")
    expect(page.locator("#accept")).to_have_text("Save Enter", use_inner_text=True)
    page.locator(".alternatives button").click()
    expect(page.locator("#caption")).to_have_value("Another view of aside/a.jpg.")
    page.get_by_role("button", name="Use this caption").click()
    page.keyboard.press("Escape")
    expect(page.locator("#accept")).to_have_text("Save A", use_inner_text=True)
    moves(page, "r")
    says(page, "Rejected a.jpg. Your draft for a.jpg is kept.")
    moves(page, "u")
    expect(page.locator("#caption")).to_have_value("a dog, asleep")
    other = tab("aside")
    other.keyboard.type("e at noon")
    page.keyboard.type("e at dusk")
    page.close(), other.close()
    page = tab("aside")
    expect(page.locator("#caption")).to_have_value("a dog, asleep at dusk")
    expect(page.locator("#others li p")).to_have_text(["a dog, asleep at noon"])
    page.keyboard.press("a")
    says(page, "This photo has a draft. Enter saves it.")
    page.locator("#revert").click()
    page.locator("#others").get_by_role("button", name="Discard").click()
    page.reload()
    expect(page.locator("#caption")).to_have_value("a dog")
    expect(page.locator("#show-drafts")).to_be_hidden()
    assert decided(photos, "aside") == {}


def test_a_draft_outlasts_a_restart_on_another_port_and_on_the_same(photos, tab):
    with serving(author="Ann", workspace=photos.home.root) as first:
        old = tab("restart", link=first)
        with old.expect_response("**/drafts"):
            old.locator("#caption").fill("Rex")
    expect(tab("restart").locator("#caption")).to_have_value("Rex")
    old.locator("#caption").fill("Rex, typed while the app was down")
    expect(old.locator("#stranded")).to_contain_text("only this browser has it")
    port = int(first.split(":")[2].partition("/")[0])
    with serving(port, author="Ann", workspace=photos.home.root) as second:
        old.once("dialog", lambda question: question.accept())
        assert old.reload().status == 403 and heading(old) == "Open the app's newest link"
        check_access(old)
        for page in (tab("restart", link=second), old):
            expect(page.locator("#caption")).to_have_value("Rex, typed while the app was down")


def test_a_save_whose_reply_is_lost_is_not_called_unsaved_nor_made_twice(photos, tab):
    def lose_reply(route):
        route.fetch()
        route.abort()

    page = tab("lost")
    page.route("**/decide", lose_reply)
    page.keyboard.type("e, asleep\n")
    expect(page.locator("#alert")).to_contain_text("No answer came, so this may or may not")
    page.unroute("**/decide")
    moves(page, "Enter")
    says(page, "Saved the caption of a.jpg.")
    moves(page, "ArrowLeft")
    expect(page.locator(".history span")).to_have_text(["Wrote “a dog, asleep”"])


def test_messages_say_what_changed_and_what_did_not(photos, tab):
    page = tab("truth", "grid", status="all")
    for term, message in [
        ("sky", "Removed “sky” from 1 photo. 4 photos did not have “sky”."),
        ("moon", "Nothing changed. 5 photos did not have “moon”."),
    ]:
        page.locator("#all").check()
        page.keyboard.type(f"k{term}")
        page.get_by_role("button", name="Remove").click()
        says(page, message)
        page.keyboard.press("Escape")
    decide(photos / "truth/b.jpg", reject=True, author="Bob", workspace=photos.home.root)
    page.keyboard.press("a")
    says(page, "Approved 4 photos. Left alone: b.jpg (Bob decided first).")
    expect(page.locator("#selected")).to_have_text("1 selected")
    page.keyboard.type("sa")
    expect(page.locator("#alert")).to_contain_text(
        "Nothing changed. 4 photos were already approved or edited. Left alone: truth/b.jpg ("
    )
    one, other = (tab("truth", status="approved") for _ in range(2))
    for page, message in ((one, "Undone."), (other, "That had already been undone.")):
        page.get_by_label("Undo: Approved").click()
        says(page, message)


def test_a_conflict_gives_the_text_back_and_stops_what_was_asked_after_it(photos, tab):
    page, grid = tab("stale"), tab("stale", "grid", status="all")
    decide(photos / "stale/a.jpg", caption="Fido", author="Bob", workspace=photos.home.root)
    held = []
    page.route("**/decide", lambda route: held.append(route))
    with page.expect_request("**/decide"):
        page.keyboard.type("kmines\nrock")
    page.locator("#reject").click()
    held[0].continue_()
    expect(page.locator("#keyword")).to_have_value("mines; rock")
    expect(page.locator("#caption")).to_have_value("Fido")
    grid.get_by_label("Select a.jpg").check()
    grid.keyboard.type("eRex\n")
    expect(grid.locator("#write [role=alert]")).to_contain_text("Not saved: Bob decided on a.jpg")
    grid.keyboard.type(", a rare pup")
    assert decided(photos, "stale") == {"a.jpg": ("Fido", "edited")} and len(held) == 1
    grid.keyboard.press("Enter")
    says(grid, "Saved the caption of a.jpg.")
    expect(grid.locator(".cards .caption").first).to_have_text("Rex, a rare pup")
    expect(grid.locator("#caption")).to_have_value("")


def test_left_returns_to_the_photo_just_decided(photos, tab):
    page, seen = tab("back"), []
    for name in ("b", "e"):
        decide(photos / f"back/{name}.jpg", approve=True, workspace=photos.home.root)
    for key in ("a", "ArrowLeft", "ArrowRight", "ArrowRight", "r", "a", "ArrowLeft", "ArrowLeft"):
        moves(page, key)
        seen.append(heading(page)[0])
    assert "".join(seen) == "cacdc5cd"


def test_next_skips_no_photo_after_a_bulk_decision(tab, monkeypatch):
    monkeypatch.setattr(pages, "PAGE", 2)
    page = tab("bulk", "grid")
    page.keyboard.type("sa")
    says(page, "Approved 2 photos.")
    assert heading(page) == "Nothing is left on this page"
    moves(page, "n")
    page.get_by_label("Select c.jpg").check()
    page.keyboard.press("r")
    says(page, "Rejected c.jpg.")
    page.reload()
    expect(names(page)).to_have_text(["d.jpg"])
    moves(page, "n")
    expect(names(page)).to_have_text(["e.jpg"])
    moves(page, "u")
    expect(names(page)).to_have_text(["c.jpg", "d.jpg"])


def test_shift_selects_from_the_last_photo_clicked_even_after_a_reload(tab):
    page = tab("range", "grid")
    page.get_by_label("Select c.jpg").click(modifiers=["Shift"])
    expect(page.locator("#selected")).to_have_text("1 selected")
    page.reload()
    page.locator(".cards label").nth(4).click(modifiers=["Shift"])
    expect(page.locator(".cards li:has(:checked) small:first-child")).to_have_text(
        ["c.jpg", "d.jpg", "e.jpg"]
    )


def test_the_grid_marks_duplicates_and_decides_on_them(photos, tab):
    page = tab("twins", "grid")
    expect(page.locator(".copies")).to_have_text(["2 duplicates"] * 3)
    page.get_by_label("Select a.jpg").check()
    page.keyboard.type("da")
    expect(page.locator("#alert")).to_contain_text(
        "Approved 2 photos. Left alone: twins/told.jpg ("
    )
    assert [*decided(photos, "twins")] == ["a.jpg", "b.jpg"]


def test_zoom_says_that_a_file_is_offline(photos, tab):
    (photos / "gone/a.jpg").unlink()
    page = tab("gone")
    page.keyboard.press("z")
    expect(page.locator("#zoom .missing")).to_be_visible()
    said = page.locator("#large").evaluate("part => getComputedStyle(part, '::after').content")
    assert "offline" in said


def test_names_are_whole_and_a_phone_keeps_the_filters_and_undo_in_reach(tab):
    page = tab("box 7", "grid", words="dog")
    expect(page.locator(".file small")).to_have_text([LONG, "in box 7"])
    assert names(page).evaluate("name => name.scrollWidth <= name.clientWidth")
    page.set_viewport_size(PHONE)
    expect(page.locator(".active li")).to_have_text(
        ["To review · 1", "Folder: box 7 \u00d7", "Words: dog \u00d7"]
    )
    expect(page.locator(".active")).to_be_in_viewport()
    page = tab("range")
    page.set_viewport_size(PHONE)
    term, cross = (page.locator(f".keywords {tag}").bounding_box() for tag in ("a", "button"))
    assert min(cross["width"], cross["height"]) >= 44
    assert cross["x"] - (term["x"] + term["width"]) >= 8
    page.locator(".unchecked").scroll_into_view_if_needed()
    assert page.evaluate("scrollY") > 100
    expect(page.locator("#undo")).to_be_in_viewport()
