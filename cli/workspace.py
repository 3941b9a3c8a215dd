"""`cutline sql` and `cutline doctor`."""

import typer

app = typer.Typer()
