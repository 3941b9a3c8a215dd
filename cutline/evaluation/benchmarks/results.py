"""A benchmark's result: its record in the workspace, its tables, and its files."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from typing import Any

from cutline.configs.benchmark import BenchmarkConfig, parse_config
from cutline.errors import UsageError
from cutline.evaluation.comparison import MetricDifference, ScoredRun, compare_runs
from cutline.evaluation.leaderboard import (
    Board,
    Entry,
    benchmark_boards,
    latest_records,
    published_tables,
)
from cutline.evaluation.leaks import leak_warnings
from cutline.evaluation.metrics.measurement import TITLES
from cutline.formats.datasets import ALL
from cutline.formats.locations import label
from cutline.formats.text_tables import TextTable, render
from cutline.hashing import digest
from cutline.storage.atomic import write_text
from cutline.storage.database import refresh
from cutline.storage.schema.scores import BENCHMARKS
from cutline.storage.workspace import Workspace

from .plan import BenchmarkPlan, Cell, line_names

Line = Mapping[str, str]
"""One of the `cells` of a stored benchmark."""


@dataclass(frozen=True)
class PairedDifference:
    """One line's scores less another's, on the photos that they share."""

    name: str
    against: str
    dataset: str
    photos: int
    metrics: tuple[MetricDifference, ...]
    reason: str | None
    """Why the two cannot be compared, if so."""


@dataclass(frozen=True)
class Benchmark:
    benchmark_id: str
    name: str
    boards: Sequence[Board]
    paired: Sequence[PairedDifference]
    published: Sequence[str]
    failed: int
    """How many photos could not be read, over all the rows."""

    @property
    def entries(self) -> list[Entry]:
        return [entry for board in self.boards for entry in board.entries]

    def tables(self) -> list[TextTable]:
        paired = filter(None, map(self._paired_table, self.boards))
        return [*map(Board.table, self.boards), *paired, *published_tables(self.published)]

    def as_json(self) -> dict[str, Any]:
        rows = [
            {"name": e.name, "imported": e.imported} | e.scoring.as_json() for e in self.entries
        ]
        notes = list(dict.fromkeys(note for board in self.boards for note in board.notes))
        paired = list(map(asdict, self.paired))
        return {"id": self.benchmark_id, "rows": rows, "paired": paired, "notes": notes}

    def write_tables(self, folder: Path) -> None:
        for style, suffix in (("markdown", "md"), ("latex", "tex")):
            write_text(folder / f"{_slug(self.name)}.{suffix}", render(self.tables(), style) + "\n")

    def _paired_table(self, board: Board) -> TextTable | None:
        rows, notes = [], leak_warnings(board.notes)
        for one in (one for one in self.paired if one.dataset == board.dataset):
            cells = {found.metric: str(found) for found in one.metrics}
            shown = (cells.get(metric, "-") for metric in board.columns)
            rows.append((one.name, one.against, f"{one.photos:,}", *shown))
            notes += [f"{one.name} less {one.against}: {one.reason}"] if one.reason else []
        title = f"{self.name}: paired differences on {board.dataset}, with 95% intervals"
        header = ("Captioner", "Less", "Photos", *(TITLES[metric] for metric in board.columns))
        return TextTable(title, header, rows, notes, left=2) if rows else None


def stored_config(benchmark_id: str, home: Workspace) -> tuple[BenchmarkConfig, Sequence[Line]]:
    """Return a stored benchmark's config, with the lines that it gave."""
    if record := latest_records(home, "benchmark_id").get(benchmark_id):
        config = parse_config(BenchmarkConfig, json.loads(record["config"]), benchmark_id)
        return config, record["cells"]
    raise UsageError(
        f"{benchmark_id} is no file and no stored benchmark. Name a YAML file, or an id from:\n"
        'cutline sql "SELECT benchmark_id, finished_at FROM benchmarks"'
    )


def save_benchmark(
    plan: BenchmarkPlan,
    lines: Sequence[Line],
    repeated: Sequence[Line],
    failed: int,
    home: Workspace,
) -> Benchmark:
    """Store the lines. Those of rows that `only` leaves out stay as they were last run."""
    config = plan.config
    recipes = {(line["name"], line["dataset"]): line["recipe"] for line in repeated}
    notes = [*config.notes, *_unlisted(plan)] + [
        f"{line['name']}: its memory, model or file has changed since the record."
        for line in lines
        if recipes.get((line["name"], line["dataset"]), line["recipe"]) != line["recipe"]
    ]
    others = line_names(
        [row for row in config.rows if config.only and row.label not in config.only]
    )
    earlier = latest_records(home, "benchmark").get(config.name, {}).get("cells", ())
    if kept := [line for line in earlier if line["name"] in others]:
        names = ", ".join(dict.fromkeys(line["name"] for line in kept))
        notes.append(f"Not run this time, and shown as last run: {names}.")
    labels = [row.label for row in config.rows]
    places = {name: labels.index(row.label) for row in config.rows for name in line_names([row])}
    record = {
        "benchmark_id": plan.benchmark_id,
        "benchmark": config.name,
        "finished_at": datetime.now(UTC),
        "config": plan.record,
        "cells": sorted([*lines, *kept], key=lambda line: places[line["name"]]),
        "notes": list(dict.fromkeys(notes)),
    }
    BENCHMARKS.append(home, [record])
    refresh(home)
    boards = benchmark_boards(home, record)
    paired = [one for board in boards for one in _paired(board, plan, home)]
    return Benchmark(plan.benchmark_id, config.name, boards, paired, config.published, failed)


def results_file(config: BenchmarkConfig, cell: Cell) -> str:
    """Names that would share a file get a hash, also under `--only`."""
    keys = product({*config.datasets, cell.dataset}, set(line_names(config.rows)))
    uses, slug = Counter(_slug("-".join(key)) for key in keys), _slug(f"{cell.dataset}-{cell.name}")
    return (
        f"{slug}.json"
        if uses[slug] == 1
        else f"{slug}-{digest((cell.dataset, cell.name))[:6]}.json"
    )


def _paired(board: Board, plan: BenchmarkPlan, home: Workspace) -> Iterator[PairedDifference]:
    """Lines meet only within a table: on the same data set and subset."""
    scorings = {entry.name: entry.scoring for entry in board.entries}
    pairs = dict.fromkeys(
        (entry.name, other)
        for entry in board.entries
        for row in plan.config.rows
        for other in row.against
        if row.label == entry.series and other in scorings.keys() - {entry.name}
    )
    wanted = {name for pair in pairs for name in pair}
    runs = {name: ScoredRun.read(home, scorings[name], board.columns) for name in wanted}
    for name, other in pairs:
        found = compare_runs(runs[other], runs[name], plan.suite.settings.bootstrap)
        yield PairedDifference(
            name, other, board.dataset, found.photos, found.metrics, found.reason
        )


def _unlisted(plan: BenchmarkPlan) -> Iterator[str]:
    for name in dict.fromkeys(cell.declared for cell in plan.cells):
        data = plan.datasets[name]
        if data.split == ALL and (photos := data.unlisted):
            yield (
                f"Not in {label(data.source.name)}, and so not scored: {len(photos):,} of the "
                f"photos in the folder of {name} (the first is {label(photos[0])})."
            )


def _slug(name: str) -> str:
    return re.sub(r"[^\w.+]+", "-", name.lower()).strip("-.")
