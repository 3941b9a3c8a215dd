"""What can be named as a PATH, and what cannot."""

import os
import tarfile
import zipfile
from pathlib import Path

import pytest
from miniatures import write_photos

from cutline.formats import locations


@pytest.fixture
def photos(tmp_path) -> Path:
    return write_photos(tmp_path / "photos", 6)


def test_containers_are_captioned_and_not_opened_again(echo, photos, tmp_path, opened, sql):
    folder, files = tmp_path / "shards", sorted(photos.iterdir())
    folder.mkdir()
    with zipfile.ZipFile(folder / "a.zip", "w") as zipped:
        for file in files[:2]:
            zipped.write(file, f"in/{file.name}")
    with tarfile.open(folder / "b.tar.gz", "w:gz") as tarred:
        for file in files[2:]:
            tarred.add(file, file.name)
        tarred.add(__file__, "photo-002.json")

    assert "6 captioned, 0 reused, 0 failed, 1 skipped" in echo(folder).out
    opened.clear()
    assert "6 reused" in echo(folder).out and opened == []
    path = sql("SELECT min(path) AS path FROM captions")[0]["path"]
    assert path == f"{folder}/a.zip!/in/photo-000.jpg"
    assert locations.read_bytes(path) == files[0].read_bytes()

    (folder / "a.zip").write_bytes(b"PK, and then nothing")
    assert echo(folder).status == 3 and len(sql("FROM captions")) == 6
    (folder / "a.zip").unlink()
    assert "2 removed" in echo(folder).out and sql("FROM failures") == []


def test_any_file_name_survives(echo, photos, sql):
    names = [
        'it\'s; "DROP" [1]*.jpg',
        "line\nbreak.jpg",
        os.fsdecode(b"caf\xe9.jpg"),
        "\ufffdE9",
        "-",
    ]
    for file, name in zip(sorted(photos.iterdir()), names, strict=False):
        file.rename(photos / name)
    assert echo(photos).status == 0
    found = {locations.local_path(row["path"]) for row in sql("FROM captions")}
    assert found == set(photos.iterdir())


def test_every_sample_format_gets_a_caption(echo, shared_data, sql):
    from cutline.formats.images import looks_like_image

    folder = shared_data / "formats"
    done = echo(folder, "--set", "run.shard_size=256")
    assert sql("FROM failures") == [] and done.status == 0
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert len(sql("FROM captions")) == sum(looks_like_image(file.name, b"") for file in files)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere does not exist"),
        (["empty"], "There are no files in"),
        (["photos/*.png"], "There are no files in"),
        (["photos/**.jpg"], "must stand alone"),
        (["nothing://here"], "no address that can be read"),
        (["photos", "--captioner", "best"], "Unknown captioner 'best'"),
        (["photos", "--set", "run.speed=9"], "Unknown setting"),
    ],
)
def test_a_mistake_is_reported_before_prefect_starts(
    echo, photos, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cutline.flows.engine.runtime.connected", None)
    (tmp_path / "empty").mkdir()
    refused = echo(*arguments)
    assert refused.status == 2 and message in refused.err and refused.err.count("\n") == 1
