"""`cutline sql`, `cutline status` and `cutline doctor`."""

import signal
from dataclasses import astuple, fields
from datetime import datetime
from typing import Annotated, Any

import typer

import cutline

from . import results
from .options import RowsOption, WorkspaceOption, with_settings

app = typer.Typer()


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
    output: RowsOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Say how each archive stands.

    Exit with 1 if one failed, is overdue or is unreachable, and with 3 if photos newly failed.

    Example: cutline status --format json
    """
    from cutline.archive.status import Status

    found, names = cutline.status(workspace, scan=scan), [field.name for field in fields(Status)]
    if output == "table":
        results.print_table(names[:-1], ([*map(_brief, astuple(one)[:-1])] for one in found))
        for one in (one for one in found if one.detail):
            print(f"\n{one.archive or 'The last run'}:", *map(_line, str(one.detail).splitlines()))
    else:
        results.PRINTERS[output](names, map(astuple, found))
    raise typer.Exit(min((one.exit_status for one in found if one.exit_status), default=0))


def _brief(value: object) -> object:
    return f"{value.astimezone():%Y-%m-%d %H:%M}" if isinstance(value, datetime) else value


def _line(text: str) -> str:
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
