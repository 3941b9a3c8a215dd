"""Kills, full disks, damage and rivals: the rows end up as those of an undisturbed run."""

import errno
import itertools
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import archives
import duckdb
import pytest
from archives import damage, wait_for
from miniatures import write_photos

from cutline.errors import CutlineError
from cutline.storage.database import query
from cutline.storage.memories import find_memory
from cutline.storage.workspace import Workspace

SHARD, KILLS = 4, 20


@pytest.fixture
def start(prefect_env, miniature, monkeypatch, tmp_path):
    """Start a command in a process of its own."""
    for name, value in (prefect_env | {"PYTHONPATH": str(Path(archives.__file__).parent)}).items():
        monkeypatch.setenv(name, value)
    context, children = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(["forked"])

    def launch(*arguments, home, largest_file=None):
        words = [str(w) for w in (*arguments, "--config", miniature.config, "--workspace", home)]
        call = (words, str(tmp_path / "log"), largest_file)
        children.append(context.Process(target=archives.run_forked, args=call))
        children[-1].start()
        return children[-1]

    (tmp_path / "log").touch()
    yield launch
    for child in children:
        child.kill()


def finish(child) -> int:
    child.join(300)
    return child.exitcode


def rows(home: Path):
    workspace = Workspace.open(home)
    captions = query(workspace, "SELECT * EXCLUDE run_id FROM captions ORDER BY path")
    failures = query(workspace, "SELECT path, reason FROM failures ORDER BY path")
    return captions.to_pylist(), failures.to_pylist()


def work_until(child, log: Path, embedded: int) -> None:
    wait_for(lambda: log.stat().st_size >= embedded or not child.is_alive())


def harass(launch, log: Path, total: int) -> None:
    """Stop a job 20 times at random moments, then let it finish, counting what it embeds."""
    chance, stopped = random.Random(0), 0
    for round_ in range(KILLS):
        before, child = log.stat().st_size, launch()
        if round_ % 5:  # Most stops fall amid the work, and the rest during start-up.
            work_until(child, log, before + chance.randint(1, 2 * SHARD))
        time.sleep(chance.uniform(0.01, 0.06 if round_ % 5 else 0.5))
        # Python drops a Ctrl-C that lands in a finaliser. If the work goes on, press it again.
        while child.is_alive():
            os.kill(child.pid, signal.SIGINT if round_ % 2 else signal.SIGKILL)
            work_until(child, log, log.stat().st_size + 2 * SHARD)
        stopped += finish(child) not in (0, 3)
    assert finish(launch()) in (0, 3)
    assert stopped >= KILLS - 2, "the job was too small to be interrupted"
    assert total <= log.stat().st_size <= total + stopped * SHARD


def test_captioning_survives_twenty_kills(start, echo, tmp_path, workspace, sql):
    photos = write_photos(tmp_path / "photos", 320)
    (photos / "photo-007-empty.jpg").touch()
    assert echo(photos, "--workspace", tmp_path / "calm").status == 3

    harass(lambda: start("caption", photos, home=workspace.root), tmp_path / "log", 320)

    assert rows(workspace.root) == rows(tmp_path / "calm")
    assert len(sql("FROM raw.results")) == 320
    assert {run["status"] for run in sql("FROM runs")} == {"interrupted", "completed"}


def test_memory_building_survives_twenty_kills(start, tmp_path, workspace):
    words = itertools.product(
        ["red", "old", "wet", "big"], ["dog", "cat", "boat", "man"], range(30)
    )
    corpus = tmp_path / "corpus.txt"
    corpus.write_text("".join(f"a {a} {b} near door {n}\n" for a, b, n in words))
    assert finish(start("memory", "build", "m", corpus, home=tmp_path / "calm")) == 0
    (tmp_path / "log").write_bytes(b"")

    harass(
        lambda: start("memory", "build", "m", corpus, home=workspace.root), tmp_path / "log", 480
    )

    calm, shaken = find_memory(Workspace.open(tmp_path / "calm"), "m"), find_memory(workspace, "m")
    assert shaken.manifest == calm.manifest and calm.manifest.sentences == 480
    assert shaken.shards.read().sort_by("key") == calm.shards.read().sort_by("key")


@pytest.fixture
def job(echo, tmp_path, workspace):
    """Ten photos and a failure, and a check that a further run makes everything right."""
    photos = write_photos(tmp_path / "photos", 10)
    (photos / "empty.jpg").touch()
    echo(photos, "--workspace", tmp_path / "calm")

    class Job:
        folder = photos

        def is_whole(self, home=workspace.root):
            return rows(home) == rows(tmp_path / "calm")

    return Job()


def test_two_runs_at_once_do_the_work_once(start, job, workspace, tmp_path, sql):
    children = [start("caption", job.folder, home=workspace.root) for _ in range(2)]
    assert sorted(map(finish, children)) == [0, 3]
    assert job.is_whole() and (tmp_path / "log").stat().st_size == 10
    assert [run["status"] for run in sql("FROM runs")] == ["completed"] * 2


