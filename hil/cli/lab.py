"""Commands for real and emulated radios."""

import typer

app = typer.Typer()
