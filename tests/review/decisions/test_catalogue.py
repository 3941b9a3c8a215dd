import csv
import datetime
import io
import json
import re
import zipfile
from unittest.mock import ANY

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cutline import decide, export, fill_catalogue, import_catalogue
from cutline.exports.amending import Amendment, amend_table
from cutline.formats.metadata.xmp import with_description
from cutline.formats.tables import read_table
from cutline.formats.tables.columns import Column

NEW = ["caption", "keywords", "status", "alt_text", "alt_status", "state"]
NEW = [f"cutline_{name}" for name in NEW]


def csv_cells(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def sheet_cells(path):
    rows = openpyxl.load_workbook(path, read_only=True).active.values
    return [["" if cell is None else cell for cell in row] for row in rows]


def test_rows_find_their_photos_and_those_without_a_partner_are_listed(cli, sql, photos, tmp_path):
    names = ["box1/a.jpg", "box2/a.jpg", "Café.JPG", "007.jpg", "alone.jpg"]
    photos.run(dict.fromkeys(names, "a dog"))
    (table := tmp_path / "c.csv").write_text(
        "File Name;Title;Description;Location;Date;Subjects\n"
        'box1\\a.jpg;Mine;"<p>Ore &amp; men</p>";Butte;c. 1890;"Watkins, C.; mines;"\n'
        "cafe\u0301.jpg;;A café;;;\n7;Seven;;;;\na.jpg;;which?;;;\nz.jpg;;none;;;\n;;blank;;;\n"
    )
    outcome = cli("catalogue", "import", table)
    assert outcome.status == 0 and "3 photos joined, 2 of them" in outcome.err
    for said in ("2 photos are called a.jpg", "called z.jpg", "no file", "box2/a.jpg", "alone.jpg"):
        assert said in outcome.out
    assert sql(
        "SELECT * EXCLUDE (path, sha256, catalogue) FROM catalogue WHERE title = 'Mine'"
    ) == [
        {"description": "Ore & men", "title": "Mine", "place": "Butte", "date": "c. 1890"}
        | {"keywords": ["Watkins, C.", "mines"]}
    ]
    shown = photos.shown("caption, source")
    assert (shown["Café.JPG"], shown["007.jpg"]) == (("A café", "catalogue"), ("a dog", "machine"))
    assert import_catalogue(table, under=photos / "box2").described == 1


def test_only_the_first_photos_without_a_row_are_listed(cli, photos, tmp_path):
    photos.run({f"p{number:02}.jpg": "a dog" for number in range(14)})
    (table := tmp_path / "c.csv").write_text("file,description\np00.jpg,Rex")
    outcome = cli("catalogue", "import", table)
    assert outcome.out.count(".jpg") == 10 and "And 3 more photos" in outcome.err
    query = re.search('cutline sql "(.*)"', outcome.err)[1]
    assert cli("sql", query).out.count(".jpg") == 13


def test_precedence_and_a_row_that_follows_its_picture(cli, sql, photos, tmp_path):
    def caption():
        return next(iter(photos.shown("caption, source").values()))

    photos.draw("a.jpg", xmp=with_description(b"", "inside"))
    photos.run({"a.jpg": "a dog"})
    assert caption() == ("inside", "embedded")
    (photos / "A.XMP").write_bytes(with_description(b"", "beside"))
    photos.run({"a.jpg": "a dog"})
    assert caption() == ("beside", "sidecar")
    table, titles = tmp_path / "c.jsonl", tmp_path / "titles.csv"
    for text in ("first", "listed", "listed"):
        table.write_text(json.dumps({"file": "a.jpg", "description": text}))
        import_catalogue(table)
    titles.write_text("id,title\na,Rex")
    import_catalogue(titles)
    assert caption() == ("listed", "catalogue") and len(sql("FROM raw.catalogue_rows")) == 3
    (photos / "a.jpg").unlink()
    photos.draw("b.jpg", seed="a.jpg")
    photos.run({"b.jpg": "a dog"})
    assert caption() == ("listed", "catalogue")
    assert cli("catalogue", "forget", table).status == 0
    assert caption() == ("beside", "sidecar")  # The sidecar that it left behind.
    decide(photos / "b.jpg", caption="decided")
    assert caption() == ("decided", "review")


def test_sidecars_in_a_zip_count_and_an_offline_folder_keeps_its_own(echo, photos, tmp_path):
    from cutline.review.sidecars import read_sidecars

    with zipfile.ZipFile(photos / "z.zip", "w") as packed:
        packed.write(photos.draw("a.jpg"), "in/z.jpg")
        packed.writestr("in/z.xmp", with_description(b"", "packed"))
    (photos / "a.xmp").write_bytes(with_description(b"", "loose"))
    echo(photos.folder)
    photos.folder.rename(tmp_path / "unmounted")
    photos.folder.mkdir()
    read_sidecars(photos.home)
    assert photos.shown("caption") == {"a.jpg": ("loose",), "z.zip!/in/z.jpg": ("packed",)}


def test_a_wrong_catalogue_says_why(cli, photos, tmp_path):
    (table := tmp_path / "c.csv").write_text("file,description\na.jpg,Rex")
    assert "no captioned photos" in cli("catalogue", "fill", table, "--output", tmp_path / "o").err
    assert "Check --under" in cli("catalogue", "import", table, "--under", tmp_path / "typo").err
    photos.run({"a.jpg": "a dog"})
    for output, message in [(table, "itself"), (photos / "a.jpg", "image"), ("o.parquet", ".csv")]:
        outcome = cli("catalogue", "fill", table, "--output", tmp_path / output)
        assert outcome.status == 2 and message in outcome.err
    export("csv", tmp_path / "export.csv")
    for text, message in [
        ("ref,description\nA-17,Rex", "--column file=NAME"),
        ("file,notes\na.jpg,Rex", "--column description=NAME"),
        ("file,description\nz.jpg,Rex", "--photo-column"),
        ((tmp_path / "export.csv").read_text(), "cutline decide --table"),
    ]:
        table.write_text(text)
        outcome = cli("catalogue", "import", table)
        assert outcome.status == 2 and message in outcome.err
    table.write_text("ref,notes\na.jpg,Rex")
    assert import_catalogue(table, photo_column="ref", description_column="notes").described == 1


def test_fill_leaves_every_character_of_a_csv_and_fills_only_empty_cells(photos, tmp_path):
    photos.run(
        {"a.jpg": "=a dog", "b.jpg": 'a "cat"', "c.jpg": "x"}, keywords={"a.jpg": ["p", "q"]}
    )
    decide(photos / "c.jpg", reject=True)
    source, target = tmp_path / "in.csv", tmp_path / "out.csv"
    lines = [
        "Our list",
        "",
        "file;Description;n",
        'a.jpg; ;"1\r\n2"',
        "b.jpg;Café;007",
        "c.jpg;;",
        "z",
    ]
    source.write_bytes("\r\n".join(lines).encode("cp1252"))
    done = fill_catalogue(source, target, into="description")
    assert (done.captions, done.cells, list(done.lone_rows)) == (2, 1, ["line 8"])
    assert re.sub(r'"[ur]{2}-[\w-]+"', "STATE", target.read_bytes().decode("cp1252")) == (
        'Our list\r\n\r\nfile;Description;n;"cutline_caption";"cutline_keywords";'
        '"cutline_status";"cutline_alt_text";"cutline_alt_status";"cutline_state"\r\n'
        'a.jpg;"\'=a dog";"1\r\n2";"\'=a dog";"p; q";"unreviewed";"\'=a dog";"unreviewed";STATE\r\n'
        'b.jpg;Café;007;"a ""cat""";;"unreviewed";"a ""cat""";"unreviewed";STATE\r\n'
        'c.jpg;;;;;"rejected";;"rejected";STATE\r\nz;;;;;;;;'
    )
    # What was filled in does not come back as a person's, and is taken back once rejected.
    import_catalogue(target)
    assert [source for (source,) in photos.shown("source").values()][:2] == ["machine", "catalogue"]
    decide(photos / "a.jpg", reject=True)
    fill_catalogue(target, source, into="description", status="approved")
    again = source.read_text("cp1252")
    assert "a dog" not in again and again.count("cutline_status") == 1


def test_fill_leaves_a_workbooks_types_formulas_and_other_sheets(photos, tmp_path):
    photos.run({"a.jpg": "=1+1", "b.jpg": "a cat"})
    book = openpyxl.Workbook()
    rows = [["file", "caption", "day", "n"], ["a.jpg", None, datetime.datetime(1890, 1, 2), 1.5]]
    for row in [*rows, ["b.jpg", '=IF(1,"","")', None, "=D2*2"]]:
        book.active.append(row)
    book.active["A2"].font = openpyxl.styles.Font(bold=True)
    book.create_sheet("notes")["A1"] = "mine"
    book.save(source := tmp_path / "in.xlsx")
    fill_catalogue(source, target := tmp_path / "out.xlsx", into="caption")
    sheet = openpyxl.load_workbook(target).active
    assert [list(row) for row in sheet.values] == [
        [*rows[0], *NEW],
        ["a.jpg", "=1+1", *rows[1][2:], "=1+1", None, "unreviewed", "=1+1", "unreviewed", ANY],
        [
            "b.jpg",
            '=IF(1,"","")',
            None,
            "=D2*2",
            "a cat",
            None,
            "unreviewed",
            "a cat",
            "unreviewed",
            ANY,
        ],
    ]
    assert (sheet["B2"].data_type, sheet["D3"].data_type, sheet["A2"].font.b) == ("s", "f", True)
    before, after = zipfile.ZipFile(source), zipfile.ZipFile(target)
    changed = [name for name in before.namelist() if before.read(name) != after.read(name)]
    assert changed == ["xl/worksheets/sheet1.xml"]


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl", ".json"])
def test_fill_gives_records_back_with_their_values(photos, tmp_path, suffix):
    photos.run({"a.jpg": "a dog"})
    rows = [{"file": "a.jpg", "n": 2**60, "tags": ["é"]}, {"file": "z.jpg", "n": None, "tags": []}]
    source, target = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    source.write_text(json.dumps(rows) if suffix == ".json" else "\n".join(map(json.dumps, rows)))
    if suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), source)
    fill_catalogue(source, target)
    columns = [Column(name, required=False) for name in (*rows[0], NEW[0])]
    back = [dict(row.cells) for row in read_table(target, columns)]
    assert [row.pop(NEW[0], None) for row in back] == ["a dog", None] and back == rows


