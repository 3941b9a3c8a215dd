"""`cutline archive`: saved archives."""

from typing import Annotated, Any

import typer

from ..errors import UsageError
from .caption import tell
from .choices import with_choices
from .options import DryRunOption, Paths, RemovalsOption, RetryOption, RowsOption, WorkspaceOption
from .results import PRINTERS

app = typer.Typer()

Name = Annotated[str, typer.Argument(help="The archive's name.")]


@app.command()
@with_choices
def add(name: Name, paths: Paths, workspace: WorkspaceOption = None, **choices: Any) -> None:
    """Save some paths, and how they are captioned, under a name.

    Example: cutline archive add town /mnt/town --memory town --memory starter
    """
    from ..pipeline.archives import add_archive

    add_archive(name, paths, workspace=workspace, **choices)
    print(f"Saved {name}. To caption it: cutline archive run {name}")


@app.command("set")
@with_choices
def change(
    name: Name,
    paths: Annotated[list[str] | None, typer.Argument(help="Paths in place of its own.")] = None,
    workspace: WorkspaceOption = None,
    **choices: Any,
) -> None:
    """Change an archive. What is not named stays as it is.

    Example: cutline archive set town --captioner consensus
    """
    from ..pipeline.archives import set_archive

    set_archive(name, paths or (), workspace=workspace, **choices)
    print(f"Saved {name}. To bring it up to date: cutline archive run {name}")


@app.command("list")
def show(output: RowsOption = "table", workspace: WorkspaceOption = None) -> None:
    """List the saved archives.

    Example: cutline archive list --format json
    """
    from ..archive.saved import list_archives

    shown = ("captioner", "memory", "model", "stages")
    rows = [(a.name, a.paths, *map(a.settings.get, shown)) for a in list_archives(workspace)]
    PRINTERS[output](["name", "paths", *shown], iter(rows))


@app.command()
def remove(name: Name, workspace: WorkspaceOption = None) -> None:
    """Forget an archive. Its photos and their captions stay.

    Example: cutline archive remove town
    """
    from ..archive.saved import remove_archive

    remove_archive(name, workspace)
    print(f"Removed {name}.")


@app.command()
def run(
    names: Annotated[list[str] | None, typer.Argument(help="Archives. Default: all.")] = None,
    workspace: WorkspaceOption = None,
    retry_failed: RetryOption = False,
    confirm_removals: RemovalsOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Caption saved archives, each with its own settings.

    Example: cutline archive run town
    """
    from ..archive.saved import list_archives
    from ..flows.caption import run_archive

    if not (names := names or [archive.name for archive in list_archives(workspace)]):
        raise UsageError("There is no saved archive. `cutline archive add` saves one.")
    options = {"retry_failed": retry_failed, "confirm_removals": confirm_removals}
    tell(run_archive(name, workspace, dry_run=dry_run, **options) for name in names)
