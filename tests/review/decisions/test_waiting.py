"""Catalogues in a workspace: objects, dry runs, and rows that come before their photos."""

import shutil
from pathlib import Path

import pytest
from collection import edit_sheet
from reviewing import dealt, send, visit

from cutline import decide, fill_catalogue, forget_catalogue, import_catalogue, import_decisions
from cutline.storage.runs import Run

FAULTS = Path(__file__).parent / "faults"


def texts(photos):
    return {name: text for name, (text,) in photos.shown("caption").items() if text != "a wolf"}


def test_a_master_and_its_access_copy_are_one_object(cli, sql, photos):
    shutil.copytree(FAULTS / "master-and-access", photos.folder, dirs_exist_ok=True)
    photos.rerun()
    outcome = cli("catalogue", "import", photos / "catalogue.csv", "--dry-run")
    assert "file from 'identifier'; description from 'description'" in outcome.err
    assert "masters/ph-015.tif  line 3" in outcome.out and not sql("FROM catalogue")
    assert cli("catalogue", "import", photos / "catalogue.csv", "--column", "x").status == 2
    assert import_catalogue(photos / "catalogue.csv").described == 5
    objects = {name: one for name, (one,) in photos.shown("object").items()}
    assert objects["masters/ph-014.tif"] == objects["access/ph-014.jpg"]
    assert len(set(objects.values())) == 3


def test_rows_imported_first_join_as_their_photos_appear(sql, photos, tmp_path):
    rows = "id,originalFileName,description\n1,003.jpg,pad\n2,001.jpg,cat\n3,002.jpg,cup\n4,z.jpg,z"
    (table := tmp_path / "c.csv").write_text(rows)
    assert import_catalogue(table).waiting == import_catalogue(table).waiting == 4
    assert len(sql("FROM raw.waiting_rows")) == 5
    photos.run({"001.jpg": "a wolf"})
    assert texts(photos) == {"001.jpg": "cat"}
    (photos / "001.jpg").rename(photos / "cat.jpg")
    photos.draw("001.jpg", seed="another picture")
    photos.draw("003.jpg")
    photos.rerun()
    assert texts(photos) == {"cat.jpg": "cat", "003.jpg": "pad"}
    forget_catalogue(table)
    photos.run({"002.jpg": "a wolf"})
    assert texts(photos) == {}


@pytest.mark.parametrize("in_the_app", [False, True])
def test_a_review_before_the_run_has_ended_sees_the_catalogue(
    photos, tmp_path, monkeypatch, in_the_app
):
    (table := tmp_path / "c.csv").write_text("file,description\na.jpg,Tom in 1952.")
    import_catalogue(table)
    monkeypatch.setattr(Run, "ended", lambda run, _: run)
    monkeypatch.setattr("collection.join_waiting", lambda *_: None)
    photos.run({"a.jpg": "a wolf"})
    if in_the_app:
        with visit() as client:
            send(client, dealt(client), "approve").raise_for_status()
    else:
        decide(photos / "a.jpg", approve=True)
    assert photos.shown("caption, status") == {"a.jpg": ("Tom in 1952.", "approved")}


def test_a_filled_catalogues_parents_and_other_rows_are_no_mistakes(photos, tmp_path):
    photos.run({"a.jpg": "a wolf"})
    (table := tmp_path / "c.csv").write_text(
        "objectid,parentid,filename,title\ncard,,,A card\nfront,card,a.jpg,\nfar,,z.jpg,Elsewhere"
    )
    filled = tmp_path / "filled.csv"
    assert [*fill_catalogue(table, filled).lone_rows] == ["line 4"]
    assert import_decisions(filled).lone_rows == {}
    filled.write_text(filled.read_text().replace("Elsewhere,", "Elsewhere,A hill."))
    assert [*import_decisions(filled).lone_rows] == ["line 4"]


def test_a_waiting_row_keeps_to_its_folder_and_goes_when_corrected(photos, tmp_path):
    (photos / "new").mkdir()
    (table := tmp_path / "c.csv").write_text("file,description\na.jpg,A\nb.jpg,B")
    import_catalogue(table, under=photos / "new")
    table.write_text("file,description\na.jpg,A2")
    import_catalogue(table, under=photos / "new")
    photos.run(dict.fromkeys(["old/a.jpg", "new/a.jpg", "new/b.jpg"], "a wolf"))
    assert texts(photos) == {"new/a.jpg": "A2"}


def test_fill_and_decide_go_by_the_same_names_as_import(photos, tmp_path):
    photos.run({"001.jpg": "a cat", "002.jpg": "a cup", "003.jpg": "a pad", "004.jpg": "a back"})
    (table := tmp_path / "c.csv").write_text(
        "id,parent_id,Bild,description\n1,,003.jpg;004.jpg,NULL\n"
        "2,3,http://x.org/001.jpg,\n3,,,Tom\n4,,002.jpg,"
    )
    done = fill_catalogue(table, sheet := tmp_path / "filled.csv", into="description")
    assert (done.captions, done.cells, done.file_columns) == (3, 2, ["Bild"])
    assert '003.jpg;004.jpg,"a pad"' in sheet.read_text()
    # What was filled in for the front does not come back as a person's words on the back.
    import_catalogue(sheet)
    sources = [source for (source,) in photos.shown("source").values()]
    assert sources == ["catalogue", "machine", "machine", "machine"]
    import_decisions(edit_sheet(sheet, {"1": {"cutline_caption": "Pad 39"}}))
    assert list(texts(photos).values()) == ["Tom", "a cup", "Pad 39", "a back"]
