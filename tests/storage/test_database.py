"""The DuckDB copy of the shards, and the views over the shards that stand in for it."""

import duckdb
import pytest

from cutline.archive.changes import Scope, changes_table
from cutline.storage import database
from cutline.storage.database import query, refresh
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
