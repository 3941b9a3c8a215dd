"""Names an encoder exactly, without loading it."""

import json
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from ..hashing import digest
from .devices import resolve_device, resolve_precision
from .hub import locate

DECODING_VERSION = 1
"""Raised whenever a change to image decoding or preprocessing alters vectors."""

FAMILIES = ("clip", "resnet", "siglip")


@dataclass(frozen=True)
class EncoderSpec:
    name: str
    folder: Path
    revision: str
    family: str
    precision: str
    device: str

    @property
    def ingredients(self) -> dict[str, object]:
        return {
            "name": self.name,
            "revision": self.revision,
            "precision": self.precision,
            "decoding": DECODING_VERSION,
        }

    @property
    def recipe(self) -> str:
        """The key under which this encoder's image vectors are stored."""
        return digest(self.ingredients)


def encoder_spec(name: str, precision: str = "auto", device: str = "auto") -> EncoderSpec:
    """Locate a SigLIP, CLIP or ResNet model, by its hub name or folder."""
    device = resolve_device(device)
    files = locate(name)
    config = json.loads((files.folder / "config.json").read_text(encoding="utf-8"))
    family = config.get("model_type")
    if family not in FAMILIES:
        raise UsageError(f"{name} is a {family} model. Encoders are {', '.join(FAMILIES)}.")
    precision = resolve_precision(precision, device)
    return EncoderSpec(name, files.folder, files.revision, family, precision, device)
