"""The XMP, IPTC and EXIF inside a photo's file, read and rewritten in memory by Exiv2."""

import hashlib
import io
import logging
import mmap
import re
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from PIL import Image

from cutline.formats.text import clean_text

from .authorship import SUBJECTS, Written, is_data
from .blocks import EXIF_TEXT, IPTC_CHARSET, IPTC_TERM, IPTC_TEXT, Blocks, CodePage, as_bytes
from .xmp import DESCRIPTION, NotXmp, Packet

WRITER, MACHINE_MADE = "photoshop:CaptionWriter", "Machine-made by Cutline"
PAGED = "pages:"
"""Starts the picture hash of a file that has several pages."""

_IPTC_WRITER = "Iptc.Application2.Writer"
_ONE_AT_A_TIME = threading.Lock()  # Adobe's XMP toolkit, within Exiv2, has global state.
_QUIET = logging.NullHandler()  # Exiv2 remarks on most cameras' maker notes.
_JPEG_SEGMENT = re.compile(rb"\xff+([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_HASHED_SIDE = 192
_DIGEST = b"8BIM\x04\x25\0\0\0\0\0\x10"
_IPTC_RESOURCE, _IPTC_TAG = 0x0404, 33723


class Unwritable(Exception):
    """Metadata cannot be put into this file. The message says why."""


def read_blocks(data: bytes | mmap.mmap) -> Blocks:
    """Metadata that cannot be read holds nothing."""
    with suppress(Unwritable):
        with opened(data) as image:
            blocks = Blocks.of(image, _packet(as_bytes(image.xmpPacket())))
            is_heif = image.mimeType() in ("image/heic", "image/heif")
        return _heif_blocks(data, blocks) if is_heif else blocks
    return Blocks()


def read_embedded(data: bytes | mmap.mmap) -> Written:
    """Return what people wrote inside a file."""
    return read_blocks(data).written()


def embedded_row(data: bytes) -> dict[str, Any]:
    """Return all that the stage `embedded` stores of a file."""
    stored = ("descriptions", "keywords", "paths", "taken", "digitized", "alt_text")
    written = read_embedded(data)
    return {"picture": picture_hash(data), **{name: getattr(written, name) for name in stored}}


def read_file_blocks(path: Path) -> Blocks:
    """Read only the parts of a file that hold metadata."""
    with path.open("rb") as file:
        if not file.seek(0, 2):
            return Blocks()
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return read_blocks(mapped)


def rewrite_embedded(
    data: bytes, change: Callable[[Packet, Written], None], removed: Collection[str] = ()
) -> bytes:
    """Let `change` edit the file's XMP. EXIF and IPTC follow it, where the file has them.

    The keywords in `removed`, which are in lower case, also leave IPTC.
    """
    import exiv2

    with opened(data) as image:
        if image.checkMode(exiv2.MetadataId.Xmp) != exiv2.AccessMode.ReadWrite:
            raise Unwritable("its format is one that Exiv2 only reads")
        try:
            packet = Packet(as_bytes(image.xmpPacket()))
        except NotXmp as error:
            raise Unwritable(f"its XMP is damaged: {error}") from None
        blocks = Blocks.of(image, packet)
        unwanted = {term for term in blocks.values(IPTC_TERM) if term.lower() in removed}
        terms = {*SUBJECTS.read(packet), *unwanted}
        shown, writer = packet.languages(DESCRIPTION), packet.values(WRITER)
        change(packet, blocks.written())
        if not (packet.changed or unwanted):
            return data
        iptc = _Iptc(image.iptcData(), blocks.iptc_page)
        if (now := packet.languages(DESCRIPTION)) != shown:
            earlier = set(map(clean_text, shown.values()))
            _follow_text(image, blocks, iptc, next(iter(now.values()), ""), earlier)
        if packet.values(WRITER) != writer:
            # IPTC's field holds 32 bytes, too few for the model's name.
            iptc.set(_IPTC_WRITER, [MACHINE_MADE] if packet.values(WRITER) else [])
        if terms != set(subjects := SUBJECTS.read(packet)):
            left = (term for term in blocks.values(IPTC_TERM) if term not in terms - set(subjects))
            iptc.set(IPTC_TERM, list(dict.fromkeys([*left, *subjects])))
        text = bytes(packet).decode()
        image.setXmpPacket(text)
        image.xmpData().setPacket(text)
        image.writeXmpFromPacket(True)
        image.writeMetadata()
        rewritten = with_fresh_digest(data, bytes(image.data()))
    if _pixels(rewritten) != _pixels(data):
        raise Unwritable("Exiv2 would not keep all of its pages and pixels")
    return rewritten


def picture_hash(data: bytes) -> str | None:
    """Return a hash that a file keeps when metadata is written into it; None if it is no photo."""
    if coded := _jpeg_picture(data):
        return coded
    if data.startswith((b"II", b"MM")) and (paged := _paged_picture(data)):
        return paged
    from cutline.formats.images import NotAnImage, UnreadableImage, decode_image

    try:
        picture = decode_image(data, _HASHED_SIDE)
    except (NotAnImage, UnreadableImage):
        return None
    return hashlib.sha256(repr(picture.size).encode() + picture.tobytes()).hexdigest()[:32]


def _paged_picture(data: bytes) -> str | None:
    """Letters that share a cover sheet are different pictures."""
    with suppress(Unwritable):
        if len(pages := _tiff_pages(data, reduced=False)) > 1:
            hashed = hashlib.sha256()
            for strip in (strip for page in pages for strip in page):
                hashed.update(strip)
            return PAGED + hashed.hexdigest()[:32]
    return None


def _pixels(data: bytes) -> object:
    """Exiv2 lays a TIFF out anew, and drops the pages after the fourth."""
    return _tiff_pages(data) if data.startswith((b"II", b"MM")) else picture_hash(data)


def _tiff_pages(data: bytes, reduced: bool = True) -> list[list[memoryview]]:
    """Return the coded pixels of each page and, with `reduced`, of its smaller versions."""
    from tifffile import TiffFile

    try:
        with TiffFile(io.BytesIO(data)) as file:
            return [
                [
                    memoryview(data)[at : at + size]
                    for at, size in zip(p.dataoffsets, p.databytecounts, strict=True)
                ]
                for page in file.pages
                for p in (page, *(page.pages or ()))
                if reduced or (p is page and not page.aspage().is_reduced)
            ]
    except Exception as error:  # On damaged files, errors are of nearly every type.
        raise Unwritable(f"its pages cannot be checked ({error})") from None


def _jpeg_picture(data: bytes) -> str | None:
    """Hash the tables and the scans, which is far quicker than decoding them."""
    hashed, at = hashlib.sha256(), 2
    while data.startswith(b"\xff\xd8") and (segment := _JPEG_SEGMENT.match(data, at)):
        if segment[1] == b"\xda":
            end = data.find(b"\xff\xd9", at)
            hashed.update(memoryview(data)[at : end if end > 0 else None])
            return hashed.hexdigest()[:32]
        start, at = segment.end(), segment.start(2) + max(2, int.from_bytes(segment[2]))
        if segment[1] < b"\xe0":
            hashed.update(data[start:at])
    return None


@contextmanager
def opened(data: bytes | mmap.mmap) -> Iterator[Any]:
    import exiv2

    logging.getLogger("exiv2").addHandler(_QUIET)
    with _ONE_AT_A_TIME, memoryview(data) as view:
        try:
            image = exiv2.ImageFactory.open(view)
            image.readMetadata()
            yield image
        except (exiv2.Exiv2Error, RuntimeError, ValueError, OverflowError, IndexError) as error:
            raise Unwritable(str(getattr(error, "message", error))) from None


def _heif_blocks(data: bytes | mmap.mmap, found: Blocks) -> Blocks:
    """Exiv2 finds no metadata in some of the layouts that libheif writes."""
    import pillow_heif

    try:
        info = pillow_heif.open_heif(data[:]).info
    except (EOFError, SyntaxError, OSError, RuntimeError, ValueError):
        return found
    packet = _packet(info.get("xmp") or b"")
    with suppress(Unwritable), opened((info.get("exif") or b"").removeprefix(b"Exif\0\0")) as tiff:
        return Blocks.of(tiff, packet)
    return Blocks(packet, found.older)


def _packet(xmp: bytes) -> Packet:
    try:
        return Packet(xmp)
    except NotXmp:
        return Packet()


def _follow_text(image: Any, blocks: Blocks, iptc: "_Iptc", text: str, earlier: set[str]) -> None:
    """Replace the other copies of the description or, with no `text`, remove the `earlier`."""
    exif, held = image.exifData(), clean_text("".join(blocks.values(EXIF_TEXT)))
    if text and EXIF_TEXT in exif and not is_data(held):
        exif[EXIF_TEXT] = text
    elif held in earlier and not is_data(held):
        del exif[EXIF_TEXT]
    held = clean_text("".join(blocks.values(IPTC_TEXT)))
    if (text or held in earlier) and not is_data(held):
        iptc.set(IPTC_TEXT, [text] if text else [])
    if text and blocks.chunk:
        image.setComment(text)


class _Iptc:
    """One encoding serves all of IPTC's fields, so writing UTF-8 means converting the others.

    If their code page is in doubt they keep their bytes, and only ASCII is added.
    """

    def __init__(self, block: Any, page: CodePage) -> None:
        self._block, self._page, self._exists = block, page, bool(len(block))

    def set(self, key: str, texts: list[str]) -> None:
        import exiv2

        if not self._exists:
            return
        if self._page.is_sure:
            for datum in self._block:
                if datum.typeId() == exiv2.TypeId.string and not datum.toString().isascii():
                    datum.setValue(self._page.decode(as_bytes(datum.toString())))
            self._block[IPTC_CHARSET] = "\x1b%G"
        held = [datum for datum in self._block if datum.key() == key]
        values = {
            self._page.decode(as_bytes(d.toString())).strip("\0 "): d.getValue() for d in held
        }
        for _ in range(len(held)):
            del self._block[key]
        for text in texts:
            if text in values or text.isascii() or self._page.is_sure:
                value = values[text] if text in values else exiv2.StringValue(text)
                self._block.add(exiv2.IptcKey(key), value)


def with_fresh_digest(original: bytes, rewritten: bytes) -> bytes:
    """One that was stale in the original stays so: someone changed its IPTC, and not its XMP."""
    if _DIGEST not in original:
        return rewritten
    before, after = _iptc(original), _iptc(rewritten)
    return rewritten.replace(_resource(before), _resource(after), 1) if after else rewritten


def _iptc(data: bytes) -> bytes:
    """A TIFF file keeps IPTC in a tag, and a JPEG file among Photoshop's resources."""
    with suppress(Exception), Image.open(io.BytesIO(data)) as opened:  # Errors of any type.
        image: Any = opened
        if image.format == "TIFF":
            return bytes(image.tag.tagdata[_IPTC_TAG])
        return bytes(image.info["photoshop"][_IPTC_RESOURCE])
    return b""


def _resource(iptc: bytes) -> bytes:
    return _DIGEST + hashlib.md5(iptc, usedforsecurity=False).digest()
