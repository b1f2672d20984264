"""Commands that show runs."""

import socket
from contextlib import suppress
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
    from ..views.report.writer import write_report

    typer.echo(f"Report: {write_report(runs, out, fork=True)}")


@app.command(epilog="Example: beamloop live runs/first --port 8050")
def live(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, or where one will be.")],
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="On loopback; by default any free one.")
    ] = 0,
    handed: Annotated[int | None, typer.Option("--socket", hidden=True)] = None,
    told: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Serve a page that follows a run, until Ctrl-C. It only reads the run folder."""
    from ..views.live.launcher import listen, step_back, url_of

    step_back()
    if handed is None:
        from ..traces.reader import Trace
        from ..traces.writer import has_begun
        from ..views.live.frames import Frames

        if has_begun(run):
            Frames(Trace(run))  # refuses what the page could never show
        else:
            typer.echo(f"waiting for a run to begin in {run}", err=True)
    with listen(port) if handed is None else socket.socket(fileno=handed) as listener:
        typer.echo(f"Live page: {url_of(listener)}")
        with suppress(KeyboardInterrupt):
            from ..views.live.server import serve

            serve(run, listener, told)
