"""Alt text is made from the caption and the lettering, and reviewed apart from both."""

import pytest

from cutline import decide, forget_catalogue, import_catalogue
from cutline.errors import UsageError

ALT = "alt_text, alt_status"
NOTE = "From the files of the Bunker Hill company, donated in 1961."


def catalogue(photos, *names):
    table = photos.folder.parent / "catalogue.csv"
    table.write_text("file,description\n" + "".join(f'{name},"{NOTE}"\n' for name in names))
    import_catalogue(table)
    return table


def test_only_short_and_sensible_lettering_is_added(photos):
    read = {
        "sign.jpg": "NO DOGS\nALLOWED.",
        "numbered.jpg": 'PG 5-1163\nThe "Owl" Café',
        "noise.jpg": "lll\nx7Tq |\\\n#a=ae~ the\n1234",
        "page.jpg": "Dear Sir, we have your letter of the ninth.\n" * 3,
        "prose.jpg": "o old Ovorland Hotel-\nStreota. Tom dom in lpril, 1003. Thia botel ma tho",
        "named.jpg": "STREET",
        "greek.jpg": "ΕΞΟΔΟΣ",
    }
    photos.run(
        dict.fromkeys(read, "a street") | {"quoted.jpg": 'A sign, "Open".'},
        texts=read | {"quoted.jpg": "OPEN DAILY"},
    )
    assert {name: alt for name, (alt,) in photos.shown("alt_text").items()} == {
        "sign.jpg": 'a street. It reads "NO DOGS ALLOWED".',
        "numbered.jpg": 'a street. It reads "The Owl Café".',
        "greek.jpg": 'a street. It reads "ΕΞΟΔΟΣ".',
        "quoted.jpg": 'A sign, "Open".',
    } | dict.fromkeys(["noise.jpg", "page.jpg", "prose.jpg", "named.jpg"], "a street")


@pytest.mark.parametrize("certainty", [0.9, None])
def test_lettering_that_may_be_misread_can_be_searched_and_is_no_alt_text(photos, certainty):
    photos.run({"a.jpg": "a school"}, texts={"a.jpg": "SBNOOL OF MINES"}, certainty=certainty)
    assert photos.shown("alt_text, text") == {"a.jpg": ("a school", "SBNOOL OF MINES")}


def test_a_verdict_fixes_the_lettering_that_was_seen_and_admits_no_other(photos):
    names = ["approved.jpg", "bare.jpg", "edited.jpg", "rejected.jpg"]
    photos.run(
        dict.fromkeys(names, "a shop"), texts=dict.fromkeys(names, "BAKERY") | {"bare.jpg": ""}
    )
    decide([photos / "approved.jpg", photos / "bare.jpg"], approve=True)
    decide(photos / "edited.jpg", caption="A stall.")
    decide(photos / "rejected.jpg", reject=True)
    photos.rerun("a wolf", texts=dict.fromkeys(names, "BANKER"))
    assert photos.shown(ALT) == {
        "approved.jpg": ('a shop. It reads "BAKERY".', "approved"),
        "bare.jpg": ("a shop", "approved"),
        "edited.jpg": ('A stall. It reads "BAKERY".', "edited"),
        "rejected.jpg": (None, "rejected"),
    }


def test_a_note_is_never_alt_text_though_approved_retouched_copied_or_withdrawn(photos):
    names = ["approved.jpg", "left.jpg", "retouched.jpg", "rewritten.jpg"]
    photos.run(dict.fromkeys([*names, "twin.jpg"], "a mill"))
    photos.group("approved.jpg", "twin.jpg")
    table = catalogue(photos, *names)
    decide(photos / "approved.jpg", approve=True, duplicates=True)
    decide(photos / "retouched.jpg", caption=NOTE.replace("1961", "1962"))
    decide(photos / "rewritten.jpg", caption="An ore mill in snow.")
    expected = {
        "approved.jpg": ("a mill", "approved"),
        "twin.jpg": ("a mill", "approved"),
        "left.jpg": ("a mill", "unreviewed"),
        "retouched.jpg": ("a mill", "unreviewed"),
        "rewritten.jpg": ("An ore mill in snow.", "unreviewed"),
    }
    assert photos.shown(ALT) == expected
    forget_catalogue(table)
    assert photos.shown(ALT) == expected
    decide(photos / "rewritten.jpg", approve=True)
    assert photos.shown(ALT)["rewritten.jpg"] == ("An ore mill in snow.", "approved")


