"""`cutline search` and `cutline duplicates`."""

from collections.abc import Sequence
from typing import Annotated

import typer

import cutline
from cutline.progress import notice

from . import results
from .export import UnderOption
from .options import RowsOption, WorkspaceOption

app = typer.Typer()


@app.command()
def search(
    text: Annotated[
        str | None, typer.Argument(help="What the photo shows, or words that it has.")
    ] = None,
    like: Annotated[
        str | None, typer.Option(metavar="PHOTO", help="Find photos that resemble this one.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="How many photos to list.")] = 10,
    under: UnderOption = None,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose vectors. Default: the latest run's.")
    ] = None,
    output: RowsOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Find photos by what they show, by their words, or by example.

    `words_in` says where your words were found. It is empty for a photo that only looks the part.

    Example: cutline search "a dog on a beach" --limit 5
    """
    hits = cutline.search(text, limit, like=like, under=under, encoder=encoder, workspace=workspace)
    _print(("score", "path", "caption", "sha256", "words_in"), hits, output)


@app.command()
def duplicates(
    under: Annotated[
        str | None, typer.Option(metavar="PATH", help="Only groups with a photo in this folder.")
    ] = None,
    output: RowsOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Group exact and near copies. Nothing is deleted.

    Example: cutline duplicates --format json
    """
    found = cutline.duplicates(under=under, workspace=workspace)
    _print(("group_id", "path", "kind", "sha256"), found, output)
    groups = len({one.group_id for one in found})
    notice(f"{len(found):,} files in {groups:,} group{'s' * (groups != 1)}.")


def _print(columns: Sequence[str], records: Sequence[object], output: str) -> None:
    from cutline.exports.tables import spreadsheet_safe

    names = [name for name in columns if name != "sha256" or output != "table"]
    rows = ([getattr(record, name) for name in names] for record in records)
    if output == "csv":
        rows = (list(map(spreadsheet_safe, row)) for row in rows)
    results.PRINTERS[output](names, rows)
