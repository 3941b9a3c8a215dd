"""A forgotten photo stays out, until someone lets it in again."""

import shutil
import threading
import zipfile

import pytest
from archives import wait_for
from leaks import holders
from miniatures import photo
from reviewing import cards, send, visit

import cutline
from cutline.archive.moving import move_items
from cutline.formats.metadata.embedded import rewrite_embedded
from cutline.formats.metadata.xmp import set_description
from cutline.review.decisions.log import Decision, append
from cutline.storage.runs import exclusive


@pytest.fixture
def forgotten(photos, caption):
    for name in ("edna.jpg", "barn.jpg"):
        photos.draw(name)
    photos.describe("edna.xmp", "Edna Quellby, by her niece.")
    caption()
    cutline.forget(photos / "edna.jpg")
    return photos.sha256("edna.jpg")


def test_it_stays_out_where_it_was_and_moved_copied_retagged_or_edited(
    forgotten, photos, caption, workspace, monkeypatch
):
    assert "1 forgotten photo" in caption()
    data = (photos / "edna.jpg").read_bytes()
    (photos / "box").mkdir()
    (photos / "box/edna-copy.jpg").write_bytes(data)
    shutil.copy(photos / "edna.xmp", photos / "box/edna-copy.xmp")
    tagged = rewrite_embedded(data, lambda packet, *_: set_description(packet, "Quellby."), ())
    (photos / "box/edna-tagged.jpg").write_bytes(tagged)
    photos.resave("edna.jpg")
    assert "forget --undo" in caption()
    hashes = [forgotten, *map(photos.sha256, ("edna.jpg", "box/edna-tagged.jpg"))]
    monkeypatch.setattr("cutline.flows.caption._caption", None)  # None is read a second time.
    assert "3 forgotten photos" in caption()
    assert list(photos.shown()) == ["barn.jpg"]
    assert not holders(workspace.root, "Quellby", "edna", *hashes)


def test_it_stays_out_of_an_archive_that_has_moved(forgotten, photos, workspace, tmp_path):
    old, new = str(photos.folder), photos.folder.rename(tmp_path / "new")
    assert move_items(workspace, old, str(new)).photos == 1
    cutline.export("xmp")
    assert not holders(workspace.root, "Quellby", "edna")


def test_another_photo_may_take_its_path(forgotten, photos, caption):
    cutline.decide(photos / "barn.jpg", caption="The barn.")
    (photos / "edna.xmp").unlink()
    for old, new in (("edna", "held"), ("barn", "edna"), ("held", "barn")):
        (photos / f"{old}.jpg").rename(photos / f"{new}.jpg")
    caption()
    assert photos.shown("caption") == {"edna.jpg": ("The barn.",)}


def test_a_mistake_is_let_in_again_with_its_copies_and_its_row(photos, caption, cli, sql):
    photos.draw("barn.jpg")
    shutil.copy(photos.draw("edna.jpg"), photos / "copy.jpg")
    (table := photos.folder.parent / "rows.csv").write_text("file,description\nedna.jpg,Edna.\n")
    caption()
    cutline.import_catalogue(table)
    cutline.forget(photos / "edna.jpg")
    assert cli("forget", photos / "edna.jpg", "--undo").status == 0
    caption()
    cutline.import_catalogue(table)
    shown = photos.shown("caption")
    assert len(shown) == 3 and shown["edna.jpg"] == ("Edna.",)
    assert [r["action"] for r in sql("FROM forgotten ORDER BY decided_at")] == ["forget", "undo"]
    cutline.forget(photos / "edna.jpg")
    caption()
    assert list(photos.shown()) == ["barn.jpg"]


def test_a_photo_can_be_forgotten_before_any_run_has_seen_it(photos, caption, workspace):
    photos.draw("barn.jpg")
    caption()
    cutline.forget(photos.draw("edna.png"))
    (photos / "edna.png").rename(photos / "moved.png")
    caption()
    assert list(photos.shown()) == ["barn.jpg"] and not holders(workspace.root, "edna", "moved.png")


def test_a_member_of_a_zip_file_is_forgotten_alone(photos, caption, workspace):
    with zipfile.ZipFile(photos / "box.zip", "w") as box:
        for name in ("edna.jpg", "barn.jpg"):
            box.write(file := photos.draw(name), name)
            file.unlink()
    caption()
    cutline.forget(f"{photos / 'box.zip'}!/edna.jpg")
    assert "1 forgotten photo" in caption()
    assert list(photos.shown()) == ["box.zip!/barn.jpg"] and not holders(workspace.root, "edna")
    assert cutline.unforget(f"{photos / 'box.zip'}!/edna.jpg") == 1


