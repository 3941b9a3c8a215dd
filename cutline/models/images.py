"""Embeds pictures with SigLIP's or CLIP's image tower, or with a ResNet."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from cutline import starter
from cutline.errors import PhotoError
from cutline.vectors import Vectors, normalise

from .devices import HALF, across_cores
from .hub import is_same_model, quiet_loading
from .int8 import siglip_layers_at
from .pixels import Framing, Picture
from .sharing import shared
from .spec import EncoderSpec, is_plain_siglip
from .towers import Weights, read_json, siglip_patches, siglip_pool

Item = TypeVar("Item", contravariant=True)

# Larger batches fall out of a CPU's caches, and run slower.
_CPU_STEP = 2
# While a GPU computes one step, the next is copied to pinned memory and queued behind it.
_GPU_STEP = 128


@lru_cache(maxsize=2)
def load_pretrained(spec: EncoderSpec) -> Any:
    """Load an encoder's weights, once for both of its towers."""
    from transformers import AutoModel

    quiet_loading()
    model = AutoModel.from_pretrained(
        spec.folder, trust_remote_code=False, dtype=getattr(torch, spec.dtype)
    )
    return model.to(spec.device).eval()


def sample_pictures() -> list[Image.Image]:
    """Return the bundled photos, for what has to be fitted on pictures that never change."""
    return [Image.open(path).convert("RGB") for path in sorted(starter.PHOTOS.glob("*.jpg"))]


class ImageEncoder:
    def __init__(self, spec: EncoderSpec) -> None:
        self.spec = spec
        self.framing = Framing.of(spec)
        self._mean = torch.tensor(self.framing.mean, device=spec.device)
        self._std = torch.tensor(self.framing.std, device=spec.device)
        self._tower: Callable[[Tensor], Tensor] = self._siglip() or self._by_transformers()

    def embed(self, pictures: Sequence[Picture]) -> Vectors:
        """Return unit vectors [pictures, width] for one or more RGB pictures."""
        exact, on_cpu = self.spec.precision == "int8", self.spec.device == "cpu"
        # In int8 alone, as torch picks its kernels by the batch's size.
        step = 1 if exact else _CPU_STEP if on_cpu else _GPU_STEP
        features = across_cores(self._features, pictures, step, exact, spread=on_cpu)
        return finite_vectors(torch.cat(features), pictures, self.spec, load_image_encoder)

    def pixels(self, pictures: Sequence[Picture]) -> Tensor:
        """Return the tower's input [pictures, 3, side, side]. It travels to a GPU as bytes."""
        side, pinned = self.framing.side, self.spec.device.startswith("cuda")
        staged = torch.empty((len(pictures), side, side, 3), dtype=torch.uint8, pin_memory=pinned)
        np.stack([self.framing.fit(picture) for picture in pictures], out=staged.numpy())
        scaled = (staged.to(self.spec.device, non_blocking=pinned) / 255 - self._mean) / self._std
        return scaled.permute(0, 3, 1, 2).to(getattr(torch, self.spec.dtype))

    @torch.inference_mode()
    def _features(self, pictures: Sequence[Picture]) -> Tensor:
        return self._tower(self.pixels(pictures))

    def _siglip(self) -> Callable[[Tensor], Tensor] | None:
        spec = self.spec
        if not is_plain_siglip(spec.folder):
            return None
        config = read_json(spec.folder / "config.json").get("vision_config", {})
        weights = Weights.read(spec.folder, "vision_model.", config, spec.device, spec.precision)
        layers = siglip_layers_at(
            spec.precision,
            weights,
            spec.revision,
            lambda: siglip_patches(weights, self.pixels(sample_pictures())),
        )
        return lambda pixels: siglip_pool(weights, layers(siglip_patches(weights, pixels)))

    def _by_transformers(self) -> Callable[[Tensor], Tensor]:
        model = load_pretrained(self.spec)
        tower = model if self.spec.family == "resnet" else model.get_image_features
        return lambda pixels: tower(pixel_values=pixels).pooler_output.flatten(1)


@lru_cache(maxsize=2)
def load_image_encoder(spec: EncoderSpec) -> ImageEncoder:
    return shared(ImageEncoder, spec)


@cache
def image_centre(spec: EncoderSpec) -> Vectors:
    """A typical vector: the bundled mean for the default encoder, else that of the sample photos.

    It never depends on the photos being captioned, so neither does a caption on its batch.
    """
    bundled = json.loads(starter.IMAGE_CENTRE.read_text(encoding="utf-8"))
    if is_same_model(spec.name, bundled["encoder"], bundled["weights"]):
        return np.array(bundled["mean"], np.float32)
    return np.asarray(load_image_encoder(spec).embed(sample_pictures()).mean(axis=0))


class Encoder(Protocol[Item]):
    def embed(self, items: Sequence[Item], /) -> Vectors: ...


def finite_vectors(
    features: Tensor,
    items: Sequence[Item],
    spec: EncoderSpec,
    load: Callable[[EncoderSpec], Encoder[Item]],
) -> Vectors:
    """Normalise the items' features. What overflowed in half precision is made again in float32."""
    rows = features.float().cpu().numpy()
    if lost := np.flatnonzero(~np.isfinite(rows).all(axis=1)).tolist():
        if spec.precision not in HALF:
            raise PhotoError(f"{spec.name} gives a vector that is not finite")
        rows[lost] = load(replace(spec, precision="float32")).embed([items[at] for at in lost])
    return normalise(rows)
