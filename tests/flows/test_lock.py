"""Lock files: written with --output, moved with their data, and verified in an empty workspace."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml
from benchmarked import (
    TEST,
    TRAIN,
    WITHOUT_JAVA,
    references,
    write_config,
    write_flickr,
    write_results,
)
from miniatures import photo, tiny_sbert, tiny_siglip
from scenes import QUICK, SENTENCES, SMALL

import cutline
from cutline.evaluation.locks.lock import LOCK, PHOTO_LIST

NIC = {"min_count": 1, "network.width": 32, "fit.epochs": 30, "fit.seed": 7}


@dataclass(frozen=True)
class Project:
    """A researcher's folder: data, models, a config, and what `--output out` wrote."""

    root: Path

    @property
    def lock(self):
        return self.root / "out" / LOCK

    def read(self):
        return yaml.safe_load(self.lock.read_text())

    def edit(self, change):
        change(values := self.read())
        self.lock.write_text(yaml.safe_dump(values))


def write_project(root):
    write_flickr(root / "flickr")
    (root / "corpus.txt").write_text("\n".join([*SENTENCES[:48], *references(TEST[0])]))
    write_results(root / "theirs.json", {name: references(name)[0] for name in TEST})
    return {
        "encoder.name": str(tiny_siglip(root / "models" / "siglip")),
        "encoder.sentences": str(tiny_sbert(root / "models" / "sbert")),
    }


@pytest.fixture(autouse=True)
def plain(monkeypatch):
    monkeypatch.setattr(*WITHOUT_JAVA)
    monkeypatch.delenv("CUTLINE_DATA", raising=False)


@pytest.fixture(scope="module")
@patch(*WITHOUT_JAVA)
def original(tmp_path_factory):
    """Only its lock and data are left: the folder is renamed, and the workspace is deleted."""
    root, home = tmp_path_factory.mktemp("theirs"), tmp_path_factory.mktemp("their-workspace")
    config = write_config(
        root / "table.yaml",
        "flickr",
        settings=write_project(root) | {"memory": "scenes", "run.device": "cpu"},
        memories={"scenes": {"sources": "corpus.txt"}, "unused": {"sources": "absent.txt"}},
        trainings={
            "cbart": {"m": {"sources": "scenes", "settings": SMALL | QUICK}},
            "nic": {"m": {"sources": "train", "settings": NIC}},
        },
        rows=[
            {"captioner": "meacap-tot", "model": "m"},
            {"captioner": "nic", "model": "m", "against": "theirs"},
            {"file": "theirs.json", "captioner": "nic", "name": "theirs"},
        ],
    )
    cutline.benchmark(config, output=root / "out", workspace=home)
    config.unlink()
    shutil.rmtree(home)
    return Project(root.rename(root.with_name("sent")))


@pytest.fixture
def project(original, tmp_path):
    return Project(shutil.copytree(original.root, tmp_path / "mine"))


@pytest.fixture
def verify(cli, project):
    return lambda *options: cli("benchmark", project.lock, "--verify", *options)


@pytest.fixture
def computes_nothing(monkeypatch):
    monkeypatch.setattr("cutline.flows.verify.run_benchmark", None)


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_a_memory_a_meacap_row_and_a_nic_verify_elsewhere_in_an_empty_workspace(
    verify, project, workspace
):
    before = files(project.root)
    found = verify("--tolerance", 0)
    assert found.status == 0, found.err
    assert "Verified: the inputs are the same, and all 18 scores agree" in found.err
    assert "Memory scenes holds 51 sentences: 51 added" in found.err
    assert "already trained" not in found.err and "Not as in the lock" not in found.err
    assert "meacap-tot: LEAK: memory scenes holds 3 captions" in found.err
    assert "not captioned again: theirs." in found.err
    assert files(project.root) == before and not workspace.root.exists()


def test_one_changed_sentence_fails_before_anything_is_computed(verify, project, computes_nothing):
    corpus = project.root / "corpus.txt"
    corpus.write_text(corpus.read_text().replace("black dog runs", "black dog walks", 1))
    found = verify()
    assert found.status == 1 and not found.out
    (cause, verdict) = found.err.splitlines()
    assert cause.startswith(f"Not the same: $DATA/corpus.txt ({corpus}): sha256 is ")
    assert verdict.startswith("Not verified")


