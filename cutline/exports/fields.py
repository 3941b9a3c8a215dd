"""The XMP fields that an export writes, keywords apart. It takes back its own and no one else's.

digiKam and darktable show only what a sidecar says, once there is one, so ours get a copy of the
photo's fields. Each is marked with its fingerprint, and follows the photo until a person edits it.
"""

import re
import textwrap
from collections.abc import Collection, Mapping

from cutline.formats.metadata.authorship import (
    ALT_MARK,
    ALT_TEXT,
    CAPTION_MARK,
    FIELD_MARK,
    LONG_ALT_TEXT,
    QUOTE_MARK,
    SUBJECTS,
    TREES,
    caption_mark,
    copied_fields,
)
from cutline.formats.metadata.blocks import EXIF_TAKEN, Blocks
from cutline.formats.metadata.embedded import MACHINE_MADE, WRITER
from cutline.formats.metadata.xmp import (
    DESCRIPTION,
    TIFF_DESCRIPTION,
    Packet,
    is_translation,
    set_default,
    set_description,
    tag_of,
)
from cutline.formats.text import clean_text
from cutline.review.decisions.log import ALT_TEXT_LIMIT

ALT_FIELDS = (ALT_TEXT, LONG_ALT_TEXT)
SIDECAR_FOR = "photoshop:SidecarForExtension"
_NO_ALT_TEXT = ["none"]
"""Without a mark, alt text that repeats the caption would pass for an earlier release's."""
_OURS = (tag_of("cutline:"), tag_of(SIDECAR_FOR))
_ALT = set(map(tag_of, ALT_FIELDS))
_STATED = set(map(tag_of, (DESCRIPTION, TIFF_DESCRIPTION, *(t.name for t in (SUBJECTS, *TREES)))))
_WRITTEN = _STATED | _ALT | {tag_of(WRITER)}
# These describe the file's bytes, or edits that are in its pixels and would be made twice.
_TECHNICAL = re.compile(
    r"\{http://ns\.adobe\.com/(?:camera-raw|xap/1\.0/mm/|xmp/note|hdr-gain-map|exif/1\.0/aux/"
    r"|tiff/1\.0/\}(?!Artist|Copyright)"
    r"|exif/1\.0/\}(?!GPS(?:Lat|Long|Alt)itude|UserComment|DateTimeOriginal)"
    r"|xap/1\.0/\}(?:Thumbnails|ModifyDate|MetadataDate|CreatorTool)"
    r"|photoshop/1\.0/\}(?:DocumentAncestors|ICCProfile|ColorMode|LegacyIPTC|SidecarFor|History))"
    r"|\{http://darktable\.sf\.net/\}(?!colorlabels)|\{http://(?:ns\.google|ns\.apple)\.com/"
    r"|\{http://cipa\.jp/"
)
# If a sidecar has one of these, Immich drops the photo's dates and its time zone.
_DATES = set(map(tag_of, ("xmp:CreateDate", "exif:DateTimeOriginal")))


def state_caption(
    packet: Packet, text: str, maker: str | None, ours: Collection[str], alt_text: str | None = None
) -> None:
    """`maker` names the model behind an unreviewed caption.

    It goes in IPTC's Description Writer. AI System Used and Digital Source Type are left alone,
    since they say how the picture was made.
    """
    shown = {clean_text(value) for value in packet.values(DESCRIPTION)}
    state_alt_text(packet, alt_text, ours)
    packet.set_bag(ALT_MARK, packet.values(ALT_MARK) or _NO_ALT_TEXT)
    if maker:
        packet.set_text(WRITER, f"{MACHINE_MADE}, unreviewed ({maker})")
    elif _names_machine(packet) or (shown and text not in shown):
        packet.set_text(WRITER, "")
    packet.set_text(CAPTION_MARK, caption_mark(text) if maker else "")
    set_description(packet, text)


def state_quotes(packet: Packet, text: str | None, translations: Mapping[str, str]) -> None:
    """Mark `text` as a copy of the photo's description, and bring that one's translations along."""
    marks, held = packet.values(QUOTE_MARK), packet.languages(DESCRIPTION)
    own = {k: t for k, t in held.items() if not (is_translation(k) and caption_mark(t) in marks)}
    brought = {k: t for k, t in translations.items() if k not in own}
    packet.set_languages(DESCRIPTION, own | brought)
    packet.set_bag(QUOTE_MARK, [caption_mark(one) for one in (text, *brought.values()) if one])


def take_back_caption(packet: Packet, ours: Collection[str], alt_text: str | None = None) -> bool:
    """Remove Cutline's texts, but for `alt_text`. Return whether the description was among them."""
    before, texts = packet.values(DESCRIPTION), _our_texts(packet, ours)
    for field in (DESCRIPTION, TIFF_DESCRIPTION):
        _drop(packet, field, texts)
    state_alt_text(packet, alt_text, texts)
    if not alt_text:
        packet.set_bag(ALT_MARK, [])
    if _names_machine(packet):
        packet.set_text(WRITER, "")
    packet.set_text(CAPTION_MARK, "")
    packet.set_bag(QUOTE_MARK, [])
    return packet.values(DESCRIPTION) != before


