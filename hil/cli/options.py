"""The arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ..config import Config

ConfigName = Annotated[
    str,
    typer.Argument(
        metavar="CONFIG",
        help="A TOML file, or a preset: street, paper, paper-o1, phaser, stingray, sivers, "
        "sivers-28, usrp.",
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a config key; may be repeated."),
]
Backend = Annotated[
    str | None, typer.Option(metavar="sim|emulator|hardware", help="What makes the samples.")
]
AgentName = Annotated[str | None, typer.Option(help="A built-in agent, or module:Class.")]
Endpoint = Annotated[str | None, typer.Option(metavar="tcp://HOST:PORT", help="The controller.")]
Keys = Annotated[Path | None, typer.Option(help="The folder from `beamloop keys`.")]
Arm = Annotated[bool, typer.Option("--arm", help="Let the mobile transmit.")]
Reported = Annotated[bool, typer.Option("--report/--no-report", help="End by writing report.html.")]
Seed = Annotated[int | None, typer.Option(help="Sets the drives, the noise and the agent.")]


def configured(source: str, assignments: list[str] | None, **options: Any) -> "Config":
    """Load a config. `options` are keys with `__` for the dot; None and False leave one alone."""
    from ..config import load_config, parse_assignments

    given = {
        k.replace("__", "."): v for k, v in options.items() if v is not None and v is not False
    }
    return load_config(source, parse_assignments(assignments or []) | given)