def test_the_lock_says_all_that_made_the_scores_and_nothing_of_the_machine(original):
    text, lock = original.lock.read_text(), original.read()
    assert str(original.root.parents[1]) not in text and "absent.txt" not in text
    config = lock["benchmark"]
    assert config["memories"]["scenes"]["sources"] == ["$DATA/corpus.txt"]
    assert config["trainings"]["nic"]["m"]["settings"]["fit.batch_size"] == 256  # A default.
    assert config["settings"]["encoder"]["name"] == "$DATA/models/siglip"
    assert "run" not in config["settings"] and "url" not in config["settings"]["api"]
    assert config["rows"][0]["settings"] == {"model": ["m"]}
    assert lock["seeds"]["nic model m"] == 7 and lock["tolerance"] == 0.5
    assert {"cutline", "commit", "torch", "python", "device"} <= lock["software"].keys()
    assert {"memory scenes", "cbart model m", "nic model m"} == lock["made"].keys()
    assert lock["scores"][0]["notes"][0].startswith("LEAK: memory scenes")
    assert all(line["scores"]["bleu_1"] > 0 for line in lock["scores"])
    assert lock["scores"][2]["scores"]["bleu_1"] == pytest.approx(100)
    assert lock["inputs"].keys() == {
        *(f"$DATA/{name}" for name in ("corpus.txt", "theirs.json")),
        *(f"$DATA/models/{name}" for name in ("siglip", "sbert")),
        *(f"the {part} of {name}" for part in ("captions", "photos") for name in ("test", "train")),
        "the starter's parser",
    }


def change_photo(root):
    photo(99).save(root / "flickr" / "images" / TEST[1])
    (root / "flickr" / "images" / TEST[2]).unlink()


def change_photo_without_the_list(root):
    photo(99).save(root / "flickr" / "images" / TRAIN[1])
    (root / "out" / PHOTO_LIST).unlink()


def replacing(name, old, new):
    return lambda root: (root / name).write_text((root / name).read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (change_photo, f"test: 1 photo changed ({TEST[1]}); 1 photo missing ({TEST[2]})"),
        (change_photo_without_the_list, "the photos of train: sha256 is"),
        (replacing("flickr/Flickr8k.token.txt", "spotted", "a"), "test: Flickr8k.token.txt is"),
        (replacing("flickr/Flickr_8k.trainImages.txt", TRAIN[0], ""), "split is 15 here, and 16"),
        (replacing("theirs.json", "runs", "walks"), "$DATA/theirs.json"),
        (lambda root: tiny_siglip(root / "models" / "siglip", 1), "model.safetensors is"),
        (lambda root: (root / "corpus.txt").unlink(), "Missing: $DATA/corpus.txt. Not found in"),
        (replacing(f"out/{LOCK}", "  $DATA/corpus.txt:", "  other:"), "the lock has no hash of it"),
    ],
)
def test_each_kind_of_input_is_named_when_it_differs(
    verify, project, computes_nothing, change, cause
):
    change(project.root)
    found = verify()
    assert found.status == 1 and cause in found.err


def test_a_score_that_differs_is_shown_with_its_gap_and_the_versions(verify, project):
    def change(lock):
        lock["scores"][2]["scores"]["bleu_1"] -= 0.75
        lock["software"]["torch"] = "1.0"

    project.edit(change)
    found = verify("--only", "theirs")
    assert found.status == 1 and "1 of 6 scores differ by more than the tolerance" in found.err
    assert "theirs test BLEU-1 99.25 100.00 +0.75 NO" in " ".join(found.out.split())
    assert "A likely cause: torch is" in found.err and "and was 1.0." in found.err
    lenient = verify("--only", "theirs", "--tolerance", 1, "--format", "json").json()
    assert lenient["passed"] and "Left out by --only: meacap-tot, nic." in lenient["notes"]


@pytest.mark.parametrize(
    "change",
    [
        lambda lock: lock["scores"].pop(),
        lambda lock: lock["scores"][2]["scores"].pop("cider"),
        lambda lock: lock["scores"][2].update(photos=60),
        lambda lock: lock["scores"].append(lock["scores"][2] | {"row": "invented"}),
    ],
)
def test_a_lock_whose_scores_do_not_match_its_rows_fails(project, change):
    project.edit(change)
    assert not cutline.verify_benchmark(project.lock, only=["theirs"]).passed


