"""A lock says how to make what its config only names, and pins the hub's models."""

import shutil

import huggingface_hub
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from benchmarked import TEST, WITHOUT_JAVA, references, write_config, write_flickr, write_results
from hub_miniatures import tiny_blip, tiny_smol
from miniatures import tiny_sbert, tiny_siglip
from scenes import QUICK, SENTENCES, SMALL

import cutline
from cutline.captioners.vlm.smol import SmolWriter
from cutline.captioners.vlm.writer import Answer
from cutline.configs.load import load_settings
from cutline.configs.settings import Settings
from cutline.evaluation.locks.lock import LOCK
from cutline.evaluation.locks.portable import FileNames
from cutline.memory.gather import prepare_memory
from cutline.models.hub import PINNED, locate, pinned
from cutline.models.spec import encoder_spec
from cutline.models.texts import load_sentence_encoder, load_text_encoder

BRIEF = QUICK | {"fit.epochs": 1}
OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.setattr(*WITHOUT_JAVA)
    monkeypatch.delenv("CUTLINE_DATA", raising=False)
    (folder := tmp_path / "theirs").mkdir()
    monkeypatch.chdir(folder)
    write_flickr(folder / "flickr")
    (folder / "corpus.txt").write_text("\n".join(SENTENCES[:24]))
    return folder


@pytest.fixture
def encoders(here):
    """By relative paths, as a user types them."""
    tiny_siglip(here / "siglip"), tiny_sbert(here / "sbert")
    return {"encoder.name": "siglip", "encoder.sentences": "sbert"}


@pytest.fixture
def locked(cli, here):
    def write(**keys):
        done = cli("benchmark", write_config(here / "b.yaml", "flickr", **keys), "--output", "out")
        assert done.status == 0, done.err
        text = (here / "out" / LOCK).read_text()
        assert str(here.parent) not in text
        return yaml.safe_load(text), done

    return write


@pytest.fixture
def verify_moved(cli, here, tmp_path, monkeypatch):
    def verify(*options):
        monkeypatch.chdir(tmp_path)
        moved = here.rename(tmp_path / "mine") if here.exists() else tmp_path / "mine"
        return cli("benchmark", moved / "out" / LOCK, "--verify", "--tolerance", 0, *options)

    return verify


@pytest.mark.slow
def test_what_was_built_and_trained_by_hand_is_made_again(
    here, encoders, locked, verify_moved, monkeypatch
):
    # A miniature decoder writes no sentence. That its adapter comes out the same is checked last.
    tokens = tuple((f" {word}", -0.2) for word in SENTENCES[0].split())
    answers = [Answer(SENTENCES[0], True, -0.2, tokens=tokens)]
    monkeypatch.setattr(SmolWriter, "write", lambda _, pictures, *__: [answers] * len(pictures))
    texts = SENTENCES[24:40]
    vectors = load_text_encoder(encoder_spec("siglip")).embed(texts)
    pq.write_table(pa.table({"text": texts, "embedding": list(vectors)}), "embedded.parquet")
    (here / "own.csv").write_text("id,words\n" + "".join(f"1,{s}\n" for s in references(TEST[0])))
    graphs = (f'{s},"( {s.split()[2]} , on , {s.split()[-1][:-1]} )"' for s in SENTENCES[:24])
    (here / "graphs.csv").write_text("\n".join(["caption,scene_graph", *graphs]))
    cutline.build_memory("mine", ["corpus.txt", "embedded.parquet"], overrides=encoders)
    cutline.train_parser("p", ["graphs.csv"], overrides=BRIEF | {"word_vectors": "sbert"})
    parser = str(cutline.list_memories()[1].folder.parents[1] / "models" / "parser" / "p")
    text_only = SMALL | BRIEF | encoders | {"parser": parser}
    cutline.train_invlm("first", ["own.csv"], column="words", overrides=text_only)
    cutline.train_invlm("tuned", ["mine"], "first", overrides=text_only)
    decoder = {"decoder": tiny_smol(here / "smol").name, "memory": "mine"}
    cutline.train_adapter("style", "flickr", overrides=BRIEF | decoder | encoders)
    cutline.build_memory("more", ["corpus.txt"], overrides=encoders)
    cutline.build_memory("more", ["own.csv"], "words", overrides=encoders)
    seeing = {"vision.adapter": "style", "vision.candidates": 1, "encoder.precision": "float32"}
    lock, done = locked(
        settings=encoders | {"memory": "mine", "concepts.parser": parser},
        scoring={"metrics": "graph_f1", "parser": parser},
        rows=[
            {"captioner": "meacap-invlm", "model": "tuned"},
            {"captioner": "retrieval", "memory": "more"},
            {"captioner": "meacap-plus", "model": "smol", "photos": 2, "settings": seeing},
        ],
    )
    memories, trainings = lock["benchmark"]["memories"], lock["benchmark"]["trainings"]
    assert memories["mine"]["sources"] == ["$DATA/corpus.txt", "$DATA/embedded.parquet"]
    assert memories["more"]["column"] == [None, "words"]
    assert trainings["invlm"]["tuned"]["start"] == "first"
    assert trainings["invlm"]["first"]["settings"]["parser"] == "p"
    assert trainings["adapter"]["style"]["sources"] == ["train"]
    assert "meacap-invlm: LEAK: own.csv holds" in done.out  # By way of the model it started from.
    found = verify_moved()
    assert found.status == 0 and "came out differently" not in found.err, found.err


