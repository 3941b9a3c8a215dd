"""Writes copies of photos with the metadata inside, for programs that read no sidecars."""

import hashlib
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection

from cutline.formats.locations import Reader, cause_of, label, local_path, unlabel
from cutline.formats.metadata.authorship import Written
from cutline.formats.metadata.embedded import Unwritable, rewrite_embedded
from cutline.formats.metadata.xmp import Packet
from cutline.formats.remote import is_remote
from cutline.formats.signatures import RAW, claimed_kind
from cutline.hashing import file_sha256
from cutline.storage.atomic import atomic_path

from .fields import state_caption, take_back_caption
from .keywords import state_keywords
from .outputs import Refused
from .per_photo import BATCH, ExportItem, PerPhotoJob, PhotoOutcome, PhotoPlan, carry_out

_HELD_BYTES = 256 << 20
_COPIES = "SELECT path, list(sha256) FROM raw.sidecars WHERE kind = 'copy' GROUP BY path"


def write_copies(
    job: PerPhotoJob, connection: Connection, items: Iterator[ExportItem]
) -> Iterator[PhotoOutcome]:
    """Copy each photo into the job's folder."""
    earlier: dict[str, list[str]] = dict(connection.execute(_COPIES).fetchall())
    batch: list[PhotoPlan] = []
    held, swept = 0, cache(job.listing)
    with Reader() as reader:
        for item in items:
            try:
                swept(folder := job.folder(item.path))
                target = (folder / unlabel(item.path.rpartition("/")[2])).resolve()
                plan, size = _planned(job, item, target, reader, earlier.get(label(target), []))
            except (Refused, OSError) as error:
                plan, size = PhotoPlan(PhotoOutcome.of_error(item.path, error)), 0
            batch.append(plan)
            if (held := held + size) > _HELD_BYTES or len(batch) == BATCH:
                yield from carry_out(job, batch)
                batch, held = [], 0
    yield from carry_out(job, batch)


def _planned(
    job: PerPhotoJob, item: ExportItem, target: Path, reader: Reader, earlier: list[str]
) -> tuple[PhotoPlan, int]:
    """`earlier` are the hashes of our copies at `target`. Also return the bytes that it holds."""
    before = file_sha256(target) if target.exists() else None
    text = item.caption or item.reviewed_alt_text
    if not (text or (job.takes_rejected and item.keywords) or (before and earlier)):
        return PhotoPlan(PhotoOutcome(item.path, "passed")), 0
    if before and (not earlier or _is_original(item, target)):
        raise Refused(f"{target} is no copy that Cutline made, so it stays. Name another folder.")
    if before and before not in earlier and not job.overwrite:
        changed = f"{label(target)} was changed after it was copied."
        return PhotoPlan(PhotoOutcome(item.path, "kept", changed)), 0
    data, kept = _rewritten(job, item, _original(item, reader))
    sha256 = hashlib.sha256(data).hexdigest()
    if kept:
        outcome = PhotoOutcome(item.path, "kept", kept[:200])
    elif sha256 == before:
        outcome = PhotoOutcome(item.path, "unchanged" if text else "passed")
    else:
        outcome = PhotoOutcome(item.path, "withdrawn" if before and not text else "written")
    if sha256 == before:
        return PhotoPlan(outcome), 0
    notes = [{"kind": "copy", "path": label(target), "sha256": sha256, "caption": ""}]
    # The copy may take the original's place, and this text must not then pass for a person's own.
    if item.caption and not (kept or item.is_quoted):
        notes.append(item.note("xmp", item.caption))
    return PhotoPlan(outcome, [(target, partial(_write, target, data))], notes), len(data)


def _write(target: Path, data: bytes) -> None:
    with atomic_path(target) as temporary:
        temporary.write_bytes(data)


def _is_original(item: ExportItem, target: Path) -> bool:
    if is_remote(target):
        return label(target) == item.path
    source = local_path(item.path)
    return bool(source and source.exists() and source.samefile(target))


def _original(item: ExportItem, reader: Reader) -> bytes:
    if claimed_kind(item.path) == RAW:
        raise Refused("A camera's RAW file is never rewritten. Use `cutline export xmp` for it.")
    try:
        with reader.open(item.path) as stream:
            data = stream.read()
    except Exception as error:  # The system's, a decompressor's or an fsspec back end's.
        raise Refused(f"It cannot be read: {cause_of(error)}. Mount its drive.") from None
    if hashlib.sha256(data).hexdigest() != item.sha256:
        raise Refused("It has changed since it was captioned. Run `cutline caption` first.")
    return data


def _rewritten(job: PerPhotoJob, item: ExportItem, data: bytes) -> tuple[bytes, str]:
    """Return the copy, and the person's text that it keeps in place of the caption, if any."""
    kept = ""

    def change(packet: Packet, written: Written) -> None:
        nonlocal kept
        theirs = item.theirs(written, is_sidecar=False)
        gives_way = job.overwrite or theirs in item.overwritten
        if item.caption is None:
            take_back_caption(packet, item.ours, item.reviewed_alt_text)
        elif item.source == "embedded" or (theirs not in ("", item.caption) and not gives_way):
            kept = theirs or item.caption
            take_back_caption(packet, item.ours, item.reviewed_alt_text)
        else:
            credit = None if theirs == item.caption else item.credit
            state_caption(packet, item.caption, credit, item.ours, item.alt_text)
        state_keywords(packet, item.terms.with_those_of(written))

    try:
        return rewrite_embedded(data, change, item.removed), kept
    except Unwritable as error:
        raise Refused(
            f"It cannot take metadata: {error}. Use `cutline export xmp` for it."
        ) from None
