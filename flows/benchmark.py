"""A benchmark: config -> memories and models -> captions -> leak check -> scores."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from cutline.configs.benchmark import read_benchmark
from cutline.configs.load import as_json, read_config
from cutline.errors import CutlineError, UsageError
from cutline.evaluation.benchmarks.inputs import ON_PHOTOS, Inputs
from cutline.evaluation.benchmarks.needs import Need
from cutline.evaluation.benchmarks.plan import BenchmarkPlan, Cell, plan_benchmark
from cutline.evaluation.benchmarks.results import (
    Benchmark,
    Line,
    results_file,
    save_benchmark,
    stored_config,
)
from cutline.evaluation.leaks import LeakCheck
from cutline.evaluation.locks.lock import LOCK, TOLERANCE, check_tolerance, is_lock, open_lock
from cutline.evaluation.locks.portable import FileNames, as_folder, data_folder
from cutline.evaluation.locks.writing import write_lock
from cutline.evaluation.nic import baselines
from cutline.evaluation.runs import read_run, register_run
from cutline.evaluation.samples import (
    CaptionMatches,
    match_captions,
    match_samples,
    with_photos,
    write_candidates,
)
from cutline.evaluation.scores import save_scoring
from cutline.formats.locations import label
from cutline.formats.remote import local_copy, output_path
from cutline.hashing import digest
from cutline.models.hub import pinned
from cutline.models.spec import encoder_spec
from cutline.pipeline.vector_import import import_vectors
from cutline.progress import notice
from cutline.storage.origins import Origin
from cutline.storage.workspace import Workspace
from cutline.tasks.runtime import task

from .caption import benchmark_captions
from .engine.display import name_run, publish
from .engine.runtime import flow
from .memory import build_memory
from .score import measure
from .vectors import image_vectors


@dataclass(frozen=True)
class _Captioned:
    run_id: str
    recipe: str
    matches: CaptionMatches
    photos_per_second: float | None = None
    failed: int = 0
    """How many photos could not be read or captioned."""


def benchmark(
    config: str | Path,
    data: str | Path | None = None,
    only: Sequence[str] = (),
    output: str | Path | None = None,
    fresh: bool = False,
    rebuild: bool = False,
    overrides: Sequence[str] = (),
    workspace: str | Path | None = None,
    tolerance: float | None = None,
) -> Benchmark:
    """Run the benchmark in a YAML file or a lock file, or repeat a stored one by its id.

    `output` is a folder for the tables, each row's captions as COCO results, and
    `benchmark.lock.yaml`, which states `tolerance`.
    """
    home, folder = Workspace.open(workspace), output_folder(output, config)
    path, root = local_copy(config), data_folder(data)
    check_tolerance(tolerance)
    repeated: Sequence[Line] = ()
    names, stated = FileNames(root, [as_folder(config).parent]), TOLERANCE
    if not path.is_file():
        written, repeated = stored_config(str(config), home)
    elif is_lock(values := read_config(path)):
        opened = open_lock(values, path, root)
        if opened.missing and not only:
            raise UsageError(opened.why_missing)
        notice("Running this lock as a config. To check its inputs and scores, add --verify.")
        written, names, stated = opened.config, opened.names, opened.lock.tolerance
    else:
        written = read_benchmark(path, data)
    with pinned(written.revisions):
        plan = plan_benchmark(written, only, fresh, overrides, home)
        result = run_benchmark(plan, Inputs(plan, home), rebuild, repeated, folder, home)
        if folder:
            save_lock(folder, plan, result, names, stated if tolerance is None else tolerance, home)
    return result


def output_folder(output: str | Path | None, config: str | Path) -> Path | None:
    if not output:
        return None
    if (folder := output_path(output)).is_file():
        raise UsageError(f"{folder} is a file. Name a folder as the output.")
    if (as_folder(output) / LOCK).resolve() == as_folder(config).resolve():
        raise UsageError(f"{config} would be replaced by this run's lock. Name another --output.")
    return folder


def save_lock(
    folder: Path,
    plan: BenchmarkPlan,
    result: Benchmark,
    names: FileNames,
    tolerance: float,
    home: Workspace,
) -> None:
    """A trainer that may not overwrite trains nothing, and so only confirms a stored model."""
    write_lock(folder, plan, result, names, tolerance, home, partial(_train, home, False))


@flow("benchmark")
def run_benchmark(
    plan: BenchmarkPlan,
    inputs: Inputs,
    rebuild: bool,
    repeated: Sequence[Line],
    output: Path | None,
    home: Workspace,
) -> Benchmark:
    """Build what is missing, then caption and score every cell."""
    name_run(plan.benchmark_id, f"benchmark:{plan.config.name}", config=as_json(plan.config))
    _prepare(plan, inputs, rebuild, home.create())
    tested = {cell.declared for cell in plan.cells}
    checks = {
        name: LeakCheck(home, name, plan.datasets[name], plan.config.paths) for name in tested
    }
    lines: list[Line] = []
    failed = 0
    for number, cell in enumerate(plan.cells, 1):
        notice(f"[{number}/{len(plan.cells)}] {cell.name} on {cell.dataset}")
        check = checks[cell.declared]
        notes = task(check.of_sources)(plan.texts_seen(cell, check))
        captioned = _caption(cell, plan, home)
        failed += captioned.failed
        lines += _score(cell, captioned, notes, plan, home)
        if output and cell.imported is None and cell.row.baseline != "human":
            captions = {sample.image: sample.caption for sample in captioned.matches.samples}
            write_candidates(output / results_file(plan.config, cell), captions, cell.data)
    result = save_benchmark(plan, lines, repeated, failed, home)
    publish("leaderboard", *result.tables())
    if output:
        result.write_tables(output)
    return result


def _prepare(plan: BenchmarkPlan, inputs: Inputs, rebuild: bool, home: Workspace) -> None:
    """Each step does nothing if it is done, and refuses what is not as the config describes."""
    for file, photos in inputs.vectors.items():
        import_vectors(file, [photos], overrides=as_json(plan.base), workspace=home.root)
    for name, settings in inputs.memories.items():
        if inputs.must_build(name, files := inputs.memory_files(name), rebuild):
            for column, own in groupby(files, key=itemgetter(1)):
                sources, overrides = [file for file, _ in own], as_json(settings)
                built = build_memory(
                    name, sources, column, overrides=overrides, workspace=home.root
                )
                notice(str(built))
    for model in inputs.models:
        _train(home, rebuild, model, inputs.arguments(model))


def _train(home: Workspace, overwrite: bool, model: Need, given: Origin) -> None:
    from . import train  # It imports torch.

    notice(f"The {model}:")
    trainer = partial(getattr(train, f"train_{model.kind}"), model.name, overrides=given.settings)
    trainer = partial(trainer, overwrite=overwrite, workspace=home.root)
    if model.kind in ON_PHOTOS:
        trainer(given.sources[0], split=given.split, images=given.images)
    elif model.kind == "parser":
        trainer(given.sources)
    else:
        trainer(given.sources, given.start, given.column)


def _caption(cell: Cell, plan: BenchmarkPlan, home: Workspace) -> _Captioned:
    """Get the captions of one row on one data set: from a captioner, a baseline or a file."""
    if cell.captions_photos:
        return _run_captioner(cell, home)
    if cell.row.baseline == "human":
        matches = baselines.first_references(cell.data)
        captions: Mapping[str, str] = {sample.image: sample.caption for sample in matches.samples}
    else:
        captions = cell.imported or _borrowed(cell, plan, home)
        matches = match_captions(cell.row.file or cell.name, captions, cell.data)
    kind = "imported" if cell.imported else "baseline"
    captioner = cell.row.captioner or cell.row.baseline or cell.name
    run_id = register_run(home, kind, captioner, label(cell.row.file or cell.data.source), captions)
    matches = replace(matches, samples=with_photos(matches.samples, cell.data))
    return _Captioned(run_id, digest(captions), matches, cell.row.photos_per_second)


def _score(
    cell: Cell, captioned: _Captioned, notes: Sequence[str], plan: BenchmarkPlan, home: Workspace
) -> Iterator[Line]:
    """Score on the whole data set, then on each of its domains apart, as NoCaps does."""
    domains, run_id = cell.data.domains, captioned.run_id
    parts = {cell.dataset: captioned.matches} | {
        f"{cell.dataset}/{domain}": captioned.matches.within(domains, domain)
        for domain in sorted(set(domains.values()))
    }
    line = {"name": cell.name, "run_id": run_id, "recipe": captioned.recipe}
    line |= {"series": cell.row.label, "point": json.dumps(cell.point, default=str)}
    for dataset, matches in parts.items():
        if matches.samples:
            scorer = task(baselines.measure_people) if cell.row.baseline == "human" else measure
            measured = scorer(home, matches.samples, plan.suite)
            speed = captioned.photos_per_second
            save_scoring(home, run_id, dataset, matches, measured, speed, notes)
            yield line | {"dataset": dataset}


def _run_captioner(cell: Cell, home: Workspace) -> _Captioned:
    names = {label(photo.path): photo.name for photo in cell.data.photos}
    paths = [photo.path for photo in cell.data.photos]
    run = benchmark_captions(paths, cell.settings, home, cell.dataset)
    samples, speed = read_run(home, run.run_id)
    if not samples:
        raise CutlineError(
            f"No photo under {cell.data.root} could be read and captioned for {cell.name}. "
            "The view run_files has the reasons."
        )
    named = (replace(sample, image=names.get(sample.image, sample.image)) for sample in samples)
    matches = match_samples(f"run {run.run_id}", named, cell.data)
    return _Captioned(run.run_id, run.recipe, matches, speed, run.images_failed)


def _borrowed(cell: Cell, plan: BenchmarkPlan, home: Workspace) -> dict[str, str]:
    """The random and nearest baselines, which take captions from the training photos."""
    training, seed = plan.datasets[str(cell.row.train)], plan.config.seed
    if cell.row.baseline == "random":
        return baselines.random_captions(list(cell.data.references), training.captions, seed)
    encoder, run = cell.settings.encoder, cell.settings.run
    spec = encoder_spec(encoder.name, encoder.precision, run)
    ours, theirs = ({photo.path: photo for photo in data.photos} for data in (cell.data, training))
    tested, known = (image_vectors(list(photos), spec, home, run) for photos in (ours, theirs))
    if not (tested.paths and known.paths):
        raise CutlineError(f"Row {cell.name!r} needs photos of both data sets. Check their files.")
    names = [ours[path].name for path in tested.paths]
    captions = [theirs[path].captions for path in known.paths]
    return baselines.nearest_captions(names, tested.vectors, known.vectors, captions, seed)
