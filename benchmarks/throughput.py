"""Photos a second from files to stored captions, beside the bare image tower. Needs no Prefect.

python benchmarks/throughput.py PHOTOS meacap-plus consensus nic,model=NAME \
    meacap-plus,encoder.precision=int8 hf:HuggingFaceTB/SmolVLM-256M-Instruct,photos=8

Each row is a captioner and its settings, then optionally `photos=N`, then `commit=COMMIT` for that
commit's code. It runs in a fresh process and workspace, and is warmed up on the bundled photos,
which is its start-up. The tower is timed just before and after it. On a GPU give it some thousands
of photos, so that it has feeders; `--workers` are processes that each load the models, as Ray's do.
"""

import math
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

import typer
from measuring import hardware, peak, seconds, unpack

from cutline import starter
from cutline.archive.changes import Pending, Scope
from cutline.configs.load import load_settings
from cutline.configs.settings import Settings
from cutline.models.devices import run_device
from cutline.models.spec import encoder_spec
from cutline.pipeline.captioning import archive_stages
from cutline.pipeline.feeders import Feeders, feeder_count
from cutline.pipeline.job import Coordinator, Job
from cutline.pipeline.remote import Dispatcher
from cutline.storage.workspace import Workspace


class Tower:
    """The model as transformers loads it, on pixels that are ready, at its best batch size."""

    def __init__(self, device: str) -> None:
        import torch
        from transformers import AutoModel

        from cutline.models.hub import quiet_loading

        quiet_loading()
        self.spec = spec = encoder_spec(Settings().encoder.name, device=device)
        kind, on_cpu = getattr(torch, spec.dtype), spec.device == "cpu"
        model = AutoModel.from_pretrained(spec.folder, dtype=kind).to(spec.device)
        self._tower = torch.inference_mode()(model.get_image_features)
        self._pixels = torch.rand((16 if on_cpu else 2048, 3, 224, 224)).to(spec.device, kind)
        self.rate(2 if on_cpu else 128)
        self.batch = max((2, 4, 8, 16) if on_cpu else (128, 256, 512), key=self.rate)

    def rate(self, batch: int = 0) -> float:
        parts = self._pixels.split(batch or self.batch)
        took = seconds(lambda: [self._tower(part).pooler_output.cpu() for part in parts])
        return len(self._pixels) / took


@contextmanager
def warm_pipeline(job: Job, photos: int) -> Iterator[Callable[[list[Path]], float]]:
    """Yield what captions and stores photos as a run of that many does, and returns the seconds
    that the captioner took."""
    coordinator, device = Coordinator(job), run_device(job.run)
    count = feeder_count(job.stages, job.run, photos)

    def process(paths: list[Path], batch: int = job.run.batch_on(device)) -> float:
        files = [Pending(str(path), "") for path in paths]
        if feeders:
            batches = Dispatcher(coordinator, batch, True).batches(files, feeders.spread)
            tallies = [coordinator.store(batches, lambda _: None)]
        else:
            size = job.run.shard_on(device)
            shards = (files[at : at + size] for at in range(0, len(files), size))
            tallies = [coordinator.process(shard, lambda _: None) for shard in shards]
        assert sum(tally["caption made"] for tally in tallies) == len(paths), "Photos must differ."
        return sum(tally["caption seconds"] for tally in tallies)

    with (
        Feeders(job.stages, job.run, count) if count else nullcontext() as feeders,
        tempfile.TemporaryDirectory() as folder,
    ):
        # Each feeder needs a photo of its own, and a byte after its end makes a JPEG another.
        samples = cycle(sorted(starter.PHOTOS.glob("*.jpg")))
        for number in range(max(2, count)):
            Path(folder, f"{number}.jpg").write_bytes(next(samples).read_bytes() + bytes(number))
        process(sorted(Path(folder).iterdir()), batch=1)
        yield process


def work(settings: list[str], files: list[Path], home: Path, ready: Any) -> tuple[float, ...]:
    """Return one worker's start-up, its time on `files`, the captioner's part, and its GB."""
    began = time.perf_counter()
    chosen = load_settings(Settings, None, settings)
    run, stages = chosen.run, archive_stages(chosen, Workspace(home))
    job = Job(Workspace(home), Scope("timed", archive=True), run, stages)
    with warm_pipeline(job, len(files)) as process:
        start_up = time.perf_counter() - began
        ready.wait()
        began = time.perf_counter()
        captioning = process(files)
        return start_up, time.perf_counter() - began, captioning, peak()


def measure(row: str, files: list[Path], device: str, workers: int) -> tuple[float, ...]:
    """Return photos a second, the start-up, the captioner's milliseconds a photo, and GB."""
    if ",commit=" in row:
        return measure_at(*row.split(",commit="), files, device, workers)
    name, *settings = row.split(",")
    if settings and settings[-1].startswith("photos="):
        files = files[: int(settings.pop().removeprefix("photos="))]
    settings += [f"captioner={name}", f"run.device={device}"]
    if workers > 1:
        cores = max(1, (os.cpu_count() or 1) // workers)
        os.environ["OMP_NUM_THREADS"] = str(cores)
        settings += [f"run.decoders={cores}", "run.feeders=0"]
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as home,
        context.Manager() as manager,
        ProcessPoolExecutor(workers, context) as pool,
    ):
        ready = manager.Barrier(workers, timeout=600)
        jobs = [
            pool.submit(work, settings, files[n::workers], Path(home, str(n)), ready)
            for n in range(workers)
        ]
        start_ups, times, captioning, peaks = zip(*(job.result() for job in jobs), strict=True)
    return len(files) / max(times), max(start_ups), 1000 * sum(captioning) / len(files), max(peaks)


def measure_at(row: str, commit: str, files: list[Path], *options: object) -> tuple[float, ...]:
    script = "import pickle, throughput; print(*throughput.measure(*pickle.load(open(0, 'rb'))))"
    with tempfile.TemporaryDirectory() as scratch:
        unpack(commit, Path(scratch))
        path = {"PYTHONPATH": os.pathsep.join([scratch, f"{scratch}/cutline/benchmarks"])}
        given, command = pickle.dumps((row, files, *options)), [sys.executable, "-P", "-c", script]
        printed = subprocess.check_output(command, input=given, env=os.environ | path)
    return (*map(float, printed.splitlines()[-1].split()), math.nan)[:4]  # Early ones give no GB.


def main(
    photos: Path, rows: list[str], device: str = "auto", workers: int = 1, rounds: int = 3
) -> None:
    files, tower = sorted(photos.resolve().glob("*.jpg")), Tower(device)
    print(
        f"{hardware()}; {tower.spec.device}; the tower in {tower.spec.dtype}; medians of {rounds}"
    )
    print("| Row | Photos/s | Tower | Ratio | Range | Start-up, s | Captioner, ms | GB |")
    for row in rows:
        found, before = [], tower.rate()
        for _ in range(rounds):
            rate, *others = measure(row, files, device, workers)
            after = tower.rate()
            floor, before = (before + after) / 2, after
            found.append((rate, floor, rate / floor, *others))
        rate, floor, ratio, start_up, captioning, size = map(median, zip(*found, strict=True))
        least, *_, most = sorted([one[2] for one in found] * 2)
        print(
            f"| {row} | {rate:.2f} | {floor:.2f} | {ratio:.3f} | {least:.2f}-{most:.2f} "
            f"| {start_up:.0f} | {captioning:.0f} | {size:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
