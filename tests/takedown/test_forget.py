"""What `cutline forget` takes to be the photo, what it asks, and what it leaves."""

import shutil
import sys
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import duckdb
import pytest
from leaks import holders

import cutline
from cutline.archive.listing import _Lister
from cutline.errors import CutlineError, UsageError
from cutline.storage.workspace import Workspace

NAMED = "Edna Quellby on her porch."


@pytest.fixture
def pair(photos):
    photos.run({"edna.jpg": "a woman", "barn.jpg": "a barn"}, keywords={"edna.jpg": ["porches"]})
    cutline.decide(photos / "edna.jpg", caption=NAMED)
    return photos


def test_it_shows_what_will_go_and_asks(pair, cli, monkeypatch, sql):
    refused = cli("forget", pair / "edna.jpg")
    assert refused.status == 2 and "Add --yes" in refused.err and "decisions 1" in refused.err
    assert "edna.jpg" in cli("forget", pair / "edna.jpg", "--dry-run", "--yes").err
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: False)
    assert cli("forget", pair / "edna.jpg").status == 1
    assert len(pair.shown()) == 2 and not sql("FROM forgotten")

    monkeypatch.setattr("typer.confirm", lambda *_, **__: True)
    before = (pair / "edna.jpg").stat()
    assert cli("forget", pair / "edna.jpg", "--author", "Librarian").status == 0
    assert list(pair.shown()) == ["barn.jpg"]
    assert (pair / "edna.jpg").stat().st_ctime_ns == before.st_ctime_ns
    assert cli("forget", pair / "edna.jpg", "--yes").status == 0
    [record] = sql("FROM forgotten")
    assert record.pop("decided_at")
    assert record == {"author": "Librarian", "action": "forget", "photos": 1}


def test_a_wrong_path_removes_nothing(pair, cli, tmp_path):
    (pair / "edna.jpg").rename(pair / "moved.jpg")
    pair.rerun()
    for paths, why in {
        (): "Name a photo",
        (pair / "moved.jpg", pair / "typo.jpg"): "There is no photo at",
        (pair / "edna.jpg",): "has moved to",
        (pair / "barn.jpg", "--undo"): "No forgotten photo",
        (pair / "barn.jpg", "--workspace", tmp_path / "none"): "There is no workspace",
    }.items():
        done = cli("forget", *paths, "--yes")
        assert done.status == 2 and why in done.err
    assert len(pair.shown()) == 2 and not (tmp_path / "none").exists()


def test_its_earlier_paths_and_versions_go_though_the_file_is_deleted(pair, workspace):
    hashes = [pair.sha256("edna.jpg")]
    (pair / "edna.jpg").rename(pair / "porch.jpg")
    pair.rerun()
    pair.resave("porch.jpg")
    pair.rerun()
    hashes.append(pair.sha256("porch.jpg"))
    assert pair.shown()["porch.jpg"][0] == NAMED
    (pair / "porch.jpg").unlink()
    pair.rerun()
    cutline.forget(pair / "porch.jpg")
    assert not holders(workspace.root, "Quellby", "edna", "porch.jpg", *hashes)


def test_a_photo_that_had_or_took_its_path_keeps_all(photos, workspace):
    photos.describe("1.xmp", "By the road.")
    photos.describe("2.xmp", "Aunt Quellby.", ["Quellby"])
    photos.describe("9.xmp", "", ["mills"])
    photos.run({"1.jpg": "a barn", "2.jpg": "a woman", "9.jpg": "a mill"})
    for name, text in {"1.jpg": "The barn.", "2.jpg": NAMED, "9.jpg": "The mill."}.items():
        cutline.decide(photos / name, caption=text)
    for old, new in ("10", "21", "92"):
        for suffix in (".jpg", ".xmp"):
            (photos / f"{old}{suffix}").rename(photos / f"{new}{suffix}")
    photos.rerun()
    before, sha256 = photos.shown("*"), photos.sha256("1.jpg")
    assert list(cutline.forget(photos / "1.jpg").photos) == [str(photos / "1.jpg")]
    del before["1.jpg"]
    assert photos.shown("*") == before and not holders(workspace.root, "Quellby", sha256)


