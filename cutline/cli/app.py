"""The `cutline` command. Each command imports what it needs when it runs, so help is quick."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from cutline import __version__
from cutline.errors import CutlineError, hides_interrupt
from cutline.progress import notice

from . import (
    archive,
    build,
    caption,
    evaluate,
    export,
    forget,
    review,
    search,
    trial,
    workspace,
)
from .encoding import CommandsWithEncoding

app = typer.Typer(
    cls=CommandsWithEncoding,
    help="Caption image archives in bulk, benchmark captioners, and query the results in SQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for _commands in (caption, trial, evaluate, review, export, forget, search, workspace, build):
    app.add_typer(_commands.app)
app.add_typer(archive.app, name="archive", help="Save archives and run them.", no_args_is_help=True)
app.add_typer(
    review.catalogue, name="catalogue", help="Import and fill catalogues.", no_args_is_help=True
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"cutline {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Return 0 if all was done, 1 failed, 2 wrong call, 3 some inputs failed."""
    try:
        app(arguments, prog_name="cutline")
    except SystemExit as stop:
        return int(stop.code or 0)
    except CutlineError as error:
        notice(f"Error: {error}")
        return error.exit_status
    except OSError as error:
        if error.errno is None:
            raise
        where = f"{error.filename}: " if error.filename else ""
        notice(f"Error: {where}{os.strerror(error.errno)}.")
        return 1
    except RuntimeError as error:
        if not hides_interrupt(error):
            raise
        return 130
    return 0


def main() -> None:
    gc.set_threshold(200_000)  # Imports make millions of objects, and no garbage.
    status = run()
    gc.freeze()
    sys.exit(status)
