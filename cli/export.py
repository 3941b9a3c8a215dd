"""`cutline export` and `cutline search`."""

import typer

app = typer.Typer()
