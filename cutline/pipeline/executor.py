"""The one executor: takes files through stages. Flows, Ray's workers and `describe` all call it."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from cutline.archive.changes import Pending
from cutline.configs.run import RunSettings
from cutline.formats.locations import Reader
from cutline.formats.signatures import claimed_kind
from cutline.models.devices import batch_that_fits, if_memory_runs_out, run_device

from .batches import Batcher, compute_each
from .ledger import Ledger
from .reading import HELD_BYTES, Opened, PhotoLoader
from .stage import Compute, Photo, Reads, Stage


class Executor:
    """Loads each stage when a photo first needs it. `stages` come after those that they read."""

    def __init__(
        self, stages: Sequence[Stage], run: RunSettings, stored: bool = True, retry: bool = False
    ) -> None:
        self.ledgers: dict[str, Ledger] = {}
        for stage in stages:
            inputs = [self.ledgers[other.name] for other in stage.inputs]
            self.ledgers[stage.name] = Ledger(stage, inputs, stored, retry)
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._loaded: dict[str, Compute] = {}
        self._device, self._is_batch_set = run_device(run), bool(run.batch_size)
        self._more_memory = "raise run.worker_gpus" if run.ray else "set run.device=cpu"
        self._batcher = Batcher(run.batch_on(self._device))
        cores = run.worker_cpus if run.ray else os.cpu_count() or 1
        threads = run.decoders or min(16, max(4, cores))
        ahead = self._batcher.size
        self.loader = PhotoLoader(Reader(), self.wanted, threads, ahead, run.decode_seconds)

    def warm_up(self, files: Sequence[Pending]) -> None:
        """Load the stages that these files will probably need."""
        self.refresh()
        keys = {f.sha256 for f in files if f.sha256 or (claimed_kind(f.path) and not f.reason)}
        wanted = {name: reads for key in keys for name, reads in self.wanted(key or "").items()}
        self.loader.warm_up(len(files), wanted)
        for name in wanted:
            self._load(name)

    def refresh(self) -> None:
        """Take in what other runs have stored."""
        for ledger in self.ledgers.values():
            ledger.refresh()

    def batches(self, files: Iterable[Pending]) -> Iterator[list[Opened]]:
        """Read and decode the files, each at most once."""
        batch: list[Opened] = []
        for opened in self.loader.load(files):
            batch.append(opened)
            if len(batch) >= self._batcher.size or sum(len(o.data) for o in batch) > HELD_BYTES:
                yield batch
                batch = []
        if batch:
            yield batch

    def compute(self, batch: Sequence[Opened]) -> None:
        """Give each stage the photos that it lacks. What comes of them is in `ledgers`."""
        for name, ledger in self.ledgers.items():
            if photos := self._inputs(ledger.stage, batch):
                work = partial(compute_each, ledger.stage, self._load(name))
                start = time.perf_counter()
                for outcomes in self._batcher.map(work, photos):
                    ledger.add(outcomes)
                self.seconds[name] += time.perf_counter() - start

    def _load(self, name: str) -> Compute:
        if name not in self._loaded:
            cure = f"choose a smaller model, or {self._more_memory}"
            with if_memory_runs_out(f"loading the models of the stage {name}", cure):
                self._loaded[name] = self.ledgers[name].stage.load()
            if not self._is_batch_set:
                self._batcher.size = batch_that_fits(self._device, self._batcher.size)
        return self._loaded[name]

    def wanted(self, sha256: str) -> dict[str, Reads]:
        """The stages that lack an image, and that no failure holds up."""
        wanted: dict[str, Reads] = {}
        for name, ledger in self.ledgers.items():
            needs = ledger.stage.reads.stages
            possible = all(need in wanted or self.ledgers[need].has(sha256) for need in needs)
            if possible and not (ledger.has(sha256) or sha256 in ledger.failures):
                wanted[name] = ledger.stage.reads
        return wanted

    def _inputs(self, stage: Stage, batch: Sequence[Opened]) -> list[Photo]:
        photos = {
            one.sha256: Photo(one.sha256, one.data, one.pictures.get(stage.name), {}, one.file.path)
            for one in batch
            if one.sha256 and stage.name in self.wanted(one.sha256)
        }
        if any(stage.reads.picture and photo.picture is None for photo in photos.values()):
            raise OSError("Stored rows turned out to be damaged, and must be made again.")
        read = {other.name: self.ledgers[other.name].rows(photos) for other in stage.inputs}
        return [
            replace(photo, rows={name: rows[key] for name, rows in read.items() if key in rows})
            for key, photo in photos.items()
        ]
