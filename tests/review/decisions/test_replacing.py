"""A repeated mistake of the machine's is mended once, and people's words stay."""

import json

import pytest

from cutline import (
    add_archive,
    decide,
    export,
    list_replacements,
    move_archive,
    replace,
    undo_replacement,
)
from cutline.cli.app import run
from cutline.errors import UsageError
from cutline.storage.database import query


def captions(photos):
    return [caption for (caption,) in photos.shown("caption").values()]


def test_whole_words_change_in_their_own_case_and_with_their_article(photos):
    mended = {
        "A tintype of a tintype's case.": "An old print of an old print's case.",
        "Tintype, torn. Tintype in a Tintype": "Old print, torn. Old print in an old print",
        "A TINTYPE": "AN OLD PRINT",
        "tintypes, a tintype-like card, étintype": "tintypes, a tintype-like card, étintype",
        "an SUV, a suv": "a truck, a truck",
        "a dog and a big dog": "a big dog and a big dog",
        "St. Joe, Stx Joe": r"\1 $0 %, Stx Joe",
        "a barn": "an inn",
    }
    photos.run({f"{at}.jpg": caption for at, caption in enumerate(mended)})
    rules = [("tintype", "old print"), ("SUV", "truck"), ("dog", "big dog")]
    for old, new in [*rules, ("St. Joe", r"\1 $0 %"), ("barn", "shed"), ("shed", "inn")]:
        replace(old, new)
    assert captions(photos) == list(mended.values())
    assert undo_replacement(5).old == "barn"
    assert captions(photos)[-1] == "a barn"
    assert [one.rule for one in list_replacements()] == [1, 2, 3, 4, 6]


def test_it_holds_for_later_runs_reviews_nothing_and_spares_people(photos, tmp_path):
    names = ["approved.jpg", "noted.jpg", "open.jpg", "rejected.jpg"]
    photos.draw("noted.jpg"), photos.describe("noted.xmp", "A tintype from Ann.")
    photos.run(dict.fromkeys(names, "a tintype"), captioner="first")
    decide(photos / "approved.jpg", approve=True)
    decide(photos / "rejected.jpg", reject=True)
    preview = replace("tintype", "photograph", dry_run=True)
    assert (len(preview.changes), preview.kept, preview.offered) == (2, 1, 1)
    assert not list_replacements()
    assert replace("tintype", "photograph") == preview
    assert replace("tintype", "photograph").rule == preview.rule
    photos.draw("z.jpg"), photos.rerun("an old tintype")
    assert list(photos.shown("caption, alt_text, status").values()) == [
        ("a tintype", "a tintype", "approved"),
        ("A tintype from Ann.", "an old photograph", "unreviewed"),
        ("an old photograph", "an old photograph", "unreviewed"),
        (None, None, "rejected"),
        ("an old photograph", "an old photograph", "unreviewed"),
    ]
    export("jsonl", out := tmp_path / "first.jsonl", captioner="first", status="unreviewed")
    rows = map(json.loads, out.read_text().splitlines())
    assert [row["alt_text"] for row in rows] == ["a photograph"] * 2
    decide(photos / "open.jpg", approve=True)
    undo_replacement()
    assert captions(photos)[2:] == ["an old photograph", None, "an old tintype"]


def test_a_keyword_is_replaced_merged_or_dropped_in_every_view(photos, workspace):
    given = {"a.jpg": ["media/Tintypes", "men"], "b.jpg": ["Tintypes", "art/prints"]}
    photos.run(
        dict.fromkeys([*given, "c.jpg"], "tintypes"), keywords=given | {"c.jpg": ["Tintypes"]}
    )
    decide(photos / "c.jpg", approve=True)
    done = replace("tintypes", "prints", keyword=True)
    assert (len(done.changes), done.kept) == (2, 1)
    replace("men", "", keyword=True)
    assert list(photos.shown("caption, keywords").values()) == [
        ("tintypes", [term]) for term in ("prints", "prints", "Tintypes")
    ]
    rows = query(workspace, "SELECT term, vocabulary, broader, source FROM keywords ORDER BY path")
    assert [tuple(row.values()) for row in rows.to_pylist()] == [
        ("prints", None, [], "machine"),
        ("prints", "own", ["art"], "machine"),
        ("Tintypes", "own", [], "machine"),
    ]


def test_a_rule_keeps_to_its_folder_and_follows_it(photos):
    photos.run(dict.fromkeys(["box/in/a.jpg", "box/b.jpg", "box2/c.jpg"], "a red wolf"))
    add_archive("town", [photos.folder])
    replace("wolf", "dog", under=photos / "box")
    replace("red", "grey", under=photos / "box/in")
    (photos / "box/in").rename(photos / "out")
    move_archive("town", photos / "box/in", photos / "out")
    assert captions(photos) == ["a red dog", "a red wolf", "a grey dog"]


def test_mistakes_are_refused_and_store_nothing(photos, capsys):
    photos.run({"a.jpg": "a wolf"})
    for old, new, under in [
        (".*", "x", None),
        ("a", " ", None),
        ("a", "a", None),
        ("a", "b", "no"),
    ]:
        with pytest.raises(UsageError):
            replace(old, new, under=under)
    for wrong in (["--undo"], ["wolf"], ["wolf", "dog", "--undo"], ["--undo", "--dry-run"]):
        assert run(["replace", *wrong]) == 2
    assert run(["replace", "wolf", "dog"]) == run(["replace", "--list"]) == 0
    assert capsys.readouterr().out.split()[-4:] == ["1", '"wolf"', "to", '"dog"']


def test_a_removed_keyword_does_not_return_under_its_new_name(photos):
    given = {"a.jpg": ["Tintypes", "men"], "b.jpg": ["Tintypes", "prints"]}
    photos.run(dict.fromkeys(given, "a man"), keywords=given)
    decide(photos.folder, remove_keywords=["tintypes"])
    assert replace("Tintypes", "prints", keyword=True).kept == 2
    assert list(photos.shown("keywords").values()) == [(["men"],), (["prints"],)]
