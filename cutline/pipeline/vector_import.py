"""Imports image vectors that were made elsewhere, once a sample has been embedded again."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from cutline.archive.changes import Pending
from cutline.archive.listing import list_sources
from cutline.archive.sources import check_sources
from cutline.configs.load import load_settings
from cutline.configs.settings import Settings
from cutline.errors import UsageError
from cutline.formats.locations import Reader
from cutline.formats.remote import local_copy
from cutline.formats.tables.parquet import read_image_vectors
from cutline.storage.database import query
from cutline.storage.kept_out import KeptOut
from cutline.storage.vectors import VectorStore
from cutline.storage.workspace import Workspace
from cutline.vectors import SAME_ENCODER_COSINE, Vectors

from .reading import PhotoLoader
from .stage import Setup
from .stages.embed import EmbedStage

_SAMPLE = 8


@dataclass(frozen=True)
class VectorImport:
    new: int
    known: int
    checked: int
    """How many photos were embedded again."""


def import_vectors(
    file: str | Path,
    images: Sequence[str | Path] = (),
    config: str | Path | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    workspace: str | Path | None = None,
) -> VectorImport:
    """Import a Parquet file's `sha256` and `embedding`, so that its photos need not be embedded.

    First, up to eight of them are embedded again, and each must agree to a cosine of 0.98.
    They come from `images`, else from the photos that the workspace has seen.
    """
    home, path = Workspace.open(workspace), local_copy(file)
    settings = load_settings(Settings, config, overrides)
    name = settings.encoder.name
    keys = {key for batch, _ in read_image_vectors(path, name) for key in batch}
    sources = check_sources(images, home) if images else None
    stage = EmbedStage(Setup("embed", settings, home, {}))
    store = VectorStore.of(home.create(), stage.encoder)
    store.index.refresh()
    kept_out = KeptOut.of(home)
    if not (new := {k for k in keys if k not in store.index and ("image", k) not in kept_out}):
        return VectorImport(0, len(keys), 0)
    photos = list(list_sources(sources).files) if sources else _seen_photos(home, keys)
    if not (sample := _embed_sample(stage, photos, keys)):
        raise UsageError(
            f"No photo in {images[0] if images else 'the workspace'} has a sha256 of {path}, so "
            "its vectors cannot be checked. Name a folder of its photos with --images."
        )
    for batch, vectors in read_image_vectors(path, name):
        pairs = ((sample[k], one) for k, one in zip(batch, vectors, strict=True) if k in sample)
        if not all(
            own.shape == given.shape and own @ given >= SAME_ENCODER_COSINE for own, given in pairs
        ):
            raise UsageError(
                f"{path} does not hold the vectors that {name} gives its photos. "
                "Name the encoder that made them with --set encoder.name=NAME."
            )
    for batch, vectors in read_image_vectors(path, name):
        rows = [row for row, key in enumerate(batch) if key in new]
        store.add([batch[row] for row in rows], vectors[rows])
    return VectorImport(len(new), len(keys) - len(new), len(sample))


def _seen_photos(home: Workspace, keys: set[str]) -> list[str]:
    seen = query(home, "SELECT DISTINCT path, sha256 FROM raw.sightings WHERE state = 'image'")
    return sorted(row["path"] for row in seen.to_pylist() if row["sha256"] in keys)


def _embed_sample(stage: EmbedStage, paths: list[str], keys: set[str]) -> dict[str, Vectors]:
    """Embed a few of the photos that have one of these hashes, from all over `paths`."""
    from cutline.models.images import load_image_encoder

    files = (Pending(path, "") for path in random.Random(0).sample(paths, len(paths)))
    with Reader() as reader:
        loader = PhotoLoader(reader, lambda key: {"": stage.reads} if key in keys else {}, 4, 4)
        found = (one for one in loader.load(files) if one.pictures)
        pictures = {str(one.sha256): one.pictures[""] for one in islice(found, _SAMPLE)}
    if not pictures:
        return {}
    vectors = load_image_encoder(stage.encoder).embed(list(pictures.values()))
    return dict(zip(pictures, vectors, strict=True))