def test_a_memory_of_an_earlier_benchmarks_data_set_is_named_by_that_set(encoders, locked):
    keys = {"settings": encoders, "rows": [{"captioner": "retrieval", "memory": "m"}]}
    locked(memories={"m": {"sources": "train"}}, **keys)
    lock, _ = locked(datasets={"test": {"path": "flickr"}}, **keys)
    assert lock["benchmark"]["memories"]["m"]["sources"] == ["flickr-train"]
    assert lock["benchmark"]["datasets"]["flickr-train"] == {
        "path": "$DATA/flickr",
        "split": "train",
    }
    assert "the photos of flickr-train" not in lock["inputs"]


def test_what_cannot_be_made_again_is_said_to_be_so(
    here, encoders, locked, verify_moved, workspace
):
    (here / "edited.txt").write_text("\n".join(SENTENCES[:8]))
    for name, corpus in (("released", "corpus.txt"), ("edited", "edited.txt")):
        cutline.build_memory(name, [corpus], overrides=encoders)
    cutline.train_cbart("m", ["edited.txt"], overrides=SMALL | BRIEF)
    shutil.rmtree(workspace.memories / "released" / "origin")
    (here / "edited.txt").write_text("\n".join(SENTENCES[1:8]))
    settings = load_settings(Settings, None, encoders)
    prepare_memory(workspace, "learned", settings, learned=True)[0].save_manifest()
    rows = [
        {"name": "a", "captioner": "retrieval", "memory": ["released", "learned"]},
        {"name": "b", "captioner": "meacap-tot", "memory": "edited", "model": "m", "photos": 1},
        {"baseline": "human"},
    ]
    lock, done = locked(settings=encoders, rows=rows)
    reasons = {one["what"]: (one["rows"], one["why"]) for one in lock["unrepeatable"]}
    for what, row, why in (
        ("memory released", "a", "(corpus.txt) is not on record"),
        ("memory learned", "a", "learned from people's decisions"),
        ("memory edited", "b", "(edited.txt) has moved or changed"),
        ("cbart model m", "b", "Run its `cutline train cbart` again"),
    ):
        assert reasons[what][0] == [row] and why in reasons[what][1] and why in done.err
    assert not {"memories", "trainings"} & lock["benchmark"].keys()
    shutil.copytree(here / "out", here / "first")
    cutline.build_memory("released", ["corpus.txt"], overrides=encoders)
    cured, _ = locked(settings=encoders, rows=[rows[0] | {"memory": "released"}])
    assert "unrepeatable" not in cured
    shutil.copytree(here / "first", here / "out", dirs_exist_ok=True)
    refused = verify_moved()
    assert refused.status == 1 and "a: the lock cannot make memory released" in refused.err
    assert "with --only: human." in refused.err and verify_moved("--only", "human").status == 0


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub whose two models have two revisions each, and whose main branch can move."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))

    def download(name, revision=None, **_):
        home, commit = tmp_path / "hub" / f"models--{name.replace('/', '--')}", revision or hub.main
        if commit not in (OLD, NEW):
            raise OSError("Revision Not Found")
        make = tiny_siglip if name == "lab/siglip" else tiny_sbert
        make(home / "snapshots" / commit, seed=int(commit == NEW))
        if not revision:
            (home / "refs").mkdir(exist_ok=True)
            (home / "refs" / "main").write_text(commit)
        return str(home / "snapshots" / commit)

    def hub(main):
        shutil.rmtree(tmp_path / "hub", ignore_errors=True)
        hub.main = main

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: None)
    hub(OLD)
    return hub


