"""Feeders do a photo's other work, and leave every model to the process that started them.

They are real processes, so the stand-in card is not in them: one that touched it would fail.
"""

import os
import signal
import time

import psutil
import pytest
import torch
from card import Card, installed
from miniatures import write_photos
from scenes import scene_world

from cutline.archive.changes import Pending, Scope
from cutline.captioners.meacap import invlm
from cutline.configs.load import load_settings
from cutline.configs.run import RunSettings
from cutline.configs.settings import Settings
from cutline.errors import CutlineError
from cutline.models.devices import free_bytes, least_share, use_device
from cutline.models.hub import pinned
from cutline.models.images import ImageEncoder
from cutline.models.sharing import shared
from cutline.models.texts import TextEncoder
from cutline.pipeline import feeders
from cutline.pipeline.captioning import plan_stages
from cutline.pipeline.executor import Executor
from cutline.pipeline.feeders import Feeders, feeder_count
from cutline.pipeline.job import Coordinator, Job
from cutline.pipeline.remote import Dispatcher
from cutline.storage.workspace import Workspace

pytestmark = pytest.mark.slow


@pytest.fixture
def files(tmp_path):
    (write_photos(tmp_path, 8) / "cut.jpg").write_bytes(b"\xff\xd8\xff\xe0 and no more")
    return [Pending(str(path), "") for path in sorted(tmp_path.iterdir())]


@pytest.fixture
def planned():
    world = scene_world()

    def plan(**more):
        chosen = world.encoders | {"memory": "scenes", "model": "scenes", "run.device": "cuda"}
        settings = load_settings(Settings, None, chosen | more)
        home = Workspace.open(world.home)
        return plan_stages(settings, home, settings.stages, exact=False), settings.run

    return plan


def coordinating(stages, run):
    """It stores nothing unless it is told to."""
    return Coordinator(Job(Workspace.open().create(), Scope("fed", archive=True), run, stages))


def captions(stages, run, files, count):
    executor = (coordinator := coordinating(stages, run)).executor
    if count:
        with Feeders(stages, run, count) as pool:
            list(Dispatcher(coordinator, 4, same_disk=True).batches(files, pool.spread))
    else:
        for batch in executor.batches(files):
            executor.compute(batch)
    return {key: row["caption"] for key, row in executor.ledgers["caption"].fresh.items()}


def test_two_feeders_share_one_copy_and_write_one_processs_captions(planned, files, monkeypatch):
    loaded = []
    for kind in (ImageEncoder, invlm._Searcher):
        monkeypatch.setattr(
            kind, "__init__", lambda *given, init=kind.__init__: loaded.append(init(*given))
        )
    with installed(Card()):
        fed = captions(*planned(), files, 2)
        assert len(loaded) == 2 and len(fed) == 8
        assert fed == captions(*planned(), files, 0)


def test_a_captioner_that_shares_nothing_runs_whole_and_in_batches_that_fit(
    planned, files, monkeypatch, capfd
):
    embed = ImageEncoder.embed

    def cramped(self, pictures):
        if len(pictures) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return embed(self, pictures)

    with installed(Card()):
        alone = captions(*(plan := planned(captioner="meacap-tot")), files, 0)
        monkeypatch.setattr(ImageEncoder, "embed", cramped)
        assert captions(*plan, files, 1) == alone and len(alone) == 8
    assert "Out of memory" in capfd.readouterr().err


def test_a_feeder_that_dies_stops_the_run_with_a_cure_and_leaves_no_process(planned, files):
    stages, run = planned(**{"run.device": "cpu"})
    batches = Dispatcher(coordinating(stages, run), 4, same_disk=True).batches
    with pytest.raises(CutlineError, match=r"Lower run\.feeders"), Feeders(stages, run, 2) as pool:
        pids = [process._process.pid for process in pool._processes]
        os.kill(pids[0], signal.SIGKILL)
        list(batches(files, pool.spread))
    assert not any(map(psutil.pid_exists, pids))


def asking(call):
    """Work that makes one call on a feeder, and returns its answer."""

    def exchange():
        return (yield call)

    return exchange


def test_a_run_that_is_stopped_drops_the_calls_that_wait_for_the_models(tmp_path):
    def wait_for(pattern, count=1):
        while len(list(tmp_path.glob(pattern))) < count:
            time.sleep(0.05)

    class Slow:
        def run(self, feeder):
            (tmp_path / f"ran-{feeder}").touch()
            wait_for("stopping")
            time.sleep(1)

    def ask(_):
        model = shared(Slow)
        (tmp_path / f"loaded-{os.getpid()}").touch()
        wait_for("loaded-*", 2)
        model.run(os.getpid())

    def watch(_):
        wait_for("ran-*")
        time.sleep(0.5)

    with Feeders([], RunSettings(device="cpu"), 3) as pool:
        try:
            next(pool.spread(map(asking, [ask, ask, watch])))
        finally:
            (tmp_path / "stopping").touch()
    assert len(list(tmp_path.glob("ran-*"))) == 1