def state_alt_text(packet: Packet, text: str | None, ours: Collection[str]) -> None:
    """Write the fields in which no person has written. With no text, empty them."""
    free, short = _our_alt_fields(packet, ours), text and _shortened(text)
    is_long = short != text and ALT_TEXT in free
    wanted = {ALT_TEXT: short, LONG_ALT_TEXT: text if is_long else None}
    for field in free:
        if own := wanted[field]:
            set_default(packet, field, own)
        else:
            _drop(packet, field, _untranslated(packet, field))
    marks = [caption_mark(own) for field in free if (own := wanted[field])]
    packet.set_bag(ALT_MARK, marks or (_NO_ALT_TEXT if text or packet.values(ALT_MARK) else []))


def was_deleted(packet: Packet, text: str) -> bool:
    """Whether the mark of this machine caption, or of this copy, is all that is left of it."""
    return not packet.values(DESCRIPTION) and caption_mark(text) in _marks(packet)


def _our_alt_fields(packet: Packet, ours: Collection[str]) -> list[str]:
    if not (marks := set(packet.values(ALT_MARK))):  # An earlier release wrote the caption there.
        texts = _our_texts(packet, ours) if packet.tags & _ALT else ()
        marks = {caption_mark(form) for text in texts for form in (text, _shortened(text))}
    held = {field: set(map(caption_mark, _untranslated(packet, field))) for field in ALT_FIELDS}
    return [field for field in ALT_FIELDS if held[field] <= marks]


def _shortened(text: str) -> str:
    """Whole sentences if they fill half of the room, else whole words."""
    if len(text) <= ALT_TEXT_LIMIT:
        return text
    if (end := text.rfind(". ", 0, ALT_TEXT_LIMIT + 1)) >= ALT_TEXT_LIMIT // 2:
        return text[: end + 1]
    return textwrap.wrap(text, ALT_TEXT_LIMIT - 1)[0] + "…"


def _our_texts(packet: Packet, ours: Collection[str]) -> set[str]:
    fields = (DESCRIPTION, TIFF_DESCRIPTION, *ALT_FIELDS) if (marks := _marks(packet)) else ()
    held = {clean_text(text) for field in fields for text in packet.values(field)}
    return {*ours, *(text for text in held if caption_mark(text) in marks)}


def _drop(packet: Packet, field: str, texts: Collection[str]) -> None:
    held = packet.languages(field)
    packet.set_languages(field, {k: t for k, t in held.items() if clean_text(t) not in texts})


def _untranslated(packet: Packet, field: str) -> list[str]:
    texts = packet.languages(field)
    return [clean_text(text) for language, text in texts.items() if not is_translation(language)]


def _marks(packet: Packet) -> list[str]:
    return packet.values(CAPTION_MARK) + packet.values(QUOTE_MARK)


def _names_machine(packet: Packet) -> bool:
    return "".join(packet.values(WRITER)).startswith(MACHINE_MADE)


def is_ours(sidecar: Packet) -> bool:
    """What a person's sidecar lacks, they may have deleted. One with only our fields has not."""
    return bool(sidecar.values(FIELD_MARK)) or not _others(sidecar, _WRITTEN)


def is_bare(sidecar: Packet) -> bool:
    """Whether it says nothing but what was copied from the photo."""
    marks = copied_fields(sidecar)
    if sidecar.values(SUBJECTS.added) or sidecar.values(SUBJECTS.copied):
        return False  # These keep out the keywords that a person deleted.
    return all(sidecar.fingerprint(tag) == marks.get(tag) for tag in {*_others(sidecar), *marks})


def copy_fields(sidecar: Packet, photo: Blocks, ours: Collection[str]) -> None:
    """`ours` are the captions that earlier exports wrote, and a photo may have come to hold."""
    marks = copied_fields(sidecar)
    if not (marks or photo.older or photo.packet.tags):
        return
    state_alt_text(given := photo.as_xmp(), None, ours)
    if _names_machine(given):
        given.set_text(WRITER, "")
    wanted = {tag for tag in _others(given, _STATED) if not _TECHNICAL.match(tag)}
    wanted -= _DATES if photo.values(*EXIF_TAKEN) else set()
    # Alt text is the one field that an export could put in front of the photo's own.
    is_whole = is_ours(sidecar)
    wanted &= wanted if is_whole else _ALT
    free = set(map(tag_of, _our_alt_fields(sidecar, ours))) & wanted
    for tag in sorted({*marks, *wanted}):
        held, now = sidecar.fingerprint(tag), given.fingerprint(tag) if tag in wanted else None
        if held == marks.get(tag) or tag in free:
            if held != now:
                sidecar.copy(given if now else Packet(), tag)
            marks[tag] = now or ""
    if is_whole:
        sidecar.set_bag(
            FIELD_MARK, [f"{mark} {tag}" for tag, mark in sorted(marks.items()) if mark]
        )


def _others(packet: Packet, known: Collection[str] = ()) -> list[str]:
    return [tag for tag in packet.tags if not (tag in known or tag.startswith(_OURS))]
