"""How a run is carried out. None of this is part of a recipe."""

from dataclasses import dataclass

from .section import Section, bounded


@dataclass(frozen=True)
class RunSettings(Section):
    device: str = "auto"
    batch_size: int = bounded(32, ge=1, le=4096)
    shard_size: int = bounded(256, ge=1, le=100_000)
