"""Chooses the photos that NIC is trained and judged on, and gets their vectors."""

from dataclasses import dataclass
from pathlib import Path

from ..captioners.nic.photos import CaptionedVectors
from ..configs.run import RunSettings
from ..encoders.spec import EncoderSpec
from ..errors import CutlineError, UsageError
from ..formats.datasets import ALL, Dataset, load_dataset
from ..progress import notice
from ..storage.workspace import Workspace
from .vectors import image_vectors


@dataclass(frozen=True)
class Embedded:
    photos: CaptionedVectors
    unreadable: int


def open_split(path: str | Path, split: str, images: str | Path | None) -> Dataset:
    """Open a split, which must have photos. A data set that is not split comes whole."""
    dataset = load_dataset(path, split, images)
    if not dataset.photos:
        raise UsageError(
            f"None of the photos that {dataset.source} describes is under {dataset.root}. "
            "Name their folder with --images."
        )
    if missing := dataset.missing:
        notice(f"Leaving out {len(missing):,} photos that have no file, such as {missing[0]}.")
    return dataset


def validation_split(training: Dataset, path: str | Path) -> Dataset | None:
    """Return the data set's own validation split, if it has one that is not trained on."""
    if training.split in (ALL, "val"):
        return None
    try:
        dataset = load_dataset(path, "val", training.root)
    except UsageError:
        return None
    return dataset if dataset.photos else None


def embed(
    dataset: Dataset, encoder: EncoderSpec, workspace: Workspace, run: RunSettings
) -> Embedded:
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
    return Embedded(photos, len(found.failures))


def hold_out_photos(photos: CaptionedVectors) -> tuple[CaptionedVectors, CaptionedVectors]:
    """Split by photo, whatever the seed, so that an ensemble's members share a vocabulary."""
    from ..training.loop import hold_out

    training, validation = hold_out(len(photos))
    if len(training) == len(photos):
        notice(f"{len(photos)} photos are too few to hold any out. Figures will flatter the model.")
    return photos.take(training), photos.take(validation)