def test_the_locked_revisions_are_used_after_the_hub_has_moved_on(
    hub, locked, verify_moved, cli, tmp_path
):
    settings = {"encoder.name": "lab/siglip", "encoder.sentences": "lab/sbert", "memory": "m"}
    keys = {"memories": {"m": {"sources": "corpus.txt"}}, "rows": [{"captioner": "consensus"}]}
    lock, _ = locked(settings=settings, **keys)
    assert lock["benchmark"]["revisions"] == {"lab/sbert": OLD, "lab/siglip": OLD}
    hub(NEW)
    assert locate("lab/siglip").revision == NEW
    found = verify_moved()
    assert found.status == 0 and "came out differently" not in found.err, found.err
    assert locate("lab/siglip").revision == NEW and "lab/siglip" not in PINNED
    path = tmp_path / "mine" / "out" / LOCK
    for revision, cause in ((NEW, "revision is bbbb"), ("c" * 40, "at revision cccc")):
        lock["benchmark"]["revisions"]["lab/sbert"] = revision
        path.write_text(yaml.safe_dump(lock))
        found = verify_moved()
        assert found.status == 1 and cause in found.err, found.err
    lock["benchmark"]["revisions"]["lab/sbert"] = NEW
    path.write_text(yaml.safe_dump(lock))
    assert "Memory m was built with another revision of lab/sbert" in cli("benchmark", path).err


def test_a_model_that_is_loaded_already_gives_way_to_the_pinned_one(hub):
    def embedded():
        return load_sentence_encoder("lab/sbert", "cpu").embed(["A dog."]).tolist()

    before = embedded()
    with pinned({"lab/sbert": NEW}):
        assert embedded() != before
    assert embedded() == before


def test_rows_that_are_named_by_paths_stay_apart_and_hold_none(here, locked, verify_moved):
    first, second = (f"hf:{tiny_blip(here / folder / 'blip')}" for folder in "ab")
    swept = {"name": "swept", "captioner": first, "grid": {"captioner": [first, second]}}
    rows = [{"captioner": second, "against": f"swept captioner={first}"}, swept]
    served = {"name": "served", "captioner": first, "grid": {"api.url": ["http://127.0.0.1:1"]}}
    lock, done = locked(settings={"hub.max_tokens": 3}, rows=[*rows, served])
    assert [line["row"] for line in lock["scores"]] == [
        "hf:$DATA/b/blip",
        *(f"swept captioner=hf:$DATA/{folder}/blip" for folder in "ab"),
    ]
    assert "The lock leaves out served" in done.err and "127.0.0.1" not in str(lock)
    found = verify_moved()
    assert found.status == 0, found.err


def test_a_lock_is_written_to_a_url_and_verified_from_there(here, cli, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_results(here / "r.json", {name: references(name)[1] for name in TEST})
    for name in ("r.json", *(f"flickr/{p.name}" for p in (here / "flickr").glob("*.txt"))):
        s3.client.put_object(Bucket="archive", Key=f"data/{name}", Body=(here / name).read_bytes())
    config = write_config(here / "b.yaml", "$DATA/flickr", rows=[{"file": "$DATA/r.json"}])
    data, lock = ("--data", "s3://archive/data"), f"s3://archive/out/{LOCK}"
    assert cli("benchmark", config, *data, "--output", "s3://archive/out").status == 0
    text = s3.client.get_object(Bucket="archive", Key=f"out/{LOCK}")["Body"].read().decode()
    assert "$DATA/flickr" in text and "s3:" not in text and str(tmp_path) not in text
    assert cli("benchmark", lock, "--verify", *data).status == 0
    assert cli("benchmark", lock, "--verify", "--data", here).status == 0
    assert "Not found in s3://archive/out." in cli("benchmark", lock, "--verify").err
    for folder, status in (("../data", 0), (f"../../../{here.name}", 1)):
        monkeypatch.chdir(here.parent)
        moved = f"{text}\nfolders: [{folder}]".encode()
        s3.client.put_object(Bucket="archive", Key=f"out/{LOCK}", Body=moved)
        assert cli("benchmark", lock, "--verify").status == status


def test_files_of_one_name_get_different_names(tmp_path):
    names = FileNames(tmp_path / "data", [tmp_path / "configs"])
    files = ("data/x/c.txt", "configs/c.txt", "results/c.txt", "configs/d/e.txt")
    assert [names.name(str(tmp_path / file)) for file in files] == [
        f"$DATA/{name}" for name in ("x/c.txt", "c.txt", "results/c.txt", "d/e.txt")
    ]
