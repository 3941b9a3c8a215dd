"""Nothing of a forgotten photo is left in a workspace that has been through everything."""

import json
import os
import re
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from archives import damage
from leaks import holders

import cutline
from cutline.configs.load import load_settings
from cutline.configs.settings import Settings
from cutline.evaluation.scores import read_samples
from cutline.memory.derive import derive, open_searchable
from cutline.memory.gather import (
    Encoders,
    MemorySummary,
    embed_sentences,
    new_sentences,
    prepare_memory,
)
from cutline.memory.learning import LearnedSentence, embed_learned, learned_keys
from cutline.models.hub import locate
from cutline.storage.database import query
from cutline.storage.kept_out import unfinished
from cutline.storage.memories import find_memory
from cutline.storage.runs import Run
from cutline.storage.schema.captions import RESULTS
from cutline.storage.schema.people import DECISIONS
from cutline.storage.schema.scores import SAMPLES
from cutline.storage.tables import built_in_tables, declare, stage_table
from cutline.storage.workspace import Workspace
from cutline.takedown import erasure

EDNA, LEARNED = "quellby-edna.jpg", "A woman shelling peas on a porch."
NAMED = "Edna Quellby of Zürbach shelling peas on a porch."

TRACED = """catalogue_rows companion_readings decisions embedded facts item_places machine_scores
near_copies results runs samples sidecar_readings sidecar_states sidecars sightings stage_failures
text_scores tones trial_captions trials waiting_rows"""
# These have no column by which a row is a photo's. The one rule still blanks mentions in them.
OF_NO_PHOTO = """accepted_recipes archive_recipes archive_runs archives benchmarks dropped_stages
exports forgotten leaks measurements nic_analyses published recipes replacements run_stages runs
scorings studies trials uncalibrated word_neighbours"""
# What else may lie at the top of a workspace, and why a takedown need not search it.
UNSEARCHED = {
    ".restoring": "empty",
    "backups.json": "destinations and counts",
    "blocked.txt": "the user's own list",
    "forgetting.json": "deleted last",
    "locks": "empty files",
    "private": "passwords",
    "results.duckdb": "made afresh",
    "workspace.json": "the format",
}


def test_every_table_and_folder_is_provided_for():
    telling = {*erasure.IDS, *erasure.PATHS} - {"entry"}
    untold = {t.name for t in built_in_tables() if telling.isdisjoint(t.schema.names)}
    assert untold - set(OF_NO_PHOTO.split()) == set(), "Give its rows a sha256, item or path."
    source = Path(cutline.__file__).parent
    files = (
        f"{top}/{name}" for top, _, names in os.walk(source, followlinks=True) for name in names
    )
    code = "".join(Path(file).read_text() for file in files if file.endswith(".py"))
    named = set(re.findall(r'\.root(?:\.absolute\(\))? / "([^"/]+)"', code))
    assert named - {*erasure.FOLDERS, *UNSEARCHED} == set(), "Teach takedown/erasure.py about it."


def learn(home, settings, taught):
    memory, spec = prepare_memory(home, "taught", settings, learned=True)
    memory.folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    sentences = [
        LearnedSentence(learned_keys(sha256, text)[0], text, random.normal(size=32))
        for sha256, text in taught.items()
    ]
    embed_learned(memory, sentences, spec)
    derive(memory).save_manifest()


def build(home, settings, table):
    memory, spec = prepare_memory(home, "mine", settings)
    encoders = Encoders(spec, locate(settings.encoder.sentences))
    for source, batch in new_sentences(memory, [table], "description", MemorySummary("mine")):
        memory.shards.write(embed_sentences(encoders, source, batch))
    derive(memory).save_manifest()