@settings(max_examples=40)
@given(st.lists(st.lists(st.text('a é,;"\n\r=', max_size=5), min_size=2, max_size=2), max_size=4))
def test_any_cells_come_back_from_a_csv(tmp_path, cells):
    rows = [["file", "x", "y"], *([f"{n}.jpg", *row] for n, row in enumerate(cells))]
    csv.writer(text := io.StringIO()).writerows(rows)
    (source := tmp_path / "in.csv").write_text(text.getvalue(), newline="")
    columns = [Column("file")]
    changes = {row.line: {"new": row.text("file")} for row in read_table(source, columns)}
    amend_table(source, Amendment(columns, ["new"], changes), tmp_path / "out", source)
    assert csv_cells(tmp_path / "out") == [[*rows[0], "new"], *([*r, r[0]] for r in rows[1:])]


def test_idahos_catalogue_comes_back_with_every_cell(photos, shared_data, tmp_path):
    source = shared_data / "idaho" / "explore.csv"
    original = csv_cells(source)
    names = [row[original[0].index("filename")] for row in original[1:]]
    photos.run(dict.fromkeys(filter(None, names[:40]), "a mine"))
    assert import_catalogue(source).photos == len(photos.photos())
    fill_catalogue(source, tmp_path / "a.csv")
    fill_catalogue(source, tmp_path / "a.xlsx")
    fill_catalogue(tmp_path / "a.xlsx", tmp_path / "b.xlsx")
    fill_catalogue(tmp_path / "b.xlsx", tmp_path / "b.csv")
    width = len(original[0])
    for name in ("a.csv", "a.xlsx", "b.xlsx", "b.csv"):
        rows = (csv_cells if name.endswith("csv") else sheet_cells)(tmp_path / name)
        assert [(row + [""] * width)[:width] for row in rows] == original
        assert rows[0][width:] == NEW and rows[1][width] == "a mine"


def test_a_corrected_catalogue_replaces_its_earlier_rows(cli, photos, tmp_path):
    def captions():
        return {name: text for name, (text,) in photos.shown("caption").items() if text != "a dog"}

    photos.run(dict.fromkeys(["x/a.jpg", "x/b.jpg", "x/c.jpg", "y/d.jpg", "y/e.jpg"], "a dog"))
    (table := tmp_path / "c.csv").write_text("file,description\na.jpg,A\nc.jpg,C\nd.jpg,D\ne.jpg,E")
    import_catalogue(table)
    table.write_text("file,description\nb.jpg,A\ne.jpg,E2")
    assert (
        "2 photos are no longer" in cli("catalogue", "import", table, "--under", photos / "x").err
    )
    assert captions() == {"x/b.jpg": "A", "y/d.jpg": "D", "y/e.jpg": "E"}
    (photos / "y/e.jpg").rename(photos / "y/renamed.jpg")
    photos.rerun("a dog")
    assert import_catalogue(table).withdrawn == 1
    assert captions() == {"x/b.jpg": "A", "y/renamed.jpg": "E2"}
