"""How a run is carried out. None of this is part of a recipe."""

from dataclasses import dataclass

from .section import Section, bounded


@dataclass(frozen=True)
class RunSettings(Section):
    """How a run is carried out. Changing these captions nothing again."""

    device: str = "auto"
    """`cpu`, `cuda`, `cuda:N` or `mps`. `auto` is $CUTLINE_DEVICE, else a GPU, else the CPU."""
    batch_size: int | None = bounded(None, ge=1, le=4096)
    """Photos that go through a model together: 32, or on a GPU as many as its free memory holds, up
    to 256. Halved if memory runs out."""
    shard_size: int | None = bounded(None, ge=1, le=100_000)
    """Files in one task: 256, or 2,048 on a GPU. Results are stored at least once a minute."""
    decoders: int | None = bounded(None, ge=1, le=256)
    """How many photos are read and decoded at once. The default is one a core, from 4 to 16."""
    feeders: int | None = bounded(None, ge=0, le=256)
    """Processes that do all of a photo's work but the models', so that a GPU need not wait. On
    `cuda` with four cores or more, a run of 1,000 files gets one for every two cores, up to 8.
    Ray's workers have none, and a served model or a plug-in's stage gets none unasked."""
    decode_seconds: float = bounded(120.0, gt=0, le=86_400)
    """A file that takes longer to decode is a failure. A huge picture gets ten times as long."""
    exclude: tuple[str, ...] = ()
    """Globs for the files and folders that a scan leaves out."""
    large_folder: int = bounded(25, ge=1)
    """A folder that loses all of this many photos stops the scan until that is confirmed."""
    ray: str | None = None
    """`local`, the HOST:PORT of a Ray cluster, or `auto` for the one that Ray finds."""
    worker_cpus: int = bounded(2, ge=1)
    """The cores that one of Ray's workers reserves. As many run as the cluster holds."""
    worker_gpus: float = bounded(0.125, gt=0, le=1)
    """A worker's least share of a GPU, on `cuda`. It is raised until a node's GPUs are all used."""

    def batch_on(self, device: str) -> int:
        return self.batch_size or (256 if device.startswith("cuda") else 32)

    def shard_on(self, device: str) -> int:
        return self.shard_size or (2048 if device.startswith("cuda") else 256)
