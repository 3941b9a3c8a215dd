"""No single file stops a run; and what a run leaves out."""

import os
import shutil
import struct
import tarfile
import zlib
from functools import partial

import faulty_decoder
import imagecodecs
import numpy as np
import pytest
from miniatures import photo, write_photos
from PIL import Image

from cutline.archive import ignored
from cutline.errors import PhotoError
from cutline.formats import images, locations
from cutline.pipeline import decoders, reading


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos", 6)


@pytest.fixture
def failures(sql):
    return lambda: {os.path.basename(r["path"]): r["reason"] for r in sql("FROM failures")}  # noqa: PTH119


@pytest.fixture
def sabotaged(monkeypatch):
    idle = []
    monkeypatch.setattr(decoders, "_pictures", faulty_decoder.pictures)
    monkeypatch.setattr(decoders, "_idle", lambda _: idle)
    yield
    for process in idle:
        process.close()


def test_a_file_that_kills_or_hangs_its_decoder_costs_only_itself(
    echo, photos, failures, sabotaged
):
    for number, name in enumerate(("crash", "hang", "once")):
        photo(50 + number).save(photos / f"{name}.jpg")

    done = echo(photos, "--set", "run.decode_seconds=3")

    assert done.status == 3 and "7 captioned" in done.out
    assert failures().keys() == {"crash.jpg", "hang.jpg"}
    assert "crashes the decoder (Killed)" in failures()["crash.jpg"]
    assert "took over 3 s" in failures()["hang.jpg"]
    assert echo(photos).status == 0


def test_isolated_work_blames_only_the_file_that_ends_its_process():
    files = [b"6 * 7", b"__import__('os')._exit(5)", b"1 / 0", b"'huge'"]
    first, crashed, raised, last = decoders.isolated([partial(eval, f) for f in files], 100)
    assert (first, last) == (42, "huge") and "crashes the decoder (status 5)" in str(crashed)
    assert isinstance(raised, PhotoError) and "ZeroDivisionError" in str(raised)


def test_huge_pictures_are_decoded_one_at_a_time_across_processes(echo, photos, sabotaged):
    for number in range(4):
        photo(50 + number).resize((120, 120)).save(photos / f"huge-{number}.jpg")
    assert "10 captioned, 0 reused, 0 failed" in echo(photos).out


def test_files_past_a_limit_are_refused_undecoded(echo, photos, failures, monkeypatch):
    photo(0).save(photos / "thin.png")
    data = (photos / "thin.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 100_000_000, 1) + data[24:29]
    (photos / "thin.png").write_bytes(
        data[:12] + header + zlib.crc32(header).to_bytes(4) + data[33:]
    )
    for name, start in (("large.jpg", data), ("film.mp4", b"")):
        (photos / name).write_bytes(start)
        os.truncate(photos / name, 200_000)
    with tarfile.open(photos / "more.tar", "w") as tarred:
        tarred.add(photos / "large.jpg", "member.jpg")
    monkeypatch.setattr(images, "MAX_FILE_BYTES", 100_000)
    sizes, check = [], images.check_file_size
    monkeypatch.setattr(images, "check_file_size", lambda size: sizes.append(size) or check(size))
    monkeypatch.setattr(reading, "_CHUNK_BYTES", 30_000)  # Reading would stop short of the size.

    assert "6 captioned, 0 reused, 3 failed, 1 skipped" in echo(photos).out
    assert "100000000 x 1 pixels" in failures()["thin.png"]
    assert "limit" in failures()["large.jpg"] == failures()["member.jpg"]
    assert [size for size in sizes if size > 100_000] == [200_000] * 2


def test_a_sidecars_turn_reaches_the_caption(echo, tmp_path, sql):
    photo(0).save(tmp_path / "upright.png")
    photo(0).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "sideways.png")
    (tmp_path / "sideways.png.xmp").write_text('<rdf:Description tiff:Orientation="6"/>')
    assert "2 captioned" in echo(tmp_path, "--captioner", "echo-pictures").out
    assert len(sql("SELECT DISTINCT caption FROM captions")) == 1


