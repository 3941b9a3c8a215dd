import csv
import hashlib
import json
import os
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from cutline.exports import sidecars
from cutline.exports.export import export
from cutline.formats.locations import label
from cutline.storage.runs import Run, now
from cutline.storage.schema.captions import FILE_LOG, RESULTS

TRICKY = '=1+1; a "café" <b> & \'); DROP TABLE runs; --'
JPEG = b"\xff\xd8\xff\xe0"
needs_exiftool = pytest.mark.needs("exiftool")


@pytest.fixture
def photos(tmp_path):
    return tmp_path / "photos"


@pytest.fixture
def captioned(workspace, photos):
    """Store a run that gave these captions to these files. A file's content is its base name."""

    def store(captions, captioner="retrieval", kind="archive", confidence=0.5):
        run = Run(kind, captioner, os.urandom(8).hex(), kind, [], {}, {"ingredients": {}})
        sightings, results = [], []
        for name, caption in captions.items():
            data = JPEG + os.fsencode(Path(name).name)
            if "!" not in name:
                (photos / name).parent.mkdir(parents=True, exist_ok=True)
                (photos / name).write_bytes(data)
            row = {"sha256": hashlib.sha256(data).hexdigest(), "run_id": run.run_id}
            path = f"{photos}/{name}" if "!" in name else label(photos / name)
            seen = {"scope": kind, "archive": kind == "archive", "state": "image", "path": path}
            sightings.append(row | seen | {"seen_at": now()})
            results.append(
                row | {"recipe": run.recipe, "caption": caption, "confidence": confidence}
            )
        FILE_LOG.append(workspace, sightings)
        RESULTS.append(workspace, results, run.recipe)
        return run.ended("completed").save(workspace).run_id

    return store


def exiftool(*arguments):
    done = subprocess.run(["exiftool", *map(str, arguments)], capture_output=True, check=True)
    return done.stdout


