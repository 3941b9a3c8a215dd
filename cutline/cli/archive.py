"""`cutline archive`: saved archives."""

import signal
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import cutline

from .caption import tell
from .options import (
    DryRunOption,
    Paths,
    RefreshOption,
    RemovalsOption,
    RetryOption,
    RowsOption,
    WorkspaceOption,
    with_choices,
)
from .results import PRINTERS

if TYPE_CHECKING:
    from cutline.archive.saved import Archive

app = typer.Typer()

Name = Annotated[str, typer.Argument(help="The archive's name.")]
Cron = Annotated[
    str | None, typer.Option(metavar="EXPR", help="When to run, in cron's five fields; or none.")
]
Zone = Annotated[
    str | None, typer.Option(metavar="ZONE", help="Such as Europe/Oslo. Default: this machine's.")
]
Export = Annotated[
    list[str] | None,
    typer.Option(metavar="KIND[=PATH]", help="Export after each run: xmp, csv=FILE, ...; or none."),
]
ExportStatus = Annotated[
    Literal["approved", "edited", "unreviewed", "none"] | None,
    typer.Option(help="Export only such captions: approved waits for review. none exports all."),
]
Naming = Annotated[
    Literal["stem", "full"] | None, typer.Option(help="stem is photo.xmp; full is photo.jpg.xmp.")
]
Notify = Annotated[
    list[str] | None,
    typer.Option(
        metavar="URL",
        help="Tell of failures: an Apprise URL, a file of them, prefect:BLOCK-TYPE/NAME; or none.",
    ),
]
Backup = Annotated[
    str | None,
    typer.Option(metavar="FOLDER|URL", help="Back up the workspace there after each run; or none."),
]


@app.command()
@with_choices
def add(
    name: Name,
    paths: Paths,
    cron: Cron = None,
    timezone: Zone = None,
    export: Export = None,
    export_status: ExportStatus = None,
    naming: Naming = None,
    notify: Notify = None,
    backup: Backup = None,
    workspace: WorkspaceOption = None,
    **choices: Any,
) -> None:
    """Save some paths, and how they are captioned, under a name.

    Example: cutline archive add town /mnt/town --cron "0 2 * * *" --export xmp
    """
    choices |= {"cron": cron, "timezone": timezone, "export": export, "naming": naming}
    choices |= {"export_status": export_status, "notify": notify, "backup": backup}
    cutline.add_archive(name, paths, workspace=workspace, **choices)
    print(f"Saved {name}. To caption it: cutline archive run {name}")
    if cron:
        print(
            "Schedules are kept by `cutline archive serve`, which `cutline archive service` starts."
        )


@app.command("set")
@with_choices
def change(
    name: Name,
    paths: Annotated[list[str] | None, typer.Argument(help="Paths in place of its own.")] = None,
    cron: Cron = None,
    timezone: Zone = None,
    export: Export = None,
    export_status: ExportStatus = None,
    naming: Naming = None,
    notify: Notify = None,
    backup: Backup = None,
    workspace: WorkspaceOption = None,
    **choices: Any,
) -> None:
    """Change an archive, and say what that replaced. What is not named stays as it is.

    --export and --notify replace the whole list, so name all that you want to keep.

    Example: cutline archive set town --captioner consensus
    """
    choices |= {"cron": cron, "timezone": timezone, "export": export, "naming": naming}
    choices |= {"export_status": export_status, "notify": notify, "backup": backup}
    before = {archive.name: archive for archive in cutline.list_archives(workspace)}
    after = cutline.set_archive(name, paths or (), workspace=workspace, **choices)
    for line in _replaced(before[name], after):
        print(line)
    print(f"Saved {name}. To bring it up to date: cutline archive run {name}")


