"""Decodes photos as people have them into upright sRGB pictures."""

import io
import threading
import warnings
from contextlib import nullcontext
from functools import cache

import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from .colours import to_srgb, workable
from .signatures import HEAD_BYTES, RAW, SUPPORTED, claimed_kind, image_kind

__all__ = [
    "HEAD_BYTES",
    "MAX_FILE_BYTES",
    "MAX_PIXELS",
    "NotAnImage",
    "UnreadableImage",
    "decode_image",
    "looks_like_image",
]

MAX_FILE_BYTES = 1 << 30
MAX_PIXELS = 400_000_000

# Shrinking stops at twice the wanted side, so that the encoder's own filter shapes the result,
# and at this one, so that web-sized photos are never shrunk.
_LEAST_SIDE = 384
_BAND_PIXELS = 4_000_000
_HUGE_PIXELS = 64_000_000
_ONE_HUGE_AT_A_TIME = threading.Lock()
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_Tag = ExifTags.Base


class NotAnImage(Exception):
    """The file is something else, such as a README. It is skipped, and is no failure."""


class UnreadableImage(Exception):
    """The file is an image, or should be, but cannot be decoded. The message is the reason."""


def looks_like_image(name: str, head: bytes) -> bool:
    """Whether a file's first `HEAD_BYTES`, or else its name, make it worth reading whole."""
    return bool(image_kind(head) or claimed_kind(name))


def decode_image(data: bytes, side: int | None = None, name: str = "") -> Image.Image:
    """Decode a file, or its first page or frame, to an upright sRGB picture in mode "RGB".

    Given `side`, a large picture comes out smaller, but with both sides at least that long.
    Given `name`, a "photo.jpg" that holds no image is a failure, and not something to skip.
    """
    kind = _supported_kind(data, name)
    _prepare_pillow()
    least = max(2 * side, _LEAST_SIDE) if side else None
    try:
        with Image.open(io.BytesIO(data), formats=[kind]) as image:
            if isinstance(image, TiffImageFile):
                _choose_page(image, least)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if least:
                image.draft(None, (least, least))
            huge = image.width * image.height > _HUGE_PIXELS
            with _ONE_HUGE_AT_A_TIME if huge else nullcontext():
                return _picture(image, least)
    except UnreadableImage:
        raise
    except Image.DecompressionBombError:
        raise UnreadableImage(
            f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
        ) from None
    except UnidentifiedImageError:
        raise UnreadableImage(f"damaged, truncated or unsupported kind of {kind} file") from None
    except MemoryError:
        raise UnreadableImage("not enough memory to decode it") from None
    except Exception as error:  # On damaged files, decoders raise errors of nearly every type.
        cause = " ".join(str(error).split())[:120] or type(error).__name__
        raise UnreadableImage(f"damaged or truncated {kind} file: {cause}") from None


@cache
def _prepare_pillow() -> None:
    """Pillow's own limit, which large scans pass, and its remarks on metadata are process-wide."""
    pillow_heif.register_heif_opener()
    if Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def _supported_kind(data: bytes, name: str) -> str:
    if not data:
        raise UnreadableImage("empty file")
    if len(data) > MAX_FILE_BYTES:
        raise UnreadableImage(f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    kind, claimed = image_kind(data[:HEAD_BYTES]), claimed_kind(name)
    if kind == "TIFF" and claimed == RAW:
        kind = RAW
    if kind in SUPPORTED:
        return kind
    if kind is None and claimed is None:
        raise NotAnImage("not an image")
    if kind is None and claimed in SUPPORTED:
        raise UnreadableImage(f"named as a {claimed} file, but holds no image")
    raise _unsupported(str(kind or claimed))


def _unsupported(kind: str) -> UnreadableImage:
    return UnreadableImage(f"{kind} files are not supported; convert it to JPEG or TIFF")


def _choose_page(image: TiffImageFile, least: int | None) -> None:
    """Go to the first page that is no preview, then to the smallest copy of it that will do."""

    def is_preview() -> bool:
        return bool(image.tag_v2.get(_Tag.NewSubfileType, 0) & 1)

    # Most RAW files are TIFF files that open on a thumbnail, which must not pass for the photo.
    tags = image.tag_v2
    if _Tag.DNGVersion in tags or (is_preview() and _Tag.SubIFDs in tags and _Tag.Make in tags):
        raise _unsupported(RAW)
    best = 0
    try:
        if is_preview():
            image.seek(1)
            best = 0 if is_preview() else 1
            image.seek(best)
        shape = image.width / image.height
        while least and min(image.size) >= 2 * least:
            image.seek(best + 1)
            same_shape = abs(image.width / image.height / shape - 1) < 0.01
            if not (is_preview() and same_shape and min(image.size) >= least):
                break
            best += 1
    except (EOFError, OSError, SyntaxError, TypeError, ValueError):
        pass  # There is no further page, or a damaged one that is not needed.
    image.seek(best)


def _picture(image: Image.Image, least: int | None) -> Image.Image:
    image.load()
    factor = min(image.size) // least if least else 1
    small = _shrink(image, factor) if factor > 1 else workable(image)
    negative = (
        isinstance(image, TiffImageFile) and image.tag_v2.get(_Tag.PhotometricInterpretation) == 0
    )
    picture = to_srgb(small, image.info.get("icc_profile"), negative)
    turn = _turn(image)
    picture = picture.copy() if turn is None else picture.transpose(turn)
    picture.info.clear()
    return picture


def _shrink(image: Image.Image, factor: int) -> Image.Image:
    """Average blocks of pixels, a band at a time, so that no second full-size copy is made."""
    rows = factor * max(1, _BAND_PIXELS // (image.width * factor))
    bands = [
        workable(image.crop((0, top, image.width, min(top + rows, image.height)))).reduce(factor)
        for top in range(0, image.height, rows)
    ]
    small = Image.new(bands[0].mode, (bands[0].width, sum(band.height for band in bands)))
    for number, band in enumerate(bands):
        small.paste(band, (0, number * rows // factor))
    return small


def _turn(image: Image.Image) -> Image.Transpose | None:
    """What is left to do once loaded: the TIFF and HEIF decoders turn their own pictures."""
    try:
        return _UPRIGHT.get(image.getexif().get(_Tag.Orientation, 1))
    except Exception:  # Damaged metadata must not cost a sound picture its caption.
        return None
