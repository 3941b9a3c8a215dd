"""Rows of other recipes may serve a run, and what is made from them is neither redone nor stale."""

import shutil
from dataclasses import replace

import archives
import pytest
from miniatures import photo, write_photos

from cutline.archive.changes import Scope
from cutline.archive.sources import resolve_sources
from cutline.captioners.base import Caption
from cutline.captioners.registry import BUILT_IN
from cutline.configs.load import load_settings
from cutline.configs.settings import Settings
from cutline.diagnosis import _gaps
from cutline.hashing import digest
from cutline.pipeline.captioning import archive_stages, captioning, new_run, plan_stages
from cutline.pipeline.job import Coordinator, Job
from cutline.pipeline.runs import recorded, scan

pytestmark = pytest.mark.usefixtures("plugins")


@pytest.fixture
def run(miniature, workspace, monkeypatch):
    """Caption a folder as a release of this `version` would, and count each stage's new rows."""

    def run(folder, *pairs, version=1, accepted=(), plan=archive_stages):
        monkeypatch.setitem(BUILT_IN, "echo", replace(archives.ECHO, version=version))
        said = Caption(f"version {version}")
        monkeypatch.setattr(archives.Echo, "caption", lambda _, batch: [said] * len(batch.sha256))
        settings = load_settings(Settings, miniature.config, ["stages=tone,score", *pairs])
        stages, sources = plan(settings, workspace.create()), resolve_sources([folder])
        captioning(stages).accepted = [earlier.recipe for earlier in accepted]
        job = Job(workspace, Scope(digest(str(folder)), archive=True), settings.run, stages)
        job, found = scan(job, sources, confirm_removals=False)
        with recorded(job, new_run(job, sources), found) as record:
            job.scope.record(workspace, None, found.changes)
            for files in found.shards(64):
                record.add(
                    Coordinator(replace(job, run_id=record.run.run_id)).process(
                        files, lambda _: None
                    )
                )
        return record.run, len(found.pending)

    return run


def test_vectors_serve_an_archive_at_any_precision_but_no_benchmark(run, sql, tmp_path):
    photos = write_photos(tmp_path / "photos", 3)
    first, _ = run(photos, "encoder.precision=bfloat16")
    write_photos(photos, 1, first=3)
    second, pending = run(photos, "encoder.precision=float32", accepted=[first])

    assert (pending, second.images_embedded, second.images_new) == (1, 1, 1)
    assert len(sql("FROM raw.tones")) == len(sql("FROM raw.machine_scores")) == 4
    assert len(sql("FROM caption_scores WHERE score IS NOT NULL")) == 4
    exact, _ = run(photos, "encoder.precision=float32", plan=plan_stages)
    assert exact.images_embedded == 3


def test_what_reads_a_caption_follows_the_one_that_serves(run, sql, tmp_path, workspace):
    def shown():
        rows = sql("SELECT label, caption FROM tones JOIN photos USING (path) ORDER BY path")
        assert [row["label"] for row in rows] == [row["caption"] for row in rows]
        return [int(row["caption"][-1]) for row in rows]

    photos = write_photos(tmp_path / "photos", 2)
    old, _ = run(photos)
    write_photos(photos, 1, first=2)
    assert run(photos, version=2, accepted=[old])[1] == 1 and shown() == [1, 1, 2]

    # A new row of `tone` is made from the old caption, and has to give way with it.
    run(photos, "tone.gain=2", version=2, accepted=[old])
    assert shown() == [1, 1, 2] and list(_gaps(workspace)) == []
    refreshed, _ = run(photos, "tone.gain=2", version=2)
    assert (refreshed.images_new, refreshed.images_embedded, shown()) == (2, 0, [2, 2, 2])
    assert run(photos, "tone.gain=2", version=2, accepted=[old])[1] == 0 and shown() == [2, 2, 2]


def test_a_copy_elsewhere_shows_the_older_caption_that_served_it(run, sql, tmp_path):
    old, _ = run(write_photos(tmp_path / "photos", 1))
    new, _ = run(shutil.copytree(tmp_path / "photos", tmp_path / "copy"), version=2, accepted=[old])

    assert (new.images_new, new.images_reused) == (0, 1)
    for view in ("photos", "captions", "run_captions"):
        rows = sql(f"SELECT caption, recipe FROM {view} WHERE run_id = '{new.run_id}'")
        assert rows == [{"caption": "version 1", "recipe": old.recipe}]


def test_a_run_counts_by_stage_and_a_stage_may_end_its_summary(run, tmp_path):
    photos = write_photos(tmp_path / "photos", 2)
    shutil.copy(photos / "photo-000.jpg", photos / "copy.jpg")
    photo(5).save(photos / "letter.tif", save_all=True, append_images=[photo(6)])
    (photos / "notes.pdf").write_bytes(b"%PDF")
    first, _ = run(photos)
    assert (first.images_new, first.images_reused, first.files_skipped) == (3, 1, 1)
    assert (first.counts["tone made"], first.counts["tone reused"]) == (3, 1)
    assert "Skipped: 1 PDF. Further pages of 1 file were not read" in first.summary()
    assert run(photos)[0].summary().endswith("1 skipped, 0 removed. Skipped: 1 PDF.")
