"""A worker that sees no workspace, photo or model folder gives the rows of one process."""

import itertools
import shutil
import tarfile
import tempfile
import zipfile
from functools import partial

import blind
import cloudpickle
import fsspec
import pytest
from chat_server import ChatServer, completion
from hub_miniatures import tiny_blip, tiny_smol
from miniatures import write_photos
from scenes import scene_world

from cutline.configs.plugins import BUILT_IN_STAGES
from cutline.configs.run import RunSettings
from cutline.flows.engine import shards
from cutline.flows.engine.workers import call_each
from cutline.hashing import file_sha256
from cutline.pipeline import transfer
from cutline.pipeline.remote import Dispatcher
from cutline.storage.database import query
from cutline.storage.memories import find_memory
from cutline.storage.workspace import Workspace
from cutline.tasks.stages import coordinator_of

pytestmark = [pytest.mark.needs("ray"), pytest.mark.usefixtures("plugins")]

ON_WORKERS = ("--set", "run.ray=auto")
TABLES = (
    "SELECT path, sha256, recipe, caption, confidence FROM captions",
    "SELECT path, reason FROM failures",
    "SELECT * EXCLUDE (run_id, shard) FROM raw.facts",
    "SELECT * EXCLUDE (run_id, shard) FROM raw.keyword_lists",
    "SELECT * EXCLUDE (run_id, shard) FROM raw.machine_scores",
)
COUNTS = """SELECT images_new, images_reused, images_failed, images_embedded FROM runs
ORDER BY started_at DESC LIMIT 1"""


@pytest.fixture
def cluster(monkeypatch, tmp_path, miniature):
    """Commands run without Prefect. Files are read before any call, as that hides them here too."""

    def work(record, job, found):
        for tally in shards.work_through(job, found, "Captioning"):
            record.add(tally)

    stand_in, works = blind.Cluster([tmp_path, miniature.encoder.parent]), Dispatcher._works
    monkeypatch.setattr("cutline.flows.engine.workers.join", lambda _: stand_in)
    monkeypatch.setattr(Dispatcher, "_works", lambda *given: list(works(*given)))
    monkeypatch.setattr("cutline.flows.caption._caption", work)
    monkeypatch.setattr(shards, "start_early", lambda: None)
    monkeypatch.setattr(shards, "collect_shard", lambda job, *to: coordinator_of(job).store(*to))
    return stand_in


@pytest.fixture
def both(cluster, echo, tmp_path):
    """Run a command alone and then on the worker, compare what they store, and return counts."""

    def rows(home, *more):
        workspace = Workspace.open(home)
        found = [query(workspace, f"{sql} ORDER BY ALL").to_pylist() for sql in (*TABLES, *more)]
        return [*found, query(workspace, COUNTS).to_pylist()[0]]

    def run(*arguments, more=(), command=echo):
        alone = command(*arguments, "--workspace", tmp_path / "alone")
        cluster.said = spread = command(*arguments, "--workspace", tmp_path / "spread", *ON_WORKERS)
        assert spread.status == alone.status in (0, 3), spread.err + alone.err
        stored = rows(tmp_path / "spread", *more)
        assert stored == rows(tmp_path / "alone", *more)
        assert stored[0] and all(stored[len(TABLES) :])
        return tuple(stored[-1].values())

    return run


def computed(cluster):
    return sum(len(getattr(call, "keywords", {}).get("places", ())) for call in cluster.calls)


def test_files_members_turns_and_failures_are_as_in_one_process(both, tmp_path, monkeypatch):
    photos, packed = write_photos(tmp_path / "photos", 5), write_photos(tmp_path / "packed", 4, 5)
    with zipfile.ZipFile(photos / "a.zip", "w") as zipped:
        zipped.write(packed / "photo-005.jpg", "one.jpg")
    with tarfile.open(photos / "b.tar.gz", "w:gz") as tarred:
        tarred.add(packed, "inner")
    (photos / "empty.jpg").touch()
    (photos / "cut.jpg").write_bytes((photos / "photo-000.jpg").read_bytes()[:200])
    (photos / "photo-001.xmp").write_text('<x tiff:Orientation="6"/>')
    monkeypatch.setenv("TONE_FAILS_ON", file_sha256(photos / "photo-002.jpg"))
    tones = ["SELECT path, brightness, label FROM tones"]

    assert both(photos, "--stage", "tone", "--stage", "score", more=tones)[2] == 3


