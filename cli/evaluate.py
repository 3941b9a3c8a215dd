"""`cutline score`, `benchmark`, `compare` and `report`."""

import typer

app = typer.Typer()
