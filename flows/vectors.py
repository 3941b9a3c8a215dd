"""Embedding: files -> those without a vector -> one task per shard -> their vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cutline.archive.changes import Changes, Scope
from cutline.archive.listing import Listing, list_files
from cutline.captioners.nic.data import CaptionedVectors
from cutline.configs.run import RunSettings
from cutline.configs.settings import Settings
from cutline.errors import CutlineError
from cutline.formats.datasets import Dataset
from cutline.formats.locations import label
from cutline.hashing import digest
from cutline.models.spec import EncoderSpec
from cutline.pipeline.job import Job
from cutline.pipeline.runs import changes_of
from cutline.pipeline.stage import Setup
from cutline.pipeline.stages.embed import EmbedStage
from cutline.progress import notice
from cutline.storage.database import query
from cutline.storage.runs import exclusive
from cutline.storage.upkeep import maintain
from cutline.storage.vectors import VectorStore
from cutline.storage.workspace import Workspace
from cutline.vectors import Vectors

from .engine.display import name_run
from .engine.runtime import flow
from .engine.shards import warmed_up, work_through


@dataclass(frozen=True)
class ImageVectors:
    """The readable files, in the order given, and why each of the others is missing."""

    paths: tuple[Path, ...]
    sha256: tuple[str, ...]
    vectors: Vectors
    failures: dict[Path, str]


@dataclass(frozen=True)
class DatasetVectors:
    photos: CaptionedVectors
    unreadable: int


def image_vectors(
    paths: Sequence[Path], encoder: EncoderSpec, workspace: Workspace, run: RunSettings
) -> ImageVectors:
    """Return the stored vector of each file, embedding and storing those that have none."""
    scope = embed_listing(list_files(paths), encoder, workspace, run)
    store = VectorStore.of(workspace, encoder)
    rows = query(
        workspace,
        "SELECT path, sha256, reason FROM raw.sightings WHERE scope = ? ORDER BY seen_at",
        [scope.key],
    )
    latest = {row["path"]: row for row in rows.to_pylist()}
    seen = [(path, latest.get(label(Path(path).absolute()), {})) for path in paths]
    stored = store.get(row["sha256"] for _, row in seen if row.get("sha256"))
    good = [(path, row["sha256"]) for path, row in seen if row.get("sha256") in stored]
    return ImageVectors(
        tuple(path for path, _ in good),
        tuple(key for _, key in good),
        np.stack([stored[key] for _, key in good]) if good else np.empty((0, 0), np.float32),
        {p: row.get("reason") or "no vector" for p, row in seen if row.get("sha256") not in stored},
    )


def embed_listing(
    listing: Listing, encoder: EncoderSpec, workspace: Workspace, run: RunSettings
) -> Scope:
    """Store the vectors that these files lack, wherever they lie, and return their scope."""
    scope = Scope(digest(sorted([*listing.files, *listing.unreadable])), archive=False)
    stage = EmbedStage(Setup("embed", Settings(), workspace, {}), encoder)
    job = Job(workspace, scope, run, [stage], retry=True)
    with exclusive(workspace.create(), scope.key, encoder.recipe):
        found = changes_of(job, listing)
        with warmed_up(job, found):
            if len(found.pending):
                _embed(job, found)
    return scope


def embed_dataset(
    dataset: Dataset, encoder: EncoderSpec, workspace: Workspace, run: RunSettings
) -> DatasetVectors:
    """Pair each photo's vector with its captions, by hash. Copies of a photo become one."""
    described: dict[Path, list[str]] = {}
    for photo in dataset.photos:
        described.setdefault(photo.path, []).extend(photo.captions)
    found = image_vectors(list(described), encoder, workspace, run)
    for path, reason in list(found.failures.items())[:5]:
        notice(f"Leaving out {path}: {reason}")
    if not found.paths:
        raise CutlineError(f"No photo under {dataset.root} could be read. Check the files.")
    rows: dict[str, int] = {}
    captions: dict[str, list[str]] = {}
    for row, (path, sha256) in enumerate(zip(found.paths, found.sha256, strict=True)):
        rows.setdefault(sha256, row)
        captions.setdefault(sha256, []).extend(described[path])
    order = sorted(rows)
    vectors = found.vectors[[rows[sha256] for sha256 in order]]
    photos = CaptionedVectors(tuple(order), vectors, tuple(tuple(captions[key]) for key in order))
    return DatasetVectors(photos, len(found.failures))


@flow("embed-images")
def _embed(job: Job, found: Changes) -> None:
    """Embed the files that have no vector yet."""
    name_run(f"of {len(found.pending):,} files", recipes=[stage.recipe for stage in job.stages])
    for _ in work_through(job, found, "Embedding photos"):
        pass
    maintain(job.workspace)