def test_stored_rows_and_identical_files_are_not_computed_again(both, cluster, tmp_path):
    photos = write_photos(tmp_path / "photos", 3)
    for number in range(3):  # Their batch is on the worker together with that of the originals.
        shutil.copy(photos / f"photo-00{number}.jpg", photos / f"same-{number}.jpg")
    assert both(photos) == (3, 3, 0, 3) and computed(cluster) == 3

    cluster.calls.clear()
    write_photos(shutil.copytree(photos, tmp_path / "copied"), 1, first=3)
    assert both(tmp_path / "copied") == (1, 6, 0, 1) and computed(cluster) == 1

    tones = ["SELECT path, brightness, label FROM tones"]
    assert both(photos, "--stage", "tone", "--stage", "score", more=tones) == (0, 6, 0, 0)


def test_a_plugins_file_and_key_reach_the_worker(both, cluster, cli, tmp_path, monkeypatch):
    monkeypatch.setitem(BUILT_IN_STAGES, "stamp", "plugged:Stamp")
    monkeypatch.setenv("STAMP_KEY", "12345")
    cluster.withheld = {"STAMP_KEY"}
    (file := tmp_path / "stamp.txt").write_text("Ours")
    options = ["--stage=stamp", f"--set=stamp.file={file}", "--set=stamp.api_key=$STAMP_KEY"]
    both(write_photos(tmp_path / "photos", 1), *options)
    stamps = query(Workspace(tmp_path / "spread"), "SELECT text FROM stamps")
    assert stamps.to_pylist() == [{"text": "Ours 5"}]


def test_a_forgotten_photo_is_not_sent(cluster, echo, cli, tmp_path):
    photos = write_photos(tmp_path / "photos", 2)
    assert echo(photos).status == cli("forget", photos / "photo-000.jpg", "--yes").status == 0
    write_photos(again := tmp_path / "again", 3)
    assert "1 captioned, 1 reused, 0 failed, 1 skipped" in echo(again, *ON_WORKERS).out
    sent = [one for call in cluster.calls for one in getattr(call, "keywords", {}).get("files", ())]
    assert [one.file.path[-7:] for one in sent] == ["001.jpg", "002.jpg"]


def test_a_worker_reads_a_bucket_itself(both, s3, opened):
    assert both("s3://archive/photos")[0] == 8
    assert len(opened) == 8  # By the run that has no worker.


def test_photos_at_a_url_that_a_worker_cannot_read_are_sent(both, cluster, tmp_path):
    memory = fsspec.filesystem("memory")
    memory.put(f"{write_photos(tmp_path / 'photos', 7)}/", f"/{tmp_path.name}", recursive=True)
    assert both(f"memory://{tmp_path.name}") == (7, 0, 0, 7)
    assert cluster.said.err.count("this machine reads the photos") == 1


@pytest.mark.parametrize("call", ["append", "read", "compute"])
def test_a_worker_that_dies_loses_nothing(both, cluster, tmp_path, call):
    calls = itertools.count()
    cluster.dies = lambda name: name == call and next(calls) == 1
    assert both(write_photos(tmp_path / "photos", 10)) == (10, 0, 0, 10)
    assert next(calls) > 2


def test_workers_that_keep_dying_stop_the_run_and_the_rest_is_kept(cluster, echo, sql, tmp_path):
    photos, calls = write_photos(tmp_path / "photos", 9), itertools.count()
    cluster.dies = lambda name: name == "compute" and next(calls) >= 1
    stopped = echo(photos, *ON_WORKERS)
    assert stopped.status == 1 and "failed 4 times in a row (The actor died.)" in stopped.err
    assert len(sql("FROM captions")) == 3 and sql("FROM failures") == []


def test_a_worker_that_raises_an_error_is_replaced(cluster, tmp_path_factory):
    """After an error of CUDA's, all later work in the process fails too."""
    folder = tmp_path_factory.mktemp("seen-by-all")

    def work(number, errors):
        if not (marker := folder / "failed").exists():
            marker.touch()
            errors.append(RuntimeError("CUDA error: an illegal memory access was encountered"))
        if errors:
            raise errors[0]
        return number

    calls = [partial(work, number) for number in range(3)]
    assert sorted(call_each(calls, list, RunSettings(ray="auto", device="cpu"))) == [0, 1, 2]


def test_workers_to_a_card_follow_what_the_first_one_needs(cluster, monkeypatch):
    def measured(call):
        return cloudpickle.dumps(None if call[2] else 1 / 3)

    monkeypatch.setattr(cluster, "get", measured)
    cluster.resources = {"CPU": 16, "GPU": 1}
    assert len(list(call_each([len], list, RunSettings(ray="auto", device="cuda")))) == 1
    first, *rest = cluster.actors
    assert first.made_with == ("cuda", 1.0)
    assert [(one.options["num_gpus"], one.made_with[1]) for one in rest] == [(0.3333, 0.3333)] * 3