def _replaced(*archives: "Archive") -> Iterator[str]:
    """A line for each value that has gone. Adding to a list replaces nothing."""
    from cutline.configs.load import flatten
    from cutline.storage.private import shown

    before, after = ({"paths": a.paths} | vars(a.routine) | flatten(a.settings) for a in archives)
    del before["scheduled_at"]
    for key, old in before.items():
        new = after.get(key)
        was, stays = (v if isinstance(v, list) else [] if v is None else [v] for v in (old, new))
        if any(value not in stays for value in was):
            show = shown if key == "notify" else str
            then, now = (", ".join(map(show, values)) or "not set" for values in (was, stays))
            yield f"Replaced {key}: it was {then}, and is {now}."


@app.command()
def move(
    name: Name,
    old: Annotated[str, typer.Argument(help="Where the photos were.")],
    new: Annotated[str, typer.Argument(help="Where they are now.")],
    workspace: WorkspaceOption = None,
) -> None:
    """Say that an archive's folder has moved. Its photos keep all that was said of them.

    Example: cutline archive move town /mnt/town /mnt/new-drive/town
    """
    print(cutline.move_archive(name, old, new, workspace=workspace))


@app.command("list")
def show(output: RowsOption = "table", workspace: WorkspaceOption = None) -> None:
    """List the saved archives.

    Example: cutline archive list --format json
    """
    from cutline.configs.load import as_json
    from cutline.configs.settings import Settings
    from cutline.storage.private import shown

    chosen = ("captioner", "memory", "model", "stages")
    defaults = as_json(Settings())
    rows = []
    for archive in cutline.list_archives(workspace):
        own, routine = defaults | archive.settings, archive.routine
        schedule = (routine.cron, routine.exports, [*map(shown, routine.notify)])
        more = (routine.backup, routine.export_status)
        rows.append((archive.name, archive.paths, *map(own.get, chosen), *schedule, *more))
    routines = ("cron", "exports", "notify", "backup", "export_status")
    PRINTERS[output](["name", "paths", *chosen, *routines], iter(rows))


@app.command()
def remove(name: Name, workspace: WorkspaceOption = None) -> None:
    """Forget an archive. Its photos and their captions stay.

    Example: cutline archive remove town
    """
    cutline.remove_archive(name, workspace)
    print(f"Removed {name}.")


@app.command()
def run(
    names: Annotated[list[str] | None, typer.Argument(help="Archives. Default: all.")] = None,
    workspace: WorkspaceOption = None,
    retry_failed: RetryOption = False,
    confirm_removals: RemovalsOption = False,
    refresh: RefreshOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Caption saved archives, each with its own settings, and make their exports.

    Example: cutline archive run town
    """
    from cutline.flows.archive import run_archives

    options = {"retry_failed": retry_failed, "confirm_removals": confirm_removals}
    tell(run_archives(names or (), workspace, refresh=refresh, dry_run=dry_run, **options))


@app.command()
def serve(
    once: Annotated[bool, typer.Option("--once", help="Run what is due now, and stop.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Run every saved archive on its schedule, until stopped. A missed time is caught up once.

    Example: cutline archive serve
    """
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        cutline.serve_archives(workspace, once=once)
    finally:
        signal.signal(signal.SIGTERM, handler)


@app.command()
def service(
    install: Annotated[bool, typer.Option("--install", help="Put it in its place.")] = False,
    manager: Annotated[
        Literal["systemd", "launchd"] | None, typer.Option(help="Default: this system's.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Print or install the systemd unit or launchd job that keeps the archives served.

    Example: cutline archive service --install
    """
    made = cutline.service(manager, workspace, install=install)
    if install:
        print(
            f"Wrote {made.path}. To start it, now and after each reboot:", *made.start, sep="\n  "
        )
    else:
        print(made.text, end="")


@app.command("notify")
def notify(name: Name, workspace: WorkspaceOption = None) -> None:
    """Send a test message to those whom an archive tells of its failures.

    Example: cutline archive notify town
    """
    cutline.notify(name, workspace)
    print("Sent.")
