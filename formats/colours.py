"""Turns any of Pillow's modes, at any depth and in any profile, into opaque 8-bit sRGB."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

_SRGB = ImageCms.createProfile("sRGB")
_DEPTHS = (8, 10, 12, 14, 16)


def workable(image: Image.Image) -> Image.Image:
    """Convert, losing nothing, to a mode whose pixels can be averaged."""
    if image.mode.startswith("I"):
        values = np.asarray(image).astype(np.float32)
        if "transparency" in image.info:
            values[values == image.info["transparency"]] = np.nan
        return Image.fromarray(values)
    if image.has_transparency_data:
        return image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
    if image.mode in ("L", "RGB", "CMYK", "LAB", "F"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def to_srgb(image: Image.Image, profile: object = None, negative: bool = False) -> Image.Image:
    """Finish a `workable` image. `negative` says that in deep grey, zero is white."""
    alpha = None
    if image.mode == "F":
        image = _to_eight_bits(image, negative)
    elif image.mode in ("LA", "RGBA"):
        alpha, image = image.getchannel("A"), image.convert(image.mode[:-1])
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) else None
    if transform:
        image = transform.apply(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    return _flatten(image, alpha) if alpha else image


def _to_eight_bits(image: Image.Image, negative: bool) -> Image.Image:
    """Rescale by the range in use: scanners put 12 bits in 16, and floats run from 0 to 1."""
    values = np.asarray(image)
    known = values[np.isfinite(values)]
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 1.0)
    if low >= 0 and high <= 65535:
        low, high = 0, next(top for top in (1, *(2**bits - 1 for bits in _DEPTHS)) if high <= top)
    scaled = (values.astype(np.float64) - low) / (high - low or 1)
    scaled = np.nan_to_num(1 - scaled if negative else scaled, nan=1).clip(0, 1)
    return Image.fromarray(np.rint(scaled * 255).astype(np.uint8))


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None for a profile that is damaged, is for another mode, or is sRGB already."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, _SRGB, mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":
        probe = np.array([list(product(range(0, 256, 51), repeat=3))], dtype=np.uint8)
        moved = np.asarray(transform.apply(Image.fromarray(probe))).astype(int) - probe
        if np.abs(moved).mean() < 1:
            return None
    return transform


def _flatten(image: Image.Image, alpha: Image.Image) -> Image.Image:
    """Lay a picture on white, or on black if it is so pale that white would hide it."""
    shown = image.convert("L").histogram(alpha)
    pale = sum(shown[230:]) > 0.99 * sum(shown)
    return Image.composite(image, Image.new("RGB", image.size, "black" if pale else "white"), alpha)
