"""`export webdataset`: tar shards of images, each with its caption and all that it came with."""

import hashlib
import io
import itertools
import json
import re
import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from cutline.errors import UsageError
from cutline.formats.images import NotAnImage, UnreadableImage, decode_image
from cutline.formats.images.orientation import sidecar_orientation
from cutline.formats.locations import Reader, below, cause_of, label, split_member, without_folders
from cutline.formats.metadata.companions import CAPTIONED, Place, place_of
from cutline.formats.remote import is_remote
from cutline.formats.signatures import HEAD_BYTES, image_kind
from cutline.formats.text import decode_text
from cutline.progress import progress
from cutline.storage.atomic import atomic_path, write_text

from .outputs import Refused, sweep
from .per_photo import Exported
from .selection import SCORE_COLUMNS, count

SHARD_SIZE = 10_000
SIZES = "sizes.json"
"""Each shard's number of samples, as OpenCLIP reads it."""

Row = Mapping[str, Any]
Sample = tuple[str, dict[str, bytes]]
"""A key, and files by suffix."""

_SHARD = re.compile(r"cutline-\d{6,}\.tar")
_SUFFIXES = {"JPEG": "jpg", "PNG": "png", "WEBP": "webp"}
_COMMONEST_KIND = """SELECT CASE WHEN path ILIKE '%.png' THEN 'PNG'
    WHEN path ILIKE '%.webp' THEN 'WEBP' ELSE 'JPEG' END AS kind
FROM chosen GROUP BY kind ORDER BY count(*) DESC, kind LIMIT 1"""
_ROWS = f"""SELECT path, sha256, caption, source, status, {SCORE_COLUMNS},
    captioner, model, confidence, keywords, text
FROM chosen
ORDER BY if(contains(path, '!/'), split_part(path, '!/', 1), parse_dirpath(path)), path"""


def write_shards(
    connection: Connection, root: str, folder: Path, size: int, dry_run: bool
) -> Exported:
    """Write the table `chosen`. An earlier export's shards go only once the new are whole."""
    if size < 1:
        raise UsageError(f"--shard-size cannot be {size}. Give the number of samples in a shard.")
    earlier, total = _earlier_shards(connection, folder), count(connection, "chosen")
    if dry_run:
        return Exported(total, replaced=bool(earlier))
    sweep(folder, [path.name for path in folder.glob(".*.tmp")])
    refused: dict[str, str] = {}
    sizes = {}
    with ExitStack() as written, Reader() as reader, progress("Writing shards", total) as advance:
        samples = _samples(connection, reader, root, refused, advance)
        for number, first in enumerate(samples):
            name = f"cutline-{number:06}.tar"
            temporary = written.enter_context(atomic_path(folder / name))
            sizes[name] = _write_tar(temporary, chain([first], islice(samples, size - 1)))
            if is_remote(folder):  # The whole set may not fit on this machine.
                written.close()
    if refused and not sizes:
        return Exported(0, refused=refused)
    write_text(folder / SIZES, json.dumps(sizes, indent=2) + "\n")
    for name in earlier - sizes.keys():
        (folder / name).unlink()
    return Exported(sum(sizes.values()), refused=refused, replaced=bool(earlier))


def _earlier_shards(connection: Connection, folder: Path) -> set[str]:
    names = {path.name for path in folder.glob("*.tar")}
    if others := sorted(name for name in names if not _SHARD.fullmatch(name)):
        raise UsageError(f"{folder} holds other shards, such as {others[0]}. Name another folder.")
    sources = "FROM selected WHERE starts_with(path, ?) AND contains(path, '.tar!/') LIMIT 1"
    if connection.execute(sources, [f"{label(folder.resolve())}/cutline-"]).fetchall():
        raise UsageError(f"The photos come from the shards in {folder}. Name another folder.")
    return names


