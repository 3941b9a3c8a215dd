"""How a run is carried out. None of this is part of a recipe."""

from dataclasses import dataclass

from .section import Section, bounded


@dataclass(frozen=True)
class RunSettings(Section):
    device: str = "auto"
    batch_size: int = bounded(32, ge=1, le=4096)
    shard_size: int = bounded(256, ge=1, le=100_000)
    decoders: int | None = bounded(None, ge=1, le=256)
    """Threads that read and decode photos. The default is one a core, from 4 to 16."""
    large_folder: int = bounded(25, ge=1)
    """A folder that loses all of this many photos stops the scan until that is confirmed."""
