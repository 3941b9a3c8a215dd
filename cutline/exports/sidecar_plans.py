"""What an export does to one photo's sidecars, given what they and the photo hold."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cutline.formats.locations import local_path
from cutline.formats.metadata.authorship import Written, written_in
from cutline.formats.metadata.blocks import EXIF_TEXT, Blocks
from cutline.formats.metadata.embedded import read_file_blocks
from cutline.formats.metadata.xmp import (
    DESCRIPTION,
    TIFF_DESCRIPTION,
    Packet,
    is_translation,
    set_default,
)
from cutline.formats.signatures import RAW, claimed_kind

from .fields import (
    SIDECAR_FOR,
    copy_fields,
    is_bare,
    is_ours,
    state_alt_text,
    state_caption,
    state_quotes,
    take_back_caption,
    was_deleted,
)
from .keywords import state_keywords
from .outputs import Refused
from .per_photo import ERASED, REPLACED, ExportItem, PerPhotoJob, PhotoOutcome, PhotoPlan
from .sidecars import Sidecar, SidecarNames


@dataclass(frozen=True)
class SidecarTarget:
    item: ExportItem
    name: str
    """The photo's."""
    folder: Path
    names: SidecarNames

    def existing(self) -> dict[Path, bool]:
        found = self.names.existing(self.name)
        return {self.folder / name: is_shared for name, is_shared in found.items()}

    def new(self) -> Path:
        return self.folder / self.names.name(self.name)

    @property
    def partner(self) -> str | None:
        """The other photo of a RAW and JPEG pair, if the sidecar of their stem is that one's."""
        return owner if (owner := self.names.owner(self.name)) != self.name else None

    def packet(self, sidecar: Sidecar) -> Packet:
        """A RAW file's new sidecar says whom it is for, as Lightroom's do."""
        packet = Packet(sidecar.data)
        if not sidecar.data and claimed_kind(self.name) == RAW:
            packet.set_text(SIDECAR_FOR, self.name.rpartition(".")[2].upper())
        return packet


class _Photo:
    """What is inside a photo now, which is not known of one in a zip, a tar or a bucket."""

    def __init__(self, item: ExportItem) -> None:
        self._item, self._blocks, self._is_read = item, Blocks(), False
        if file := local_path(item.path):
            with suppress(OSError):
                self._blocks, self._is_read = read_file_blocks(file), True
        self.written = self._blocks.written()

    def lend_fields(self, sidecar: Packet) -> None:
        if self._is_read:
            copy_fields(sidecar, self._blocks, self._item.ours)

    def lend_keywords(self, sidecar: Packet, add: bool = True) -> list[dict[str, str]]:
        given = self._item.terms.with_those_of(self.written)
        copied = state_keywords(sidecar, given, add, self._blocks.packet)
        return [self._item.note("keyword", term) for term in copied]

    def cover(self, sidecar: Packet, text: str, is_copy: bool) -> None:
        """Finish a description that stands in front of the photo's."""
        inside = self._blocks.packet
        # Immich prefers this field, wherever it finds it, to dc:description.
        if self._blocks.values(EXIF_TEXT) or inside.values(TIFF_DESCRIPTION):
            set_default(sidecar, TIFF_DESCRIPTION, text)
        texts = inside.languages(DESCRIPTION)
        default = next(iter(texts.values()), "")
        translations = {k: one for k, one in texts.items() if is_translation(k) and one != default}
        state_quotes(sidecar, text if is_copy else None, translations)


def planned(job: PerPhotoJob, place: SidecarTarget) -> PhotoPlan:
    try:
        if place.item.is_replaced and not job.overwrite and _holds_words(place):
            return PhotoPlan(PhotoOutcome(place.item.path, "kept", REPLACED))
        if place.item.is_alt_only:
            return _alt_text_plan(place)
        if place.item.caption is None:
            return _withdrawal(job, place)
        return (_xmp_plan if job.kind == "xmp" else _txt_plan)(job, place, place.item.caption)
    except (Refused, OSError) as error:
        return PhotoPlan(PhotoOutcome.of_error(place.item.path, error))


def _holds_words(place: SidecarTarget) -> bool:
    """Whether a sidecar has more than the machine's unreviewed caption and keywords."""
    sidecars = [Sidecar.read(path) for path in place.existing()]
    found = [written_in(Packet(sidecar.data)) for sidecar in sidecars if sidecar.data]
    has_text = any(sidecar.text for sidecar in sidecars if not sidecar.data)
    return has_text or any(one.descriptions or set(one.keywords) - set(one.copied) for one in found)


def _txt_plan(job: PerPhotoJob, place: SidecarTarget, caption: str) -> PhotoPlan:
    item, sidecar = place.item, Sidecar.read(place.new())
    if sidecar.text == caption:
        return PhotoPlan(PhotoOutcome(item.path, "unchanged"))
    if sidecar.text and sidecar.text not in item.ours and not job.overwrite:
        return PhotoPlan(PhotoOutcome(item.path, "kept", sidecar.text[:200]))
    writes = [(sidecar.path, partial(sidecar.write, caption))]
    return PhotoPlan(PhotoOutcome(item.path, "written"), writes, [item.note("txt", caption)])


