"""`cutline describe`: a quick look at a few photos."""

import typer

app = typer.Typer()
