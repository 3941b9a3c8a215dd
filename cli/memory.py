"""`cutline memory`: build and list memories."""

import typer

app = typer.Typer()
