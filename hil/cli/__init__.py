"""The `beamloop` command. Each command imports what it needs, so that help answers at once."""

import gc
import os
import sys
from contextlib import nullcontext
from importlib.metadata import version
from typing import Annotated

import typer

from ..errors import BeamloopError
from ..launch.children import die_with_parent, is_child
from ..launch.signals import guarded
from . import data, lab, loop, studies, traces, views
from .streams import outlive_the_terminal

OBJECTS_PER_COLLECTION = 10_000

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for commands in (loop, studies, traces, data, views, lab):
    app.add_typer(commands.app)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"beamloop {version('beamloop')}")
        raise typer.Exit


@app.callback(epilog="Try: beamloop run street --agent tracker --slots 500")
def beamloop(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """A hardware-in-the-loop testbed for learned, coordinated mmWave beamforming."""


def main() -> None:
    # BLAS threads gain nothing at our sizes, and spin on the cores that the nodes need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and the compiler make millions of objects and little garbage.
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    outlive_the_terminal()
    die_with_parent()
    try:
        with nullcontext() if is_child() else guarded():
            app(prog_name="beamloop")
    except BeamloopError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()  # spares the exit a collection over all of torch and Numba