def test_a_rejected_machine_caption_gives_no_alt_text_beside_a_later_note(photos):
    photos.run({"a.jpg": "a wolf"})
    decide(photos / "a.jpg", reject=True)
    catalogue(photos, "a.jpg")
    decide(photos / "a.jpg", approve=True)
    assert photos.shown(f"caption, {ALT}") == {"a.jpg": (NOTE, None, "unreviewed")}
    with pytest.raises(UsageError, match="no alt text to approve"):
        decide(photos / "a.jpg", approve_alt_text=True)


def test_written_alt_text_outlasts_whatever_happens_to_the_caption(photos):
    photos.run({"a.jpg": "a wolf"})
    decide(photos / "a.jpg", alt_text=" A dog on a porch. ")
    assert photos.shown() == {"a.jpg": ("a wolf", "machine", "unreviewed")}
    assert decide(photos / "a.jpg", alt_text="A dog on a porch.") == []
    decide(photos / "a.jpg", caption="Rex, 1952.")
    decide(photos / "a.jpg", reject=True)
    assert photos.shown(ALT) == {"a.jpg": ("A dog on a porch.", "edited")}
    for _ in range(3):
        decide(photos / "a.jpg", undo=True)
    assert photos.shown(ALT) == {"a.jpg": ("a wolf", "unreviewed")}


def test_rejected_alt_text_stays_out_until_another_is_approved(photos):
    photos.run({"a.jpg": "a wolf"})
    catalogue(photos, "a.jpg")
    decide(photos / "a.jpg", reject_alt_text=True)
    decide(photos / "a.jpg", approve=True)
    assert photos.shown(ALT) == {"a.jpg": (None, "rejected")}
    photos.rerun("a dog")
    assert photos.shown(ALT) == {"a.jpg": (None, "unreviewed")}
    decide(photos / "a.jpg", approve=True)
    assert photos.shown(ALT) == {"a.jpg": ("a dog", "approved")}


def test_a_duplicate_keeps_its_own_alt_text(photos):
    photos.run(dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"], "a wolf"))
    photos.group("a.jpg", "b.jpg", "c.jpg")
    decide(photos / "c.jpg", alt_text="Its own.")
    for text in ("A dgo.", "A dog."):
        decide(photos / "a.jpg", alt_text=text, duplicates=True)
    assert list(photos.shown("alt_text").values()) == [("A dog.",), ("A dog.",), ("Its own.",)]


def test_a_note_that_is_only_offered_is_no_alt_text_either(photos):
    photos.draw("both.jpg"), photos.describe("both.xmp", "Lent by Ann Smith.")
    photos.run({"both.jpg": "a mill", "replaced.jpg": "a mill"})
    catalogue(photos, "both.jpg", "replaced.jpg")
    photos.draw("replaced.jpg", "another picture"), photos.rerun("a mill")
    decide(photos / "both.jpg", caption="Lent by Ann Smith.")
    decide(photos / "replaced.jpg", caption=NOTE)
    assert list(photos.shown(ALT).values()) == [("a mill", "unreviewed")] * 2


def test_a_corrected_caption_stays_as_alt_text_when_a_note_takes_its_place(photos):
    photos.run({"a.jpg": "a wolf"})
    decide(photos / "a.jpg", caption="A dog.")
    catalogue(photos, "a.jpg")
    decide(photos / "a.jpg", caption=NOTE)
    assert photos.shown(f"caption, {ALT}") == {"a.jpg": (NOTE, "A dog.", "approved")}
    decide(photos / "a.jpg", undo=True)
    assert photos.shown(f"caption, {ALT}") == {"a.jpg": ("A dog.", "A dog.", "edited")}
