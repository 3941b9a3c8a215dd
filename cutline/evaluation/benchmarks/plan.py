"""Turns a benchmark's config into cells, and finds its mistakes before any work starts."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from cutline.captioners.qualities import SEEING, quality_of, split_models
from cutline.captioners.registry import find_captioner
from cutline.configs.benchmark import BenchmarkConfig, RowSpec
from cutline.configs.load import S, as_json, flatten, load_settings
from cutline.configs.scoring import ScoreSettings
from cutline.configs.settings import Settings
from cutline.errors import UsageError, unknown_name
from cutline.evaluation.leaderboard import published_tables
from cutline.evaluation.leaks import LeakCheck
from cutline.evaluation.metrics.measurement import expand_metrics
from cutline.evaluation.metrics.suite import Suite
from cutline.evaluation.samples import match_captions, read_candidates
from cutline.formats.datasets import Dataset, load_dataset
from cutline.hashing import digest
from cutline.storage.models import model_folder
from cutline.storage.workspace import Workspace


class Datasets:
    """A config's data sets, each opened when it is first needed."""

    def __init__(self, config: BenchmarkConfig) -> None:
        self._specs = config.datasets
        self._opened: dict[str, Dataset] = {}

    def __getitem__(self, name: str) -> Dataset:
        if name not in self._specs:
            raise unknown_name("data set", name, self._specs)
        if name not in self._opened:
            spec = self._specs[name]
            self._opened[name] = load_dataset(spec.path, spec.split, spec.images)
        return self._opened[name]


@dataclass(frozen=True)
class Cell:
    """One line of a table: a row of the config, at one point of its grid, on one data set."""

    row: RowSpec
    point: Mapping[str, Any]
    settings: Settings
    declared: str
    """The data set's name in the config."""
    dataset: str
    """That name, with the subset's if there is one."""
    data: Dataset
    imported: Mapping[str, str] | None

    @property
    def name(self) -> str:
        return _cell_name(self.row, self.point)

    @property
    def captions_photos(self) -> bool:
        return self.imported is None and self.row.baseline is None

    @property
    def memories(self) -> tuple[str, ...]:
        uses = self.captions_photos and find_captioner(self.settings.captioner).memory
        return self.settings.memory if uses else ()

    @property
    def models(self) -> list[tuple[str, str]]:
        """The kind and name of each trained model that it loads."""
        if not self.captions_photos:
            return []
        if quality_of(self.settings) in SEEING:
            is_local = not self.settings.captioner.startswith("api:")
            return [
                ("adapter", name) for name in [self.settings.vision.adapter] if name and is_local
            ]
        captioner = find_captioner(self.settings.captioner)
        names = split_models(self.settings)[0] or filter(None, [captioner.default_model])
        return [(captioner.model, name) for name in names] if captioner.model else []


@dataclass(frozen=True)
class BenchmarkPlan:
    config: BenchmarkConfig
    """With every default and preset written out, so that it can be run again as it is."""
    base: Settings
    datasets: Datasets
    cells: tuple[Cell, ...]
    suite: Suite
    parsers: Mapping[str, str]
    """By name, the folder of each parser that the config trains."""

    @property
    def record(self) -> str:
        return json.dumps(asdict(self.config), default=str)

    @property
    def benchmark_id(self) -> str:
        return f"{self.config.name}-{digest(self.record)[:8]}"

    def texts_seen(self, cell: Cell, check: LeakCheck) -> list[str]:
        """Name the memories, files and data sets whose text a cell's captioner has seen."""
        if cell.row.baseline and cell.row.train and cell.imported is None:
            data = self.config.datasets[cell.row.train]
            return [f"{data.path}:{self.datasets[cell.row.train].split}"]
        return [*cell.memories, *check.learnt(cell.models)]


def plan_benchmark(
    config: BenchmarkConfig,
    only: Sequence[str],
    fresh: bool,
    overrides: Sequence[str],
    home: Workspace,
) -> BenchmarkPlan:
    """`only` names the rows to run. `fresh` computes those that a file could stand in for."""
    labels, only = {row.label for row in config.rows}, tuple(only or config.only)
    for name in only:
        if name not in labels:
            raise unknown_name("row", name, labels)
    lines = line_names(config.rows)
    for name in (name for row in config.rows for name in row.against):
        if name not in lines:
            raise unknown_name("row", name, lines)
    published_tables(config.published)
    for_scoring = [p.removeprefix("scoring.") for p in overrides if p.startswith("scoring.")]
    overrides = [pair for pair in overrides if not pair.startswith("scoring.")]
    base = _layered(Settings, config.config, config.settings, pairs=overrides)
    rows = tuple(_resolved(row, config, fresh, overrides) for row in config.rows)
    inherited = {"encoder.precision": base.encoder.precision, "run": as_json(base.run)}
    scoring = _layered(ScoreSettings, None, inherited, config.scoring, pairs=for_scoring)
    scoring = replace(scoring, metrics=expand_metrics([*scoring.metrics, *config.columns]))
    config = replace(
        config, rows=rows, only=only, config=None, settings=as_json(base), scoring=as_json(scoring)
    )
    datasets = Datasets(config)
    chosen = [row for row in rows if not only or row.label in only]
    parsers = {n: str(model_folder(home, "parser", n)) for n in config.trainings.get("parser", ())}
    cells = tuple(cell for row in chosen for cell in _cells(row, datasets, parsers))
    for (name, dataset), count in Counter((cell.name, cell.dataset) for cell in cells).items():
        if count > 1:
            raise UsageError(f"{count} rows on {dataset} are called {name!r}. Give each a `name`.")
    if untrained := parsers.get(scoring.parser):
        suite = Suite.plan(replace(scoring, parser=ScoreSettings.parser))
        suite = replace(suite, settings=replace(scoring, parser=untrained))
    else:
        suite = Suite.plan(scoring)
    return BenchmarkPlan(config, base, datasets, cells, suite, parsers)


