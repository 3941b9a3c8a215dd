"""Alt text in the app, and in the counts of progress."""

import lxml.html
import pytest
from browsing import PHONE, check_access, heading, moves, says, tabs
from playwright.sync_api import expect
from reviewing import cards, page_of, send, team, visit

import cutline
from cutline.formats.metadata.xmp import with_description
from cutline.review.app.server import serving

BOTH = "caption, status, alt_text, alt_status"


def with_notes(photos, captions, *noted):
    for name in noted:
        photos.draw(name, xmp=with_description(b"", "From the files of Gran"))
    photos.run(captions)


def test_a_described_photo_waits_for_its_alt_text_and_its_caption_is_left_alone(photos):
    captions = {"a.jpg": "a dog", "b.jpg": "a cat", "c.jpg": "a cow", "bare.jpg": None}
    with_notes(photos, captions, "b.jpg", "c.jpg", "bare.jpg")
    with visit() as client:
        assert [*cards(client)] == ["a.jpg", "bare.jpg", "b.jpg", "c.jpg"]
        waiting = cards(client, status="alt")
        assert [*waiting] == [*cards(client, status="people")] == ["bare.jpg", "b.jpg", "c.jpg"]
        marks = "//li/@data-for-alt-text"
        assert page_of(client, "/grid").xpath(marks) == ["", "yes", "yes", "yes"]
        assert page_of(client, "/grid", status="people").xpath(marks) == [""] * 3
        send(client, waiting["c.jpg"], "reject", for_alt_text=waiting["c.jpg"]).raise_for_status()
        every = {id: v for one in cards(client, status="all").values() for id, v in one.items()}
        noted = [id for one in waiting.values() for id in one]
        assert send(client, every, "approve", for_alt_text=noted).json()["skipped"] == {
            "bare.jpg": "it has no alt text",
            "c.jpg": "its alt text was rejected",
        }
        assert [*cards(client)] == ["bare.jpg"]
        refused = send(client, waiting["bare.jpg"], "approve", alt_text=" ", for_alt_text=noted)
        assert refused.json()["error"].startswith("The alt text is empty")
    note = ("From the files of Gran", "unreviewed")
    assert photos.shown(BOTH) == {
        "a.jpg": ("a dog", "approved", "a dog", "approved"),
        "b.jpg": (*note, "a cat", "approved"),
        "bare.jpg": (*note, None, "unreviewed"),
        "c.jpg": (*note, None, "rejected"),
    }


def test_progress_is_counted_by_folder_and_person_as_the_app_counts_it(cli, photos, tmp_path):
    names = ["x/a.jpg", "x/b.jpg", "x/c.jpg", "y/d.jpg", "y/e.jpg"]
    with_notes(photos, dict.fromkeys(names, "a dog"), "y/d.jpg", "y/e.jpg")
    with team("Ann", "<b>Bob") as (ann, bob):
        a, b, c, d, _ = cards(ann, status="all").values()
        send(ann, a, "approve")
        send(ann, b, "edit", "Rex")
        send(bob, cards(bob, status="all")["b.jpg"], "approve", alt_text="A pup", for_alt_text=b)
        bob.post("/undo", json={"entries": send(bob, c, "reject").json()["entries"]})
        send(bob, d, "approve", for_alt_text=d)
        assert page_of(ann).get_element_by_id("progress").text == "3 of 5 reviewed"
    wanted = {
        "All photos": [5, 2, 1, 1, 0, 2, 3, 2],
        "<b>Bob": [2, 0, 0, 0, 0, 0, 2, 0],
        "Ann": [2, 0, 1, 1, 0, 0, 1, 0],
        "x": [3, 1, 1, 1, 0, 0, 2, 1],
        "y": [2, 1, 0, 0, 0, 2, 1, 1],
    }
    rows = cli("status", "--progress", "--format", "json").json()
    assert {row["name"] or "All photos": [*row.values()][2:] for row in rows} == wanted
    assert "person Ann 2 0 1 1 0 0 1 0" in " ".join(cli("status").out.split())
    report = lxml.html.parse(cutline.write_report(tmp_path / "report.html", photos=0))
    rows = report.xpath("//section[@id='progress']//tbody/tr")
    assert {row[0].text_content(): [int(cell.text) for cell in row[1:]] for row in rows} == wanted


@pytest.mark.needs("chromium")
def test_alt_text_is_reviewed_by_keyboard_apart_from_the_caption(browser, photos):
    with_notes(photos, {"a.jpg": "a dog", "b.jpg": "a cat"}, "b.jpg")
    with serving() as link, tabs(browser) as tab:
        page = tab(link)
        page.keyboard.type("e, asleep")
        expect(page.locator("#alt-text")).to_have_value("a dog, asleep")
        page.keyboard.press("Escape")
        page.keyboard.type("t on a rug")
        page.keyboard.press("Escape")
        page.keyboard.press("v")
        says(page, "Saved the alt text of a.jpg.")
        page.keyboard.type("e, 1952")
        moves(page, "Enter")
        assert heading(page) == "b.jpg"
        page.keyboard.press("t")
        page.keyboard.insert_text("!" * 246)
        page.set_viewport_size(PHONE)
        page.reload()
        expect(page.locator("#length")).to_have_text("251 of 250")
        check_access(page)
        page.keyboard.press("a")
        says(page, "This photo has a draft. Enter saves it.")
        moves(page, "Enter")
        says(page, "Saved the alt text of b.jpg.")
        expect(page.locator("#show-drafts")).to_be_hidden()
    assert photos.shown(BOTH) == {
        "a.jpg": ("a dog, asleep, 1952", "edited", "a dog, asleep on a rug", "edited"),
        "b.jpg": ("From the files of Gran", "unreviewed", "a cat" + "!" * 246, "edited"),
    }
