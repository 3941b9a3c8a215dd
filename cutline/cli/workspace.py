"""`cutline sql`, `status`, `doctor`, `backup` and `restore`."""

import signal
from dataclasses import astuple, fields
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

import cutline

from . import results
from .options import RowsOption, WorkspaceOption, with_settings

app = typer.Typer()

_FOLDERS_SHOWN = 10


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="DuckDB SQL. `SHOW TABLES` lists the views.")],
    param: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="The value of the query's next `?`.")
    ] = None,
    output: RowsOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Query captions, runs and scores. Nothing can be changed.

    Example: cutline sql "SELECT path, caption FROM captions ORDER BY confidence LIMIT 10"
    """
    from cutline.storage.analyst import reading, streamed
    from cutline.storage.workspace import Workspace

    # DuckDB does not always heed Python's handler, and a query has nothing to clean up.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        with reading(Workspace.open(workspace), query) as database:
            results.PRINTERS[output](*streamed(database, query, param))
    finally:
        signal.signal(signal.SIGINT, handler)


@app.command()
def status(
    scan: Annotated[bool, typer.Option(help="List the files, to count those that wait.")] = True,
    progress: Annotated[
        bool,
        typer.Option("--progress", help="Give only review's progress, by person and every folder."),
    ] = False,
    output: RowsOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Say how each archive stands, how far review has come, and how old the last backup is.

    Exit with 1 if one failed, is overdue or is unreachable, and with 3 if photos newly failed.

    Example: cutline status --format json
    """
    from cutline.archive.status import Status

    if progress:
        return _print_progress(workspace, output)
    found, names = cutline.status(workspace, scan=scan), [field.name for field in fields(Status)]
    if output == "table":
        shown = [name for name in names if name not in ("last_backup", "detail")]
        results.print_table(shown, ([_brief(vars(one)[name]) for name in shown] for one in found))
        _print_progress(workspace, output, _FOLDERS_SHOWN)
        print(f"\n{_backup_age(found[0].last_backup)}")
        for one in (one for one in found if one.detail):
            lines = map(_printable, str(one.detail).splitlines())
            print(f"\n{one.archive or 'The last run'}:", *lines)
    else:
        results.PRINTERS[output](names, map(astuple, found))
    raise typer.Exit(min((one.exit_status for one in found if one.exit_status), default=0))


def _print_progress(workspace: Path | None, output: str, most: int | None = None) -> None:
    """With `most`, it follows another table, and has only the folders with most to review."""
    from cutline.archive.progress import review_progress
    from cutline.storage.workspace import Workspace

    rows = review_progress(Workspace.open(workspace).existing())
    folders = [row for row in rows if row["per"] == "folder"]
    shown = [row for row in rows if row["per"] != "folder"]
    if most:
        if not folders:
            return
        print()
        folders.sort(key=lambda row: -row["to_review"])
    shown += folders[:most]
    results.PRINTERS[output]([*shown[0]], ([*row.values()] for row in shown))
    if most and len(folders) > most:
        print(f"`cutline status --progress` lists all {len(folders):,} folders.")


def _brief(value: object) -> object:
    return f"{value.astimezone():%Y-%m-%d %H:%M}" if isinstance(value, datetime) else value


def _backup_age(taken: datetime | None) -> str:
    from humanize import naturaltime

    if taken is None:
        return "There is no backup. `cutline backup DESTINATION` makes one."
    return f"The last backup was taken {naturaltime(taken)}, on {_brief(taken)}."


def _printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)


@app.command()
@with_settings
def doctor(
    repair: Annotated[
        bool, typer.Option("--repair", help="Set damaged shards aside; rebuild what is derived.")
    ] = False,
    workspace: WorkspaceOption = None,
    **settings: Any,
) -> None:
    """Check the models, Java, the device, the disk and the workspace.

    Example: cutline doctor --repair
    """
    findings = cutline.doctor(repair=repair, workspace=workspace, **settings)
    for finding in findings:
        print(f"{finding.level:<8} {finding.subject:<10} {finding.detail}")
    if any(finding.level == "problem" for finding in findings):
        raise typer.Exit(1)


@app.command()
def backup(
    destination: Annotated[str, typer.Argument(help="A folder, or a URL such as s3://BUCKET/KEY.")],
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Drop what the workspace has lost; start anew where a backup has gone."
        ),
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Copy the workspace, sending only what is new. Runs and reviews can go on.

    The photos and your secrets are not copied.

    Example: cutline backup /mnt/vault/cutline
    """
    print(cutline.backup(destination, force=force, workspace=workspace))


@app.command()
def restore(
    source: Annotated[str, typer.Argument(help="The folder or URL that was backed up to.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check every byte, and write nothing.")
    ] = False,
    skip_damaged: Annotated[
        bool, typer.Option("--skip-damaged", help="Leave out damaged files, and exit with 3.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Check a backup and bring it back, into a workspace that is new or empty.

    Example: cutline restore /mnt/vault/cutline --workspace ~/cutline
    """
    done = cutline.restore(source, dry_run=dry_run, skip_damaged=skip_damaged, workspace=workspace)
    print(done, *map(_printable, done.steps), sep="\n")
    raise typer.Exit(3 if done.damaged else 0)