@pytest.fixture
def in_world(cluster, both, cli, tmp_path):
    """As `both`, with a memory, trained models, a vocabulary and a block list of one's own."""
    world = scene_world()
    cluster.hidden.append(world.home.parent)
    settings = [f"--set={key}={value}" for key, value in world.encoders.items()]
    (terms := tmp_path / "terms.txt").write_text("dog\ncat\nhorse\nbird\nbeach\nsnow\n")
    home = shutil.copytree(world.home, tmp_path / "alone")
    (home / "blocked.txt").write_text("brown\nwhite\n")
    assert cli("vocabulary", "build", "own", terms, *settings, "--workspace", home).status == 0
    shutil.copytree(home, tmp_path / "spread")
    photos = write_photos(tmp_path / "photos", 3)
    common = [photos, *settings, "--memory=scenes", "--keywords=own", "--set=run.device=cpu"]
    keywords = ["SELECT sha256, terms FROM raw.keyword_lists"]
    return lambda *given: both("caption", *common, *given, more=keywords, command=cli)


@pytest.mark.parametrize(
    "options",
    [
        "--captioner consensus",
        "--captioner meacap-tot --model scenes",
        "--captioner meacap-plus --model scenes",
        "--captioner meacap-plus --model {smol} --set encoder.precision=float32",
        "--captioner hf:{blip}",
    ],
)
def test_captioners_are_sent_all_that_they_load(in_world, tmp_path, options):
    makers = {"smol": tiny_smol, "blip": tiny_blip}
    folders = {name: make(tmp_path / name) for name, make in makers.items() if name in options}
    new, _, failed, _ = in_world(*options.format(**folders).split())
    assert new + failed == 3


def test_a_served_models_key_reaches_the_worker_and_no_disk(in_world, cluster, monkeypatch):
    server, key = ChatServer(), "sk-test-0123456789abcdef"
    server.reply = lambda _: completion("A black dog runs on the beach.")
    monkeypatch.setenv("CUTLINE_API_KEY", key)
    cluster.withheld = {"CUTLINE_API_KEY"}
    try:
        assert in_world("--captioner=api:big", f"--set=api.url={server.url}")[0] == 3
    finally:
        server.stop()
    assert [headers["Authorization"] for _, headers, _ in server.seen] == [f"Bearer {key}"] * 6
    assert key not in repr(cluster.calls)


def test_a_worker_builds_the_same_memory(cluster, cli, tmp_path):
    world, home = scene_world(), tmp_path / "home"
    cluster.hidden.append(world.home.parent)
    settings = [f"--set={key}={value}" for key, value in world.encoders.items()]
    built = cli("memory", "build", "m", world.corpus, *settings, "--workspace", home, *ON_WORKERS)
    assert built.status == 0 and cluster.calls, built.err
    there, here = find_memory(Workspace(home), "m"), find_memory(Workspace(world.home), "scenes")
    assert there.manifest == here.manifest


def send(sender, receiver):
    exchange, answer = sender.send(), None
    try:
        while True:
            answer = exchange.send(answer)(receiver)
            yield
    except StopIteration:
        return


@pytest.fixture
def node(tmp_path, monkeypatch):
    (folder := tmp_path / "node").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_a_node_gets_one_copy_of_what_is_named_and_no_more(node, workspace, tmp_path):
    (weights := tmp_path / "weights.bin").write_bytes(b"12345")
    for name in ("private/secrets.json", "tables/results/a.parquet", "blocked.txt"):
        (workspace.root / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace.root / name).write_text("text")
    held = [weights, workspace, workspace.root.parent]
    sent, receivers = (
        transfer.Sender(lambda: held, workspace, False),
        [transfer.Receiver(), transfer.Receiver()],
    )

    assert [len(list(send(sent, receiver))) for receiver in receivers] == [5, 3]
    assert (
        receivers[0].value == receivers[1].value and receivers[0].value[0].read_bytes() == b"12345"
    )
    files = {path.name for path in node.glob("*/files/**/*") if path.is_file()}
    assert files == {"weights.bin", "blocked.txt"}
    receivers[0].close()
    assert not list(node.iterdir())


def test_what_a_killed_run_left_goes_and_a_living_runs_stays(node):
    killed, living, later = (transfer.Receiver() for _ in range(3))
    for receiver in (killed, living):
        list(send(transfer.Sender(list, None, False), receiver))
    killed._in_use.release()
    list(send(transfer.Sender(list, None, False), later))
    assert set(node.iterdir()) == {living._folder, later._folder}


def test_a_file_that_changes_during_the_run_is_not_sent(node, tmp_path):
    (weights := tmp_path / "weights.bin").write_bytes(b"12345")
    sent = transfer.Sender(lambda: weights, None, False)
    weights.write_bytes(b"123456")
    with pytest.raises(transfer.CutlineError, match="changed during the run"):
        list(send(sent, transfer.Receiver()))
