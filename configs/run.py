"""How a run is carried out. None of this is part of a recipe."""

from dataclasses import dataclass

from .section import Section, bounded


@dataclass(frozen=True)
class RunSettings(Section):
    device: str = "auto"
    batch_size: int | None = bounded(None, ge=1, le=4096)
    shard_size: int | None = bounded(None, ge=1, le=100_000)
    decoders: int | None = bounded(None, ge=1, le=256)
    """How many photos are read and decoded at once. The default is one a core, from 4 to 16."""
    decode_seconds: float = bounded(120.0, gt=0, le=86_400)
    """A file that takes longer to decode is a failure. A huge picture gets ten times as long."""
    exclude: tuple[str, ...] = ()
    """Globs for the files and folders that a scan leaves out."""
    large_folder: int = bounded(25, ge=1)
    """A folder that loses all of this many photos stops the scan until that is confirmed."""
    ray: str | None = None
    """`local`, or the address of the Ray cluster that works through the shards."""
    worker_cpus: int = bounded(2, ge=1)
    worker_gpus: float = bounded(0.125, gt=0, le=1)
    """What one of Ray's workers reserves. The GPU share is its least, and counts only on `cuda`."""

    def batch_on(self, device: str) -> int:
        return self.batch_size or (256 if device.startswith("cuda") else 32)

    def shard_on(self, device: str) -> int:
        return self.shard_size or (2048 if device.startswith("cuda") else 256)
