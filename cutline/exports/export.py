"""Exporting: captions -> a selection -> one file, or a file for each photo."""

import codecs
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection

from cutline.archive.items import place_items
from cutline.archive.originals import read_originals
from cutline.archive.sources import under_label
from cutline.errors import UsageError, unknown_name
from cutline.formats.remote import output_path
from cutline.review.decisions.states import STATE, STATED, state_cell
from cutline.review.sidecars import read_sidecars
from cutline.storage.atomic import atomic_path
from cutline.storage.database import connect
from cutline.storage.exported import record_export
from cutline.storage.workspace import Workspace

from .copies import write_copies
from .outputs import check_file, check_folder
from .per_photo import Exported, PerPhotoJob, export_each
from .selection import SCORE_COLUMNS, Selection, count
from .sidecar_export import write_sidecars
from .sidecars import NAMINGS
from .tables import write_csv, write_json_array, write_json_lines, write_parquet
from .webdataset import SHARD_SIZE, write_shards

_WRITERS = {
    "coco": write_json_array,
    "csv": write_csv,
    "jsonl": write_json_lines,
    "parquet": write_parquet,
}
_PER_PHOTO = {"embedded": write_copies, "txt": write_sidecars, "xmp": write_sidecars}
_COLUMNS = """path, sha256, caption, confidence, captioner, memory, model, recipe, run_id, source,
    status, keywords, text, decision, item, alt_text, alt_status, revision"""
_BATCH_ROWS = 16_384
_WITH_REJECTED = "INSERT INTO chosen FROM selected WHERE status = 'rejected' AND len(keywords) > 0"
_WITH_ALT_TEXT = """INSERT INTO chosen BY NAME
SELECT * REPLACE (NULL AS caption, [] AS keywords) FROM selected ANTI JOIN chosen USING (path)
WHERE has_own_alt_text AND alt_text IS NOT NULL"""
_COCO_NAME = r"(?:^|/)(?:COCO_[a-z]+\d{4}_)?(\d{12})\.jpg$"


def export(
    kind: str,
    output: str | Path | None = None,
    *,
    captioner: str | None = None,
    run: str | None = None,
    under: str | Path | None = None,
    min_confidence: float | None = None,
    status: str | None = None,
    archive: str | None = None,
    min_score: float | None = None,
    choose: str = "current",
    shard_size: int = SHARD_SIZE,
    naming: str = "stem",
    overwrite: bool = False,
    dry_run: bool = False,
    allow_empty: bool = False,
    workspace: str | Path | None = None,
) -> Exported:
    """Write captions as coco, csv, jsonl or parquet to `output`, else to standard output.

    txt and xmp write a sidecar beside each photo, or in the same layout in the folder `output`.
    embedded writes a copy of each photo there, with the metadata inside.
    webdataset writes shards of images and captions there.

    With `allow_empty`, it is no mistake if no photo has the `status` or the confidence yet.
    """
    target = output_path(output) if output and str(output) != "-" else None
    selection = Selection(
        captioner, run, under_label(under), min_confidence, status, archive, min_score, choose
    )
    _check(kind, target, naming, choose)
    home, per_photo = Workspace.open(workspace), kind in _PER_PHOTO
    if not dry_run:
        with suppress(OSError):  # A workspace that cannot be written is exported as it is.
            if kind in ("embedded", "xmp"):
                read_sidecars(home, selection.under)
            else:
                place_items(home)
    if needs_scores := kind == "webdataset" or selection.is_scored:
        read_originals(home, selection.under)
    lock = nullcontext() if dry_run or kind in _WRITERS else home.lock("export")
    with lock, connect(home) as connection:
        selection.apply(connection, per_photo, allow_empty)
        if needs_scores:
            selection.apply_scores(connection, per_photo)
        if not dry_run and (target or not per_photo):
            record_export(home, kind, target)
        root, rejected = selection.root(connection), selection.takes_rejected
        if per_photo:
            job = PerPhotoJob(home, kind, naming, root, target, overwrite, dry_run, rejected)
            done = export_each(job, connection, _PER_PHOTO[kind])
        elif kind == "webdataset" and target:
            done = write_shards(connection, root, target, shard_size, dry_run)
        else:
            if kind != "coco" and rejected:
                connection.execute(_WITH_REJECTED)
            if kind != "coco" and not selection.is_scored:
                connection.execute(_WITH_ALT_TEXT)
            done = Exported(count(connection, "chosen"), replaced=bool(target and target.is_file()))
            if not dry_run:
                _write_table(connection, kind, target, root, selection.is_scored)
    if kind == "xmp" and done.is_revised and not (dry_run or target):
        # From now on, any other text in these sidecars is a person's doing.
        read_sidecars(home, selection.under)
    return done


