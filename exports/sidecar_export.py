"""Sidecar export: name each photo's sidecar -> read it -> note what will be written -> write."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Literal

from duckdb import DuckDBPyConnection as Connection

from ..formats.locations import cause_of, label, local_path, unlabel
from ..formats.text import clean_text
from ..progress import progress
from ..storage.schema.exports import SIDECARS
from ..storage.workspace import Workspace
from .sidecars import Refused, Sidecar, SidecarNames

_BATCH = 1024
_THREADS = 16  # The time goes on waiting for the drive.

# `ours` lists what earlier exports wrote for this path, or for this image wherever it then lay.
_PHOTOS = """
WITH earlier AS (FROM raw.sidecars WHERE kind = $kind),
by_path AS (SELECT path, list(caption) AS texts FROM earlier GROUP BY path),
by_image AS (SELECT sha256, list(DISTINCT caption) AS texts FROM earlier GROUP BY sha256)
SELECT path, sha256, caption, list_concat(by_path.texts, by_image.texts, []) AS ours
FROM chosen LEFT JOIN by_path USING (path) LEFT JOIN by_image USING (sha256)
ORDER BY regexp_replace(path, '[^/]*$', ''), path
"""


@dataclass(frozen=True)
class Exported:
    """What an export did. Only sidecars can be unchanged, kept or refused."""

    written: int
    unchanged: int = 0
    kept: dict[str, str] = field(default_factory=dict)
    """By photo, the text in its sidecar that Cutline did not write, and left."""
    refused: dict[str, str] = field(default_factory=dict)
    """By photo, the reason that it got no sidecar."""


@dataclass(frozen=True)
class SidecarJob:
    workspace: Workspace
    kind: str
    naming: str
    root: str
    output: Path | None
    """A folder that stands in for `root`; None to write beside the photos."""
    overwrite: bool
    dry_run: bool


@dataclass(frozen=True)
class _Photo:
    path: str
    sha256: str
    caption: str
    ours: list[str]
    target: Path | None = None
    sidecar: Sidecar | None = None
    verdict: Literal["write", "unchanged", "kept", "refused"] = "write"
    detail: str = ""

    def refused(self, error: Exception) -> "_Photo":
        reason = (
            f"Its sidecar cannot be written: {cause_of(error)}."
            if isinstance(error, OSError)
            else error
        )
        return replace(self, verdict="refused", detail=label(str(reason)))


def write_sidecars(job: SidecarJob, connection: Connection, count: int) -> Exported:
    """Write a sidecar for each of the `count` rows of the table `chosen`."""
    batches = connection.sql(_PHOTOS, params={"kind": job.kind}).to_arrow_reader(_BATCH)
    photos = _placed(job, (_Photo(**row) for batch in batches for row in batch.to_pylist()))
    unchanged = 0
    notes: dict[str, dict[str, str]] = {"kept": {}, "refused": {}}
    with ThreadPoolExecutor(_THREADS) as pool, progress("Sidecars", count) as advance:
        while batch := list(islice(photos, _BATCH)):
            batch = list(pool.map(lambda photo: _judged(job, photo), batch))
            if not job.dry_run:
                _note(job, [photo for photo in batch if photo.verdict == "write"])
                batch = list(pool.map(_written, batch))
            for photo in batch:
                unchanged += photo.verdict == "unchanged"
                if photo.verdict in notes:
                    notes[photo.verdict][photo.path] = photo.detail
            advance(len(batch))
    return Exported(count - unchanged - sum(map(len, notes.values())), unchanged, **notes)


def _placed(job: SidecarJob, photos: Iterable[_Photo]) -> Iterator[_Photo]:
    """Give each photo its sidecar's path. One listing of a folder serves all of its photos."""
    for _, group in groupby(photos, lambda photo: photo.path.rpartition("/")[0]):
        members = {unlabel(photo.path.rpartition("/")[2]): photo for photo in group}
        try:
            folder = _folder(job, next(iter(members.values())).path)
            present = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
        except (Refused, OSError) as error:
            yield from (photo.refused(error) for photo in members.values())
            continue
        names = SidecarNames(f".{job.kind}", job.naming, members, present)
        for name, photo in members.items():
            try:
                if job.output is None and name not in present:
                    raise Refused(
                        "It is no longer there. Mount its drive, or run `cutline caption`."
                    )
                yield replace(photo, target=folder / names.name(name))
            except Refused as error:
                yield photo.refused(error)


def _folder(job: SidecarJob, path: str) -> Path:
    if job.output is None:
        if (local := local_path(path)) is None:
            raise Refused("It is in a zip, a tar or a bucket. Name a folder with --output.")
        return local.parent
    parts = unlabel(path.removeprefix(job.root)).split("/")
    if any(".." in part.split("\\") for part in parts):
        raise Refused(f"Its name leads out of {job.output}. Unpack it, and caption it there.")
    return job.output.joinpath(*parts[:-1])


def _judged(job: SidecarJob, photo: _Photo) -> _Photo:
    if photo.target is None:
        return photo
    try:
        sidecar = Sidecar.read(photo.target)
    except (Refused, OSError) as error:
        return photo.refused(error)
    if sidecar.text == clean_text(photo.caption):
        return replace(photo, verdict="unchanged")
    if sidecar.text and sidecar.text not in photo.ours and not job.overwrite:
        return replace(photo, verdict="kept", detail=sidecar.text[:200])
    return replace(photo, sidecar=sidecar)


def _note(job: SidecarJob, photos: Iterable[_Photo]) -> None:
    """Record the texts before they are written, so that an interruption disowns none of them."""
    rows = [
        {"kind": job.kind, "path": p.path, "sha256": p.sha256, "caption": clean_text(p.caption)}
        for p in photos
    ]
    SIDECARS.append(job.workspace, rows)


def _written(photo: _Photo) -> _Photo:
    try:
        if photo.sidecar:
            photo.sidecar.write(clean_text(photo.caption))
    except (Refused, OSError) as error:
        return photo.refused(error)
    return photo
