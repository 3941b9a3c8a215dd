"""Exporting: captions -> a selection -> one file, or a file for each photo."""

import codecs
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection

from ..errors import UsageError, unknown_name
from ..people.sidecars import read_sidecars
from ..storage.atomic import atomic_path
from ..storage.database import connect
from ..storage.workspace import Workspace
from .copies import write_copies
from .per_photo import Exported, SidecarJob
from .places import check_file, check_folder
from .selection import COLUMNS, STATUSES, Selection, under_label
from .sidecar_export import write_sidecars
from .sidecars import NAMINGS
from .tables import write_csv, write_json_array, write_json_lines, write_parquet

_WRITERS = {
    "coco": write_json_array,
    "csv": write_csv,
    "jsonl": write_json_lines,
    "parquet": write_parquet,
}
_PER_PHOTO = {"embedded": write_copies, "txt": write_sidecars, "xmp": write_sidecars}
_BATCH_ROWS = 16_384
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
    naming: str = "stem",
    overwrite: bool = False,
    dry_run: bool = False,
    workspace: str | Path | None = None,
) -> Exported:
    """Write captions as coco, csv, jsonl or parquet to `output`, else to standard output.

    txt and xmp write a sidecar beside each photo, or in the same layout in the folder `output`.
    embedded writes a copy of each photo there, with the metadata inside.
    """
    target = Path(output).expanduser() if output and str(output) != "-" else None
    _check(kind, target, naming, status)
    home = Workspace.open(workspace)
    selection = Selection(captioner, run, under_label(under), min_confidence, status, archive)
    if kind in ("embedded", "xmp") and not dry_run:
        read_sidecars(home, selection.under)
    with connect(home) as connection:
        per_photo = kind in _PER_PHOTO
        count = selection.choose(connection, per_photo or kind == "coco", per_photo)
        root = selection.root(connection)
        if per_photo:
            job = SidecarJob(home, kind, naming, root, target, overwrite, dry_run)
            with nullcontext() if dry_run else home.lock("export"):
                return _PER_PHOTO[kind](job, connection, count)
        replaced = bool(target and target.is_file())
        if not dry_run:
            rows = _coco_rows(connection, root) if kind == "coco" else _table_rows(connection)
            with _sink(target) as sink:
                if kind == "csv" and target:
                    sink.write(codecs.BOM_UTF8)  # Without it, Excel misreads every accent.
                _WRITERS[kind](rows, sink)
    return Exported(count, replaced=replaced)


def _check(kind: str, target: Path | None, naming: str, status: str | None) -> None:
    if kind not in (*_WRITERS, *_PER_PHOTO):
        raise unknown_name("export", kind, (*_WRITERS, *_PER_PHOTO))
    if naming not in NAMINGS:
        raise unknown_name("naming", naming, NAMINGS)
    if status is not None and status not in STATUSES:
        raise unknown_name("status", status, STATUSES)
    if target is not None:
        (check_folder if kind in _PER_PHOTO else check_file)(target)
    elif kind == "parquet":
        raise UsageError("Parquet is not text. Name a file for it with --output.")
    elif kind == "embedded":
        raise UsageError("Originals are never changed. Name a folder for the copies with --output.")


def _table_rows(connection: Connection) -> pa.RecordBatchReader:
    rows = connection.sql(f"SELECT {COLUMNS} FROM chosen ORDER BY path, captioner")
    return rows.to_arrow_reader(_BATCH_ROWS)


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
