"""`cutline caption`, `schedule` and `import-vectors`."""

from pathlib import Path
from typing import Annotated

import typer

from ..progress import notice
from .options import ConfigOption, SetOption, WorkspaceOption

app = typer.Typer()

Paths = Annotated[
    list[str],
    typer.Argument(
        metavar="PATH...",
        help="Photos, folders, quoted patterns, zip or tar files, lists of paths, or s3:// URLs.",
    ),
]
CaptionerOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The captioner. Default: meacap-plus.")
]
MemoryOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A memory. Default: starter.")
]
ModelOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A trained model, by name or path.")
]


@app.command()
def caption(
    paths: Paths,
    captioner: CaptionerOption = None,
    memory: MemoryOption = None,
    model: ModelOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    workspace: WorkspaceOption = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Try unchanged failures again.")
    ] = False,
    confirm_removals: Annotated[
        bool, typer.Option("--confirm-removals", help="Accept that whole folders have gone.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be done, and do nothing.")
    ] = False,
) -> None:
    """Caption the photos that have no caption yet.

    Example: cutline caption ~/Pictures --captioner consensus
    """
    from ..flows.caption import caption as run_captioning

    run = run_captioning(
        paths,
        captioner,
        memory,
        model,
        config,
        overrides or (),
        workspace,
        retry_failed=retry_failed,
        confirm_removals=confirm_removals,
        dry_run=dry_run,
    )
    print(run.summary())
    if run.newly_failed and not dry_run:
        notice(f'{run.newly_failed:,} newly failed. For the reasons: cutline sql "FROM failures"')
        raise typer.Exit(3)


@app.command()
def schedule(
    paths: Paths,
    cron: Annotated[str, typer.Option(metavar="EXPR", help="When to run, in cron's five fields.")],
    timezone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="Such as Europe/Oslo. Default: this machine's."),
    ] = None,
    captioner: CaptionerOption = None,
    memory: MemoryOption = None,
    model: ModelOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Caption on a schedule, until stopped.

    Example: cutline schedule /mnt/archive --cron "0 2 * * *"
    """
    from ..flows.schedule import schedule as serve

    serve(paths, cron, timezone, captioner, memory, model, config, overrides or (), workspace)


@app.command("import-vectors")
def import_vectors(
    file: Annotated[Path, typer.Argument(help="Parquet, with the columns sha256 and embedding.")],
    images: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Some of its photos, to check the vectors at once."),
    ] = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Import image vectors that were made elsewhere.

    Example: cutline import-vectors vectors.parquet --images photos/
    """
    from ..flows.vectors import import_vectors as run_import

    done = run_import(file, images or (), config, overrides or (), workspace)
    print(f"Imported {done.new:,} vectors; {done.known:,} were already stored.")
    if done.checked:
        print(f"A sample of {done.checked} was embedded again, and agrees.")
    elif done.new:
        print("The first run that meets their photos will check a sample before it uses them.")
