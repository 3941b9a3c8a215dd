"""`cutline train cbart` and `cutline train invlm`."""

import typer

app = typer.Typer()
