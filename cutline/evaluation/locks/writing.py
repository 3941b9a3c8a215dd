"""Writes the lock file of a benchmark that has just been run."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

import yaml

from cutline.captioners.registry import find_captioner
from cutline.configs.benchmark import (
    BenchmarkConfig,
    Kind,
    RowSpec,
    TrainingSpec,
    Values,
    with_texts,
)
from cutline.configs.load import flatten, nest
from cutline.evaluation.benchmarks.inputs import Inputs
from cutline.evaluation.benchmarks.needs import LOCAL, MEMORY, Need
from cutline.evaluation.benchmarks.plan import BenchmarkPlan
from cutline.evaluation.benchmarks.results import Benchmark
from cutline.evaluation.scores import read_samples, score_notes
from cutline.formats.locations import without_folders
from cutline.formats.text import read_text
from cutline.hashing import digest
from cutline.language.blocking import SHIPPED
from cutline.models.hub import weights_digest
from cutline.progress import notice
from cutline.storage.atomic import write_text
from cutline.storage.memories import find_memory
from cutline.storage.workspace import Workspace

from .hashes import Used, find_used, hub_hashes, photo_hashes, software, text_hashes
from .lock import (
    FORMAT,
    LOCK,
    PHOTO_LIST,
    Lock,
    LockedLine,
    Unrepeatable,
    line_renames,
    with_new_names,
    with_rows,
)
from .portable import FileNames, as_folder, is_of_a_machine, is_of_the_run
from .stored import Confirm, describe_stored

_COMPACT = ("scores", "benchmark")
"""The parts whose innermost mappings are written on one line."""
_HEADER = f"""\
# A benchmark's scores, with all that they were computed from. To compute them again and compare:
#   cutline benchmark {LOCK} --verify --data FOLDER
# $DATA is that folder, or the one that holds this file. A score agrees if it lies within
# `tolerance` points of the one here, or above 100 within that many percent.
"""


def write_lock(
    output: Path,
    plan: BenchmarkPlan,
    result: Benchmark,
    names: FileNames,
    tolerance: float,
    home: Workspace,
    confirm: Confirm,
) -> None:
    """It holds the rows that were run this time, and only what those need."""
    for row in (unfit := {c.row.label for c in plan.cells if _varies_an_address(c.point)}):
        notice(f"The lock leaves out {row}, since it can hold no address or program in a `grid`.")
    if not (labels := {cell.row.label for cell in plan.cells} - unfit):
        return
    if left_out := [row.label for row in plan.config.rows if row.label not in labels | unfit]:
        notice(f"The lock leaves out {', '.join(left_out)}. To lock every row, leave out --only.")
    plan, inputs, unknown = describe_stored(_as_run(plan, labels), home, confirm)
    used = find_used(plan, inputs)
    hub, (photos, listed) = hub_hashes(used), photo_hashes(used)
    config = _portable(_used_of(plan.config, inputs, used), inputs, used, names)
    config = replace(
        config,
        revisions={name: str(own["revision"]) for name, own in hub.items()},
        settings=nest(config.settings),
        scoring=nest(config.scoring),
    )
    near, blocked = names.near(as_folder(output)), home.root / SHIPPED.name
    screens = any(
        find_captioner(c.settings.captioner).judged for c in plan.cells if c.captions_photos
    )
    lock = Lock(
        lock=FORMAT,
        scores=tuple(locked_lines(result, plan, line_renames(plan.config, config), home)),
        tolerance=tolerance,
        benchmark=with_new_names(plan.config, config),
        inputs=text_hashes(used, names.name) | photos | hub,
        unrepeatable=tuple(_unrepeatable(plan, config, unknown, home)),
        folders=tuple(folder for folder in near.values() if folder != "."),
        blocked=read_text(blocked) if screens and blocked.exists() else "",
        made=made_hashes(inputs, home),
        seeds=_seeds(config),
        software=software(plan),
    )
    lines = (line for name, own in listed.items() for line in (f"# {name}", *own))
    write_text(output / PHOTO_LIST, "".join(f"{line}\n" for line in lines))
    write_text(output / LOCK, _HEADER + _as_yaml(lock))
    data = " --data FOLDER" * (len(names.outside) < len(names.names))
    notice(f"To verify it on any machine: cutline benchmark {output / LOCK} --verify{data}")
    if far := [name for name, folder in names.outside.items() if folder not in near]:
        notice(f"It must find these beside the lock, or under --data: {', '.join(far)}.")
    for one in lock.unrepeatable:
        notice(f"{', '.join(one.rows)} cannot be verified, for want of {one.what}. {one.why}")


def locked_lines(
    result: Benchmark, plan: BenchmarkPlan, renamed: Mapping[str, str], home: Workspace
) -> Iterator[LockedLine]:
    """`renamed` gives the name in the lock of each line that was run."""
    for entry in (entry for entry in result.entries if entry.name in renamed):
        scoring = entry.scoring
        scores = [score for metric, score in scoring.scores.items() if metric in plan.suite.metrics]
        notes = [*scoring.remarks, *score_notes(score for score in scores if score.reason)]
        yield LockedLine(
            renamed[entry.name],
            scoring.dataset,
            scoring.images,
            {score.metric: score.value and round(score.value, 4) for score in scores},
            digest([(one.image, one.caption) for one in read_samples(home, scoring.content)]),
            tuple(map(without_folders, notes)),
        )


def made_hashes(inputs: Inputs, home: Workspace) -> dict[str, str]:
    return {
        str(need): find_memory(home, need.name).manifest.fingerprint
        if need.kind == MEMORY
        else weights_digest(need.folder(home))
        for need in sorted({need for need in inputs.needs.values() if need.is_made})
    }


def _varies_an_address(point: Mapping[str, Any]) -> bool:
    texts = {k: v.removeprefix("hf:") for k, v in flatten(point).items() if isinstance(v, str)}
    return any(
        is_of_a_machine(k, v) and not Path(v).expanduser().exists() for k, v in texts.items()
    )


def _as_run(plan: BenchmarkPlan, labels: set[str]) -> BenchmarkPlan:
    """A row whose captions came from a file is only that, and absent vectors played no part."""

    def row(own: RowSpec) -> RowSpec:
        imported = replace(own, captioner=None, baseline=None, train=None, settings={})
        return imported if own.file else own

    def present(specs: Mapping[str, Any]) -> dict[str, Any]:
        absent = (name for name, spec in specs.items() if not Path(spec.vectors or "").is_file())
        return {**specs, **{name: replace(specs[name], vectors=None) for name in absent}}

    config = with_rows(plan.config, labels)
    config = replace(
        config,
        rows=tuple(map(row, config.rows)),
        datasets=present(config.datasets),
        memories=present(config.memories),
    )
    cells = tuple(replace(c, row=row(c.row)) for c in plan.cells if c.row.label in labels)
    return replace(plan, config=config, cells=cells)


def _used_of(config: BenchmarkConfig, inputs: Inputs, used: Used) -> BenchmarkConfig:
    """Leave out what no row needs, how the run went, and each row's copy of the shared settings."""

    def shaping(settings: Values) -> Values:
        return {key: value for key, value in flatten(settings).items() if not is_of_the_run(key)}

    def row(own: RowSpec) -> RowSpec:
        known = shaping(config.settings) | {"captioner": own.captioner}
        differing = {k: v for k, v in shaping(own.settings).items() if (k, v) not in known.items()}
        return replace(own, settings=differing)

    trainings: dict[Kind, dict[str, TrainingSpec]] = {}
    for (kind, name), (spec, _) in inputs.models.items():
        own = trainings.setdefault(cast(Kind, kind), {})
        own[name] = replace(spec, settings=shaping(spec.settings))
    return replace(
        config,
        datasets={name: spec for name, spec in config.datasets.items() if name in used.captions},
        memories={name: spec for name, spec in config.memories.items() if name in inputs.memories},
        trainings=trainings,
        settings=shaping(config.settings),
        scoring=shaping(config.scoring),
        rows=tuple(map(row, config.rows)),
    )


