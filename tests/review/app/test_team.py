"""Several people, through one server."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from browsing import PHONE, check_access, heading, moves, says, tabs
from playwright.sync_api import expect
from reviewing import cards, dealt, join, page_of, send, team

import cutline
from cutline.review.app import pages, session
from cutline.review.app import team as team_module
from cutline.review.app.server import serving

DRAFT = {"name": "a.jpg", "field": "caption", "text": "Rex", "at": 1}


def name_shown(client, **filters):
    return page_of(client, **filters).findtext(".//h1")


def pair(photos, *objects):
    """Make each of these a catalogue's row of several files."""
    table = photos.folder.with_name("catalogue.csv")
    table.write_text("\n".join(["filename,title", *(f"{files},A card" for files in objects)]))
    cutline.import_catalogue(table)


def test_one_person_is_not_asked_and_a_second_browser_is(sql, photos):
    photos.run({"a.jpg": "a dog", "b.jpg": "a cat"})
    with serving(author="Ann") as link, join(link) as own, join(link) as other:
        assert name_shown(own) == "a.jpg"
        assert name_shown(other) == "Who is reviewing?"
        assert send(other, dealt(own), "approve").status_code == 400
        for name in (" \t", "n" * 81):
            assert "Give a name of 1 to 80" in other.post("/", data={"name": name}).text
        moved = other.post("/grid?words=cat", data={"name": " Zoë;  <b>"})
        assert moved.url.raw_path == b"/grid?words=cat"
        send(other, dealt(other), "approve").raise_for_status()
        own.get(link)
        photo = dealt(own)
        # Under another name, she keeps her photo. A page drawn before writes as what it shows.
        own.post("/", data={"name": "ZOË; <B>"})
        assert page_of(own).body.get("data-person") == "Zoë; <b>" and dealt(own) == photo
        send(own, photo, "reject", headers={"Reviewer": "Ann"}).raise_for_status()
    authors = [row["author"] for row in sql("FROM decisions ORDER BY path")]
    assert authors == ["Ann", "Zoë; <b>"]


def test_three_people_at_once_never_meet_and_each_card_goes_to_one(sql, photos):
    names = [f"{number}{side}.jpg" for side in ("-back", "") for number in range(6)]
    photos.run(dict.fromkeys(names, "a dog"))
    pair(photos, *(f"{number}.jpg; {number}-back.jpg" for number in range(6)))

    def work(client):
        photo = dealt(client)
        while photo:
            send(client, photo, "approve").raise_for_status()
            photo = dealt(client, after=next(iter(photo)))

    with team("Ann", "Bob", "Cy") as people, ThreadPoolExecutor() as pool:
        assert [name_shown(one) for one in people] == ["0.jpg", "1.jpg", "2.jpg"]
        assert page_of(people[0]).xpath("//nav[@class='sides']//span")[0].text == "Side 2 "
        assert [*cards(people[0], status="all", sides=[*dealt(people[1])])] == [
            *("1.jpg", "1-back.jpg")
        ]
        list(pool.map(work, people))
    done = sql(
        "SELECT count(*) AS sides, count(DISTINCT author) AS people "
        "FROM decisions JOIN photos USING (item) GROUP BY object"
    )
    assert done == [{"sides": 2, "people": 1}] * 6


def test_the_grid_deals_too_and_idle_photos_come_back(photos, monkeypatch):
    monkeypatch.setattr(pages, "PAGE", 2)
    photos.run(dict.fromkeys(["a.jpg", "b.jpg", "c.jpg", "d.jpg"], "a dog"))
    with team("Ann", "Bob", "Cy") as (ann, bob, cy):
        assert not dealt(bob, words="none") and not dealt(cy, words="none")
        first = cards(ann)
        assert ([*first], [*cards(bob)]) == (["a.jpg", "b.jpg"], ["c.jpg", "d.jpg"])
        [a] = first["a.jpg"]
        assert "Ann has 2 photos open. Bob has 2" in page_of(cy).text_content()
        assert "With Ann" in page_of(cy, "/grid", status="all").text_content()
        assert "Ann has this photo open" in page_of(cy, at=a).text_content()
        assert name_shown(cy) == "Others have the rest"
        with monkeypatch.context() as later:
            later.setattr(team_module, "HOLD_MINUTES", 0)
            assert name_shown(cy) == "a.jpg"
        assert ann.post("/hold", json=[a]).json() == ["Cy"]


