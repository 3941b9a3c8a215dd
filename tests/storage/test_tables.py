import pyarrow as pa
from archives import damage

from cutline.storage import database
from cutline.storage.schema.stages import STAGE_FAILURES
from cutline.storage.tables import log_table


def test_a_log_keeps_equal_entries_in_order_through_a_merge(workspace):
    log = log_table("notes", [("text", pa.string())])
    for text in "abab":
        log.append(workspace, [{"text": text}, {"text": text}])
    log.store(workspace).compact(at_least=2)
    assert len(log.store(workspace).listed()) == 1
    assert "".join(log.store(workspace).read().sort_by("entry")["text"].to_pylist()) == "aabbaabb"


def test_an_older_releases_database_still_restores_a_damaged_shard(workspace, monkeypatch, sql):
    STAGE_FAILURES.append(workspace, [{"reason": "kept"}])
    database.refresh(workspace)
    damage(*STAGE_FAILURES.store(workspace).listed())
    monkeypatch.setattr(database, "_layout", lambda _: "newer")
    assert sql("SELECT reason FROM stored.stage_failures") == [{"reason": "kept"}]