def _write_table(
    connection: Connection, kind: str, target: Path | None, root: str, scored: bool
) -> None:
    columns = f"{_COLUMNS}, {SCORE_COLUMNS}" if scored else _COLUMNS
    rows = _coco_rows(connection, root) if kind == "coco" else _table_rows(connection, columns)
    with _sink(target) as sink:
        if kind == "csv" and target:
            sink.write(codecs.BOM_UTF8)  # Without it, Excel misreads every accent.
        _WRITERS[kind](rows, sink)


def _check(kind: str, target: Path | None, naming: str, choose: str) -> None:
    if kind not in (*_WRITERS, *_PER_PHOTO, "webdataset"):
        raise unknown_name("export", kind, (*_WRITERS, *_PER_PHOTO, "webdataset"))
    if naming not in NAMINGS:
        raise unknown_name("naming", naming, NAMINGS)
    if kind in _PER_PHOTO and choose != "current":
        raise UsageError(f"--choose is for tables and webdataset, not for {kind}. Leave it out.")
    if target is not None:
        (check_file if kind in _WRITERS else check_folder)(target)
    elif kind == "parquet":
        raise UsageError("Parquet is not text. Name a file for it with --output.")
    elif kind == "webdataset":
        raise UsageError("Name a folder for the shards with --output.")
    elif kind == "embedded":
        raise UsageError("Originals are never changed. Name a folder for the copies with --output.")


def _table_rows(connection: Connection, columns: str) -> pa.RecordBatchReader:
    """Each row ends with the state that it was made from, for `decide --table`."""
    found = connection.sql(f"SELECT {columns} FROM chosen ORDER BY path")
    rows = found.to_arrow_reader(_BATCH_ROWS)

    def stated(batch: pa.RecordBatch) -> pa.RecordBatch:
        own = batch.select(STATED).to_pylist()
        cells = pa.array([row["item"] and state_cell(**row) for row in own], pa.string())
        return batch.drop_columns("revision").append_column(STATE, cells)

    schema = stated(pa.RecordBatch.from_pylist([], rows.schema)).schema
    return pa.RecordBatchReader.from_batches(schema, map(stated, rows))


def _coco_rows(connection: Connection, root: str) -> pa.RecordBatchReader:
    """COCO's own photos get their numbers as ids, as its tools require; others get their names."""
    number = "try_cast(regexp_extract(path, $coco, 1) AS BIGINT)"
    numbered = connection.execute(
        f"SELECT count(DISTINCT {number}) = count(*) FROM chosen", {"coco": _COCO_NAME}
    ).fetchall()[0][0]
    return connection.sql(
        f"SELECT {number if numbered else 'name'} AS image_id, name AS file_name, caption "
        "FROM (SELECT *, substr(path, length($root) + 1) AS name FROM chosen) ORDER BY path",
        params={"root": root} | ({"coco": _COCO_NAME} if numbered else {}),
    ).to_arrow_reader(_BATCH_ROWS)


@contextmanager
def _sink(target: Path | None) -> Iterator[BinaryIO]:
    """A file is replaced whole or not at all. A pipe or a device is only written to."""
    if target is None:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif target.exists() and not target.is_file():
        with target.open("wb") as stream:
            yield stream
    else:
        with atomic_path(target.resolve()) as temporary, temporary.open("wb") as stream:
            yield stream