def test_a_clash_names_who_was_first_and_undo_drafts_and_going_back_are_ones_own(photos):
    photos.run(dict.fromkeys(["a.jpg", "b.jpg", "c.jpg", "d.jpg"], "a dog"))
    with team("Ann", "Bob") as (ann, bob):
        a, b, c, d = cards(ann, status="all").values()
        [first] = a
        hers = send(ann, a, "edit", "Rex").json()["entries"]
        clash = send(bob, a, "approve")
        assert (clash.status_code, clash.json()["first"]) == (409, {first: "Ann"})
        assert send(ann, a, "approve").json()["first"] == {}
        assert send(bob, a | b, "approve").json()["first"] == {first: "Ann"}
        assert "Ann decided that" in bob.post("/undo", json={"entries": hers}).json()["error"]
        undo = "//ol[@class='history']//button/@value"
        assert [page_of(one, at=first).xpath(undo) for one in (bob, ann)] == [[], hers]
        send(ann, c, "reject").raise_for_status()
        assert name_shown(bob, before=[*d]) == "b.jpg" and name_shown(ann, before=[*c]) == "a.jpg"
        ann.post("/drafts", json={"1": DRAFT | {"photo": first}}).raise_for_status()
        kept = [page_of(one).get_element_by_id("drafts").get("data-kept") for one in (ann, bob)]
        assert "Rex" in kept[0] and kept[1] == "{}"
        assert ann.post("/undo", json={"entries": hers}).json()["photos"] == 1


@pytest.mark.needs("chromium")
def test_two_browsers_share_a_queue_by_keyboard(browser, photos):
    photos.run(dict.fromkeys(["a.jpg", "a-back.jpg", "b.jpg"], "a dog"))
    pair(photos, "a.jpg; a-back.jpg")
    with serving(author="Ann") as link, tabs(browser) as hers, tabs(browser) as his:
        ann, bob = hers(link), his(link)
        bob.set_viewport_size(PHONE)
        check_access(bob)
        bob.keyboard.type("Bob")
        moves(bob, "Enter")
        assert (heading(ann), heading(bob)) == ("a.jpg", "b.jpg")
        moves(ann, "b")
        bob.goto(ann.url)
        says(bob, "Ann has this photo or its other side open.")
        check_access(bob)
        moves(ann, "a")
        bob.keyboard.press("r")
        says(bob, "Not saved: Ann decided on a-back.jpg first. Look again, then decide.")
        ann.locator("#person").press("Enter")
        ann.keyboard.type("Cy")
        moves(ann, "Enter")
        expect(ann.locator("#person")).to_have_text("Cy")
        expect(ann.locator("#undo")).to_be_disabled()


def test_a_running_app_drops_a_forgotten_photo_and_writes_none_of_its_text_back(
    photos, workspace, monkeypatch
):
    monkeypatch.setattr(session, "_LOOK_SECONDS", 600)  # It must not wait for its next look.
    photos.run({"a.jpg": "a dog", "b.jpg": "a cat"})
    picture = f"/picture/{photos.sha256('a.jpg')}"
    with team("Ann") as [ann]:
        a, b = cards(ann).values()
        draft = DRAFT | {"photo": min(a)}
        assert ann.post("/drafts", json={"1": draft}).json() == {"dropped": []}
        assert ann.get(picture).is_success
        cutline.forget(photos / "a.jpg")
        late = {"2": draft, "3": draft | {"photo": min(b), "text": "Tom"}}
        assert ann.post("/drafts", json=late).json() == {"dropped": ["2"]}
        assert send(ann, a, "edit", "Rex").status_code == 409
        assert ann.get(picture).status_code == 404 and [*cards(ann, status="all")] == ["b.jpg"]
        assert name_shown(ann, at=min(a)) == "This photo has moved or gone"
    assert [path.name for path in workspace.root.glob("drafts/*/*")] == ["3.json"]
    assert not cutline.sql("FROM decisions")