def test_a_folder_goes_with_what_could_not_be_read_in_it(photos, caption, workspace):
    for name in ("family/edna.jpg", "family/more/ezra.png", "family-farm/barn.jpg"):
        photos.draw(name)
    (photos / "family/torn-edith.jpg").write_bytes(b"\xff\xd8\xff" + bytes(99))
    (photos / "family/letter-to-edna.pdf").write_text("%PDF")
    with pytest.raises(AssertionError, match="1 failed"):
        caption()
    assert len(cutline.forget(photos / "family").photos) == 3
    assert not holders(workspace.root, "edna", "ezra", "edith")
    assert "3 forgotten photos" in caption()
    assert list(photos.shown()) == ["family-farm/barn.jpg"]
    assert not holders(workspace.root, "edna", "ezra", "edith")


def test_copies_and_near_duplicates_go_and_the_other_side_is_named(photos, workspace):
    photos.draw("front.jpg")
    shutil.copy(photos / "front.jpg", photos / "copy.jpg")
    photos.draw("front.tif", seed="front.jpg")
    photos.run(dict.fromkeys(["front.jpg", "copy.jpg", "front.tif", "scan.jpg", "back.jpg"], "a"))
    photos.group("front.jpg", "scan.jpg")
    table = photos.folder.parent / "catalogue.csv"
    table.write_text("file,description\nfront.jpg; back.jpg,A card from Ezra.\n")
    cutline.import_catalogue(table)
    cutline.decide(photos / "front.jpg", caption=NAMED, duplicates=True)

    def shown(**options):
        found = cutline.forget(photos / "front.jpg", **options)
        return {Path(path).name: why for path, why in found.photos.items()}, " ".join(found.kept)

    going, kept = shown(dry_run=True)
    assert going == {"front.jpg": "", "copy.jpg": "a copy"}
    assert "scan.jpg (a near duplicate)" in kept
    going, kept = shown(near_duplicates=True)
    assert going["scan.jpg"] == going["front.tif"] == "a near duplicate"
    assert "back.jpg (of the same object)" in kept
    assert not holders(workspace.root, "Quellby", "front.")
    cutline.import_catalogue(table)
    assert photos.shown("caption") == {"back.jpg": ("A card from Ezra.",)}
    cutline.forget(photos / "back.jpg")
    assert not holders(workspace.root, "Ezra")


def test_a_rule_goes_if_it_reaches_no_other_photo(photos, workspace):
    photos.run({"family/edna.jpg": "a woman on a porch", "farm/barn.jpg": "a barn"})
    cutline.replace("woman", "Quellby", under=photos / "family")
    cutline.replace("porch", "veranda")
    done = cutline.forget(photos / "family")
    assert "'veranda'" in str(done) and not holders(workspace.root, "Quellby")
    assert cutline.sql("SELECT new FROM replacements") == [{"new": "veranda"}]


def test_our_text_leaves_its_sidecars_and_a_persons_stays(photos, workspace):
    names = ["edna.jpg", "tagged.jpg", "described.jpg", "barn.jpg"]
    photos.describe("tagged.xmp", keywords=["Aunt Edna"])
    photos.describe("described.xmp", "Edna, by her niece.")
    photos.run(dict.fromkeys(names, "a woman"), keywords=dict.fromkeys(names, ("places/porches",)))
    long = f"{NAMED} " + "She looks at the road, and the road goes on. " * 9
    cutline.decide(
        [photos / "edna.jpg", photos / "tagged.jpg"], caption=long, add_keywords=["Ezra"]
    )
    cutline.export("xmp")
    cutline.export("txt")
    barn = (photos / "barn.xmp").read_bytes()
    done = cutline.forget([photos / name for name in names[:3]])
    left = {path.name for path in photos.folder.iterdir()} - set(names)
    assert left == {"tagged.xmp", "described.xmp", "barn.xmp", "barn.txt"}
    assert photos.sidecar("tagged.xmp").texts() - {""} == {"Aunt Edna"}
    assert photos.sidecar("described.xmp").texts() - {""} == {"Edna, by her niece."}
    assert (photos / "barn.xmp").read_bytes() == barn and "tagged.xmp" in str(done.kept)
    cutline.export("xmp")
    assert not holders(workspace.root, "Edna", "tagged", "described.")


def test_a_sidecar_that_was_out_of_reach_is_cleaned_by_forgetting_again(pair, cli, workspace):
    cutline.export("xmp")
    (pair / "edna.xmp").chmod(0o444)
    done = cli("forget", pair / "edna.jpg", "--yes")
    assert done.status == 3 and "edna.xmp is read-only" in done.err
    assert not holders(workspace.root, "Quellby")
    (pair / "edna.xmp").chmod(0o644)
    assert cli("forget", pair / "edna.jpg", "--yes").status == 0
    assert not holders(pair.folder, "Quellby")


