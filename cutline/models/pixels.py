"""Fits a picture to an encoder's input, as its image processor's settings describe.

Each decoder's process imports this, so it imports little.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from PIL import Image

from cutline.errors import UsageError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from .spec import EncoderSpec

Picture: TypeAlias = "Image.Image | NDArray[np.uint8]"


@dataclass(frozen=True)
class Framing:
    side: int
    crop: bool
    """CLIP takes the central square. The others squash the whole picture, and lose none of it."""
    resample: Image.Resampling
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of(cls, spec: "EncoderSpec") -> "Framing":
        config = _image_processor(spec.folder)
        size = config["size"]
        return cls(
            side=size if isinstance(size, int) else size.get("height") or size["shortest_edge"],
            crop=spec.family == "clip",
            resample=Image.Resampling(config.get("resample", Image.Resampling.BICUBIC)),
            mean=tuple(config["image_mean"]),
            std=tuple(config["image_std"]),
        )

    def fit(self, picture: Picture) -> "NDArray[np.uint8]":
        """Return an RGB picture as [side, side, 3] bytes, unless it is that already."""
        import numpy as np

        return np.asarray(self.frame(picture)) if isinstance(picture, Image.Image) else picture

    def frame(self, picture: Image.Image) -> Image.Image:
        """Bring a picture to the encoder's size. Doing so again changes nothing."""
        width, height = picture.size
        if width == height == self.side:
            return picture
        box = None
        if self.crop:
            short = min(width, height)
            left, top = (width - short) / 2, (height - short) / 2
            box = (left, top, left + short, top + short)
        return picture.resize((self.side, self.side), self.resample, box)


def _image_processor(folder: Path) -> Any:
    """transformers 5 saves these settings inside the processor's, and no longer on their own."""
    own, whole = folder / "preprocessor_config.json", folder / "processor_config.json"
    if own.is_file():
        return json.loads(own.read_bytes())
    if whole.is_file() and (nested := json.loads(whole.read_bytes()).get("image_processor")):
        return nested
    raise UsageError(
        f"{folder} has no {own.name}, nor a {whole.name} with an image processor. "
        "Save the model's processor there."
    )
