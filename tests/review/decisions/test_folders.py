"""One decision for a whole folder."""

import pytest

from cutline import decide
from cutline.errors import UsageError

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
    for wrong in ("", "../bo"):
        with pytest.raises(UsageError):
            decide(wrong, approve=True)
    decide(".", reject=True, add_keywords=["dogs"])
    assert [terms for (terms,) in photos.shown("keywords").values()] == [["dogs"]] * 4 + [None]
