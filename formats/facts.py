"""What a photo's file says of itself: its size, and when it was taken."""

import io
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from PIL import Image

from .embedded import Unwritable, opened
from .images import decode_image

Size = tuple[int, int]

# `Exif.Image.DateTime` and `xmp:ModifyDate` are left out: they say when a file was last saved.
_TAKEN = (
    "Exif.Photo.DateTimeOriginal",
    "Exif.Image.DateTimeOriginal",
    "Xmp.exif.DateTimeOriginal",
    "Xmp.photoshop.DateCreated",
    "Iptc.Application2.DateCreated",
    "Exif.Photo.DateTimeDigitized",
    "Xmp.xmp.CreateDate",
)
_DATE = re.compile(r"\s*(\d{4})[-:/.](\d\d)[-:/.](\d\d)(?:[ T](\d\d):(\d\d)(?::(\d\d))?)?")
_FIRST_PHOTOGRAPH = 1826


@dataclass(frozen=True)
class Facts:
    width: int
    height: int
    taken_at: datetime | None


def read_facts(data: bytes, shown: Size) -> Facts:
    """Read a file's header and metadata. `shown` is its size as decoded: upright, and shrunk."""
    stated, taken_at = (0, 0), None
    with suppress(Unwritable), opened(data) as image:
        stated = image.pixelWidth(), image.pixelHeight()
        taken_at = _taken_at(image)
    # Exiv2 comes second, since it takes a HEIF file's size from EXIF, which can be out of date.
    fitting = (size for size in (_in_header(data), stated) if _could_shrink(size, shown))
    whole = next(fitting, None) or decode_image(data).size
    width, height = sorted(whole, reverse=shown[0] >= shown[1])
    return Facts(width, height, taken_at)


def _in_header(data: bytes) -> Size:
    with suppress(Exception), Image.open(io.BytesIO(data)) as header:  # Errors of any type.
        if header.format != "TIFF":  # A RAW file is a TIFF whose first picture is a preview.
            return header.size
    return 0, 0


def _could_shrink(whole: Size, shown: Size) -> bool:
    (short, long), (shown_short, shown_long) = sorted(whole), sorted(shown)
    return short >= shown_short and math.isclose(
        long / short, shown_long / shown_short, rel_tol=0.02
    )


def _taken_at(image: Any) -> datetime | None:
    blocks = {"Exif": image.exifData(), "Xmp": image.xmpData(), "Iptc": image.iptcData()}
    for key in _TAKEN:
        block = blocks[key.partition(".")[0]]
        if key in block and (found := _DATE.match(block[key].toString())):
            year, month, day, hour, minute, second = map(int, found.groups("0"))
            with suppress(ValueError):  # A camera whose clock was never set writes zeros.
                if year >= _FIRST_PHOTOGRAPH:
                    return datetime(year, month, day, hour, minute, second)
    return None
