import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from benchmarked import (
    TEST,
    WITHOUT_JAVA,
    benchmarked,
    references,
    write_config,
    write_flickr,
    write_results,
)
from miniatures import tiny_clip, write_photos
from scenes import QUICK, SMALL

from cutline.configs.benchmark import read_benchmark
from cutline.evaluation.benchmarks.inputs import Inputs
from cutline.evaluation.benchmarks.plan import plan_benchmark
from cutline.flows.benchmark import benchmark
from cutline.storage.database import query
from cutline.storage.workspace import Workspace

ROOT = Path(__file__).parents[2]


def rows(home, sql):
    return query(Workspace.open(home), sql).to_pylist()


@pytest.fixture
def copied(tmp_path):
    return shutil.copytree(benchmarked().home, tmp_path / "copy")


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Benchmark a config on the toy data set, with miniature encoders."""
    monkeypatch.setattr(*WITHOUT_JAVA)

    def invoke(*options, data=None, **keys):
        world = benchmarked()
        config = write_config(
            tmp_path / "b.yaml", data or world.data, settings=world.encoders, **keys
        )
        return cli("benchmark", config, *options)

    return invoke


def test_one_config_gives_a_table_with_intervals_beside_the_papers():
    whole, subset, published = benchmarked().result.tables()
    assert [row[:2] for row in whole.rows] == [
        ("retrieval", "6"),
        ("consensus", "6"),
        ("sweep retrieval.memory_size=1", "6"),
        ("sweep retrieval.memory_size=40", "6"),
        ("theirs (imported)", "5"),
        *((baseline, "6") for baseline in ("random", "nearest", "human")),
    ]
    assert all(re.fullmatch(r"[\d.]+ \[[\d.]+, [\d.]+\]", c) for row in whole.rows for c in row[2:])
    assert f"theirs: Not scored, for want of a caption: 1 (the first is {TEST[-1]})." in whole.notes
    assert "test/first-3" in subset.title and subset.rows[0][1] == "3"
    assert "not measured here" in published.title
    assert ("COCO", "NIC", "27.7", "23.7", "85.5") in published.rows


def test_a_grid_point_reaches_the_captioner():
    sql = """SELECT count(DISTINCT caption) AS n FROM leaderboard JOIN scored_captions
             USING (run_id, dataset) WHERE series = 'sweep' GROUP BY position ORDER BY position"""
    one, many = (row["n"] for row in rows(benchmarked().home, sql))
    assert one == 1 < many


def test_a_second_run_and_a_repeat_from_the_record_compute_nothing(copied):
    def files():
        return {p for p in copied.rglob("*.parquet") if p.parent.name != "benchmarks"}

    world, before = benchmarked(), files()
    assert benchmark(world.config, workspace=copied) == world.result
    assert benchmark(world.result.benchmark_id, workspace=copied) == world.result
    assert files() == before


def test_written_results_quote_no_sentence_and_score_the_same(run):
    world = benchmarked()
    folder = world.config.parent / "out"
    assert all(
        "line" in entry for entry in json.loads((folder / "test-retrieval.json").read_text())
    )
    assert "| retrieval | 6 |" in (folder / "toy.md").read_text()
    assert "retrieval.memory\\_size" in (folder / "toy.tex").read_text()
    row = {
        "captioner": "retrieval",
        "memory": "absent",
        "file": str(folder / "test-retrieval.json"),
    }
    (again,) = run("--format", "json", rows=[row]).json()["rows"]
    assert again["imported"]
    assert again["cider"] == world.result.entries[0].scoring.scores["cider"].value
    assert "Unknown memory 'absent'" in run("--fresh", rows=[row]).err


def test_missing_models_are_trained_once_others_are_refused_and_a_leak_is_counted(
    run, sql, tmp_path, workspace
):
    leaky = tmp_path / "leaky.txt"
    leaky.write_text("\n".join([*references(TEST[0]), references(TEST[1])[0]]))
    tiny = {"min_count": 1, "network.width": 32, "fit.epochs": 1}
    keys = {
        "memories": {"clean": {"sources": "train"}, "unused": {"sources": "absent.txt"}},
        "trainings": {
            "cbart": {"m": {"sources": ["clean", "leaky.txt"], "settings": SMALL | QUICK}},
            "nic": {"m": {"sources": "train", "settings": tiny}},
        },
        "rows": [
            {"captioner": "meacap-tot", "memory": "clean", "model": "m"},
            {"captioner": "nic", "model": "m"},
        ],
    }
    first = run(**keys)
    assert first.status == 0 and "already trained" not in first.err, first.err
    assert (
        f"LEAK: leaky.txt holds 3 captions of 1 of the 6 photos in test, such as {TEST[0]}"
        in first.out
    )
    leaks = {
        row["source"]: (row["photos_leaked"], row["captions_shared"]) for row in sql("FROM leaks")
    }
    assert leaks == {"memory clean": (0, 0), "leaky.txt": (1, 1), "data set flickr:train": (0, 0)}
    cards = {path: path.stat().st_mtime_ns for path in workspace.models.rglob("card.json")}
    assert run(**keys).out == first.out and len(cards) == 2
    leaky.write_text("A cat sits on a mat.")
    assert "the content of clean, leaky.txt has changed" in run(**keys).err
    del keys["trainings"]["cbart"]
    keys["trainings"]["nic"]["m"] = {"sources": "test", "settings": tiny | {"fit.epochs": 2}}
    refused = run(**keys)
    assert refused.status == 2 and "--rebuild" in refused.err
    assert "sources was flickr:train, not flickr:test; fit.epochs was 1.0, not 2.0" in refused.err
    assert cards == {path: path.stat().st_mtime_ns for path in cards}
    assert "nic: LEAK: data set flickr:test" in run("--rebuild", "--only", "nic", **keys).out
    assert sql("FROM captions") == []
    leaky.unlink()
    assert "meacap-tot: LEAK: leaky.txt" in run(rows=keys["rows"][:1]).out
    unchecked = run(rows=[keys["rows"][0] | {"photos": 2}]).out
    assert "Not at hand, so not checked for leaks: leaky.txt." in unchecked


def test_a_memory_with_other_sentences_than_the_config_describes_is_refused(run, copied, tmp_path):
    def with_memory(*options, **spec):
        table = [{"captioner": "retrieval", "memory": "toy"}]
        return run("--workspace", copied, *options, memories={"toy": spec}, rows=table)

    own = ["train", str(benchmarked().config.with_name("leaked.txt"))]
    (tmp_path / "more.txt").write_text("A zebra crosses a road.")
    for options in ([], ["--rebuild"]):
        refused = with_memory(*options, sources="train")
        assert refused.status == 2 and "holds 3 sentences that its sources do not" in refused.err
        assert "--rebuild" not in refused.err
    refused = with_memory(sources=[*own, "more.txt"])
    assert "lacks 1 of theirs" in refused.err and "--rebuild" in refused.err
    assert (
        "more.txt holds 1 sentences that are not"
        in with_memory(sources=own, vectors="more.txt").err
    )
    other = ("--set", f"encoder.name={tiny_clip(tmp_path / 'clip')}")
    assert "holds vectors of" in with_memory(*other, sources=own).err
    assert "1 added" in with_memory("--rebuild", sources=[*own, "more.txt"]).err


def test_only_leaves_the_other_rows_on_the_leaderboard(copied):
    world, sql = benchmarked(), "SELECT name, dataset, run_id FROM leaderboard ORDER BY ALL"
    before = rows(copied, sql)
    part = benchmark(world.config, only=["random"], workspace=copied)
    assert part.entries == world.result.entries
    assert "shown as last run: retrieval, consensus" in part.boards[0].notes[-1]
    assert benchmark(part.benchmark_id, workspace=copied) == part and rows(copied, sql) == before


def test_a_leak_follows_its_runs_into_sql_and_compare(cli):
    home = benchmarked().home
    leaked = rows(home, "SELECT DISTINCT series FROM leaderboard WHERE leaked ORDER BY ALL")
    assert [row["series"] for row in leaked] == ["consensus", "retrieval", "sweep"]
    told = cli("compare", "random", "consensus", "--workspace", home).out
    assert "B: LEAK: memory toy holds 3 captions" in told and "A: LEAK" not in told


def test_side_by_side_has_every_reference_beside_a_human_row():
    found = rows(benchmarked().home, "FROM side_by_side WHERE dataset = 'test' ORDER BY image")
    assert [row["reference_captions"] for row in found] == list(map(references, TEST))


def test_set_reaches_every_row_and_the_scoring(run, copied):
    changes = ("--set", "retrieval.memory_size=1", "--set", "scoring.metrics=vocabulary")
    table = [{"captioner": "retrieval", "memory": "toy"}, {"name": "left out", "baseline": "human"}]
    options = ("--workspace", copied, "--only", "retrieval", "--format", "json")
    (row,) = run(*changes, *options, rows=table).json()["rows"]
    assert row["run_id"] == benchmarked().result.entries[2].scoring.run_id and "vocabulary" in row


def test_unreadable_and_missing_photos_are_reported(run, copied, tmp_path):
    data = write_flickr(tmp_path / "damaged")
    (data / "images" / TEST[0]).write_bytes(b"")
    (data / "images" / TEST[1]).unlink()
    outcome = run(
        "--workspace", copied, data=data, rows=[{"captioner": "retrieval", "memory": "toy"}]
    )
    assert outcome.status == 3 and "want of a caption: 2" in outcome.out


def test_photos_without_a_reference_are_reported(run, tmp_path):
    folder = write_photos(tmp_path / "own", 4)
    (folder / "._photo-000.jpg").touch()
    (folder / "captions.csv").write_text(
        "image,caption\nphoto-000.jpg,A dog\nphoto-001.jpg,A cat\nphoto-002.jpg,"
    )
    write_results(tmp_path / "r.json", {"photo-000.jpg": "A dog", "photo-001.jpg": "A dog"})
    told = run(datasets={"own": {"path": "own"}}, rows=[{"file": "r.json"}]).out
    assert "want of a reference: 1 (the first is photo-002.jpg)" in told
    assert "1 of the photos in the folder of own (the first is photo-003.jpg)" in told


def test_compare_takes_rows_and_captioners_and_finds_their_common_data_set(run, cli, copied):
    def compared(*arguments):
        return cli("compare", *arguments, "--workspace", copied, "--format", "json")

    ids = {e.name: e.scoring.run_id for e in reversed(benchmarked().result.entries)}
    found = compared("retrieval", "consensus").json()
    assert [found[key] for key in ("first", "second")] == [ids["retrieval"], ids["consensus"]]
    assert compared("retrieval", "retrieval", "--dataset", "test/first-3").json()["photos"] == 3
    theirs = str(benchmarked().config.with_name("theirs.json"))
    table = [{"name": "ours", "captioner": "nic", "file": theirs}]
    table += [{"name": "consensus", "baseline": "random", "train": "train"}]
    assert run("--workspace", copied, rows=table).status == 0
    assert compared("nic", "consensus").json()["second"] == ids["random"]
    assert compared("nic", "toy:consensus").json()["second"] == ids["consensus"]
    assert "(toy:consensus on test)" in compared("consensus", "consensus").err
    assert "A is nic (imported-" in cli("compare", "nic", "ours", "--workspace", copied).out


def test_against_gives_the_paired_difference_that_compare_does(run, cli, copied):
    table = [
        {"captioner": "retrieval", "memory": "toy"},
        {"baseline": "random", "train": "train", "against": ["retrieval", "human"]},
        {"baseline": "human"},
    ]
    paired, unpaired = run("--workspace", copied, "--format", "json", rows=table).json()["paired"]
    compared = cli("compare", "b:retrieval", "b:random", "--workspace", copied, "--format", "json")
    (cider,) = (found for found in compared.json()["metrics"] if found["metric"] == "cider")
    assert cider in paired["metrics"] and cider["difference"]["value"] != 0
    assert (paired["name"], paired["against"], paired["photos"]) == ("random", "retrieval", 6)
    assert "different references" in unpaired["reason"] and not unpaired["metrics"]
    alone = run("--workspace", copied, "--only", "random", rows=table)
    assert "{value:+.1f} [{low:+.1f}, {high:+.1f}]".format(**cider["difference"]) in alone.out
    assert cli("benchmark", alone.err.split()[-1], "--workspace", copied).out == alone.out


def test_rows_that_differ_in_case_or_punctuation_get_files_of_their_own(run, tmp_path):
    names = ["Mine (a)", "mine a", "other"]
    table = [{"name": name, "baseline": "random", "train": "train"} for name in names]
    for name in names:
        assert run("--output", tmp_path / "out", "--only", name, rows=table).status == 0
    files = sorted(path.name for path in (tmp_path / "out").glob("*.json"))
    assert len(files) == 3 and files[2] == "test-other.json"


def test_score_warns_of_a_leak_in_the_photos_that_it_scores(cli, copied, tmp_path):
    (run,) = rows(copied, "FROM runs WHERE kind = 'archive' AND captioner = 'retrieval'")
    command = ("score", run["run_id"], "--workspace", copied, "--metrics", "bleu_1")
    leaked = cli(*command, "--references", benchmarked().data, "--split", "test").out
    assert "LEAK: memory toy holds 3 captions of 1 of the 6 photos in flickr-test" in leaked
    unseen = write_results(tmp_path / "r.json", {name: references(name)[0] for name in TEST[1:]})
    clean = cli(*command, "--references", unseen, "--format", "json")
    assert clean.json()["notes"] == ["No test photo's captions were found in memory toy."]


def test_nocaps_is_scored_whole_and_by_domain(run, tmp_path):
    domains = ["in-domain", "near-domain", "out-domain"]
    images = [{"id": at, "file_name": n, "domain": domains[at % 3]} for at, n in enumerate(TEST)]
    texts = [{"image_id": at, "caption": c} for at, n in enumerate(TEST) for c in references(n)]
    (tmp_path / "nocaps_val_4500_captions.json").write_text(
        json.dumps({"images": images, "annotations": texts})
    )
    write_results(
        tmp_path / "r.json",
        {at: "A dog." if at % 3 else references(n)[0] for at, n in enumerate(TEST)},
    )
    found = run("--format", "json", datasets={"nocaps": {"path": "."}}, rows=[{"file": "r.json"}])
    scores = {row["dataset"]: (row["images"], round(row["bleu_1"])) for row in found.json()["rows"]}
    assert list(scores) == ["nocaps", *(f"nocaps/{domain}" for domain in domains)]
    assert scores["nocaps/in-domain"] == (2, 100) and scores["nocaps/out-domain"][1] < 50


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"rows": [{"captoner": "nic"}]}, "rows.1.captoner is no known key"),
        ({"rows": [{"captioner": "meacap"}]}, "Unknown captioner"),
        ({"rows": [{"captioner": "nic", "model": "none"}]}, "Unknown nic model"),
        ({"rows": [{"captioner": "nic", "grid": {"nic.beam": [1]}}]}, "Did you mean nic.beams"),
        ({"rows": [{"captioner": "nic", "grid": {"nic.beams": [1, 0]}}]}, "cannot be 0"),
        ({"rows": [{"baseline": "human"}], "scoring": {"spice.jar": "x"}}, "spice.jars"),
        ({"rows": [{"baseline": "random"}]}, "needs `train`"),
        ({"rows": [{"baseline": "human"}, {"baseline": "human"}]}, "Give each a `name`"),
        ({"rows": [{"baseline": "human", "datasets": "dev"}]}, "Unknown data set 'dev'"),
        ({"rows": [{"baseline": "human", "against": "humane"}]}, "Unknown row 'humane'"),
        ({"rows": [{"file": "gone.json"}]}, "gone.json does not exist"),
        ({"rows": [{"file": "$DATA/r.json"}]}, "--data"),
        ({"rows": [{"baseline": "human"}], "published": "table-9"}, "Unknown published table"),
        (
            {
                "rows": [{"captioner": "retrieval", "memory": "m"}],
                "memories": {"m": {"sources": "gone.txt"}},
            },
            "gone.txt does not exist",
        ),
    ],
)
def test_a_mistake_is_found_before_any_work(run, workspace, monkeypatch, keys, cause):
    monkeypatch.delenv("CUTLINE_DATA", raising=False)
    outcome = run(**keys)
    assert outcome.status == 2 and cause in outcome.err and len(outcome.err.splitlines()) <= 2
    assert not workspace.root.exists()


@pytest.mark.parametrize(
    "path", sorted((ROOT / "benchmarks" / "configs").rglob("*.yaml")), ids=lambda path: path.stem
)
def test_each_bundled_config_plans_on_a_toy_data_set(path, tmp_path, workspace, monkeypatch):
    """Its keys, settings and names are checked. No model is located, and nothing is built."""
    monkeypatch.setattr("cutline.evaluation.metrics.suite._locate_encoder", lambda *_: None)
    monkeypatch.setattr(
        "cutline.evaluation.benchmarks.inputs.plan_captioning", lambda *_, **__: None
    )
    monkeypatch.setattr("cutline.evaluation.benchmarks.inputs.check_corpus", lambda *_: None)
    written = yaml.safe_load(path.read_text())
    for spec in written["datasets"].values():
        spec.update(
            path=str(benchmarked().data),
            images=None,
            split="train" if "train" in spec.get("split", "") else "test",
        )
    written["rows"] = [row for row in written["rows"] if row.keys() & {"captioner", "baseline"}]
    for row in written["rows"]:
        if "photos" in row:  # Subsets of different sizes stay different.
            row["photos"] = 2 if row["photos"] == 50 else 3
    (config := tmp_path / path.name).write_text(yaml.safe_dump(written))
    for row in written["rows"]:
        named = written.get("settings", {}) | row.get("settings", {})
        assert row.get("captioner") != "meacap-plus" or "quality" in named
    plan = plan_benchmark(read_benchmark(config, tmp_path), (), True, (), workspace)
    Inputs(plan, workspace)
    assert len(plan.cells) >= len(written["rows"])