def _samples(
    connection: Connection,
    reader: Reader,
    root: str,
    refused: dict[str, str],
    advance: Callable[[int], None],
) -> Iterator[Sample]:
    [(kind,)] = connection.sql(_COMMONEST_KIND).fetchall() or [("JPEG",)]
    rows = (r for batch in connection.sql(_ROWS).to_arrow_reader(4096) for r in batch.to_pylist())
    for location, group in groupby(rows, lambda row: place_of(row["path"])):
        photos = list(group)
        try:
            place = Place(reader, location)
        except Exception as error:  # The system's, a decompressor's or an fsspec back end's.
            refused |= {row["path"]: f"It cannot be read: {cause_of(error)}." for row in photos}
            advance(len(photos))
            continue
        for row in sorted(photos, key=lambda row: place.order.get(row["path"], 0)):
            try:
                yield _key(row["path"], root), _files(reader, place, row, root, kind)
            except Refused as reason:
                refused[row["path"]] = str(reason)
            advance(1)


def _files(reader: Reader, place: Place, row: Row, root: str, kind: str) -> dict[str, bytes]:
    if (path := row["path"]) not in place.order:
        raise Refused("It is gone. Run `cutline caption` again.")
    companions, read = place.companions(path), {}
    try:
        for file in sorted([path, *companions.values()], key=place.order.__getitem__):
            with reader.open(file) as stream:
                read[file] = stream.read()
    except Exception as error:  # As above.
        raise Refused(f"It or a companion cannot be read: {cause_of(error)}.") from None
    if hashlib.sha256(read[path]).hexdigest() != row["sha256"]:
        raise Refused("It has changed since it was captioned. Run `cutline caption` again.")
    files = {_SUFFIXES[kind]: _image(read[path], path, kind)}
    makers = {name: row[name] and without_folders(row[name]) for name in ("captioner", "model")}
    record = {**row, **makers, "path": below(path, root)}
    files |= {"txt": row["caption"].encode(), "json": json.dumps(record).encode()}
    for suffix, file in companions.items():
        data, mark = _decodable(read[file], file)
        if suffix.endswith("json") and not mark:
            data = _without_old_folders(data)
        while suffix in files or suffix + mark in files:
            suffix = f"original.{suffix}"
        files[suffix + mark] = data
    return files


def _without_old_folders(data: bytes) -> bytes:
    """Shards that are exported again may bring a record of ours with absolute paths in it."""
    record = json.loads(data)
    if not (isinstance(record, dict) and {"sha256", "machine_caption", "path"} <= record.keys()):
        return data
    named = (name for name in ("path", "captioner", "model") if isinstance(record.get(name), str))
    return json.dumps(record | {name: without_folders(record[name]) for name in named}).encode()


def _decodable(data: bytes, file: str) -> tuple[bytes, str]:
    """A loader stops at text that is not UTF-8, and at broken JSON, unless it ends in `.bin`."""
    if (suffix := file.rpartition(".")[2].lower()) not in CAPTIONED:
        return data, ""
    try:
        text = decode_text(data, file)
        if suffix == "json":
            json.loads(text)
    except (UsageError, ValueError, RecursionError):
        return data, ".bin"
    return text.encode(), ""


def _image(data: bytes, path: str, kind: str) -> bytes:
    """A set's images are all of one kind: to `datasets`, each suffix is a column of its own."""
    if image_kind(data[:HEAD_BYTES]) == kind:
        return data
    try:
        picture = decode_image(data, None, path, orientation=sidecar_orientation(path))
        picture.save(encoded := io.BytesIO(), kind, quality=95)
    except (NotAnImage, UnreadableImage, OSError, ValueError) as error:
        raise Refused(f"It cannot be made a {kind}: {cause_of(error)}.") from None
    return encoded.getvalue()


def _key(path: str, root: str) -> str:
    """A member keeps its name. A dot would end the key, and `__` mark it as no sample."""
    name = split_member(path)[1] or below(path, root)
    return re.sub(r"[^\w/-]", "_", re.sub(r"\.[^./]*$", "", name)).lstrip("/_") or "photo"


def _write_tar(target: Path, samples: Iterator[Sample]) -> int:
    """Headers hold no time or owner, so the same samples give the same bytes."""
    keys: set[str] = set()
    with tarfile.open(target, "w", encoding="utf-8") as tar:
        for wanted, files in samples:
            numbered = (f"{wanted}_{number}" for number in itertools.count(len(keys)))
            keys.add(key := next(k for k in chain([wanted], numbered) if k not in keys))
            for suffix, data in files.items():
                header = tarfile.TarInfo(f"{key}.{suffix}")
                header.size = len(data)
                tar.addfile(header, io.BytesIO(data))
    return len(keys)
