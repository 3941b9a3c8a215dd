"""Data sets in their public layouts: photos, reference captions, and people's ratings."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from cutline.errors import CutlineError, UsageError, unknown_name

from .annotations import IMAGE, Annotation, read_annotations, split_name
from .locations import as_url
from .names import PhotoNames
from .remote import local_copy
from .signatures import DECODED, claimed_kind
from .tables import head_lines, read_table, table_kind
from .tables.columns import Column, Row
from .text import clean_text, read_lines

ALL = "all"
"""The split that holds every photo, and the only one of a data set that is not split."""

# In order of preference. Karpathy's files come before the official ones, as papers use his splits.
_LAYOUTS = (
    "Flickr8k.token.txt",
    "dataset_*.json",
    "results_20130124.token",
    "nocaps_val*.json",
    "captions_*20[0-9][0-9].json",
    *(f"{name}.*" for name in ("references", "captions", "metadata", "results")),
)
_SPLITS = ("train", "dev", "val", "test")
_SPLIT_LISTS = ("Flickr_8k.{}Images.txt", "{}.txt")


@dataclass(frozen=True)
class DatasetPhoto:
    name: str
    path: Path
    captions: tuple[str, ...]


@dataclass(frozen=True)
class Dataset:
    name: str
    split: str
    source: Path
    """The file of captions."""
    root: Path
    """The folder somewhere beneath which the photos lie."""
    annotations: tuple[Annotation, ...]
    """This split's, in the file's order."""
    everything: tuple[Annotation, ...]
    """Those of all splits."""

    @cached_property
    def references(self) -> dict[str, list[str]]:
        """Every photo's captions, whether or not its file is here."""
        return _group(self.annotations)

    @property
    def captions(self) -> list[str]:
        return [caption for own in self.references.values() for caption in own]

    @cached_property
    def domains(self) -> dict[str, str]:
        return {entry.name: entry.domain for entry in self.annotations if entry.domain}

    @cached_property
    def names(self) -> PhotoNames:
        ids = {entry.image_id: entry.name for entry in self.annotations if entry.image_id}
        return PhotoNames({entry.name for entry in self.annotations}, ids)

    @cached_property
    def photos(self) -> tuple[DatasetPhoto, ...]:
        """The photos that have a file and at least one caption."""
        index = PhotoNames(self._files)
        return tuple(
            DatasetPhoto(name, self._files[found], tuple(captions))
            for name, captions in self.references.items()
            if (found := index.find(name))
        )

    @property
    def missing(self) -> list[str]:
        """The photos that have captions but no file."""
        return sorted(self.references.keys() - {photo.name for photo in self.photos})

    @property
    def unlisted(self) -> list[str]:
        """The photos in a plain folder that its table lacks. JSON may cover one split of many."""
        if self.source.suffix.lower() == ".json":
            return []
        index = PhotoNames(self._files)
        return sorted(self._files.keys() - {index.find(e.name) for e in self.everything})

    @cached_property
    def _files(self) -> dict[str, Path]:
        return {path.relative_to(self.root).as_posix(): path for path in _photo_files(self.root)}

    def only(self, names: Iterable[str]) -> "Dataset":
        wanted = set(names)
        return replace(self, annotations=tuple(a for a in self.annotations if a.name in wanted))


def read_references(path: Path) -> dict[str, list[str]]:
    """Map each photo's file name to its captions, from a file in any layout."""
    return _group(read_annotations(path))


def load_dataset(
    path: str | Path, split: str = "test", images: str | Path | None = None
) -> Dataset:
    """Open a data set's folder, or its file of captions. `images` is for photos kept elsewhere.

    A data set that is not split comes whole, and says so: its `split` is `all`.
    """
    url, path = as_url(path), local_copy(path).absolute()
    if url and path.name.endswith((".token", ".token.txt")):  # Its splits are listed beside it.
        for name in (pattern.format(split) for pattern in _SPLIT_LISTS for split in _SPLITS):
            with suppress(CutlineError):
                local_copy(f"{url.rpartition('/')[0]}/{name}")
    source = _find_captions(path, split) if path.is_dir() else path
    everything = read_annotations(source)
    wanted, chosen = split_name(split), everything
    members = {} if wanted == ALL else _splits(source, everything)
    if members:
        if wanted not in members:
            raise unknown_name(f"split of {path}:", split, [*members, ALL])
        order = {name: at for at, name in enumerate(dict.fromkeys(members[wanted]))}
        chosen = sorted((a for a in everything if a.name in order), key=lambda a: order[a.name])
        described = {entry.name for entry in chosen}
        chosen += [Annotation(name, "") for name in order if name not in described]
    root = path if path.is_dir() else source.parent
    if root.name in ("annotations", "Flickr8k_text"):
        root = root.parent
    if images is not None and not (root := local_copy(images).absolute()).is_dir():
        raise UsageError(f"{root} is no folder. Name the folder that holds the photos.")
    name = path.name if path.is_dir() else path.name.partition(".")[0]
    return Dataset(name, wanted if members else ALL, source, root, tuple(chosen), tuple(everything))