def line_names(rows: Sequence[RowSpec]) -> list[str]:
    return [_cell_name(row, point) for row in rows for point in _grid_points(row)]


def _resolved(
    row: RowSpec, config: BenchmarkConfig, fresh: bool, overrides: Sequence[str]
) -> RowSpec:
    """Settle where a row's captions come from, on which data sets, and with which settings."""
    if not (row.captioner or row.baseline or row.file):
        raise UsageError(f"Row {row.label!r} needs a `captioner`, a `baseline` or a `file`.")
    if row.baseline and (row.captioner or row.grid or (row.file and row.baseline == "human")):
        raise UsageError(f"Row {row.label!r} is a baseline. Remove its other sources of captions.")
    if row.file and row.grid:
        raise UsageError(f"Row {row.label!r} has a `file`, which is one point. Remove its `grid`.")
    if row.baseline in ("random", "nearest") and not row.train:
        raise UsageError(f"Row {row.label!r} needs `train`: the data set to take captions from.")
    if row.file and (row.captioner or row.baseline) and (fresh or not Path(row.file).exists()):
        row = replace(row, file=None)
    named = {"captioner": row.captioner, "memory": row.memory, "model": row.model}
    own = {key: value for key, value in named.items() if value}
    settings = _layered(
        Settings, row.config or config.config, config.settings, row.settings, own, pairs=overrides
    )
    find_captioner(settings.captioner)
    tested = [name for name, spec in config.datasets.items() if not spec.split.startswith("train")]
    if not (datasets := row.datasets or tuple(tested)):
        raise UsageError(f"Row {row.label!r} has only training splits. Add a data set to test on.")
    written = replace(row, name=row.label, memory=(), model=(), config=None)
    return replace(written, settings=as_json(settings), datasets=datasets)


def _cells(row: RowSpec, datasets: Datasets, parsers: Mapping[str, str]) -> Iterator[Cell]:
    for declared in row.datasets:
        label, data = _subset(declared, datasets[declared], row.photos)
        imported = None
        if row.file:
            imported = read_candidates(Path(row.file), data)
            match_captions(row.file, imported, data)
            if row.photos:  # What lies outside the subset is left out on purpose.
                outside = datasets[declared].references.keys() - data.references.keys()
                names = datasets[declared].names
                imported = {k: v for k, v in imported.items() if names.find(k) not in outside}
        elif row.baseline != "human" and not data.photos:
            raise UsageError(
                f"None of the photos that {data.source} describes is under {data.root}. "
                f"Give the data set {declared} the key `images`."
            )
        if row.train and not row.file:
            datasets[row.train]
        for point in _grid_points(row):
            settings = _layered(Settings, None, row.settings, point)
            if folder := parsers.get(settings.concepts.parser):
                settings = replace(settings, concepts=replace(settings.concepts, parser=folder))
            yield Cell(row, point, settings, declared, label, data, imported)


def _grid_points(row: RowSpec) -> list[dict[str, Any]]:
    """Every combination of a row's grid; one empty point if it has none."""
    return [dict(zip(row.grid, values, strict=True)) for values in product(*row.grid.values())]


def _cell_name(row: RowSpec, point: Mapping[str, Any]) -> str:
    return " ".join([row.label, *(f"{key}={_plain(value)}" for key, value in point.items())])


def _subset(name: str, data: Dataset, photos: int | str | None) -> tuple[str, Dataset]:
    """A subset has a name of its own, so that its scores never stand among the whole's."""
    if isinstance(photos, str):
        chosen = match_captions(photos, read_candidates(Path(photos), data), data).samples
        names = [sample.image for sample in chosen]
    else:
        names = list(data.references)[:photos]
    if len(names) == len(data.references):
        return name, data
    if set(names) == set(list(data.references)[: len(names)]):
        return f"{name}/first-{len(names)}", data.only(names)
    return f"{name}/{len(names)}-photos-{digest(names)[:4]}", data.only(names)


def _layered(
    kind: type[S], preset: str | None, *layers: Mapping[str, Any], pairs: Sequence[str] = ()
) -> S:
    """Each layer wins over those before it, and KEY=VALUE pairs over all."""
    values = {key: value for layer in layers for key, value in flatten(layer).items()}
    for pair in pairs:
        load_settings(kind, None, [pair])
        key, _, text = pair.partition("=")
        values[key] = None if text == "null" else text
    return load_settings(kind, preset, values)


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
