"""One decision for a whole folder."""

import os
from unittest.mock import Mock

import pytest

from cutline import decide
from cutline.errors import UsageError
from cutline.review import sidecars
from cutline.review.decisions import states

ALL = "caption, status, alt_text"


@pytest.fixture
def box(photos):
    names = ["box/edited.jpg", "box/in/open.jpg", "box/noted.jpg", "box/rejected.jpg", "box2/a.jpg"]
    photos.draw("box/noted.jpg"), photos.describe("box/noted.xmp", "From Ann.")
    photos.run(dict.fromkeys(names, "a wolf"))
    decide(photos / "box/edited.jpg", caption="Rex.")
    decide(photos / "box/rejected.jpg", reject=True)
    return photos / "box"


def test_only_what_nobody_has_decided_changes_and_one_undo_takes_it_back(photos, box, capsys):
    before = photos.shown(ALL)
    for asked, changed in [
        (
            {"approve": True},
            {
                "box/in/open.jpg": ("a wolf", "approved", "a wolf"),
                "box/noted.jpg": ("From Ann.", "approved", "a wolf"),
            },
        ),
        ({"reject": True}, {"box/in/open.jpg": (None, "rejected", None)}),
        (
            {"caption": "A dog.", "alt_text": "Dog."},
            {
                "box/in/open.jpg": ("A dog.", "edited", "Dog."),
                "box/noted.jpg": ("From Ann.", "unreviewed", "Dog."),
            },
        ),
    ]:
        decide(box, **asked)
        assert photos.shown(ALL) == before | changed
        decide(f"{box}/", undo=True)
    assert photos.shown(ALL) == before
    said = capsys.readouterr().err
    assert "2 of 4 photos changed: 2 captions approved, 1 alt texts approved on their own." in said
    assert f"left alone, as rejected before: 1, such as {box}/rejected.jpg" in said


def test_a_keyword_reaches_every_photo_and_a_wrong_name_none(photos, box, monkeypatch):
    monkeypatch.chdir(box)
    for wrong in ("", "../bo", os.fsdecode(b"/caf\xe9")):
        with pytest.raises(UsageError):
            decide(wrong, approve=True)
    decide(".", reject=True, add_keywords=["dogs"])
    assert [terms for (terms,) in photos.shown("keywords").values()] == [["dogs"]] * 4 + [None]


def test_alt_text_that_is_said_to_be_left_alone_is_not_approved(photos, box):
    decide(box / "noted.jpg", reject_alt_text=True)
    photos.rerun("a bear")
    decide(box, approve=True, alt_text="A dog.")
    assert photos.shown("status, alt_text")["box/noted.jpg"] == ("approved", None)


def test_many_folders_take_no_more_queries_than_one(photos, monkeypatch):
    photos.run({f"{box}/a.jpg": "a wolf" for box in "abcd"})
    monkeypatch.setattr(states, "rows_of", rows := Mock(wraps=states.rows_of))
    monkeypatch.setattr(sidecars, "query", query := Mock(wraps=sidecars.query))
    decide(photos / "a", approve=True)
    for_one = rows.call_count + query.call_count
    assert len(decide([photos / box for box in "bcd"], approve=True)) == 3
    assert rows.call_count + query.call_count == 2 * for_one