@pytest.fixture
def everything(photos, caption, plugins, miniature, workspace, tmp_path, monkeypatch):
    """Return what must go: a name, the file's names, its hashes, its item and what it taught."""
    table = tmp_path / "catalogue.csv"
    table.write_text(
        f"file,description,subject\n{EDNA},Mrs Quellby at home.,Quellby family\nbarn.jpg,A barn.,\n"
    )
    cutline.import_catalogue(table)
    for name in ("quellby-old.jpg", "barn.jpg", "mill.jpg"):
        photos.draw(name)
    photos.describe("quellby-old.xmp", "Aunt Quellby.", ["Quellby"])
    hashes = [photos.sha256("quellby-old.jpg")]
    monkeypatch.setenv("TONE_FAILS_ON", hashes[0])
    with pytest.raises(AssertionError, match="1 failed"):
        caption(photos.folder, "--stage", "tone")
    for suffix in (".jpg", ".xmp"):
        (photos / f"quellby-old{suffix}").rename((photos / EDNA).with_suffix(suffix))
    photos.resave(EDNA)
    hashes.append(sha256 := photos.sha256(EDNA))
    (photos / EDNA).with_suffix(".caption").write_text("Miss Quellby.")
    caption(photos.folder, "--stage", "tone", "--stage", "score")
    caption(photos / EDNA)
    cutline.import_catalogue(table)
    cutline.decide(photos / EDNA, caption="Ezra Quellby.")
    cutline.decide(photos / EDNA, undo=True)
    cutline.decide(photos / EDNA, caption=NAMED, add_keywords=["Quellby, Edna"])
    cutline.decide(photos / "barn.jpg", caption="A red barn.")
    cutline.duplicates()
    for kind in ("xmp", "txt"):
        cutline.export(kind, overwrite=kind == "xmp")
    cutline.export("embedded", tmp_path / "copies")
    cutline.fill_catalogue(table, tmp_path / "filled.csv", into="description")
    sheet = tmp_path / "sheet.csv"
    cutline.trial(photos.folder, against=[table], sheet=sheet, config=miniature.config)
    sheet.write_text(re.sub(r",(\"\")?\r?\n", ",2\n", sheet.read_text()))
    cutline.trial(grades=sheet)
    samples = [
        {"content": "c", "position": at, "image": name, "path": str(photos / name)}
        | {"sha256": photos.sha256(name), "caption": text, "reference_captions": [text]}
        for at, (name, text) in enumerate({EDNA: "Quellby.", "barn.jpg": "A barn."}.items())
    ]
    SAMPLES.append(workspace, samples, "c")

    settings, mill = load_settings(Settings, miniature.config), photos.sha256("mill.jpg")
    learn(workspace, settings, {sha256: LEARNED})
    learn(workspace, settings, {photos.sha256("barn.jpg"): "A red barn."})
    build(workspace, settings, table)
    found = [{"text": text, "score": 1.0} for text in (LEARNED, "A red barn.")]
    row = {"recipe": "learned", "retrieved": found}
    rows = [row | {"sha256": mill, "caption": LEARNED}, row | {"sha256": "0" * 64, "caption": "A"}]
    RESULTS.append(workspace, rows, "learned")
    failed = Run("archive", "", "", "", [str(photos / EDNA)], {}, {})
    failed.ended("failed", f"{photos / EDNA} cannot be read.").save(workspace)
    nested = pa.map_(pa.string(), pa.list_(pa.struct([("like", pa.large_string())])))
    declare(workspace, alike := stage_table("alike", [("others", nested)]))
    alike.append(workspace, [{"sha256": mill, "others": [("a", [{"like": sha256}])]}], "r")

    item = photos.shown("item")[EDNA][0]
    draft = {"photo": item, "name": EDNA, "field": "caption", "text": "Quellby", "at": 1}
    shard = DECISIONS.store(workspace).listed()[-2]
    for name, data in {
        "drafts/someone/1.json": json.dumps(draft).encode(),
        f"models/checkpoints/examples-1/{sha256}": b"features",
        "corpora/captions-1.txt": b"A barn.\nQuellby.\n",
        f"tables/decisions/.{'a' * 32}.tmp": shard.read_bytes(),
        "tables/decisions/old.damaged": shard.read_bytes(),
    }.items():
        (workspace.root / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace.root / name).write_bytes(data)
    (lessons := workspace.root / "vocabularies/lessons/1").mkdir(parents=True)
    pa.parquet.write_table(pa.table({"sha256": [sha256], "terms": [["a"]]}), lessons / "1.parquet")
    photos.shown()
    with duckdb.connect(workspace.database) as database:
        database.execute("CREATE TABLE shelves AS SELECT 'east' AS shelf")
    return ["Quellby", "quellby", "Zürbach", "shelling peas", item, *hashes]


def others(home, secrets):
    """Every stored row that has nothing of the photo."""
    rows = set()
    for table in built_in_tables():
        for store in table.stores(home):
            rows |= {(table.name, str(row)) for row in store.read().to_pylist()}
    return {row for row in rows if not any(secret in row[1] for secret in secrets)}


