"""Embeds pictures with SigLIP's or CLIP's image tower, or with a ResNet."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL.Image import Image

from .hub import quiet_loading
from .pixels import Framing
from .spec import EncoderSpec
from .vectors import Vectors, normalise

# Larger batches fall out of a CPU's caches, and run slower.
_CPU_BATCH = 4


@lru_cache(maxsize=2)
def load_pretrained(spec: EncoderSpec) -> Any:
    """Load an encoder's weights, once for both of its towers."""
    from transformers import AutoModel

    quiet_loading()
    model = AutoModel.from_pretrained(spec.folder, dtype=getattr(torch, spec.precision))
    return model.to(spec.device).eval()


class ImageEncoder:
    def __init__(self, spec: EncoderSpec) -> None:
        self.spec = spec
        self.framing = Framing.of(spec)
        self._model = load_pretrained(spec)
        self._mean = torch.tensor(self.framing.mean, device=spec.device)
        self._std = torch.tensor(self.framing.std, device=spec.device)

    @torch.inference_mode()
    def embed(self, pictures: Sequence[Image]) -> Vectors:
        """Return unit vectors [pictures, width] for one or more RGB pictures."""
        pixels = torch.from_numpy(np.stack([self.framing.fit(picture) for picture in pictures]))
        step = _CPU_BATCH if self.spec.device == "cpu" else len(pixels)
        features = torch.cat([self._features(part) for part in pixels.split(step)])
        return normalise(features.float().cpu().numpy())

    def _features(self, pixels: torch.Tensor) -> torch.Tensor:
        scaled = (pixels.to(self.spec.device) / 255 - self._mean) / self._std
        values = scaled.permute(0, 3, 1, 2).to(self._model.dtype)
        tower = self._model if self.spec.family == "resnet" else self._model.get_image_features
        pooled: torch.Tensor = tower(pixel_values=values).pooler_output
        return pooled.flatten(1)
