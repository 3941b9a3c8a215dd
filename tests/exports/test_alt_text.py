"""Alt text is exported apart from the caption, and comes back from a table."""

import csv

import pytest
from collection import edit_sheet

from cutline import decide, export, fill_catalogue, import_catalogue, import_decisions
from cutline.errors import UsageError
from cutline.exports.fields import ALT_TEXT, LONG_ALT_TEXT
from cutline.formats.metadata.embedded import read_file_blocks, rewrite_embedded

NOTE = "From the files of the mine."


@pytest.fixture
def catalogue(photos, tmp_path):
    """a.jpg and b.jpg have a note. b.jpg has a cataloguer's alt text too."""
    photos.run(dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"], "a mill"), texts={"c.jpg": "OFFICE"})
    lines = ["file,description,Alt Text", f"a.jpg,{NOTE},", f"b.jpg,{NOTE},Mine.", "c.jpg,,"]
    (table := tmp_path / "catalogue.csv").write_text("\n".join(lines))
    import_catalogue(table)
    return table


def cells(path, *columns):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [tuple(row[name] for name in columns) for row in csv.DictReader(file)]


def texts(packet):
    return tuple("".join(packet.values(f)) for f in ("dc:description", ALT_TEXT, LONG_ALT_TEXT))


@pytest.mark.parametrize("kind", ["xmp", "embedded"])
def test_files_get_only_what_has_the_status_in_each_field(photos, catalogue, tmp_path, kind):
    def exported(**options):
        export(kind, folder := tmp_path / "out", **options)
        if kind == "xmp":
            return [texts(photos.sidecar(file)) for file in sorted(folder.iterdir())]
        return [texts(read_file_blocks(file).packet) for file in sorted(folder.iterdir())]

    long = ("An ore mill in the snow. " * 12).strip()
    decide(photos / "a.jpg", caption=f"{NOTE} Torn.")
    decide(photos / "b.jpg", alt_text=long)
    assert exported(status="approved") == [(f"{NOTE} Torn.", "", ""), ("", long[:249], long)]
    decide(photos / "b.jpg", reject_alt_text=True)
    assert exported() == [
        (f"{NOTE} Torn.", "a mill", ""),
        (NOTE, "", ""),
        ("a mill", 'a mill. It reads "OFFICE".', ""),
    ]


def test_a_persons_alt_text_stays_in_the_file_even_if_it_is_the_caption(photos):
    photos.run({"a.jpg": "a wolf", "b.jpg": "a wolf"})
    export("xmp")
    (photos / "a.xmp").unlink()
    for name in ("a.xmp", "b.xmp"):
        (packet := photos.sidecar(name)).set_languages(ALT_TEXT, {"x-default": "A dog."})
        (photos / name).write_bytes(bytes(packet))
    both = [photos / "a.jpg", photos / "b.jpg"]
    for decision in ({"caption": "A dog."}, {"alt_text": "A pup."}):
        decide(both, **decision)
        export("xmp", overwrite=True)
    assert [texts(photos.sidecar(n)) for n in ("a.xmp", "b.xmp")] == [("A dog.", "A dog.", "")] * 2


@pytest.mark.parametrize("status", [None, "approved"])
def test_reviewed_alt_text_joins_a_photos_own_description_and_hides_nothing(photos, status):
    def describe(packet, _):
        packet.set_languages("dc:description", {"x-default": NOTE})

    (file := photos.draw("a.jpg")).write_bytes(rewrite_embedded(file.read_bytes(), describe, []))
    photos.run({"a.jpg": "a mill"})
    decide(file, approve_alt_text=True)
    export("xmp", status=status)
    assert texts(photos.sidecar("a.xmp")) == (NOTE, "a mill", "")
    assert photos.shown() == {"a.jpg": (NOTE, "embedded", "unreviewed")}


def test_alt_text_goes_round_a_table_and_a_stale_row_conflicts(photos, catalogue, tmp_path):
    export("csv", sheet := tmp_path / "sheet.csv")
    decide(photos / "b.jpg", alt_text="Newer.")
    both = {"caption": "A shed.", "status": "approved", "alt_status": "approved"}
    edit_sheet(
        sheet, {"a.jpg": {"alt_text": "=A mill"}, "b.jpg": {"alt_text": "Old"}, "c.jpg": both}
    )
    for recorded in (2, 0):
        done = import_decisions(sheet)
        assert (len(done.recorded), len(done.conflicts)) == (recorded, 1)
    export("csv", sheet, status="approved")
    assert cells(sheet, "caption", "alt_text", "alt_status") == [
        ("", "'=A mill", "edited"),
        ("", "Newer.", "edited"),
        ("A shed.", 'A shed. It reads "OFFICE".', "edited"),
    ]
    assert import_decisions(sheet).unchanged == 3


def test_a_table_approves_no_alt_text_that_it_does_not_show(photos, catalogue, tmp_path):
    lines = [
        "file,caption,status,alt_text",
        f"a.jpg,{NOTE},ok,",
        "b.jpg,,,Typed.",
        "c.jpg,a mill,ok,",
    ]
    (sheet := tmp_path / "own.csv").write_text("\n".join(lines))
    import_decisions(sheet)
    export("csv", sheet, status="approved")
    assert cells(sheet, "caption", "alt_text") == [(NOTE, ""), ("", "Typed."), ("a mill", "a mill")]


def test_either_field_fills_the_empty_cells_of_a_catalogue(photos, catalogue, tmp_path):
    out = tmp_path / "filled.csv"
    fill_catalogue(catalogue, out, into="Alt Text", status="approved")
    assert cells(out, "Alt Text", "cutline_alt_text") == [("", ""), ("Mine.", ""), ("", "")]
    done = fill_catalogue(catalogue, out, into=["description", "alt_text=Alt Text"])
    assert done.into == {"caption": ("description", 1), "alt_text": ("Alt Text", 2)}
    assert cells(out, "description", "Alt Text") == [
        (NOTE, "a mill"),
        (NOTE, "Mine."),
        ("a mill", 'a mill. It reads "OFFICE".'),
    ]
    approved = {"cutline_alt_status": "approved"}
    done = import_decisions(
        edit_sheet(out, {"a.jpg": approved, "c.jpg": approved | {"Alt Text": "x"}})
    )
    assert [one.action for one in done.recorded] == ["approve_alt_text"]
    assert "alt text differs" in "".join(done.conflicts.values())
    with pytest.raises(UsageError, match="one column for each field"):
        fill_catalogue(catalogue, out, into=["description", "alt_text=description"])


def test_a_person_may_copy_the_caption_into_alt_text_that_an_export_left_empty(photos):
    photos.run({"a.jpg": "a wolf"})
    decide(photos / "a.jpg", caption="A dog.", reject_alt_text=True)
    export("xmp")
    (packet := photos.sidecar("a.xmp")).set_languages(ALT_TEXT, {"x-default": "A dog."})
    (photos / "a.xmp").write_bytes(bytes(packet))
    export("xmp")
    assert texts(photos.sidecar("a.xmp")) == ("A dog.", "A dog.", "")


def test_a_persons_alt_text_in_the_files_counts_and_ours_does_not(photos):
    def write(name, text, description=None):
        (packet := photos.sidecar(name)).set_languages(ALT_TEXT, {"x-default": text})
        (photos / name).write_bytes(bytes(packet))
        photos.describe(name, description)

    def inside(packet, _):
        packet.set_languages(ALT_TEXT, {"x-default": "A pup."})

    (file := photos.draw("inside.jpg")).write_bytes(rewrite_embedded(file.read_bytes(), inside))
    write("beside.xmp", "A dog."), write("older.xmp", NOTE, description=NOTE)
    photos.run(dict.fromkeys(["beside.jpg", "inside.jpg", "older.jpg", "ours.jpg"], "a wolf"))
    export("xmp")
    assert list(photos.shown("alt_text, alt_status").values()) == [
        ("A dog.", "edited"),
        ("A pup.", "edited"),
        *[("a wolf", "unreviewed")] * 2,
    ]
    # The later of review and the file has the last word.
    decide([photos / "beside.jpg", photos / "ours.jpg"], alt_text="A hound.")
    write("ours.xmp", "A fox.")
    export("xmp")
    shown = photos.shown("alt_text")
    assert (shown["beside.jpg"], shown["ours.jpg"]) == (("A hound.",), ("A fox.",))
