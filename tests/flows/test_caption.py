"""`cutline caption`: what it does the first time, and what it does not do again."""

import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from archives import ECHO, Echo
from miniatures import write_photos

from cutline.configs.load import load_settings
from cutline.configs.settings import Settings
from cutline.errors import CutlineError
from cutline.flows.caption import benchmark_captions
from cutline.formats import locations
from cutline.hashing import file_sha256
from cutline.pipeline import job as worker


@pytest.fixture
def photos(tmp_path) -> Path:
    return write_photos(tmp_path / "photos", 6)


@pytest.fixture
def captions(sql):
    def by_name():
        rows = sql("SELECT parse_filename(path) AS name, caption FROM captions")
        assert len({row["name"] for row in rows}) == len(rows)
        return {row["name"]: row["caption"] for row in rows}

    return by_name


@pytest.fixture
def last_run(sql):
    return lambda: sql("FROM runs ORDER BY started_at DESC LIMIT 1")[0]


@pytest.fixture
def opened(monkeypatch) -> list[str]:
    """The names of the files that were opened."""
    names, real = [], locations._open_file
    monkeypatch.setattr(locations, "_open_file", lambda p: names.append(Path(p).name) or real(p))
    return names


def counts(run):
    return run["images_new"], run["images_reused"], run["images_failed"]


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
    monkeypatch.setattr(worker.Worker, "__init__", None)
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


def test_the_latest_recipe_of_a_captioner_is_the_one_shown(echo, photos, captions):
    echo(photos)
    first = captions()
    echo(photos, "--set", "encoder.precision=bfloat16")
    assert captions() != first
    assert "0 captioned" in echo(photos).out and captions() == first


def test_a_captioner_of_pictures_needs_no_vectors(echo, photos, captions, workspace):
    shutil.copy(photos / "photo-000.jpg", photos / "photo-000-copy.jpg")
    assert "6 captioned, 1 reused" in echo(photos, "--captioner", "echo-pictures").out
    assert len(captions()) == 7 and not workspace.vectors.exists()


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


@pytest.mark.parametrize("remount", [False, True], ids=["unreachable", "suddenly empty"])
def test_an_archive_that_goes_away_changes_nothing(echo, photos, sql, captions, remount):
    echo(photos)
    photos.rename(photos.with_name("away"))
    if remount:
        photos.mkdir()

    refused = echo(photos)

    assert refused.status == 1 and f"{photos} held 6 photos" in refused.err
    assert len(captions()) == 6 and len(sql("FROM runs")) == 1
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
    real = worker.Worker.process

    def then_unmount(self, *arguments):
        tally = real(self, *arguments)
        photos.rename(photos.with_name("away"))
        return tally

    monkeypatch.setattr(worker.Worker, "process", then_unmount)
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
    assert "0 captioned, 6 reused" in echo(photos).out and len(sql("FROM captions")) == 6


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
