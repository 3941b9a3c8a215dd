"""Files, folders and drives that go away."""

import os
import shutil
from pathlib import Path

import pytest
from miniatures import write_photos

from cutline.pipeline import job as job_module


@pytest.fixture
def photos(tmp_path) -> Path:
    return write_photos(tmp_path / "photos", 6)


@pytest.mark.parametrize("remount", [False, True], ids=["unreachable", "suddenly empty"])
def test_an_archive_that_goes_away_changes_nothing(echo, photos, sql, captions, remount):
    echo(photos)
    photos.rename(photos.with_name("away"))
    if remount:
        photos.mkdir()

    refused = echo(photos)

    assert refused.status == 1 and f"{photos} held 6 photos" in refused.err
    assert len(captions()) == len(sql("FROM photos")) == len(sql("FROM run_files")) == 6
    [failed] = sql("FROM runs WHERE status = 'failed'")
    assert failed["error"] in refused.err and failed["sources"] == [str(photos)]
    assert echo(photos, "--confirm-removals").status == 0 and captions() == {}


def test_only_a_large_emptied_subfolder_needs_confirming(echo, photos, captions):
    large, small = write_photos(photos / "large", 5, 10), write_photos(photos / "small", 2, 20)
    echo(photos)
    shutil.rmtree(small)
    large = large.rename(photos / "renamed")
    assert echo(photos).status == 0 and len(captions()) == 11

    for file in large.iterdir():
        file.unlink()
    refused = echo(photos)
    assert refused.status == 1 and f"{large} held 5 photos" in refused.err and len(captions()) == 11
    assert echo(photos, "--confirm-removals").status == 0 and len(captions()) == 6
    assert echo(photos).status == 0


@pytest.mark.parametrize(("size", "status"), [(2, 3), (5, 1)])
def test_an_unreadable_subfolder_keeps_its_captions(
    echo, photos, monkeypatch, captions, sql, size, status
):
    locked, real = write_photos(photos / "locked", size, 10), os.scandir
    echo(photos)

    def scandir(path):
        if str(path) == str(locked):
            raise PermissionError(13, "Permission denied")
        return real(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert echo(photos).status == status
        assert len(captions()) == 6 + size and len(sql("FROM failures")) == (status == 3)
    assert echo(photos).status == 0 and sql("FROM failures") == []


def test_a_drive_lost_during_a_run_fails_the_run_and_not_its_photos(echo, photos, monkeypatch, sql):
    real = job_module.Coordinator.process

    def then_unmount(self, *arguments):
        tally = real(self, *arguments)
        photos.rename(photos.with_name("away"))
        return tally

    monkeypatch.setattr(job_module.Coordinator, "process", then_unmount)
    stopped = echo(photos)

    assert stopped.status == 1 and "became unreachable" in stopped.err
    assert sql("FROM failures") == [] and len(sql("FROM captions")) == 4
    assert sql("SELECT status, images_new FROM runs") == [{"status": "failed", "images_new": 4}]


def test_overlapping_sources_agree_and_remove_only_what_they_cover(echo, photos, captions, sql):
    inner = write_photos(photos / "inner", 2, 10)
    echo(inner)
    echo(photos / "photo-000.jpg")
    (inner / "photo-010.jpg").unlink()
    echo(photos / "*.jpg")
    assert len(captions()) == 8
    assert "1 removed" in echo(photos).out and len(captions()) == 7
    assert "0 removed" in echo(inner).out and len(captions()) == 7
    assert len(sql("FROM raw.results")) == 8


def test_a_path_dropped_from_a_list_keeps_its_caption(echo, photos, tmp_path, captions, sql):
    listing = tmp_path / "list.txt"
    listing.write_text("photos/photo-000.jpg\nphotos/photo-001.jpg\nphotos/absent.jpg\n")
    assert echo(listing).status == 3 and "No such file" in sql("FROM failures")[0]["reason"]
    listing.write_text("photos/photo-000.jpg\n")
    assert "1 reused, 0 failed" in echo(listing).out
    assert len(captions()) == 2 and sql("FROM failures") == []