def _xmp_plan(job: PerPhotoJob, place: SidecarTarget, caption: str) -> PhotoPlan:
    """A sidecar that is there is used, whatever its naming. One that is shared is only read."""
    item, existing, photo = place.item, place.existing(), _Photo(place.item)
    own = [Sidecar.read(path) for path, is_shared in existing.items() if not is_shared]
    texts = [item.theirs(written_in(Packet(sidecar.data))) for sidecar in own]
    behind = _texts_behind(item, existing, photo.written)
    hidden = [text for text in behind if text not in ("", caption)]
    if item.source in ("sidecar", "embedded"):
        newer = behind if item.source == "embedded" else []
        kept = next(filter(None, (*texts, *newer)), caption)
    else:
        kept = next((text for text in (*texts, *hidden) if text not in ("", caption)), "")
        kept = "" if job.overwrite else kept
    is_erased = bool(own) and all(_is_erased(one, item, kept or caption) for one in own)
    if is_erased and not (kept or job.overwrite):
        kept = ERASED
    alt_text = item.reviewed_alt_text if kept else item.alt_text
    # Some programs fall back on the partner's sidecar, which would hide this photo's own text.
    if not own and (not kept or alt_text or (kept == caption and place.partner)):
        own, texts = [Sidecar.read(place.new())], [""]
    writes, notes = [], []
    for sidecar, theirs in zip(own, texts, strict=True):
        photo.lend_fields(packet := place.packet(sidecar))
        if theirs and (kept or (theirs == caption and not job.overwrite)):
            take_back_caption(packet, item.ours, item.reviewed_alt_text)
        elif not kept or (not is_erased and _hides_text(sidecar, item)):
            # Where our sidecar would hide a person's text, it takes a copy.
            text = kept or caption
            state_caption(packet, text, None if kept else item.credit, item.ours, alt_text)
            photo.cover(packet, text, text != theirs and text in (*texts, *behind, *item.elsewhere))
        else:
            state_alt_text(packet, alt_text, item.ours)
        notes += photo.lend_keywords(packet)
        if packet.changed:
            writes.append((sidecar.path, partial(sidecar.replace, bytes(packet))))
    if kept:
        return PhotoPlan(PhotoOutcome(item.path, "kept", kept[:200]), writes, notes)
    notes += [item.note("overwritten", text) for text in hidden]
    if writes and not (item.is_quoted or caption in (*texts, *behind)):
        notes.append(item.note("xmp", caption))
    return PhotoPlan(PhotoOutcome(item.path, "written" if writes else "unchanged"), writes, notes)


def _alt_text_plan(place: SidecarTarget) -> PhotoPlan:
    item, existing, photo = place.item, place.existing(), _Photo(place.item)
    own = [path for path, is_shared in existing.items() if not is_shared]
    writes, notes = [], []
    for sidecar in map(Sidecar.read, own or ([place.new()] if item.alt_text else [])):
        photo.lend_fields(packet := place.packet(sidecar))
        if not own:  # It must hide nothing that the photo says.
            if text := next(filter(None, _texts_behind(item, existing, photo.written)), ""):
                state_caption(packet, text, None, item.ours)
                photo.cover(packet, text, is_copy=True)
            notes += photo.lend_keywords(packet)
        state_alt_text(packet, item.alt_text, item.ours)
        if packet.changed:
            data = b"" if is_bare(packet) else bytes(packet)
            writes.append((sidecar.path, partial(sidecar.replace, data)))
    return PhotoPlan(PhotoOutcome(item.path, "written" if writes else "unchanged"), writes, notes)


def _is_erased(sidecar: Sidecar, item: ExportItem, text: str) -> bool:
    if item.source in ("review", "catalogue") and text == item.caption:
        return item.is_erased and not sidecar.text
    return not sidecar.text and was_deleted(Packet(sidecar.data), text)


def _hides_text(sidecar: Sidecar, item: ExportItem) -> bool:
    packet = Packet(sidecar.data)
    return take_back_caption(packet, item.ours) or (not sidecar.text and is_ours(packet))


def _texts_behind(item: ExportItem, existing: dict[Path, bool], inside: Written) -> list[str]:
    """What people wrote that a sidecar of ours would hide, as the files stand now."""
    found = []
    for path in (
        path for path, is_shared in existing.items() if is_shared and not item.is_disowned
    ):
        with suppress(Refused):
            found.append(written_in(Packet(Sidecar.read(path).data)))
    if item.source == "machine":  # That is, `--overwrite` has put it in the place of these.
        found.append(Written(tuple(item.takeout)))
    texts = [*map(item.theirs, found), item.theirs(inside, is_sidecar=False)]
    return [text for text in texts if text not in item.overwritten]


def _withdrawal(job: PerPhotoJob, place: SidecarTarget) -> PhotoPlan:
    """A rejection is of the caption alone, so the keywords and alt text are kept up."""
    item, existing, writes, notes, was_there = place.item, place.existing(), [], [], False
    has_news = item.reviewed_alt_text or (job.takes_rejected and item.keywords)
    if job.kind == "xmp" and has_news and all(existing.values()):
        existing[place.new()] = False
    for sidecar in map(Sidecar.read, existing):
        # The partner's sidecar is put right by its own plan, and never loses a text that stands.
        is_partners = existing[sidecar.path] and place.partner
        if is_partners and (
            place.partner in place.names.photos or sidecar.text not in item.rejected
        ):
            continue
        if job.kind == "xmp":
            packet = place.packet(sidecar)
            alt_text = None if existing[sidecar.path] else item.reviewed_alt_text
            was_there |= take_back_caption(packet, item.ours, alt_text)
            if not existing[sidecar.path]:
                (photo := _Photo(item)).lend_fields(packet)
                notes += photo.lend_keywords(packet, job.takes_rejected)
            if packet.changed:
                data = b"" if is_bare(packet) else bytes(packet)
                writes.append((sidecar.path, partial(sidecar.replace, data)))
        elif sidecar.text in item.ours:
            was_there = True
            writes.append((sidecar.path, partial(sidecar.replace, b"")))
    if was_there:
        return PhotoPlan(PhotoOutcome(item.path, "withdrawn"), writes, notes)
    return PhotoPlan(PhotoOutcome(item.path, "written" if writes else "passed"), writes, notes)
