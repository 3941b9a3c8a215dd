"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

WorkspaceOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="The workspace. Default: $CUTLINE_HOME, else your data folder."
    ),
]
ConfigOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="A YAML file of settings, or a preset's name.")
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")
]
ColumnOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column of a table that holds the text.")
]