def test_a_feeder_keeps_to_the_revisions_of_its_run():
    def revision(_):
        from cutline.models.hub import PINNED

        return PINNED.get("some/model")

    with pinned({"some/model": "abc"}), Feeders([], RunSettings(device="cpu"), 1) as pool:
        assert list(pool.spread([asking(revision)])) == ["abc"]


def test_a_run_with_feeders_stores_its_rows_and_needs_none_again(cli, sql, files, tmp_path):
    world = scene_world()
    chosen = [f"--set={key}={value}" for key, value in world.encoders.items()]
    cli("memory", "build", "m", world.corpus, *chosen)
    job = ("caption", tmp_path, "--captioner", "consensus", "--memory", "m", *chosen)
    done = cli(*job, "--set", "run.feeders=1", "--set", "run.batch_size=3")
    assert "8 captioned, 0 reused, 1 failed" in done.out and len(sql("FROM captions")) == 8
    assert "0 captioned, 8 reused" in cli(*job).out


@pytest.mark.parametrize(
    ("run", "photos", "count"),
    [
        (RunSettings(device="cuda"), 100_000, 6),
        (RunSettings(device="cuda"), 1_000, 4),
        (RunSettings(device="cuda"), 999, 0),
        (RunSettings(device="cuda", feeders=20), 100_000, 20),
        (RunSettings(device="cuda", feeders=0), 100_000, 0),
        (RunSettings(device="cuda", ray="local"), 100_000, 0),
        (RunSettings(device="cpu"), 100_000, 0),
    ],
)
def test_a_large_run_on_a_gpu_gets_feeders_unasked(monkeypatch, run, photos, count):
    monkeypatch.setattr(feeders, "cpu_count", lambda: 12)
    with installed(Card()):
        assert feeder_count([], run, photos) == count
        assert feeder_count([object()], run, photos) == (run.feeders or 0)  # A plug-in's stage.


def test_feeders_are_not_started_unasked_where_they_would_only_wait(planned, monkeypatch):
    served = {"captioner": "api:big", "api.url": "http://127.0.0.1:1/v1", "model": []}
    with installed(Card()):
        monkeypatch.setattr(feeders, "cpu_count", lambda: 12)
        assert feeder_count(*planned(), 100_000) and not feeder_count(*planned(**served), 100_000)
        monkeypatch.setattr(feeders, "cpu_count", lambda: 2)
        assert not feeder_count(*planned(), 100_000)


def test_a_card_that_has_failed_stops_the_run_and_blames_no_photo(planned, files, monkeypatch):
    def lost(*_):
        raise torch.AcceleratorError("CUDA error: unspecified launch failure")

    stages, run = planned(**{"stages": ["score"], "run.device": "cpu"})
    executor = Executor(stages, run, stored=False)
    executor.warm_up(files)
    monkeypatch.setattr(TextEncoder, "embed", lost)
    with pytest.raises(RuntimeError, match="launch failure"):
        executor.compute(next(executor.batches(files)))
    assert executor.ledgers["caption"].fresh and not executor.ledgers["score"].failures


@pytest.mark.parametrize(("gib", "given", "size"), [(80, None, 256), (2, None, 63), (2, 100, 100)])
def test_a_batch_is_as_large_as_the_cards_free_memory_unless_it_is_set(
    planned, files, gib, given, size
):
    with installed(Card(gib)):
        executor = Executor(*planned(**{"run.batch_size": given}), stored=False)
        executor.warm_up(files)
    assert executor._batcher.size == size


def test_models_that_do_not_fit_are_named_with_the_cure(planned, files):
    with installed(Card(1e-5)), pytest.raises(CutlineError, match=r"(?s)loading.*smaller model"):
        Executor(*planned(), stored=False).warm_up(files)


@pytest.mark.parametrize(("gib", "share"), [(80, 1 / 29), (8, 1 / 3), (2, 1)])
def test_a_workers_share_leaves_it_room_for_a_batch(gib, share):
    weights = []
    with installed(Card(gib)):
        found = least_share(lambda: weights.append(torch.empty(2**27, dtype=torch.uint8).cuda()))
        use_device("cuda", found)
        room = free_bytes("cuda") / 2**30
    assert found == share and 1.8 < room < gib * share