def test_a_url_is_forgotten(caption, workspace, tmp_path):
    import fsspec

    url = f"memory://{tmp_path.name}"
    for seed, name in enumerate(("edna.jpg", "barn.jpg")):
        with fsspec.open(f"{url}/{name}", "wb") as stream:
            photo(seed).save(stream, "JPEG")
    caption(url)
    cutline.forget(f"{url}/edna.jpg")
    assert "1 forgotten photo" in caption(url) and not holders(workspace.root, "edna")


@pytest.mark.parametrize(
    "name", ["box1/007.jpg", "https://site.example/box1/007.jpg?size=9", r"D:\scans\box1\007.tif"]
)
def test_its_row_stays_out_of_a_catalogue_and_a_namesakes_does_not(photos, workspace, name):
    table = photos.folder.parent / "rows.csv"
    rows = f"{name},Edna Quellby.\nbox2/007.jpg,A barn.\nbox3/007.jpg,A mill.\n"
    table.write_text(f"file,description\n{rows}")
    cutline.import_catalogue(table)  # Its rows wait.
    photos.run({"box1/007.jpg": "a woman", "box2/007.jpg": "a barn"})
    cutline.forget(photos / "box1/007.jpg")
    assert not holders(workspace.root, "Quellby")
    table.write_text(table.read_text().replace("Edna", "Mrs"))
    assert cutline.import_catalogue(table).lone_rows["line 2"] == "Its photo was forgotten."
    photos.run({"box3/007.jpg": "a mill"})
    assert photos.shown("caption") == {"box2/007.jpg": ("A barn.",), "box3/007.jpg": ("A mill.",)}
    assert not holders(workspace.root, "Quellby")


def test_the_row_of_an_object_goes_with_the_last_of_its_files(photos, workspace):
    table = photos.folder.parent / "rows.csv"
    table.write_text(
        "objectid,parentid,filename,description\ncard,,card,Edna Quellby.\n"
        "f,card,front.jpg,\nb,card,back.jpg,\nbarn,,barn.jpg,A barn.\n"
    )
    photos.run({"front.jpg": "a woman", "back.jpg": "writing", "barn.jpg": "a barn"})
    cutline.import_catalogue(table)
    assert photos.shown("caption")["back.jpg"] == ("Edna Quellby.",)
    cutline.forget([photos / "front.jpg", photos / "back.jpg"])
    cutline.import_catalogue(table)
    assert not holders(workspace.root, "Quellby")


def test_an_open_review_page_cannot_write_it_back(photos, workspace):
    photos.run({"edna.jpg": "a woman", "barn.jpg": "a barn"})
    with visit() as client:
        edna = cards(client)["edna.jpg"]
        cutline.forget(photos / "edna.jpg")
        assert send(client, edna, "edit", "Edna Quellby.").status_code == 409
        assert list(cards(client)) == ["barn.jpg"]
    stale = Decision(*edna, str(photos / "edna.jpg"), photos.sha256("edna.jpg"), "edit", "Quellby")
    append(workspace, [stale], None)
    assert not holders(workspace.root, "Quellby", "edna")


def test_it_waits_for_a_run_and_takes_what_that_wrote(photos, workspace, monkeypatch):
    photos.run({"edna.jpg": "a woman"})
    monkeypatch.setattr("cutline.storage.runs.notice", (told := []).append)
    takedown = threading.Thread(target=cutline.forget, args=[photos / "edna.jpg"])
    with exclusive(workspace, "scope", "recipe"):
        takedown.start()
        wait_for(lambda: told)
        photos.run({"edna.jpg": "Edna Quellby"})
        assert holders(workspace.tables, "Quellby")
    takedown.join()
    assert not holders(workspace.root, "Quellby")


def test_a_namesake_that_stays_keeps_its_sidecar_when_they_move(
    photos, caption, workspace, tmp_path
):
    for name in ("007.jpg", "007.tif"):
        photos.draw(name)
    caption()
    cutline.forget(photos / "007.jpg")
    photos.describe("007.xmp", "A barn.")
    old, photos.folder = str(photos.folder), photos.folder.rename(tmp_path / "new")
    move_items(workspace, old, str(photos.folder))
    caption()
    assert photos.shown("caption") == {"007.tif": ("A barn.",)}
