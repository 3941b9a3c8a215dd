import time

import lxml.html
from reviewing import cards, send, visit

from cutline import decide, replace
from cutline.review.app import session


def page_of(client, photo):
    return lxml.html.fromstring(client.get("/", params={"at": next(iter(photo))}).text)


def test_a_caption_that_came_after_a_rejection_is_offered_as_new(photos):
    photos.run({"a.jpg": "a dog", "b.jpg": "a cat", "c.jpg": "a cow"})
    decide([photos / "a.jpg", photos / "b.jpg"], reject=True)
    decide(photos / "c.jpg", approve=True)
    photos.run({"a.jpg": "a wolf", "b.jpg": "a cat", "c.jpg": "a bull"}, "consensus")
    with visit() as client:
        [(name, photo)] = cards(client).items()
        page, everything = page_of(client, photo), cards(client, status="all")
        caption = page.get_element_by_id("caption")
        assert (name, caption.text, caption.get("class")) == ("a.jpg", "a wolf", "unreviewed")
        assert "“a dog” was rejected" in page.get_element_by_id("doubt").text_content()
        why = page_of(client, everything["c.jpg"]).get_element_by_id("past").text_content()
        assert "a bull" not in why and "approved in review" in why
        reply = send(client, photo | everything["b.jpg"], "approve").json()
        assert (reply["photos"], reply["skipped"]) == (1, {"b.jpg": "it was rejected"})
    assert [text for (text,) in photos.shown("caption").values()] == ["a wolf", None, "a cow"]


def test_the_words_of_a_replaced_picture_are_offered_and_not_applied(photos):
    photos.run({"a.jpg": "a dog"})
    decide(photos / "a.jpg", caption="Rex")
    photos.draw("a.jpg", seed="another")
    photos.rerun()
    with visit() as client:
        page = page_of(client, cards(client)["a.jpg"])
    assert page.get_element_by_id("caption").text == "a wolf"
    assert "Rex Earlier picture" in page.get_element_by_id("alternatives").text_content()


def test_an_entry_that_a_later_decision_rests_on_is_not_undone(photos):
    photos.run({"a.jpg": "a dog"})
    [first], [term] = (
        decide(photos / "a.jpg", caption="Rex"),
        decide(photos / "a.jpg", add_keywords="x"),
    )
    [last] = decide(photos / "a.jpg", caption="Tom")
    with visit() as client:
        page = page_of(client, cards(client, status="all")["a.jpg"])
        assert page.xpath("//ol[@class='history']//button/@value") == [last.entry]
        replies = [
            client.post("/undo", json={"entries": [one.entry]}) for one in (term, last, first)
        ]
        assert [reply.status_code for reply in replies] == [409, 200, 200]
    assert photos.shown("caption, keywords") == {"a.jpg": ("a dog", ["x"])}


def test_a_rule_reaches_a_running_app_and_the_alternatives(photos, monkeypatch):
    monkeypatch.setattr(session, "_LOOK_SECONDS", 0.1)
    photos.run({"a.jpg": "a view of a dog"})
    with visit() as client:
        before = cards(client)["a.jpg"]
        replace("view", "image")
        for _ in range(1200):
            if (photo := cards(client)["a.jpg"]) != before:
                break
            time.sleep(0.1)
        page = page_of(client, photo)
        assert send(client, before, "approve").status_code == 409
    assert [one.text for one in page.xpath("//textarea")] == ["an image of a dog"] * 2
    assert page.xpath("//ol[@class='alternatives']//@value") == ["Another image of a.jpg."]
    assert "“a view of a dog”, and a rule of" in page.get_element_by_id("past").text_content()