def test_no_byte_of_it_is_left_and_no_other_row_has_changed(everything, photos, workspace, caption):
    traced = {
        path.relative_to(workspace.root).parts[:2] for path in holders(workspace.root, *everything)
    }
    assert {name for top, *rest in traced for name in rest if top == "tables"} >= {*TRACED.split()}
    before, shown = others(workspace, everything), photos.shown("*")
    done = cutline.forget(photos / EDNA)
    assert holders(workspace.root, *everything) == []
    assert not holders(photos.folder, "shelling peas") and "shelves" in str(done.unreached)
    # Its trial's grades and its waiting row's neighbours name neither it nor its file.
    assert {table for table, _ in before - others(workspace, everything)} == {"trial_grades"}
    assert len(cutline.sql("FROM raw.trial_grades")) == len(
        cutline.sql("FROM trials WHERE key > ''")
    )
    del shown[EDNA]
    assert photos.shown("*") == shown and cutline.sql("FROM shelves") == [{"shelf": "east"}]
    for name in ("taught", "mine"):
        [text] = open_searchable(find_memory(workspace, name)).text["text"].to_pylist()
        assert "barn" in text
    [evidence] = cutline.sql("SELECT retrieved FROM raw.results WHERE recipe = 'learned'")
    assert [one["text"] for one in evidence["retrieved"]] == ["A red barn."]
    assert [one.image for one in read_samples(workspace, "c")] == ["[forgotten]", "barn.jpg"]

    problems = [one for one in cutline.doctor(repair=True) if one.level == "problem"]
    assert [one for one in problems if one.subject != "models"] == []
    cutline.status()
    caption()
    cutline.import_catalogue(photos.folder.parent / "catalogue.csv")
    cutline.export("xmp")
    assert holders(workspace.root, *everything) == []


def test_the_next_backup_drops_it_unasked(everything, photos, tmp_path):
    cutline.backup(tmp_path / "vault")
    cutline.forget(photos / EDNA)
    assert cutline.backup(tmp_path / "vault").kept == []
    assert holders(tmp_path / "vault", *everything) == []


def test_a_message_loses_its_path_and_hash_and_no_longer_one(photos, workspace):
    photos.run({"edna 1.jpg": "a woman"})
    path, sha256 = photos / "edna 1.jpg", photos.sha256("edna 1.jpg")
    longer = f"{path}.bak, {path}s and /old{path}"
    run = Run("archive", "", "", "", [], {}, {})
    run.ended("failed", f"{path} ({sha256}) is not {longer}, but {path}.").save(workspace)
    cutline.forget(path)
    [row] = cutline.sql("SELECT error FROM runs WHERE status = 'failed'")
    assert row["error"] == f"[forgotten] ([forgotten]) is not {longer}, but [forgotten]."


def test_a_shard_that_only_the_database_still_has_keeps_its_other_rows(photos, workspace):
    photos.run({"edna.jpg": "a woman", "barn.jpg": "a barn"})
    cutline.decide([photos / "edna.jpg", photos / "barn.jpg"], caption="Seen.")
    cutline.decide(photos / "edna.jpg", caption="Edna Quellby.")
    photos.shown()
    both, own = DECISIONS.store(workspace).listed()
    damage(both)
    own.unlink()
    cutline.forget(photos / "edna.jpg")
    assert photos.shown("caption") == {"barn.jpg": ("Seen.",)}
    assert not holders(workspace.root, "Quellby", "edna")


@pytest.mark.slow
def test_a_kill_at_any_write_loses_nothing_else_and_a_rerun_finishes(photos, tmp_path, monkeypatch):
    """Each rename or deletion is the last in turn. What is on disk at that moment is kept."""
    home = photos.home
    photos.run({"edna.jpg": "a woman", "barn.jpg": "a barn"})
    cutline.decide([photos / "edna.jpg", photos / "barn.jpg"], approve=True)
    cutline.decide(photos / "edna.jpg", caption="Edna Quellby.")
    cutline.export("xmp")
    secrets = ["Quellby", "edna", photos.sha256("edna.jpg")]
    before, barn = others(home, secrets), photos.shown("*")["barn.jpg"]
    states, sidecar = [], photos / "edna.xmp"

    def watched(write):
        def call(path, *rest, **options):
            if os.path.lexists(path) and not str(path).endswith(".lock"):
                state = shutil.copytree(home.root, tmp_path / f"state-{len(states)}")
                states.append((Workspace(state), sidecar.exists() and sidecar.read_bytes()))
            return write(path, *rest, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        cutline.forget(photos / "edna.jpg")
    assert len(states) > 20
    for state, data in states:
        if data:
            sidecar.write_bytes(data)
        assert before <= others(state, secrets)
        photos.home = state
        assert photos.shown("*")["barn.jpg"] == barn
        assert cutline.forget(photos / "edna.jpg", workspace=state.root).is_done
        assert not (holders(state.root, *secrets) or sidecar.exists())
        assert photos.shown("*") == {"barn.jpg": barn} and before <= others(state, secrets)
        assert len(query(state, "FROM forgotten")) == 1


def test_the_doctor_tells_of_an_unfinished_takedown(photos, workspace, monkeypatch, cli):
    photos.run({"edna.jpg": "a woman"})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(erasure.Eraser, "erase_sentences", lambda _: 1 / 0)
        cutline.forget(photos / "edna.jpg")
    assert "`cutline forget` was interrupted" in cli("doctor").out
    assert cli("forget").status == 0 and not unfinished(workspace).exists()