def test_a_file_whose_decoder_was_missing_is_tried_again(echo, photos, failures, monkeypatch):
    (photos / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(np.asarray(photo(50)), effort=1))
    (photos / "b.tif").write_bytes(b"II*\0 and no more")
    said = {
        ".jxl": "its decoder is not installed (no imagecodecs); reinstall Cutline",
        ".tif": "damaged, truncated or unsupported kind of TIFF file",
    }
    real, tried = decoders.Decoders.decode, []

    def decode(self, data, request):
        tried.append(request.name)
        if reason := said.get(request.name[-4:]):
            raise images.UnreadableImage(reason)
        return real(self, data, request)

    monkeypatch.setattr(decoders.Decoders, "decode", decode)
    assert "2 failed" in echo(photos).out
    said.clear()
    tried.clear()

    done = echo(photos)

    assert done.status == 0 and "1 captioned, 6 reused, 1 failed" in done.out
    assert echo(photos).status == 0 and len(tried) == 1 and list(failures()) == ["b.tif"]


def test_what_is_now_left_out_is_no_lost_drive(echo, photos, sql, monkeypatch):
    for folder in ("drafts", "Old.photoslibrary"):
        shutil.copytree(photos, photos.parent / folder)
    with monkeypatch.context() as earlier:
        earlier.setattr(ignored, "_IGNORED", ignored._SECOND_PARTS)
        assert "6 captioned, 12 reused" in echo(photos.parent).out

    done = echo(photos.parent, "--exclude", "drafts")

    assert "0 captioned, 6 reused, 0 failed, 0 skipped, 6 removed" in done.out
    assert {locations.local_path(r["path"]).parent.name for r in sql("FROM captions")} == {
        "photos",
        "drafts",
    }


def test_a_saved_archive_remembers_its_globs(cli, echo, photos, miniature):
    shutil.copytree(photos, photos.parent / "Smith, J")
    photo(50).save(photos / "a.png")
    globs = ("--exclude", "Smith, J", "--exclude", "a.{png,gif}")
    assert (
        cli("archive", "add", "a", photos.parent, "--config", miniature.config, *globs).status == 0
    )
    assert "6 captioned, 0 reused" in cli("archive", "run", "a").out
    assert cli("archive", "set", "a", "--set", "run.exclude=").status == 0
    assert "1 captioned, 12 reused" in cli("archive", "run", "a").out


def test_a_limit_takes_the_next_photos_and_removes_nothing(
    echo, photos, sql, tmp_path, monkeypatch
):
    monkeypatch.setattr("cutline.pipeline.runs._SAMPLED_AMONG", 1)
    files = sorted(photos.iterdir())
    for number in range(3):
        with tarfile.open(tmp_path / f"data-{number:03}.tar", "w") as tarred:
            for file in files[2 * number : 2 * number + 2]:
                tarred.add(file, file.name)
                tarred.add(__file__, f"{file.stem}.txt")
    shards = tmp_path / "data-{000..002}.tar"

    first = echo(shards, "--limit", 1)
    assert "1 captioned" in first.out and "1/1" in first.err
    assert len(sql("FROM raw.sightings WHERE contains(path, 'data-001')")) == 0
    assert "3 captioned" in echo(shards, "--limit", 3).out
    rest = echo(shards)
    assert "2 captioned, 4 reused" in rest.out and "2/2" in rest.err
    photo(50).save(photos / "0.jpg")
    assert "1 captioned, 6 reused" in echo(photos).out
    photo(51).save(photos / "0.jpg")
    assert "removed" not in echo(photos, "--limit", 1).out.replace("0 removed", "")
    assert len(sql("FROM captions")) == 13 and echo(photos, "--limit", 0).status == 2
