"""Embeds pictures with SigLIP's or CLIP's image tower, or with a ResNet."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from .. import starter
from ..vectors import Vectors, normalise
from .cores import across_cores
from .hub import quiet_loading
from .pixels import Framing
from .spec import EncoderSpec

# Larger batches fall out of a CPU's caches, and run slower.
_CPU_STEP = 2
# While a GPU computes one step, the next is copied to pinned memory and queued behind it.
_GPU_STEP = 128


class SigmoidGelu(nn.Module):
    """The tanh form of GELU, as x * sigmoid(2u): torch's tanh takes a tenth of the tower's time."""

    def forward(self, x: Tensor) -> Tensor:
        scale = 2 * math.sqrt(2 / math.pi)
        inner = torch.addcmul(x.new_tensor(scale), x, x, value=0.044715 * scale)
        return inner.mul_(x).sigmoid_().mul_(x)


@lru_cache(maxsize=2)
def load_pretrained(spec: EncoderSpec) -> Any:
    """Load an encoder's weights, once for both of its towers."""
    from transformers import AutoModel

    quiet_loading()
    model = AutoModel.from_pretrained(spec.folder, dtype=getattr(torch, spec.dtype))
    if (spec.family, spec.device, spec.dtype) == ("siglip", "cpu", "float32"):
        for module in list(model.modules()):
            if type(getattr(module, "activation_fn", None)).__name__ == "GELUTanh":
                module.activation_fn = SigmoidGelu()
    return model.to(spec.device).eval()


def sample_pictures() -> list[Image.Image]:
    """Return the bundled photos, for what has to be fitted on pictures that never change."""
    return [Image.open(path).convert("RGB") for path in sorted(starter.PHOTOS.glob("*.jpg"))]


class ImageEncoder:
    def __init__(self, spec: EncoderSpec) -> None:
        self.spec = spec
        self.framing = Framing.of(spec)
        self._model = load_pretrained(spec)
        self._mean = torch.tensor(self.framing.mean, device=spec.device)
        self._std = torch.tensor(self.framing.std, device=spec.device)
        self._tower: Callable[[Tensor], Tensor] = self._pooled
        if spec.precision == "int8":
            from .int8 import Int8Tower

            self._tower = Int8Tower(self._model.vision_model, self.pixels(sample_pictures()))

    def embed(self, pictures: Sequence[Image.Image]) -> Vectors:
        """Return unit vectors [pictures, width] for one or more RGB pictures."""
        if self.spec.device == "cpu":
            features = across_cores(self._features, pictures, _CPU_STEP)
        else:
            starts = range(0, len(pictures), _GPU_STEP)
            features = [self._features(pictures[at : at + _GPU_STEP]) for at in starts]
        return normalise(torch.cat(features).float().cpu().numpy())

    def pixels(self, pictures: Sequence[Image.Image]) -> Tensor:
        """Return the tower's input [pictures, 3, side, side]. It travels to a GPU as bytes."""
        side, pinned = self.framing.side, self.spec.device.startswith("cuda")
        staged = torch.empty((len(pictures), side, side, 3), dtype=torch.uint8, pin_memory=pinned)
        np.stack([self.framing.fit(picture) for picture in pictures], out=staged.numpy())
        scaled = (staged.to(self.spec.device, non_blocking=pinned) / 255 - self._mean) / self._std
        return scaled.permute(0, 3, 1, 2).to(self._model.dtype)

    @torch.inference_mode()
    def _features(self, pictures: Sequence[Image.Image]) -> Tensor:
        return self._tower(self.pixels(pictures))

    def _pooled(self, pixels: Tensor) -> Tensor:
        tower = self._model if self.spec.family == "resnet" else self._model.get_image_features
        pooled: Tensor = tower(pixel_values=pixels).pooler_output
        return pooled.flatten(1)


@lru_cache(maxsize=2)
def load_image_encoder(spec: EncoderSpec) -> ImageEncoder:
    return ImageEncoder(spec)
