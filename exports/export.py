"""Exporting: captions -> a selection -> one file, or a sidecar for each photo."""

import codecs
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection

from ..errors import UsageError, unknown_name
from ..formats.signatures import HEAD_BYTES, claimed_kind, image_kind
from ..formats.text import first_bytes
from ..storage.atomic import atomic_path
from ..storage.database import connect
from ..storage.workspace import Workspace
from .selection import Selection, under_label
from .sidecar_export import Exported, SidecarJob, write_sidecars
from .sidecars import NAMINGS
from .tables import write_csv, write_json_array, write_json_lines, write_parquet

_WRITERS = {
    "coco": write_json_array,
    "csv": write_csv,
    "jsonl": write_json_lines,
    "parquet": write_parquet,
}
_SIDECARS = ("txt", "xmp")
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
    naming: str = "stem",
    overwrite: bool = False,
    dry_run: bool = False,
    workspace: str | Path | None = None,
) -> Exported:
    """Write captions as coco, csv, jsonl or parquet to `output`, else to standard output.

    txt and xmp write a sidecar beside each photo, or in the same layout in the folder `output`.
    """
    target = Path(output).expanduser() if output and str(output) != "-" else None
    _check(kind, target, naming)
    home = Workspace.open(workspace)
    selection = Selection(captioner, run, under_label(under), min_confidence)
    with connect(home) as connection:
        count = selection.choose(connection, one_each=kind in ("coco", *_SIDECARS))
        root = selection.root(connection)
        if kind in _SIDECARS:
            job = SidecarJob(home, kind, naming, root, target, overwrite, dry_run)
            return write_sidecars(job, connection, count)
        if not dry_run:
            rows = _coco_rows(connection, root) if kind == "coco" else _table_rows(connection)
            with _sink(target) as sink:
                if kind == "csv" and target:
                    sink.write(codecs.BOM_UTF8)  # Without it, Excel misreads every accent.
                _WRITERS[kind](rows, sink)
    return Exported(count)


def _check(kind: str, target: Path | None, naming: str) -> None:
    if kind not in (*_WRITERS, *_SIDECARS):
        raise unknown_name("export", kind, (*_WRITERS, *_SIDECARS))
    if naming not in NAMINGS:
        raise unknown_name("naming", naming, NAMINGS)
    if target is None:
        if kind == "parquet":
            raise UsageError("Parquet is not text. Name a file for it with --output.")
    elif kind in _SIDECARS:
        if target.exists() and not target.is_dir():
            raise UsageError(
                f"{target} is a file, and {kind} writes one for each photo. Name a folder."
            )
    elif target.is_dir():
        raise UsageError(f"{target} is a folder. Name a file to write.")
    elif claimed_kind(target.name) or (
        target.is_file() and image_kind(first_bytes(target, HEAD_BYTES))
    ):
        raise UsageError(f"{target} names an image, which is never written to. Name another file.")


def _table_rows(connection: Connection) -> pa.RecordBatchReader:
    return connection.sql("FROM chosen ORDER BY path, captioner").to_arrow_reader(_BATCH_ROWS)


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
