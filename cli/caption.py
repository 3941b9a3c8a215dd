"""`cutline caption`, `schedule` and `import-vectors`."""

import typer

app = typer.Typer()
