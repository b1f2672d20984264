"""Commands that compare agents."""

import typer

app = typer.Typer()