def test_it_names_the_exports_and_backups_that_it_cannot_reach(pair, tmp_path):
    cutline.export("csv", tmp_path / "all.csv")
    cutline.export("embedded", tmp_path / "copies")
    cutline.export("csv", tmp_path / "dry.csv", dry_run=True)
    cutline.write_report(tmp_path / "report.html")
    cutline.backup(tmp_path / "backup")
    told = str(cutline.forget(pair / "edna.jpg"))
    for name in ("all.csv", "copies/edna.jpg", "report.html", "backup"):
        assert str(tmp_path / name) in told.partition("Out of reach")[2]
    assert "dry.csv" not in told and "copies/barn.jpg" not in told
    assert holders(tmp_path / "backup", "Quellby")
    cutline.backup(tmp_path / "backup")
    assert not holders(tmp_path / "backup", "Quellby", "edna")


def test_nothing_is_removed_while_another_program_holds_the_database(pair, workspace, monkeypatch):
    monkeypatch.setattr("cutline.takedown.forget._PAUSE_SECONDS", 0)
    pair.shown()
    with ExitStack() as held, pytest.raises(CutlineError, match="Close that program"):
        client = partial(duckdb.connect, workspace.database, config={"threads": 1})
        cutline.forget(pair / "edna.jpg", confirm=lambda _: held.enter_context(client()))
    assert len(pair.shown()) == 2 and not cutline.sql("FROM forgotten")


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_a_workspace_of_an_earlier_format_forgets_too(version, workspace):
    shutil.copytree(Path(__file__).parents[1] / f"storage/format-{version}", workspace.root)
    assert Workspace.open().version == 3
    before = {row["path"]: row for row in cutline.sql("FROM photos")}
    [path] = (path for path in before if path.endswith("/cat.jpg"))
    secrets = ["cat.jpg", "cat.xmp", before.pop(path)["sha256"], *["tabby cat."] * (version == 2)]
    assert holders(workspace.root, *secrets)
    near = set(cutline.forget(path, near_duplicates=True).photos) - {path}
    assert {Path(one).name for one in near} == ({"cat-small.jpg"} if version == 2 else set())
    secrets += [before.pop(one)["sha256"] for one in near]
    assert not holders(workspace.root, *secrets)
    assert {row["path"]: row for row in cutline.sql("FROM photos")} == before
    with pytest.raises(UsageError, match="forgotten already"):
        cutline.forget(path)


def test_the_sidecars_that_a_shells_star_brings_along_are_passed_over(pair, workspace):
    pair.describe("barn.xmp", "By the road.")
    pair.rerun()
    assert pair.shown("caption")["barn.jpg"] == ("By the road.",)
    cutline.export("txt")
    done = cutline.forget([*pair.folder.glob("edna.*"), pair / "barn.xmp"])
    assert list(done.photos) == [str(pair / "edna.jpg")] and not (pair / "edna.txt").exists()
    assert pair.shown("caption") == {"barn.jpg": ("By the road.",)}
    with pytest.raises(UsageError, match="There is no photo at"):
        cutline.forget(pair / "barn.xmp")


def test_our_text_leaves_a_sidecar_that_was_renamed_since_the_last_run(pair):
    cutline.export("txt")
    for suffix in (".jpg", ".txt"):
        (pair / f"edna{suffix}").rename(pair / f"porch{suffix}")
    cutline.forget(pair / "porch.jpg")
    assert not holders(pair.folder, "Quellby")


def test_a_zip_file_is_listed_once_however_many_members_are_named(photos, monkeypatch):
    names = [f"{number}.jpg" for number in range(3)]
    with zipfile.ZipFile(photos / "box.zip", "w") as box:
        for name in names:
            box.write(photos.draw(name), name)
    photos.run({f"box.zip!/{name}": "a woman" for name in names})
    listed, lister = [], _Lister.add
    monkeypatch.setattr(_Lister, "add", lambda *given: (listed.append(given), lister(*given)))
    done = cutline.forget([f"{photos / 'box.zip'}!/{name}" for name in names], dry_run=True)
    assert (len(done.photos), len(listed)) == (3, 1)
