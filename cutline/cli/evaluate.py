"""`cutline score`, `benchmark`, `compare`, `ratings`, `report` and `analyse`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import cutline
from cutline.errors import UsageError
from cutline.formats.text_tables import TextTable, render
from cutline.progress import notice

from .build import DatasetArgument, ImagesOption
from .options import SetOption, WorkspaceOption, with_settings
from .results import print_table

app = typer.Typer()

Format = Annotated[
    Literal["table", "json", "markdown", "latex"], typer.Option("--format", help="How to print.")
]
References = Annotated[
    Path, typer.Option(metavar="FILE", help="Human captions in any layout, or a data set's folder.")
]
Images = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where the photos are, if not beside them.")
]
Metrics = Annotated[
    list[str] | None,
    typer.Option(metavar="NAMES", help="Metrics or groups, such as standard,siglip_s,graph_f1."),
]


@app.command()
@with_settings
def score(
    candidates: Annotated[
        str, typer.Argument(help="A run's id or captioner, or a COCO results file.")
    ],
    references: References,
    split: Annotated[
        str, typer.Option(metavar="NAME", help="One split of the references.")
    ] = "all",
    images: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The photos' folder, or their zip or tar files."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The captioner that wrote a file. Default: the file's name.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="What to call the references in SQL.")
    ] = None,
    metrics: Metrics = None,
    style: Format = "table",
    workspace: WorkspaceOption = None,
    **settings: Any,
) -> None:
    """Score captions against references, for each photo and overall.

    Example: cutline score results.json --references captions_val2017.json
    """
    given = (candidates, references, split, images, name, dataset, metrics or ())
    scoring = cutline.score(*given, workspace=workspace, **settings)
    _print(style, scoring.as_json(), scoring.tables())
    for remark in scoring.remarks if style == "json" else ():
        notice(remark)


@app.command()
def benchmark(
    config: Annotated[
        str, typer.Argument(help="A YAML config, a lock file, or a stored benchmark's id.")
    ],
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="What $DATA means in the file. Default: $CUTLINE_DATA."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="ROW", help="Run just this row; the others stay. Repeatable."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Write the tables, each row's captions and benchmark.lock.yaml here.",
        ),
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Run captioners whose rows also name a file.")
    ] = False,
    rebuild: Annotated[
        bool,
        typer.Option(
            "--rebuild",
            help="Add the sentences that a memory lacks, and retrain a model that differs.",
        ),
    ] = False,
    verify: Annotated[
        bool,
        typer.Option(
            "--verify",
            help="Check a lock file's inputs, compute it all again in an empty workspace, and "
            "compare. The status is 1 if anything differs.",
        ),
    ] = False,
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="POINTS",
            help="How far a score may lie from the lock's. Default: what the lock states, or 0.5.",
        ),
    ] = None,
    style: Format = "table",
    overrides: SetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Build what a config needs, score every row, and print the table.

    \b
    Examples:
      cutline benchmark benchmarks/configs/flickr8k.yaml --data ~/datasets --output tables
      cutline benchmark tables/benchmark.lock.yaml --verify --data ~/datasets
    """
    given = (config, data, only or (), output)
    if verify:
        if fresh or rebuild:
            raise UsageError(
                "--verify builds all that a lock describes. Leave out --fresh and --rebuild."
            )
        found = cutline.verify_benchmark(*given, tolerance, overrides or (), workspace)
        if style == "json" or found.tables():
            _print(style, found.as_json(), found.tables())
        for remark in found.remarks:
            notice(remark)
        raise typer.Exit(0 if found.passed else 1)
    result = cutline.benchmark(*given, fresh, rebuild, overrides or (), workspace, tolerance)
    _print(style, result.as_json(), result.tables())
    notice(f"To repeat it: cutline benchmark {result.benchmark_id}")
    if result.failed:
        notice("Some photos could not be read or captioned. The view run_files has the reasons.")
        raise typer.Exit(3)


@app.command()
def compare(
    first: Annotated[
        str, typer.Argument(metavar="A", help="A run's id, a benchmark's row, or a captioner.")
    ],
    second: Annotated[str, typer.Argument(metavar="B", help="The run to set against it.")],
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="The data set, if they share several.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="What ranks the photos. Default: cider.")
    ] = None,
    top: Annotated[int, typer.Option(min=0, help="How many photos to list each way.")] = 5,
    style: Format = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Test whether two scored runs differ, and show where.

    Example: cutline compare retrieval meacap-plus
    """
    found = cutline.compare(first, second, dataset, metric, top, workspace)
    _print(style, asdict(found), found.tables((first, second)))


@app.command()
@with_settings
def ratings(
    file: Annotated[
        Path, typer.Argument(help="A table of image, caption and ratings from 1 to 4.")
    ],
    references: References,
    images: Images = None,
    name: Annotated[
        str | None, typer.Option(help="What to call the study in SQL. Default: the file's name.")
    ] = None,
    metrics: Metrics = None,
    style: Format = "table",
    workspace: WorkspaceOption = None,
    **settings: Any,
) -> None:
    """Import human ratings, and measure how well each metric agrees with them.

    Example: cutline ratings flickr8k/ExpertAnnotations.txt --references flickr8k
    """
    study = cutline.import_ratings(
        file, references, images, name, metrics or (), workspace=workspace, **settings
    )
    _print(style, asdict(study), study.tables())


@app.command()
def report(
    output: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file to write.")],
    runs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RUN...]",
            help="Runs, or benchmarks by name or id. Default: the whole workspace.",
        ),
    ] = None,
    photos: Annotated[
        int, typer.Option(min=0, help="How many photos get a thumbnail and their evidence.")
    ] = 1000,
    workspace: WorkspaceOption = None,
) -> None:
    """Write one HTML page with the leaderboard, plots and a gallery.

    Example: cutline report --output report.html
    """
    print(cutline.write_report(output, runs or (), photos, workspace))


@app.command()
@with_settings
def analyse(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A NIC model, or several joined by commas.")
    ],
    dataset: DatasetArgument,
    split: Annotated[str, typer.Option(metavar="NAME", help="The split to test on.")] = "test",
    images: ImagesOption = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Some of: perplexity, novelty, neighbours, random, nearest, human, ranking.",
        ),
    ] = None,
    workspace: WorkspaceOption = None,
    **settings: Any,
) -> None:
    """Run Show and Tell's analyses and baselines on a NIC model, and store them for SQL.

    \b
    Example:
      cutline analyse mine flickr8k --set queries=100
      cutline sql "SELECT * FROM word_neighbours WHERE word = 'horse'"
    """
    figures = cutline.analyse(
        model, dataset, split=split, images=images, only=only or (), workspace=workspace, **settings
    )
    rows = (
        (row["analysis"], row["metric"], row["value"] and round(row["value"], 2), row["photos"])
        for row in figures.to_pylist()
    )
    print_table(("analysis", "metric", "value", "photos"), rows)
    for reason in figures["reason"].drop_null().unique().to_pylist():
        notice(reason)


def _print(style: str, values: object, tables: list[TextTable]) -> None:
    print(json.dumps(values, indent=2) if style == "json" else render(tables, style))