def _group(annotations: Iterable[Annotation]) -> dict[str, list[str]]:
    references: dict[str, list[str]] = {}
    for entry in annotations:
        if entry.caption:
            references.setdefault(entry.name, []).append(entry.caption)
    return references


def _find_captions(folder: Path, split: str) -> Path:
    places = [folder, *sorted(place for place in folder.iterdir() if place.is_dir())]
    official = f"captions_{split_name(split)}"
    for pattern in _LAYOUTS:
        found = [path for place in places for path in sorted(place.glob(pattern)) if path.is_file()]
        found = [path for path in found if not claimed_kind(path.name)]
        if pattern.startswith("dataset_") and split[-4:].isdigit():
            continue
        if pattern.startswith("captions_") and found:
            years = [path.stem.removeprefix("captions_") for path in found]
            if not (found := [path for path in found if path.name.startswith(official)]):
                raise unknown_name(f"split of {folder}:", split, years)
        if len(found) > 1:
            names = ", ".join(str(path.relative_to(folder)) for path in found[:4])
            raise UsageError(f"{folder} holds several files of captions ({names}). Name one.")
        if found:
            return found[0]
    raise UsageError(
        f"{folder} is in no layout that Cutline knows. Name its file of captions, or add a "
        "captions.csv with the columns image and caption."
    )


def _splits(source: Path, annotations: Sequence[Annotation]) -> dict[str, list[str]]:
    """Return each split's photos, from the captions' own labels or from the lists beside them."""
    members: dict[str, list[str]] = {}
    for entry in annotations:
        if entry.split:
            members.setdefault(entry.split, []).append(entry.name)
    if members:
        return members
    names = PhotoNames({entry.name for entry in annotations})
    for split in _SPLITS:
        for pattern in _SPLIT_LISTS:
            if (listing := source.with_name(pattern.format(split))).is_file() and listing != source:
                listed = filter(None, map(clean_text, read_lines(listing)))
                members[split_name(split)] = [names.find(name) or name for name in listed]
    return members


def _photo_files(root: Path) -> Iterable[Path]:
    seen = set()
    for folder, inner, files in os.walk(root, followlinks=True):
        seen.add(os.path.realpath(folder))
        inner[:] = sorted(
            name
            for name in inner
            if not name.startswith((".", "__MACOSX"))
            and str(Path(folder, name).resolve()) not in seen
        )
        for name in files:
            if claimed_kind(name) in DECODED and not name.startswith("._"):
                yield Path(folder, name)


_COLUMNS = (
    IMAGE,
    Column("caption", ("prediction", "candidate", "text")),
    Column(
        "rating", ("ratings", "rater", "score", "expert"), many=True, numbered=("rater", "expert")
    ),
    Column("captioner", ("system", "model"), required=False),
)
_EXPERT_LINE = re.compile(r"\S+\t\S+#\d+(\t\d){3}\s*")
_EXPERT_HEADER = ("image", "caption", "rating_1", "rating_2", "rating_3")


@dataclass(frozen=True)
class Rated:
    """One caption of one photo, with every rating that it was given."""

    captioner: str
    image: str
    caption: str
    ratings: tuple[float, ...]


def read_ratings(path: Path, dataset: Dataset) -> list[Rated]:
    """Read Flickr8k's ExpertAnnotations.txt, or a table of image, caption and ratings.

    Raters may have a column each or a row each. A caption may be given by its key, `name.jpg#2`.
    """
    keyed = {entry.key: entry.caption for entry in dataset.everything if entry.key}
    lines = head_lines(path) if table_kind(path) == "text" else []
    expert = any(_EXPERT_LINE.fullmatch(line) for line in lines)
    found: dict[tuple[str, str, str], list[float]] = {}
    for row in read_table(path, _COLUMNS, unnamed=_EXPERT_HEADER if expert else ()):
        if not (ratings := list(_ratings(row))):
            continue
        if not (image := row.text("image")):
            raise UsageError(f"{row.where} names no image. Fill that in, or delete the row.")
        caption = row.text("caption")
        if re.fullmatch(r"\S+\.\w+#\d+", caption) and caption not in keyed:
            raise UsageError(
                f"{row.where} rates {caption}, which {dataset.source} does not hold. "
                "Give the data set's token file as the references."
            )
        found.setdefault((row.text("captioner") or "all", image, caption), []).extend(ratings)
    if not found:
        raise UsageError(
            f"{path} holds no ratings. Give each row an image, a caption and a rating."
        )
    return [
        Rated(captioner, image, keyed.get(caption, caption), tuple(ratings))
        for (captioner, image, caption), ratings in found.items()
    ]


def _ratings(row: Row) -> Iterator[float]:
    for text in row.texts("rating"):
        rating = Row(row.path, row.line, {"rating": text}, row.unit).number("rating")
        if not 1 <= rating <= 4:
            raise UsageError(f"{row.where}: rating is {text!r}. It must be from 1 to 4.")
        yield rating
