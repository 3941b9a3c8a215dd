"""Settings of the training loop."""

from dataclasses import dataclass
from typing import Literal

from .section import Section, bounded


@dataclass(frozen=True)
class FitSettings(Section):
    epochs: float = bounded(8.0, gt=0)
    batch_size: int = bounded(128, ge=1)
    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    learning_rate: float = bounded(3e-3, gt=0)
    schedule: Literal["linear", "constant"] = "linear"
    """`linear` warms up briefly, then decays to zero."""
    weight_decay: float = bounded(0.05, ge=0)
    clip: float | None = bounded(1.0, gt=0)
    validations: int = bounded(10, ge=1)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` is bfloat16 where the hardware has it."""
    seed: int = bounded(0, ge=0, lt=2**31)
    device: str = "auto"