def test_every_table_format_holds_the_same_rows(cli, sql, captioned, tmp_path):
    captioned({"a.jpg": "a café", "b, c\n.jpg": 'a "cat"'})
    captioned({"a.jpg": "a café bar"}, "consensus")
    for kind in ("csv", "parquet"):
        assert cli("export", kind, "--output", tmp_path / kind).err == "2 written.\n"
    rows = [json.loads(line) for line in cli("export", "jsonl").out.splitlines()]
    added = "source: 'machine', status: 'unreviewed', keywords: [], text: NULL, decision: NULL"
    released = sql(f"SELECT *, {added} FROM captions WHERE caption <> 'a café' ORDER BY path")
    assert [{name: row[name] for name in released[0]} for row in rows] == released
    assert rows[0].keys() - released[0].keys() == {
        "item",
        "alt_text",
        "alt_status",
        "cutline_state",
    }
    assert list(rows[0])[:5] == ["path", "sha256", "caption", "confidence", "captioner"]
    assert pq.read_table(tmp_path / "parquet").to_pylist() == rows
    with (tmp_path / "csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.DictReader(file)) == [{k: str(v or "") for k, v in r.items()} for r in rows]


def test_a_spreadsheet_finds_no_formula_in_the_csv(cli, captioned, tmp_path):
    captions = [TRICKY, "+1", "-1", "@a", " =a", "\tb"]
    captioned({f"{n}.jpg": caption for n, caption in enumerate(captions)})
    export("csv", tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes().startswith(b'\xef\xbb\xbf"path",')
    rows = csv.DictReader(cli("export", "csv").out.splitlines())
    assert [row["caption"] for row in rows] == [f"'{caption}" for caption in captions]


def test_coco_results_have_one_caption_a_photo_and_cocos_own_ids(cli, captioned, photos):
    captioned(
        {"val/000000000139.jpg": "old", "val/COCO_val2014_000000000042.jpg": "b", "c.png": "c"}
    )
    captioned({"val/000000000139.jpg": "new"}, "consensus")

    def results(*options):
        return [(r["image_id"], r["caption"]) for r in cli("export", "coco", *options).json()]

    assert results("--under", photos / "val") == [(139, "new"), (42, "b")]
    assert results("--captioner", "retrieval")[:2] == [
        ("c.png", "c"),
        ("val/000000000139.jpg", "old"),
    ]


def test_a_benchmark_is_exported_only_when_named(cli, captioned):
    captioned({"a.jpg": "kept"})
    run = captioned({"a.jpg": "tried"}, kind="benchmark")
    assert cli("export", "coco").json()[0]["caption"] == "kept"
    assert cli("export", "coco", "--run", run).json()[0]["caption"] == "tried"


def test_a_doubtful_caption_is_left_out_and_not_replaced_by_an_older_one(cli, captioned):
    captioned({"a.jpg": "old", "b.jpg": "sure"}, confidence=0.9)
    captioned({"a.jpg": "doubtful"}, "consensus", confidence=0.1)
    assert [r["caption"] for r in cli("export", "coco", "--min-confidence", 0.5).json()] == ["sure"]


def test_a_caption_without_a_confidence_is_left_out_and_counted(cli, captioned):
    captioned({"a.jpg": "unknown", "b.jpg": "unknown too"}, "consensus", confidence=None)
    outcome = cli("export", "coco", "--min-confidence", 0)
    assert outcome.status == 2 and "2 captions have no confidence" in outcome.err
    captioned({"c.jpg": "sure"}, confidence=0.9)
    captioned({"d.jpg": "doubtful"}, confidence=0.1)
    outcome = cli("export", "coco", "--min-confidence", 0.5)
    assert [row["caption"] for row in outcome.json()] == ["sure"]
    assert "2 captions have no confidence" in outcome.err
    assert cli("export", "coco").err == "4 written.\n"


def test_an_export_may_wait_for_review(captioned, tmp_path):
    captioned({"a.jpg": "a dog"})
    for kind in ("csv", "xmp"):
        assert export(kind, tmp_path / kind, status="approved", allow_empty=True).written == 0
    assert len((tmp_path / "csv").read_text().splitlines()) == 1


def test_a_wrong_call_says_why_and_touches_nothing(cli, captioned, photos):
    assert "no captions yet" in cli("export", "csv").err
    captioned({"a.jpg": "a dog", "scan": "a cat"})
    for arguments, message in [
        (["csv", "--captioner", "x' OR '1"], "Choose from: retrieval"),
        (["csv", "--run", "7"], "Unknown run '7'"),
        (["csv", "--under", photos.with_name("pho")], "No caption matches --under"),
        (["csv", "--output", photos], "is a folder"),
        (["csv", "--output", photos / "scan"], "names an image"),
        (["txt", "--output", photos / "a.jpg"], "is a file"),
        (["parquet"], "--output"),
    ]:
        outcome = cli("export", *arguments)
        assert (outcome.status, outcome.out) == (2, "") and message in outcome.err
    assert (photos / "scan").read_bytes() == JPEG + b"scan"


def test_sidecars_are_written_once_under_any_file_name(captioned, photos):
    odd = os.fsdecode(b"caf\xe9 \n[1]")
    captioned({"a.b.jpg": TRICKY, f"{odd}/{odd}.jpg": "a\ncat", "bare": "a cow"})
    assert export("txt", dry_run=True).written == 3 and not list(photos.rglob("*.txt"))
    assert export("txt").written == 3
    assert {path.name: path.read_text("utf-8") for path in photos.rglob("*.txt")} == {
        "a.b.txt": f"{TRICKY}\n",
        f"{odd}.txt": "a cat\n",
        "bare.txt": "a cow\n",
    }
    again = export("txt")
    assert (again.written, again.unchanged) == (0, 3)


@pytest.mark.parametrize("kind", ["txt", "xmp"])
def test_our_text_is_updated_and_a_persons_is_kept_until_asked(cli, captioned, photos, kind):
    def texts():
        return [sidecars.Sidecar.read(photos / f"{stem}.{kind}").text for stem in "abc"]

    def write(stem, text):
        sidecars.Sidecar.read(photos / f"{stem}.{kind}").write(text)

    # A memory of the user's own sentences can give a photo the very caption that they wrote.
    captioned(dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"], "a dog"))
    write("c", "a dog")
    export(kind)
    write("b", "Rex")
    captioned(dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"], "a terrier"))
    outcome = cli("export", kind)
    assert outcome.status == 0 and "Rex" in outcome.out and "1 written, 2 kept" in outcome.err
    assert texts() == ["a terrier", "Rex", "a dog"]
    export(kind, overwrite=True)
    assert texts() == ["a terrier"] * 3


def test_a_sidecar_that_moved_with_its_photo_is_still_ours(captioned, photos):
    captioned({"old/a.jpg": "a dog"})
    export("txt")
    (photos / "old").rename(photos / "new")
    captioned({"new/a.jpg": "a terrier"})
    done = export("txt")
    assert (photos / "new/a.txt").read_text() == "a terrier\n"
    assert (done.written, done.refused) == (1, {})
    (photos / "new").rename(photos / "unscanned")
    assert "no longer there" in export("txt").refused[f"{photos}/new/a.jpg"]
    assert not (photos / "new").exists()


def test_photos_of_one_name_get_a_sidecar_each_or_are_reported(cli, captioned, photos):
    captioned({"a.jpg": "1", "A.png": "2", "b.jpg": "3", "c.jpg": "4"})
    (photos / "b.CR2").touch()
    assert cli("export", "xmp", "--overwrite").status == 0
    assert cli("export", "xmp", "--naming", "full").status == 0
    written = {path.name for path in photos.glob("*.xmp")}
    assert written == {"a.jpg.xmp", "A.png.xmp", "b.jpg.xmp", "c.xmp"}  # One that is there is used.
    outcome = cli("export", "txt", "--overwrite")
    assert outcome.status == 3 and "share a.txt with A.png. Use --naming full" in outcome.out
    assert {path.name for path in photos.glob("*.txt")} == {"b.txt", "c.txt"}
    captioned({"c.JPG": "5"})
    assert "Rename one" in export("xmp").refused[f"{photos}/c.JPG"]


def test_what_cannot_be_replaced_safely_is_refused_and_the_rest_goes_on(captioned, photos):
    captioned({f"{stem}.jpg": "a dog" for stem in ("image", "broken", "locked", "x" * 251, "ok")})
    before = {"image.jpg.xmp": JPEG, "broken.jpg.xmp": b"<x:xmpmeta", "locked.jpg.xmp": b""}
    for name, data in before.items():
        (photos / name).write_bytes(data)
    (photos / "locked.jpg.xmp").chmod(0o444)
    done = export("xmp", naming="full", overwrite=True)
    assert (done.written, len(done.refused)) == (1, 4)
    assert {name: (photos / name).read_bytes() for name in before} == before


def test_a_sidecar_keeps_its_name_its_link_and_its_permissions(captioned, photos, tmp_path):
    captioned({"a.jpg": "a dog"})
    real = tmp_path / "real"
    real.touch()
    real.chmod(0o660)
    (photos / "a.TXT").symlink_to(real)
    export("txt")
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("a dog\n", 0o660)
    assert sorted(path.name for path in photos.iterdir()) == ["a.TXT", "a.jpg"]


def test_an_output_folder_mirrors_the_archive_and_nothing_escapes_it(captioned, photos, tmp_path):
    captioned({"x/a.jpg": "1", "z.zip!/in/b.jpg": "2", "z.zip!/../../c.jpg": "3"})
    assert "--output" in export("txt", dry_run=True).refused[f"{photos}/z.zip!/in/b.jpg"]
    done = export("txt", tmp_path / "out")
    written = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.txt")}
    assert written == {"out/x/a.txt", "out/z.zip!/in/b.txt"}
    assert list(done.refused) == [f"{photos}/z.zip!/../../c.jpg"]


def test_an_interrupted_export_still_owns_what_it_wrote(captioned, photos, monkeypatch):
    def write_and_stop(sidecar, caption, write=sidecars.Sidecar.write):
        write(sidecar, caption)
        raise KeyboardInterrupt

    captioned({"a.jpg": "a dog"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sidecars.Sidecar, "write", write_and_stop)
        export("txt")
    captioned({"a.jpg": "a terrier"})
    assert export("txt").written == 1


@needs_exiftool
def test_exiftool_reads_the_sidecars_back_with_their_other_fields(captioned, photos):
    captioned({"new.jpg": TRICKY, "rated.jpg": "a dog 犬", "told.jpg": "a man"})
    fields = {"Rating": 4, "Subject": "pets", "Description-de": "ein Hund"}
    exiftool(*(f"-XMP:{name}={value}" for name, value in fields.items()), photos / "rated.xmp")
    exiftool("-XMP:Description=Grandpa", photos / "told.xmp")
    assert list(export("xmp").kept.values()) == ["ein Hund", "Grandpa"]
    export("xmp", overwrite=True)
    new, rated, told = json.loads(
        exiftool("-json", "-validate", "-XMP:all", *sorted(photos.glob("*.xmp")))
    )
    assert [found["Description"] for found in (new, rated, told)] == [TRICKY, "a dog 犬", "a man"]
    assert fields.items() <= rated.items()
    assert new["Validate"] == told["Validate"] == "OK"
    assert (photos / "new.jpg").read_bytes() == JPEG + b"new.jpg"
