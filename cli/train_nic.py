"""`cutline train nic`."""

import typer

app = typer.Typer()
