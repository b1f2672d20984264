"""Commands that show runs."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command(epilog="Example: beamloop report runs/first runs/second --out both.html")
def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Run folders, or a comparison's folder.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The page; by default report.html in the run, or here.")
    ] = None,
) -> None:
    """Write a self-contained report, with each figure also as PDF and CSV."""
    from hil.views.report import write_report

    typer.echo(f"Report: {write_report(runs, out)}")
