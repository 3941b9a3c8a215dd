"""Checks the machine and the workspace, and rebuilds what is derived."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import eq
from pathlib import Path
from typing import Literal

from . import starter
from .archive.changes import Pending
from .captioners.plan import Plan
from .captioners.qualities import DECODER
from .configs.choices import Choices, Overrides
from .configs.settings import Settings
from .errors import CutlineError, UsageError
from .evaluation.metrics.java import find_java
from .formats.locations import cause_of
from .memory.derive import derive, index_folder, memory_lock
from .models.devices import free_bytes, gpu_faults, resolve_device, run_device
from .models.hub import NotOnDisk, locate, without_downloads
from .pipeline.captioning import archive_stages, captioning, plan_stages
from .pipeline.choices import resolve
from .pipeline.executor import Executor
from .storage.database import copy_fault, deleted_shards, query, refresh
from .storage.kept_out import unfinished
from .storage.memories import MANIFEST, StoredMemory, open_memory
from .storage.runs import close_abandoned
from .storage.shards import DAMAGED, is_sound
from .storage.upkeep import maintain, result_stores
from .storage.workspace import Workspace
from .vectors import Vectors, as_matrix, normalise

Level = Literal["ok", "warning", "problem"]
Check = Iterator[tuple[Level, str]]

_LOW_SPACE = 1 << 30
_EXPECTED = """SELECT stage, recipes, list(DISTINCT sha256) FROM (
    SELECT stage, sha256, list(recipe ORDER BY recipe) AS recipes FROM (
        FROM raw.path_recipes WHERE path NOT IN (SELECT path FROM stage_failures)
        QUALIFY started_at = max(started_at) OVER (PARTITION BY path)
    ) GROUP BY path, stage, sha256
) GROUP BY ALL ORDER BY ALL"""
_REPAIR = "Run `cutline doctor --repair`."
_LEAST_COSINE = 0.995
_TRY_FLOAT32 = "Try again with --set encoder.precision=float32, and keep that if it passes."
_CHECK_DRIVER = (
    "Check that the driver (nvidia-smi) suits this build of torch, or set run.device=cpu."
)


@dataclass(frozen=True)
class Finding:
    level: Level
    subject: str
    detail: str


def doctor(
    *,
    repair: bool = False,
    config: str | Path | None = None,
    overrides: Overrides = (),
    workspace: str | Path | None = None,
) -> list[Finding]:
    """Report on everything that a run with these settings needs; with `repair`, mend first."""
    home = Workspace.open(workspace)
    settings = resolve(Choices(config=config, overrides=overrides)).settings
    findings = []
    for subject, check in (
        ("device", _device(settings, home)),
        ("java", _java()),
        ("disk", _disk(home)),
        ("workspace", _shards(home, repair)),
        ("takedown", _takedown(home)),
        ("database", _database(home, repair)),
        ("memory", _memories(home, repair)),
        ("models", _models(settings, home)),
    ):
        try:
            for level, detail in check:
                findings.append(Finding(level, subject, detail))
        except (CutlineError, OSError) as error:
            findings.append(Finding("problem", subject, " ".join(str(error).split())))
    # This reads the views, which would mend some of those problems without being asked.
    if home.marker.exists() and not any(finding.level == "problem" for finding in findings):
        findings += (Finding(level, "workspace", detail) for level, detail in _gaps(home))
    return findings


def _device(settings: Settings, workspace: Workspace) -> Check:
    try:
        device = resolve_device(settings.run.device)
    except UsageError:
        if settings.run.ray in (None, "local") or run_device(settings.run) != "cuda":
            raise
        yield "ok", "The GPUs are the Ray cluster's. To check them, run this on each node."
        return
    yield "ok", f"{device}, {os.cpu_count()} CPU cores"
    if device != "cpu":
        yield from _gpu(settings, device, workspace)
    elif settings.run.device == "auto":
        yield from (("warning", fault) for fault in gpu_faults())


def _gpu(settings: Settings, device: str, workspace: Workspace) -> Check:
    """Caption the starter's photos there and on the CPU in float32, and compare."""
    import torch

    if device.startswith("cuda"):
        name, free = torch.cuda.get_device_name(device), free_bytes(device) / 2**30
        yield "ok", f"{name}, with {free:.1f} GiB free, under torch {torch.__version__}"
    plan = captioning(plan_stages(settings, workspace, exact=False)).plan
    is_ours = plan.decoder.name == DECODER if plan.decoder else not plan.picture
    if not is_ours:  # It may be served, or too large for the CPU.
        settings = Settings(quality="fast", run=settings.run)
    try:
        on_gpu = _sample_run(settings, device, workspace, rounds=2)
    except (RuntimeError, TypeError) as error:
        yield "problem", f"Captioning fails on {device} ({cause_of(error)}). {_CHECK_DRIVER}"
        return
    exact = replace(settings, encoder=replace(settings.encoder, precision="float32"))
    on_cpu = _sample_run(exact, "cpu", workspace, rounds=1)
    plan, count = on_gpu.plan, len(on_gpu.captions)
    cosine = float((on_gpu.vectors * on_cpu.vectors).sum(axis=1).min())
    same = sum(map(eq, on_gpu.captions, on_cpu.captions))
    precision = plan.encoder.precision if plan.encoder else plan.precision
    quality = f" at {plan.settings.quality}" if plan.settings.quality else ""
    said = (
        f"{plan.settings.captioner}{quality} in {precision}: {same} of {count} captions are the "
        f"CPU's (half must be), and vectors agree to {cosine:.4f} ({_LEAST_COSINE} is needed)."
    )
    if not (cosine >= _LEAST_COSINE and 2 * same >= count):
        cure = _CHECK_DRIVER if precision == "float32" else _TRY_FLOAT32
        yield "problem", f"{said} {cure}"
        return
    yield "ok", said
    yield "ok", f"{count / on_gpu.seconds:,.1f} photos a second in this batch; full ones go faster."