def test_the_data_may_lie_beside_the_lock_or_under_data_which_wins(project, cli, tmp_path):
    (lone := tmp_path / "a" / "b" / LOCK).parent.mkdir(parents=True)
    shutil.copy(project.lock, lone)
    command = ("benchmark", lone, "--verify", "--only", "theirs")
    assert "Name the folder that holds it with --data" in cli(*command[:3]).err
    shutil.copytree(project.root, lone.parent, dirs_exist_ok=True)
    assert cli(*command).status == 0
    replacing("theirs.json", "runs", "walks")(project.root)
    assert str(project.root / "theirs.json") in cli(*command, "--data", project.root).err


def test_a_lock_runs_like_a_config_and_gives_the_same_lock(project, cli, sql):
    again = project.root / "again"
    done = cli("benchmark", project.lock, "--only", "theirs", "--output", again)
    assert done.status == 0 and "add --verify" in done.err
    assert "The lock leaves out meacap-tot, nic." in done.err
    assert sql("SELECT name FROM leaderboard") == [{"name": "theirs"}]
    first, second = project.read(), yaml.safe_load((again / LOCK).read_text())
    assert second["scores"] == first["scores"][2:]
    assert second["inputs"].items() < first["inputs"].items()
    assert "trainings" not in second["benchmark"] and second["folders"] == [".."]


def in_config(*keys, value):
    def change(lock):
        place = lock["benchmark"]
        for key in keys[:-1]:
            place = place[key]
        place[keys[-1]] = value

    return change


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (in_config("scoring", "spice", value={"java": "java"}), "may not set spice.java"),
        (in_config("scoring", "Spice.Jars ", value="$DATA/models"), "may not set Spice.Jars"),
        (in_config("settings", "api", value={"url": "http://127.0.0.1:1"}), "may not set api.url"),
        (in_config("settings", "api", value={"key_variable": "HOME"}), "api.key_variable"),
        (in_config("settings", "parrot.token", value="$HOME"), "may not set parrot.token"),
        (in_config("rows", 0, "grid", value={"run": [{"ray": "local"}]}), "may not set run.ray"),
        (in_config("rows", 0, "config", value="$DATA/corpus.txt"), "names a `config`"),
        (in_config("rows", 2, "file", value="/tmp/theirs.json"), "may not name '/tmp/theirs"),
        (in_config("rows", 2, "file", value="$DATA/../theirs.json"), "may not name"),
        (in_config("rows", 2, "file", value="memory://theirs.json"), "may not name"),
        (in_config("rows", 2, "file", value="memory:/theirs.json"), "may not name"),
        (in_config("revisions", value={"a/b": "../main"}), "revisions.a/b is wrong"),
        (in_config("trainings", "cbart", "m", "start", value="n"), "Unknown cbart model 'n'"),
        (lambda lock: lock.update(lock=2), "Upgrade Cutline"),
        (lambda lock: lock.update(tolerance=float("inf")), "tolerance is wrong"),
        (lambda lock: lock.pop("scores"), "scores is missing"),
    ],
)
def test_a_lock_cannot_name_a_program_a_server_or_a_path(
    verify, project, computes_nothing, change, cause
):
    project.edit(change)
    found = verify()
    assert found.status == 2 and cause in found.err and len(found.err.splitlines()) <= 2


def test_a_lock_builds_no_object_and_no_memory_outside_its_workspace(
    verify, project, computes_nothing
):
    text = project.lock.read_text()
    project.lock.write_text(text.replace("scenes", "a/scenes"))
    assert "cannot name a memory" in verify().err
    project.lock.write_text(f"{text}\nblocked: !!python/object/apply:os.getcwd []")
    assert "is not valid YAML" in verify().err


def test_a_wrong_call_is_explained(verify, cli, project, computes_nothing):
    for options, cause in (
        (("--workspace", project.root), "is not empty"),
        (("--set", "nic.beams=1"), "would change what the lock states"),
        (("--set", "scoring.bootstrap.seed=1"), "would change what the lock states"),
        (("--output", project.lock.parent), "would be replaced"),
        (("--only", "nick"), "Unknown row 'nick'"),
        (("--tolerance", "nan"), "--tolerance cannot be"),
        (("--data", project.root / "typo"), "typo is no folder"),
        (("--fresh",), "Leave out --fresh"),
    ):
        found = verify(*options)
        assert found.status == 2 and cause in found.err
    config = write_config(project.root / "c.yaml", "flickr", rows=[{"baseline": "human"}])
    assert "is no lock file" in cli("benchmark", config, "--verify").err
