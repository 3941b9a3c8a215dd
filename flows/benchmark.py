"""A benchmark: config -> memories and models -> captions -> leak check -> scores."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from cutline.configs.load import as_json
from cutline.errors import CutlineError, UsageError
from cutline.evaluation.benchmarks.inputs import Inputs
from cutline.evaluation.benchmarks.plan import BenchmarkPlan, Cell, plan_benchmark
from cutline.evaluation.benchmarks.results import (
    Benchmark,
    Line,
    find_config,
    results_file,
    save_benchmark,
)
from cutline.evaluation.leaks import LeakCheck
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
from cutline.formats.remote import output_path
from cutline.hashing import digest
from cutline.models.spec import encoder_spec
from cutline.pipeline.vector_import import import_vectors
from cutline.progress import notice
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
) -> Benchmark:
    """Run the benchmark in a YAML file, or repeat a stored one by its id.

    `output` is a folder for the tables, and for each row's captions as COCO results.
    """
    home, folder = Workspace.open(workspace), output_path(output) if output else None
    if folder and folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Name a folder as the output.")
    written, repeated = find_config(str(config), data, home)
    plan = plan_benchmark(written, only, fresh, overrides)
    return _benchmark(plan, Inputs(plan, home), rebuild, repeated, folder, home)


@flow("benchmark")
def _benchmark(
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
            column, overrides = plan.config.memories[name].column, as_json(settings)
            notice(str(build_memory(name, files, column, overrides=overrides, workspace=home.root)))
    for (kind, name), (spec, overrides) in inputs.models.items():
        from .train import train_cbart, train_invlm, train_nic  # These import torch.

        notice(f"The {kind} model {name}:")
        if kind == "nic":
            data = plan.config.datasets[spec.sources[0]]
            train = partial(train_nic, name, data.path, split=data.split, images=data.images)
            train(config=spec.config, overrides=overrides, workspace=home.root, overwrite=rebuild)
        else:
            fit = train_cbart if kind == "cbart" else train_invlm
            tune = partial(fit, name, inputs.training_sources(spec), spec.start)
            tune(config=spec.config, overrides=overrides, workspace=home.root, overwrite=rebuild)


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
        raise CutlineError(f"No photo under {cell.data.root} could be read. Check the files.")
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