def _portable(
    config: BenchmarkConfig, inputs: Inputs, used: Used, names: FileNames
) -> BenchmarkConfig:
    """Name each file and model as any machine can. A path that nothing loads is left out."""
    loaded = {
        written.name: need.name
        for written, need in inputs.needs.items()
        if need.kind == LOCAL or "/" in written.name
    }
    varied = {key for row in config.rows for key in row.grid}

    def portable(key: str, text: str) -> str | None:
        text = text if key == "memory" else loaded.get(text, text)
        if not is_of_a_machine(key, text):
            return text
        is_kept = text in used.files or key.startswith(".") or key in varied
        return names.name(text) if is_kept else None

    changed = with_texts(config, portable)
    rows = tuple(
        replace(
            new, name=new.captioner if old.name == old.captioner else without_folders(old.label)
        )
        for old, new in zip(config.rows, changed.rows, strict=True)
    )
    return replace(changed, rows=rows, notes=tuple(map(without_folders, config.notes)))


def _unrepeatable(
    plan: BenchmarkPlan, locked: BenchmarkConfig, unknown: Mapping[Need, str], home: Workspace
) -> Iterator[Unrepeatable]:
    rows: dict[tuple[str, str], dict[str, None]] = {}
    labels = {old.label: new.label for old, new in zip(plan.config.rows, locked.rows, strict=True)}
    for cell in plan.cells:
        needs = Inputs(replace(plan, cells=(cell,)), home).needs.values() if unknown else ()
        lacking = [(str(need), unknown[need]) for need in needs if need in unknown]
        if cell.captions_photos and cell.settings.vision.context:
            lacking.append(("the catalogue", "It was imported into the workspace."))
        for cause in lacking:
            rows.setdefault(cause, {})[labels[cell.row.label]] = None
    return (Unrepeatable(what, why, tuple(own)) for (what, why), own in rows.items())


def _seeds(config: BenchmarkConfig) -> dict[str, int]:
    seeds = {
        "the baselines": config.seed,
        "the intervals": flatten(config.scoring)["bootstrap.seed"],
    }
    for kind, specs in config.trainings.items():
        seeds |= {str(Need(kind, name)): spec.settings["fit.seed"] for name, spec in specs.items()}
    for row in (row for row in config.rows if row.captioner == "nic"):
        seeds[f"sampling in {row.label}"] = (flatten(config.settings) | row.settings)["nic.seed"]
    return seeds


def _as_yaml(lock: Lock) -> str:
    """What is empty is left out, but for a setting, whose default may be something else."""

    def filled(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in fields if value not in (None, "", (), {})}

    values = json.loads(json.dumps(asdict(lock, dict_factory=filled), default=str))
    text = ""
    for key, value in values.items():
        style = None if key in _COMPACT else False
        text += "\n"
        text += yaml.safe_dump({key: value}, default_flow_style=style, sort_keys=False, width=100)
    return text