def test_two_runs_on_overlapping_sources_leave_no_duplicate(start, job, workspace, sql):
    sources = (job.folder, job.folder / "*.jpg")
    children = [start("caption", source, home=workspace.root) for source in sources]
    assert set(map(finish, children)) <= {0, 3} and job.is_whole()
    assert sql("SELECT count(*) AS n FROM run_captions GROUP BY run_id") == [{"n": 10}] * 2


@pytest.mark.parametrize("room", [1, 3, 6, 12])
def test_a_full_disk_stops_the_run_and_loses_nothing(echo, job, workspace, monkeypatch, room):
    writes, real = itertools.count(), Path.write_bytes

    def write_bytes(path, data):
        if next(writes) < room:
            return real(path, data)
        real(path, data[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_bytes)
        stopped = echo(job.folder, "--set", "run.shard_size=3")

    assert stopped.status == 1 and "no room to write" in stopped.err
    assert "Traceback" not in stopped.err and not list(workspace.root.rglob("*.tmp"))
    echo(job.folder)
    assert job.is_whole()


def test_no_room_for_the_database_fails_nothing(start, job, workspace):
    assert finish(start("caption", job.folder, home=workspace.root, largest_file=40_000)) == 3
    assert job.is_whole()


@pytest.mark.parametrize("store", ["tables/results", "tables/sightings", "vectors"])
@pytest.mark.parametrize("copy", ["with the database", "without it"])
def test_a_damaged_shard_is_restored_or_made_again(echo, job, workspace, sql, store, copy):
    echo(job.folder)
    damage(min((workspace.root / store).rglob("*.parquet")))
    if copy == "without it":
        workspace.database.unlink()

    assert "is damaged" in echo(job.folder).err

    assert job.is_whole()
    again = sql("FROM runs ORDER BY started_at DESC")[0]
    assert again["images_embedded"] == (3 if store == "vectors" else 0)
    assert again["images_new"] == (3 if (store, copy) == ("tables/results", "without it") else 0)


def test_silent_rot_in_stored_vectors_is_mended_as_they_are_read(echo, job, workspace, sql):
    import pyarrow.parquet as pq

    echo(job.folder)
    shard = min(workspace.vectors.rglob("*.parquet"))
    status, data = shard.stat(), bytearray(shard.read_bytes())
    column = pq.read_metadata(shard).row_group(0).column(1)
    data[column.data_page_offset - 20] ^= 0xFF
    shard.write_bytes(data)
    os.utime(shard, ns=(status.st_atime_ns, status.st_mtime_ns))
    for results in (workspace.tables / "results").rglob("*.parquet"):
        results.unlink()
    (workspace.root / "results.duckdb").unlink()

    assert "is damaged" in echo(job.folder).err and job.is_whole()


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"rubbish" * 999)])
def test_the_database_is_rebuilt_from_the_shards(echo, job, workspace, harm):
    echo(job.folder)
    harm(workspace.database)
    assert job.is_whole()
    with duckdb.connect(workspace.database, read_only=True) as database:
        assert database.sql("SELECT count(*) FROM captions").fetchall() == [(10,)]


@pytest.mark.parametrize("read_only", [True, False])
def test_an_analysts_connection_blocks_and_hides_nothing(echo, job, workspace, read_only):
    echo(job.folder / "photo-000.jpg")
    hold = f"import duckdb, sys; c = duckdb.connect(sys.argv[1], {read_only}); print(); input()"
    command = [sys.executable, "-u", "-c", hold, workspace.database]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as analyst:
        assert analyst.stdout.readline()
        assert echo(job.folder).status == 3 and job.is_whole()
        analyst.communicate(b"\n")
    assert job.is_whole()


@pytest.mark.parametrize(
    ("kind", "status", "recorded"), [(ValueError, 130, "interrupted"), (CutlineError, 1, "failed")]
)
def test_ctrl_c_that_a_library_turns_into_an_error_is_still_an_interruption(
    echo, tmp_path, sql, monkeypatch, kind, status, recorded
):
    def stumble(*_):
        try:
            raise KeyboardInterrupt
        except KeyboardInterrupt:
            raise kind("Task run is not set")  # noqa: B904

    monkeypatch.setattr("cutline.flows.caption.work_through", stumble)
    assert echo(write_photos(tmp_path / "photos", 1)).status == status
    assert sql("SELECT status FROM runs") == [{"status": recorded}]


def test_ctrl_c_amid_a_query_is_recorded_as_an_interruption(echo, tmp_path, sql, monkeypatch):
    def query(*_):
        raise RuntimeError("Query interrupted")

    monkeypatch.setattr("cutline.flows.caption.work_through", query)
    assert echo(write_photos(tmp_path / "photos", 1)).status == 130
    assert sql("SELECT status FROM runs") == [{"status": "interrupted"}]
