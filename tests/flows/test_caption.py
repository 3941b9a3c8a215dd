"""`cutline caption`: what it does the first time, and what it does not do again."""

import os
import shutil
from pathlib import Path

import pytest
from archives import ECHO
from miniatures import tiny_siglip, write_photos

from cutline.configs.load import load_settings
from cutline.configs.settings import Settings
from cutline.flows.caption import benchmark_captions
from cutline.pipeline import job as job_module


@pytest.fixture
def photos(tmp_path) -> Path:
    return write_photos(tmp_path / "photos", 6)


def counts(run):
    return run["images_new"], run["images_reused"], run["images_failed"]


def test_a_run_says_by_kind_what_it_skipped_and_leaves_sidecars_out(echo, photos):
    names = "a.pdf b.PDF c.pdf d.mov notes.txt photo-000.txt photo-001.jpg.txt photo-002.xmp"
    for name in names.split():
        (photos / name).write_text(" ")
    for _ in ("read", "remembered"):
        assert "5 skipped, 0 removed. Skipped: 3 PDFs, 1 document, 1 video." in echo(photos).out


def test_every_input_ends_as_a_caption_or_a_reason(echo, photos, sql, captions, last_run):
    (photos / "cut.jpg").write_bytes((photos / "photo-000.jpg").read_bytes()[:300])
    (photos / "README").write_text("Notes.")
    (photos / "._photo-000.jpg").write_bytes(b"\0\5\26\7")

    done = echo(photos)

    assert done.status == 3
    assert "6 captioned, 0 reused, 1 failed, 1 skipped" in done.out
    assert "Flow run" not in done.err and "Traceback" not in done.err
    assert len(set(captions().values())) == 6
    [failure] = sql("FROM failures")
    assert failure["path"] == str(photos / "cut.jpg") and "truncated" in failure["reason"]
    run = last_run()
    assert (run["status"], counts(run)) == ("completed", (6, 0, 1))
    assert run["captioning_seconds"] > 0 and "torch" in run["provenance"]
    evidence = sql("SELECT caption, confidence, retrieved[1].text AS quoted FROM evidence")
    assert [(e["quoted"], e["confidence"]) for e in evidence] == [
        (e["caption"], 0.5) for e in evidence
    ]
    assert len(evidence) == 6


def test_a_run_with_nothing_new_reads_no_file_and_starts_nothing(
    echo, photos, opened, monkeypatch, last_run, sql
):
    (photos / "empty.jpg").touch()
    (photos / "README").write_text("Notes.")
    echo(photos)
    logged = sql("SELECT count(*) AS n FROM raw.sightings")
    opened.clear()
    monkeypatch.setattr(job_module.Coordinator, "__init__", None)
    monkeypatch.setattr("cutline.flows.engine.runtime.connected", None)
    monkeypatch.setattr("cutline.flows.engine.server.local_server", None)

    assert echo(photos).status == 0
    assert opened == [] and counts(last_run()) == (0, 6, 1)
    assert sql("SELECT count(*) AS n FROM raw.sightings") == logged
    assert sql("SELECT count(*) AS n FROM run_captions GROUP BY run_id") == [{"n": 6}] * 2


def test_only_new_content_is_captioned_and_history_is_kept(echo, photos, sql, captions, last_run):
    echo(photos)
    before, first = captions(), last_run()["run_id"]
    (photos / "moved").mkdir()
    (photos / "photo-000.jpg").rename(photos / "moved" / "renamed.jpg")
    shutil.copy(photos / "photo-001.jpg", photos / "copy.jpg")
    (photos / "photo-002.jpg").unlink()
    write_photos(photos, 1, first=50).joinpath("photo-050.jpg").replace(photos / "photo-003.jpg")

    assert "2 removed" in echo(photos).out

    after = captions()
    assert counts(last_run()) == (1, 5, 0)
    assert after["renamed.jpg"] == before["photo-000.jpg"]
    assert after["copy.jpg"] == before["photo-001.jpg"]
    assert after["photo-003.jpg"] != before["photo-003.jpg"]
    assert not {"photo-000.jpg", "photo-002.jpg"} & after.keys()
    kept = sql(
        f"SELECT parse_filename(path) AS n, caption FROM run_captions WHERE run_id='{first}'"
    )
    assert {row["n"]: row["caption"] for row in kept} == before


