"""Commands that work on run folders."""

import typer

app = typer.Typer()
