"""`cutline caption`, `describe`, `schedule` and `import-vectors`."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cutline.captioners.base import Caption
from cutline.configs.choices import Choices
from cutline.progress import notice

from .options import (
    DryRunOption,
    Paths,
    RefreshOption,
    RemovalsOption,
    RetryOption,
    WorkspaceOption,
    with_choices,
    with_settings,
)

if TYPE_CHECKING:
    from cutline.storage.runs import Run

app = typer.Typer()


@app.command()
@with_choices
def caption(
    paths: Paths,
    workspace: WorkspaceOption = None,
    retry_failed: RetryOption = False,
    confirm_removals: RemovalsOption = False,
    dry_run: DryRunOption = False,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Take only N photos, at random, and do not keep this run's options."
        ),
    ] = None,
    refresh: RefreshOption = False,
    **choices: Any,
) -> None:
    """Caption the photos that have no caption yet.

    A folder keeps the options that it was last given, and a saved archive its own.

    Example: cutline caption ~/Pictures --quality fast
    """
    from cutline.flows.caption import caption_runs

    options = (retry_failed, confirm_removals, dry_run, limit, refresh)
    tell(caption_runs(paths, Choices(**choices), workspace, *options))


def tell(runs: Iterable["Run"]) -> None:
    """Print each run's summary, and exit with 3 if a photo newly failed."""
    failed = 0
    for run in runs:
        print(run.summary(), flush=True)
        failed += run.newly_failed if run.status != "dry-run" else 0
    if failed:
        notice(
            f'{failed:,} newly failed. For the reasons: cutline sql "FROM failures", '
            'and cutline sql "FROM stage_failures"'
        )
        raise typer.Exit(3)


@app.command()
@with_choices
def schedule(
    paths: Paths,
    cron: Annotated[str, typer.Option(metavar="EXPR", help="When to run, in cron's five fields.")],
    timezone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="Such as Europe/Oslo. Default: this machine's."),
    ] = None,
    workspace: WorkspaceOption = None,
    **choices: Any,
) -> None:
    """Caption on a schedule, until stopped.

    Example: cutline schedule /mnt/archive --cron "0 2 * * *"
    """
    from cutline.flows.archive import schedule as serve

    serve(paths, cron, timezone, workspace=workspace, **choices)


@app.command("import-vectors")
@with_settings
def import_vectors(
    file: Annotated[Path, typer.Argument(help="Parquet, with the columns sha256 and embedding.")],
    images: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="Photos to check on. Default: those the workspace has seen.",
        ),
    ] = None,
    workspace: WorkspaceOption = None,
    **settings: Any,
) -> None:
    """Import image vectors that were made elsewhere.

    Example: cutline import-vectors vectors.parquet --images photos/
    """
    from cutline.pipeline.vector_import import import_vectors as run_import

    done = run_import(file, images or (), workspace=workspace, **settings)
    print(f"Imported {done.new:,} vectors; {done.known:,} were already stored.")
    if done.checked:
        print(f"A sample of {done.checked} was embedded again, and agrees.")


_FOR_ARCHIVES = ("context", "keywords", "ocr_all", "stages", "without", "exclude", "reset")


@app.command()
@partial(with_choices, but=_FOR_ARCHIVES)
def describe(
    images: Annotated[list[Path], typer.Argument(help="Image files.")],
    explain: Annotated[bool, typer.Option("--explain", help="Show the evidence too.")] = False,
    workspace: WorkspaceOption = None,
    **choices: Any,
) -> None:
    """Print captions for a few photos, and store nothing.

    Example: cutline describe lighthouse.jpg --explain
    """
    from cutline.formats.locations import label
    from cutline.pipeline.describe import describe as describe_images

    found = describe_images(images, workspace=workspace, **choices)
    for path, one in zip((label(image.expanduser()) for image in images), found, strict=True):
        if one.caption is None:
            notice(f"{path}: {one.failure}")
            continue
        print(f"{path}\t{one.caption.text}" if len(found) > 1 else one.caption.text)
        if explain:
            print(*_explanation(one.caption, one.captioner, one.model), sep="\n")
    if failed := sum(one.caption is None for one in found):
        raise typer.Exit(1 if failed == len(found) else 3)


def _explanation(caption: Caption, captioner: str | None, model: str | None) -> Iterator[str]:
    from cutline.captioners.explanation import explain as explain_in_words

    yield from (f"  {sentence}" for sentence in explain_in_words(caption, captioner, model))
    evidence = caption.evidence
    if caption.confidence is not None:
        yield f"  Confidence: {caption.confidence:.2f}"
    if evidence.concepts:
        yield f"  Concepts: {', '.join(evidence.concepts)}"
    for title, rows in (("Retrieved", evidence.retrieved), ("Alternatives", evidence.alternatives)):
        if rows:
            yield f"  {title}:"
            yield from (f"    {row.score:6.3f}  {row.text}" for row in rows)
    if evidence.triplets:
        yield "  Triplets:"
        for triplet in evidence.triplets:
            yield f"    ({', '.join(filter(None, vars(triplet).values()))})"
