"""`cutline export`."""

from typing import Annotated, Literal

import typer

import cutline
from cutline.progress import notice

from . import results
from .options import WorkspaceOption

app = typer.Typer()

UnderOption = Annotated[
    str | None, typer.Option(metavar="PATH", help="Only photos in this folder, zip, tar or URL.")
]
StatusOption = Annotated[
    Literal["approved", "edited", "unreviewed"] | None,
    typer.Option(
        help="Only captions that review left so. approved takes edited ones too, and no alt text "
        "that is unreviewed."
    ),
]


@app.command()
def export(
    kind: Annotated[
        Literal["coco", "csv", "embedded", "jsonl", "parquet", "txt", "webdataset", "xmp"],
        typer.Argument(help="txt and xmp write sidecars, embedded copies, webdataset shards."),
    ],
    output: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="A file, a folder or a URL. Default: stdout, or beside each photo.",
        ),
    ] = None,
    captioner: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="This captioner's latest captions, where no person's counts."
        ),
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="One run's captions, not the current ones.")
    ] = None,
    under: UnderOption = None,
    min_confidence: Annotated[
        float | None,
        typer.Option(
            metavar="X",
            help="Only people's captions, and the machine's that are at least this confident. "
            "Those without a confidence are left out, and counted.",
        ),
    ] = None,
    status: StatusOption = None,
    min_score: Annotated[
        float | None,
        typer.Option(metavar="X", help="Only captions that fit this well, by the stage score."),
    ] = None,
    choose: Annotated[
        Literal["current", "machine", "original", "best"],
        typer.Option(help="Which caption: original came with the photo; best scores higher."),
    ] = "current",
    shard_size: Annotated[
        int, typer.Option(metavar="N", help="How many samples a webdataset shard holds.")
    ] = 10_000,
    naming: Annotated[
        Literal["stem", "full"],
        typer.Option(
            help="stem is photo.xmp; full is photo.jpg.xmp. Beside a RAW file of the same name, "
            "a JPEG's XMP sidecar always has its full name."
        ),
    ] = "stem",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace text that Cutline did not write.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be done, and do nothing.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Write captions to a file, to a sidecar beside each photo, or into copies of the photos.

    Example: cutline export xmp --under ~/Pictures/2024 --naming full
    """
    done = cutline.export(**locals())  # The options are its parameters.
    notes = [("kept", *note) for note in done.kept.items()]
    if notes := notes + [("refused", *note) for note in done.refused.items()]:
        results.print_table(("outcome", "photo", "text or reason"), iter(notes))
    counts = {"unchanged": done.unchanged, "kept": len(done.kept), "refused": len(done.refused)}
    counts["rejected to take back" if dry_run else "rejected and taken back"] = done.withdrawn
    rest = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    notice(f"{done.written:,} {'to write' if dry_run else 'written'}{rest}.")
    if done.replaced:
        notice(f"{output} {'would be' if dry_run else 'was'} replaced.")
    if done.kept:
        notice("Text that Cutline did not write was kept. --overwrite replaces it.")
    if done.refused:
        raise typer.Exit(3)