def test_an_edit_that_keeps_size_and_time_is_noticed(echo, photos, last_run):
    echo(photos)
    file = photos / "photo-000.jpg"
    status, data = file.stat(), file.read_bytes()
    file.write_bytes(data[:12] + b"\2" + data[13:])  # The JFIF version.
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    echo(photos)
    assert counts(last_run()) == (1, 5, 0)


def test_a_new_recipe_reuses_the_vectors_and_gets_the_same_ones(
    echo, photos, opened, sql, last_run, monkeypatch
):
    from cutline.captioners.registry import BUILT_IN

    echo(photos)
    opened.clear()
    monkeypatch.setitem(BUILT_IN, "again", ECHO)
    echo(photos, "--captioner", "again")

    assert opened == [] and (last_run()["images_new"], last_run()["images_embedded"]) == (6, 0)
    pairs = sql(
        "SELECT count(*) AS n, count(DISTINCT caption) AS kinds FROM captions GROUP BY path"
    )
    assert pairs == [{"n": 2, "kinds": 1}] * 6


def test_the_latest_recipe_of_a_captioner_is_the_one_shown(echo, photos, captions, tmp_path):
    echo(photos)
    first = captions()
    echo(photos, "--set", f"encoder.name={tiny_siglip(tmp_path / 'other', seed=1)}")
    assert captions() != first
    assert "0 captioned" in echo(photos).out and captions() == first


def test_a_captioner_of_pictures_needs_no_vectors(echo, photos, captions, workspace):
    shutil.copy(photos / "photo-000.jpg", photos / "photo-000-copy.jpg")
    assert "6 captioned, 1 reused" in echo(photos, "--captioner", "echo-pictures").out
    assert len(captions()) == 7 and not workspace.vectors.exists()


def test_a_dry_run_says_what_would_be_done_and_does_none_of_it(echo, photos, workspace, sql):
    assert "6 to read or caption" in echo(photos, "--dry-run").out
    assert not workspace.root.exists()
    echo(photos)
    (photos / "photo-000.jpg").unlink()
    write_photos(photos, 1, first=9)

    told = echo(photos, "--dry-run")

    assert "1 to read or caption, 5 reused" in told.out and "1 to remove" in told.out
    assert f"Would read {photos}/photo-009.jpg\nWould remove {photos}/photo-000.jpg" in told.err
    assert len(sql("FROM runs")) == 1 and len(sql("FROM captions")) == 6


def test_a_dry_run_does_not_call_other_work_captioning(echo, photos):
    echo(photos)
    told = echo(photos, "--stage", "score", "--dry-run")
    assert "0 to read or caption, 6 reused" in told.out and "Would caption" not in told.err
    assert "Would keep the captions of 6 photos" in told.err


def test_a_benchmark_leaves_the_archive_alone_and_is_not_repeated(
    echo, photos, miniature, workspace, sql
):
    files = [*sorted(photos.iterdir()), photos / "absent.jpg"]
    settings = load_settings(Settings, miniature.config)

    run = benchmark_captions(files, settings, workspace, "toy")

    assert (run.images_new, run.images_failed) == (6, 1)
    assert sql("FROM captions") == sql("FROM failures") == []
    assert len(sql("FROM run_captions WHERE dataset = 'toy' AND seconds > 0")) == 6
    assert benchmark_captions(files, settings, workspace, "toy") == run
    # Its recipe is exact and unscreened, so an archive takes only its vectors.
    assert "6 captioned" in echo(photos).out and len(sql("FROM captions")) == 6
    assert sql("SELECT images_embedded AS n FROM runs WHERE kind = 'archive'") == [{"n": 0}]
