"""Keeps the workspace abreast of XMP sidecars, which change while their photos do not."""

import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from ..archive.under import UNDER
from ..formats.authorship import Written, written_in
from ..formats.locations import Reader, label, local_path
from ..formats.xmp import MAX_BYTES, NotXmp, Packet
from ..storage.database import query
from ..storage.schema.people import SIDECAR_READINGS
from ..storage.workspace import Workspace

_FOUND = pa.schema([("sidecar", pa.string()), ("stamp", pa.string())])
_FOLDER = "left({0}, length({0}) - strpos(reverse({0}), '/'))"
_FOLDERS = f"""SELECT DISTINCT {_FOLDER.format("path")} AS folder FROM raw.sightings
WHERE archive AND sha256 IS NOT NULL AND {UNDER} AND ($scope IS NULL OR scope = $scope)"""
# Sidecars in a zip, a tar or a bucket are known from the last run's listing.
_LISTED = """SELECT path AS sidecar, arg_max(stamp, seen_at) AS stamp FROM raw.sightings
WHERE archive AND state <> 'unlisted' AND lower(right(path, 4)) = '.xmp'
    AND (contains(path, '!/') OR contains(path, '://'))
GROUP BY path HAVING arg_max(state, seen_at) = 'skipped'"""
_CHANGED = f"""WITH known AS (
    SELECT sidecar, arg_max_null(stamp, entry) AS stamp FROM raw.sidecar_readings GROUP BY sidecar
)
SELECT sidecar, f.stamp
FROM (FROM found UNION {_LISTED}) f FULL JOIN known k USING (sidecar)
WHERE f.stamp IS DISTINCT FROM k.stamp AND {_FOLDER.format("sidecar")} IN (FROM folders)
ORDER BY sidecar"""


def read_sidecars(workspace: Workspace, under: str = "", scope: str | None = None) -> None:
    """Read the sidecars that have changed beside all photos, or those of a folder or a run.

    A folder or a sidecar that cannot be read now stays as it was last seen.
    """
    wanted = {"under": under, "scope": scope}
    folders, found = [], []
    for folder in query(workspace, _FOLDERS, wanted)["folder"].to_pylist():
        try:
            if local := local_path(f"{folder}/"):
                found += list(_stamped(local))
            folders.append(folder)
        except OSError:
            continue
    changed = query(
        workspace,
        _CHANGED,
        found=pa.Table.from_pylist(found, _FOUND),
        folders=pa.table({"folder": pa.array(folders, pa.string())}),
    )
    with Reader() as reader:
        for batch in changed.to_batches(10_000):
            rows = [
                row | vars(written)
                for row in batch.to_pylist()
                if (written := _read(reader, row["sidecar"]) if row["stamp"] else Written())
            ]
            SIDECAR_READINGS.append(workspace, rows)


def _stamped(folder: Path) -> Iterator[dict[str, str]]:
    with os.scandir(folder) as listing:
        entries = list(listing)
    if not entries:
        raise OSError("An empty folder may be where a drive is mounted.")
    for entry in entries:
        if entry.name[-4:].lower() == ".xmp" and entry.is_file():
            status = entry.stat()
            stamp = f"{status.st_size}:{status.st_mtime_ns}/{status.st_ctime_ns}"
            yield {"sidecar": label(entry.path), "stamp": stamp}


def _read(reader: Reader, sidecar: str) -> Written | None:
    try:
        with reader.open(sidecar) as stream:
            return written_in(Packet(stream.read(MAX_BYTES + 1)))
    except NotXmp:
        return Written()
    except Exception:  # The system's, a decompressor's or an fsspec back end's.
        return None
