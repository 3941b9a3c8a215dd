"""`cutline forget`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

import cutline
from cutline.errors import UsageError
from cutline.progress import notice

from .options import DryRunOption, WorkspaceOption
from .review import AuthorOption

if TYPE_CHECKING:
    from cutline.takedown.preview import Takedown

app = typer.Typer()


@app.command()
def forget(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATH...",
            help="Photos, folders, patterns, lists, URLs or ZIP!/MEMBER, even if they are deleted.",
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    near_duplicates: Annotated[
        bool, typer.Option("--near-duplicates", help="Forget other scans and sizes of it too.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Let these photos in again. Nothing erased comes back.")
    ] = False,
    dry_run: DryRunOption = False,
    author: AuthorOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Remove all that was made of a photo or said about it, and keep it out of later runs.

    It shows what will go, and asks. The photo's own file is never touched. If it is interrupted,
    run it again, with or without PATH. Exit with 3 if a sidecar could not be cleaned.

    Example: cutline forget /mnt/archive/box-3/smith-04.tif
    """
    from cutline.storage.runs import counted

    if undo:
        if dry_run:
            raise UsageError("--undo removes nothing, and has no --dry-run. Leave that out.")
        count = cutline.unforget(paths or (), author=author, workspace=workspace)
        notice(f"The next run captions {counted(count, 'photo')} afresh.")
        return

    def confirm(shown: "Takedown") -> bool:
        notice(f"{shown}\n")
        if not (yes or sys.stdin.isatty()):
            raise UsageError("Nothing was removed, as there is no terminal to ask in. Add --yes.")
        return yes or typer.confirm("This cannot be taken back. Go on?", err=True)

    done = cutline.forget(
        paths or (),
        confirm=confirm,
        near_duplicates=near_duplicates,
        dry_run=dry_run,
        author=author,
        workspace=workspace,
    )
    if dry_run:
        notice(str(done))
    elif not done.is_done:
        notice("Nothing was removed.")
        raise typer.Exit(1)
    else:
        notice(f"Forgot {counted(len(done.photos), 'photo')}.")
        if done.faults:
            notice("\n".join([*done.faults, "Mend that, and run this again."]))
            raise typer.Exit(3)
