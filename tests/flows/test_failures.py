"""Files and stages that fail, and when they are tried again."""

import shutil
from pathlib import Path

import pytest
from archives import Echo
from miniatures import write_photos

from cutline.errors import CutlineError
from cutline.formats import locations
from cutline.hashing import file_sha256


@pytest.fixture
def photos(tmp_path) -> Path:
    return write_photos(tmp_path / "photos", 6)


def test_a_failure_is_tried_again_on_request_or_when_it_changes(echo, photos, opened, sql):
    (photos / "bad.jpg").touch()
    echo(photos)
    opened.clear()
    assert echo(photos, "--retry-failed").status == 0 and opened == ["bad.jpg"]
    shutil.copy(photos / "photo-000.jpg", photos / "bad.jpg")
    assert echo(photos).status == 0 and sql("FROM failures") == []


def test_a_passing_read_error_is_tried_again_unasked(echo, photos, monkeypatch, sql, captions):
    real = locations._open_file

    def flaky(path):
        if path.endswith("001.jpg"):
            raise OSError(5, "Input/output error")
        return real(path)

    with monkeypatch.context() as patch:
        patch.setattr(locations, "_open_file", flaky)
        assert [echo(photos).status for _ in range(2)] == [3, 0]
        assert sql("SELECT reason FROM failures") == [
            {"reason": "cannot be read: Input/output error"}
        ]
    echo(photos)
    assert len(captions()) == 6 and sql("FROM failures") == []


@pytest.fixture
def choke(monkeypatch):
    """Make `Echo` raise on any batch with a hash that `when` accepts."""
    real = Echo.caption

    def install(when, error=ValueError):
        def caption(self, batch):
            if any(when(key) for key in batch.sha256):
                raise error("no words")
            return real(self, batch)

        monkeypatch.setattr(Echo, "caption", caption)

    return install


@pytest.mark.parametrize(("ours", "other"), [("echo", "echo-pictures"), ("echo-pictures", "echo")])
def test_a_photo_that_a_captioner_raises_on_fails_alone(echo, photos, choke, sql, ours, other):
    def count(captioner):
        return len(sql(f"FROM captions WHERE captioner = '{captioner}'"))

    echo(photos, "--captioner", other)
    choke(file_sha256(photos / "photo-001.jpg").__eq__)

    done = echo(photos, "--captioner", ours)

    assert done.status == 3 and "5 captioned, 0 reused, 1 failed" in done.out
    [failure] = sql("FROM stage_failures")
    assert failure["path"].endswith("001.jpg") and failure["reason"] == "ValueError: no words"
    assert failure["stage"] == "caption" and sql("FROM failures") == []
    assert len(sql("FROM photos WHERE caption IS NOT NULL")) == 6
    assert (count(ours), count(other)) == (5, 6)
    assert echo(photos, "--captioner", ours, "--retry-failed").status == 0
    choke(lambda key: False)
    assert "0 captioned, 5 reused, 1 failed" in echo(photos, "--captioner", ours).out
    assert echo(photos, "--captioner", ours, "--retry-failed").status == 0
    assert count(ours) == 6 and sql("FROM stage_failures") == []


def test_one_captioners_failure_does_not_hold_another_back(echo, photos, choke, sql):
    choke(file_sha256(photos / "photo-001.jpg").__eq__)
    assert echo(photos, "--captioner", "echo-pictures").status == 3
    choke(lambda key: False)
    done = echo(photos)
    assert done.status == 0 and "6 captioned" in done.out and sql("FROM stage_failures") == []


def test_an_error_that_is_no_one_photos_fails_the_run(echo, photos, choke, sql):
    choke({file_sha256(file) for file in photos.iterdir()}.__contains__)
    with pytest.raises(ValueError, match="no words"):
        echo(photos)
    choke(file_sha256(photos / "photo-005.jpg").__eq__, CutlineError)
    assert echo(photos).status == 1
    choke(lambda key: True)  # As when a GPU is lost, after it has captioned some.
    with pytest.raises(ValueError, match="no words"):
        echo(photos)
    assert sql("FROM stage_failures") == [] and len(sql("FROM captions")) == 4
    assert [run["status"] for run in sql("FROM runs")] == ["failed"] * 3
