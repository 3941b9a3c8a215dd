"""Format 2 kept people's work by picture. These logs are written as it wrote them."""

import json
import os
import shutil
from itertools import count

import pytest
from collection import Collection

from cutline import decide, import_catalogue
from cutline.storage.schema.people import CATALOGUE_ROWS, DECISIONS, ITEM_PLACES
from cutline.storage.workspace import Workspace

pytestmark = pytest.mark.slow

SHOWN = {
    "a.jpg": ("Rex", "edited", ["pets", "grass"]),
    "blank1.jpg": ("First page", "unreviewed", []),
    "blank2.jpg": ("Second page", "unreviewed", []),
    "blank3.jpg": ("Second page", "unreviewed", []),
    "copy.jpg": ("Rex", "edited", ["pets", "grass"]),
    "rejected.jpg": (None, "rejected", []),
}


@pytest.fixture
def old(workspace, tmp_path, monkeypatch):
    photos = Collection(workspace, tmp_path / "photos")
    for name in (*SHOWN, "gone.jpg"):
        photos.draw(name, "blank" if "blank" in name else name.replace("copy", "a"))
    key = {
        path.name: {"path": str(path), "sha256": photos.sha256(path.name)}
        for path in photos.folder.iterdir()
    }
    with monkeypatch.context() as patch:
        patch.setattr("collection.read_sidecars", lambda home: None)
        photos.rerun("a dog")
        shutil.move(photos / "gone.jpg", tmp_path)
        photos.rerun("a wolf", keywords={"a.jpg": ["sky", "grass"], "copy.jpg": ["sky", "grass"]})
    entries = [
        key["a.jpg"] | {"action": "edit", "caption": "Rex"},
        key["copy.jpg"] | {"action": "add_keyword", "keyword": "pets"},
        key["a.jpg"] | {"action": "remove_keyword", "keyword": "Sky"},
        key["a.jpg"] | {"action": "reject", "caption": "Rex"},
        key["copy.jpg"] | {"action": "undo", "undoes": f"{3:020}-0-000000000"},
        key["rejected.jpg"] | {"action": "reject", "caption": "a dog"},
        key["gone.jpg"] | {"action": "edit", "caption": "Lent out"},
    ]
    numbered = [row | {"entry": f"{n:020}-0-000000000"} for n, row in enumerate(entries)]
    DECISIONS.append(workspace, numbered)
    rows = {"blank1.jpg": "First page", "blank2.jpg": "Second page"}
    own = {"catalogue": str(tmp_path / "c.csv"), "keywords": []}
    CATALOGUE_ROWS.append(workspace, [key[n] | own | {"description": rows[n]} for n in rows])
    workspace.marker.write_text('{"format": 2}')
    return photos


def shown(photos):
    return photos.shown("caption, status, keywords")


def test_each_copy_keeps_what_it_showed_and_then_goes_its_own_way(sql, old, tmp_path):
    Workspace.open()
    assert shown(old) == SHOWN and old.shown("flag")["rejected.jpg"] == ("new caption",)
    assert len(sql("FROM decisions WHERE item IS NOT NULL")) == 7
    decide(old / "copy.jpg", caption="Rex again")
    (tmp_path / "c.csv").write_text("file,description\nblank1.jpg,First page")
    import_catalogue(tmp_path / "c.csv")
    shutil.move(tmp_path / "gone.jpg", old / "back.jpg")
    old.rerun("a fox", keywords={"a.jpg": ["hotels"]})
    now = shown(old)
    assert now["a.jpg"] == SHOWN["a.jpg"] and now["blank1.jpg"] == SHOWN["blank1.jpg"]
    assert [now[name][0] for name in ("back.jpg", "blank3.jpg")] == ["Lent out", "a fox"]
    assert now["copy.jpg"] == ("Rex again", "edited", ["pets", "grass"])


def test_an_approved_caption_is_its_alt_text_but_an_approved_note_is_not(old):
    key = {"path": str(old / "blank1.jpg"), "sha256": old.sha256("blank1.jpg")}
    DECISIONS.append(old.home, [key | {"action": "approve", "caption": "First page"}])
    Workspace.open()
    found = old.shown("status, alt_text, alt_status")
    assert [found[name] for name in ("a.jpg", "blank1.jpg", "rejected.jpg")] == [
        ("edited", "Rex", "edited"),
        ("approved", "a wolf", "unreviewed"),
        ("rejected", None, "rejected"),
    ]


def test_a_kill_at_any_write_leaves_a_workspace_that_reads_the_same(old, tmp_path, monkeypatch):
    frozen, real = shutil.copytree(old.home.root, tmp_path / "frozen"), os.replace
    items = old.shown("item")
    for writes in count():
        old.home = Workspace(shutil.copytree(frozen, tmp_path / f"try{writes}"))
        allowed = iter(range(writes))

        def die(*paths, allowed=allowed):
            if next(allowed, None) is None:
                raise KeyboardInterrupt
            real(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", die)
            try:
                Workspace.open(old.home.root)
                break
            except KeyboardInterrupt:
                pass
        assert old.home.is_outdated and shown(old) == SHOWN
        Workspace.open(old.home.root)
        assert json.loads(old.home.marker.read_bytes()) == {"format": 3}
        assert shown(old) == SHOWN and old.shown("item") == items
    assert writes >= 3


def test_one_that_cannot_be_written_is_read_whole_and_one_without_a_marker_is_migrated(
    old, sql, monkeypatch
):
    def refuse(*paths):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        assert len(sql("FROM photos WHERE caption = 'Rex'")) == 2
    assert old.home.is_outdated and not ITEM_PLACES.store(old.home).listed()
    for _ in range(2):
        old.home.marker.unlink()
        assert not Workspace.open().is_outdated and shown(old) == SHOWN