@dataclass(frozen=True)
class _SampleRun:
    plan: Plan
    vectors: Vectors
    captions: list[str | None]
    seconds: float
    """Those of the last round, by which the models are loaded and warm."""


def _sample_run(settings: Settings, device: str, workspace: Workspace, rounds: int) -> _SampleRun:
    run = replace(settings.run, device=device, ray=None)
    stages = plan_stages(replace(settings, run=run), workspace, ["embed"], exact=False)
    executor = Executor(stages, run, stored=False)
    files = [Pending(str(path), "") for path in sorted(starter.PHOTOS.glob("*.jpg"))]
    for _ in range(rounds):
        for ledger in executor.ledgers.values():
            ledger.fresh.clear()
        began, keys = time.perf_counter(), []
        for batch in executor.batches(files):
            executor.compute(batch)
            keys += [one.sha256 or "" for one in batch]
        seconds = time.perf_counter() - began
    embedded, captioned = (executor.ledgers[name].rows(keys) for name in ("embed", "caption"))
    if len(embedded) < len(files):
        reason = next(iter(executor.ledgers["embed"].failures.values()), "one cannot be read")
        raise CutlineError(f"A sample photo fails on {device} ({reason}). {_CHECK_DRIVER}")
    vectors = normalise(as_matrix([embedded[key]["embedding"] for key in keys]))
    captions = [captioned[key]["caption"] if key in captioned else None for key in keys]
    return _SampleRun(captioning(stages).plan, vectors, captions, seconds)


def _java() -> Check:
    if java := find_java():
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run([java, "-version"], capture_output=True, timeout=60, check=True)
            yield "ok", done.stderr.decode(errors="replace").partition("\n")[0]
            return
    yield "warning", "Java does not run, so METEOR is unavailable. Install, say, default-jre."


def _disk(workspace: Workspace) -> Check:
    folder = next(path for path in (workspace.root, *workspace.root.parents) if path.exists())
    free = shutil.disk_usage(folder).free
    if not os.access(folder, os.W_OK):
        yield "problem", f"{folder} cannot be written. Choose another with --workspace."
    yield "warning" if free < _LOW_SPACE else "ok", f"{free / 2**30:,.1f} GiB free in {folder}"


def _shards(workspace: Workspace, repair: bool) -> Check:
    sound = 0
    for store in result_stores(workspace):
        for path in store.listed():
            with suppress(FileNotFoundError):
                if store.verify(path) if repair else is_sound(path):
                    sound += 1
                elif path.exists():
                    yield "problem", f"{path} is damaged. {_REPAIR}"
    if repair and workspace.marker.exists():
        close_abandoned(workspace)
        maintain(workspace)
    for path in sorted(workspace.root.glob(f"*/**/*{DAMAGED}")):
        yield "warning", f"{path} was set aside. Run its job again, then delete it."
    yield "ok", f"{sound:,} sound shards in {workspace.root}"


