"""Tells a photo that a captioner cannot take from a captioner that can take none."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from ..captioners.base import Caption, Captioner, ImageBatch
from ..errors import CutlineError
from ..formats.locations import cause_of
from ..progress import notice
from .batches import is_out_of_memory


def caption_each(captioner: Captioner, batch: ImageBatch) -> dict[str, Caption | Exception]:
    """Give each image its caption, or the error that it alone causes.

    A `CutlineError` or a lack of memory is raised, and so is any error if even a blank image gets
    no caption.
    """
    try:
        return dict(zip(batch.sha256, captioner.caption(batch), strict=True))
    except CutlineError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        notice(f"The captioner failed ({cause_of(error)}). Trying each photo of the batch alone.")
    outcomes = {single.sha256[0]: _attempt(captioner, single) for single in _singles(batch)}
    errors = [outcome for outcome in outcomes.values() if isinstance(outcome, Exception)]
    if errors and isinstance(_attempt(captioner, _blank(batch)), Exception):
        raise errors[-1]
    return outcomes


def _attempt(captioner: Captioner, single: ImageBatch) -> Caption | Exception:
    try:
        (caption,) = captioner.caption(single)
    except CutlineError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        return error
    return caption


def _singles(batch: ImageBatch) -> Iterator[ImageBatch]:
    for at, key in enumerate(batch.sha256):
        yield ImageBatch([key], batch.vectors[at : at + 1], batch.pictures[at : at + 1])


def _blank(like: ImageBatch) -> ImageBatch:
    ones = np.ones_like(like.vectors[:1])
    pictures = [Image.new("RGB", (256, 256), "grey")] if like.pictures else []
    return ImageBatch(["0" * 64], ones / max(1, ones.size) ** 0.5, pictures)
