"""The DuckDB copy of the shards, and the views over the shards that stand in for it."""

import random
import shutil

import duckdb
import pytest

from cutline.archive.changes import Scope, changes_table
from cutline.storage import database
from cutline.storage.database import deleted_shards, query, refresh
from cutline.storage.runs import Run
from cutline.storage.schema.captions import RESULTS
from cutline.storage.shards import ShardStore
from cutline.storage.workspace import Workspace

CAPTIONS = "SELECT sha256, caption FROM stored.results ORDER BY sha256"


def add(workspace, sha256, caption):
    RESULTS.append(workspace, [{"recipe": "r", "sha256": sha256, "caption": caption}], "r")


@pytest.mark.parametrize("blocked", [False, True])
def test_both_ways_see_each_key_once_in_a_folder_of_any_name(tmp_path, monkeypatch, blocked):
    workspace = Workspace.open(tmp_path / "it's [a]* recipe=x")
    if blocked:
        monkeypatch.setattr(database, "refresh", lambda _: False)
    for key, caption in (("a", "first"), ("a", "second"), ("b", "other")):
        add(workspace, key, caption)
        query(workspace, CAPTIONS)
    assert query(workspace, CAPTIONS)["caption"].to_pylist() == ["first", "other"]
    RESULTS.store(workspace, "r").compact(at_least=2)
    assert query(workspace, "FROM raw.results ORDER BY sha256")["recipe"].to_pylist() == ["r"] * 2
    assert workspace.database.exists() != blocked


def test_only_new_shards_are_loaded(workspace, monkeypatch):
    add(workspace, "a", "old")
    refresh(workspace)
    add(workspace, "b", "new")
    read, real = [], ShardStore.read_shard
    monkeypatch.setattr(ShardStore, "read_shard", lambda s, p: read.append(p) or real(s, p))
    assert len(query(workspace, CAPTIONS)) == 2 and len(read) == 1


def test_an_analysts_own_tables_outlive_a_change_of_layout(workspace, monkeypatch):
    add(workspace, "a", "caption")
    refresh(workspace)
    with duckdb.connect(workspace.database) as own:
        own.execute("CREATE TABLE notes AS SELECT 1 AS n")
    views = (*database.declared_views(), "CREATE OR REPLACE VIEW added AS FROM stored.results")
    monkeypatch.setattr(database, "declared_views", lambda: views)
    assert len(query(workspace, "FROM notes, added")) == 1


def test_a_database_with_rotten_blocks_is_made_again(workspace):
    add(workspace, "a", "caption")
    refresh(workspace)
    data = workspace.database.read_bytes()
    workspace.database.write_bytes(data[:20_000] + bytes(byte ^ 1 for byte in data[20_000:]))
    assert query(workspace, CAPTIONS)["caption"].to_pylist() == ["caption"]
    assert database.copy_fault(workspace) is None


def test_each_run_sees_its_own_copies_of_an_image_and_not_one_with_a_similar_hash(workspace):
    image, similar = "ab" * 32, "ab" * 31 + "cd"
    for key, caption in ((similar, "wrong"), (image, "right"), (image, "written twice")):
        add(workspace, key, caption)
    nights = [
        [("/b", "image", "1", image, None), ("/c", "image", "1", image, None)],
        [("/a", "image", "1", image, None)],
        [("/a", "deleted", "", None, None), ("/b", "deleted", "", None, None)],
    ]
    for number, changes in enumerate(nights):
        run = Run("archive", "echo", "r", "s", [], {}, {}, run_id=str(number)).save(workspace)
        Scope("s", archive=True).record(workspace, run.run_id, changes_table(changes))
        run.ended("completed").save(workspace)

    def seen(view):
        rows = query(workspace, f"SELECT run_id || path AS seen, caption FROM {view} ORDER BY 1")
        assert set(rows["caption"].to_pylist()) == {"right"}
        return rows["seen"].to_pylist()

    assert seen("run_captions") == ["0/b", "0/c", "1/a", "1/b", "1/c", "2/c"]
    assert seen("evidence") == ["0/b", "1/a", "2/c"]
    assert seen("captions") == ["2/c"]


def test_the_views_of_runs_have_each_nights_files_whatever_happened_since(workspace):
    chance, images = random.Random(0), [f"{n:x}" * 64 for n in range(5)]
    for recipe, image in ((r, i) for r in "rq" for i in images[: 4 if r == "r" else 3]):
        RESULTS.append(workspace, [{"recipe": recipe, "sha256": image, "caption": recipe}], recipe)
    held, every, firsts = {"s": {}, "t": {}}, [], []
    for number in range(40):
        scope, recipe = chance.choice("st"), chance.choice("rq")
        run = Run("archive", "echo", recipe, scope, [], {}, {}, run_id=str(number)).save(workspace)
        news = {path: chance.choice([*images, None]) for path in chance.sample("abcdefg", 3)}
        rows = [(path, "image" if i else "deleted", "", i, None) for path, i in news.items()]
        Scope(scope, archive=True).record(workspace, run.run_id, changes_table(rows))
        run.ended("completed").save(workspace)
        held[scope] |= news
        captioned = images[: 4 if recipe == "r" else 3]
        own = [(run.run_id, p, i, recipe) for p, i in sorted(held[scope].items()) if i in captioned]
        every += own
        firsts += {row[2]: row for row in reversed(own)}.values()

    for view, expected in (("run_captions", every), ("evidence", firsts)):
        rows = query(workspace, f"SELECT run_id, path, sha256, caption FROM {view}").to_pylist()
        assert sorted(tuple(row.values()) for row in rows) == sorted(expected)
    assert len(every) > len(firsts) > 40


@pytest.mark.parametrize("gone", ["one shard", "all tables"])
def test_a_deleted_shard_is_restored_from_the_copy(workspace, capfd, gone):
    for key in "ab":
        add(workspace, key, key)
    before, shard = query(workspace, CAPTIONS), RESULTS.store(workspace, "r").paths()[0]
    shard.unlink() if gone == "one shard" else shutil.rmtree(workspace.tables)

    assert deleted_shards(workspace)[0] == shard
    assert query(workspace, CAPTIONS) == before and "is restored" in capfd.readouterr().err
    workspace.database.unlink()
    assert query(workspace, CAPTIONS) == before


def test_a_merge_is_no_deletion_but_the_loss_of_its_result_is(workspace):
    for key in "aab":
        add(workspace, key, key)
    before, store = query(workspace, CAPTIONS), RESULTS.store(workspace, "r")
    store.compact(at_least=2)
    assert deleted_shards(workspace) == []
    store.paths()[0].unlink()
    assert len(deleted_shards(workspace)) == 3 and query(workspace, CAPTIONS) == before