def _takedown(workspace: Workspace) -> Check:
    if unfinished(workspace).exists():
        yield "problem", "`cutline forget` was interrupted. Run it again, which finishes it."


def _database(workspace: Workspace, repair: bool) -> Check:
    if repair and workspace.marker.exists():
        if refresh(workspace, rebuild=True):
            yield "ok", f"{workspace.database} was rebuilt."
        else:
            yield "problem", f"{workspace.database} cannot be rebuilt. Close what has it open."
    elif fault := copy_fault(workspace):
        yield "problem", f"{workspace.database} is damaged ({fault[:80]}). {_REPAIR}"
    elif deleted := deleted_shards(workspace):
        for path in deleted:
            yield (
                "problem",
                f"{path} was deleted. {workspace.database.name} has its rows. {_REPAIR}",
            )
    elif workspace.database.exists():
        yield "ok", str(workspace.database)


def _gaps(workspace: Workspace) -> Check:
    """The database has no vectors, and may itself have been lost along with a shard."""
    stores = result_stores(workspace)
    for stage, recipes, keys in zip(*query(workspace, _EXPECTED).to_pydict().values(), strict=True):
        own = (s for s in stores if s.folder.name in recipes and s.key[-1] == "sha256")
        shards = (rows for store in own for rows in store.scan(["sha256"]))
        if lacking := set(keys).difference(*(rows[0].to_pylist() for rows in shards)):
            yield (
                "warning",
                f"{len(lacking):,} photos have no row of the stage {stage}: a shard was deleted, "
                "or a run stopped early. The next run makes them.",
            )


def _memories(workspace: Workspace, repair: bool) -> Check:
    if starter.MEMORY.is_dir():
        shards = open_memory(starter.NAME, starter.MEMORY).shards
        if not all(map(is_sound, shards.listed())):
            yield "problem", "The starter memory is damaged. Install Cutline again."
    for manifest in sorted(workspace.memories.glob(f"*/{MANIFEST}")):
        try:
            yield from _memory(open_memory(manifest.parent.name, manifest.parent), repair)
        except CutlineError as error:
            yield "problem", str(error)


def _memory(memory: StoredMemory, repair: bool) -> Check:
    name, shards = repr(memory.name), memory.shards
    again = f"Run `cutline memory build {memory.name}` with its sources again."
    verdicts = [shards.verify(path) if repair else is_sound(path) for path in shards.listed()]
    if not all(verdicts):
        yield "problem", f"{name} has a damaged shard. {again if repair else _REPAIR}"
    elif not memory.manifest.fingerprint:
        yield "warning", f"{name} is unfinished. {again}"
    elif len(shards.read(["key"])) != memory.manifest.sentences:
        yield "problem", f"{name} has other sentences than its index. {again}"
    elif repair:
        with memory_lock(memory):
            derive(memory).save_manifest()
        yield "ok", f"{name} was indexed again."
    elif not index_folder(memory).is_dir():
        yield "warning", f"{name} has lost its index. {_REPAIR}"
    else:
        yield "ok", f"{name} holds {memory.manifest.sentences:,} sentences."


def _models(settings: Settings, workspace: Workspace) -> Check:
    """Plan the stages as `cutline caption` would, which finds every model that they name."""
    absent = []
    with without_downloads():
        for name in (settings.encoder.name, settings.encoder.sentences):
            try:
                yield "ok", f"{locate(name).name} is on disk."
            except NotOnDisk as error:
                absent.append(str(error))
                yield "warning", str(error)
        try:
            plan = captioning(archive_stages(settings, workspace)).plan
        except NotOnDisk as error:
            if str(error) not in absent:
                yield "warning", str(error)
            return
    if plan.decoder:
        yield "ok", f"{plan.decoder.name} is on disk."
    quality = f" at {plan.settings.quality}" if plan.settings.quality else ""
    yield "ok", f"{settings.captioner} is ready{quality}, with the recipe {plan.recipe}."
