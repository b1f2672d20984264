"""Commands that compare agents."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..launch.children import stop_on_signals
from .options import Assignments, ConfigName, Reported, configured

if TYPE_CHECKING:
    from ..compare.comparison import CellProgress

app = typer.Typer()

SHOWN_DIFFERENCES = 15
COLUMNS = {
    "effective_rate": ("bit/s/Hz", "{:.3f}"),
    "top1": ("top1", "{:.1%}"),
    "within_1db": ("1 dB", "{:.1%}"),
    "probes_per_slot": ("probes\na slot", "{:.1f}"),
    "learn_probes": ("unscored\nprobes", "{:,.0f}"),
}


@app.command(
    epilog="Example: beamloop compare street --agents tracker,sweep --vary scene.speed_kmh=40,120"
)
def compare(
    config: ConfigName,
    agents: Annotated[
        str,
        typer.Option(
            metavar="A,B=POLICY",
            help="Built-in agents or module:Class, each with any policy of its own.",
        ),
    ],
    seeds: Annotated[int, typer.Option(help="How many seeds, counting up from run.seed.")] = 5,
    out: Annotated[
        Path | None, typer.Option(help="The results' folder; by default one in runs/.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=V1,V2", help="Try each value of a key; may be repeated."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Local processes; by default one per core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="tcp://HOST:PORT", help="Use this Dask cluster.")
    ] = None,
    samples: Annotated[
        bool, typer.Option("--samples", help="Also keep each run's folder, with its samples.")
    ] = False,
    assignments: Assignments = None,
    reported: Reported = True,
) -> None:
    """Score agents on the same simulated drives. After an interruption, start it again."""
    with stop_on_signals() as stop:
        from ..compare.comparison import compare, default_folder
        from ..compare.plan import parse_variations, plan_comparison
        from ..config import parse_assignments
        from .console import tell, write_report

        settings, given = configured(config, assignments), parse_assignments(assignments or [])
        if "run.slots" in given:
            raise settings.error("run.slots", "use study.learn_slots and study.score_slots")
        samples = samples or given.get("record.samples") is True
        names = [name.strip() for name in agents.split(",") if name.strip()]
        plan = plan_comparison(settings, names, seeds, parse_variations(vary or []))
        out = out or default_folder(plan, Path(config).stem)
        with _cell_progress(len(plan.cells)) as progress:
            result = compare(
                plan, out, jobs=jobs, scheduler=scheduler, samples=samples, progress=progress,
                report=tell, stop=stop,
            )  # fmt: skip
    _print_means(result["agents"], seeds)
    _print_differences(result["differences"])
    typer.echo(f"Results: {out}")
    if reported:
        write_report(out)


@contextmanager
def _cell_progress(cells: int) -> Iterator["CellProgress"]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    from .console import status

    columns = BarColumn(), MofNCompleteColumn(), "runs", TimeElapsedColumn()
    with Progress(*columns, console=status, transient=True, disable=not status.is_terminal) as bar:
        task = bar.add_task("", total=cells)
        status.show_cursor()

        def show(cell: Any, result: Mapping[str, Any], kept: bool) -> None:
            bar.advance(task)
            score = _shown("{:.2%}", result["shortfall"]) + (" (kept)" if kept else "")
            line = f"{cell.group}, seed {result['seed']}: shortfall {score}"
            if result.get("trained_passes"):
                line += ", flattered by passes that the policy has learned from"
            status.print(f"{bar.tasks[task].completed:.0f}/{cells} {line}", soft_wrap=True)

        yield show


def _print_means(means: Mapping[str, Any], seeds: int) -> None:
    from rich.table import Column, Table

    from .console import out

    headers = ["shortfall", *(header for header, _ in COLUMNS.values())]
    table = Table(
        Column("agent", overflow="fold"),
        *(Column(header, justify="right", no_wrap=True) for header in headers),
        caption=f"Means over {seeds} seeds, with 95% intervals" if seeds > 1 else "One seed",
    )
    for group, scores in means.items():
        shortfall = _shown("{:.2%}", scores["shortfall"])
        if ends := scores["intervals"]["shortfall"]:
            shortfall += f" ± {(ends[1] - ends[0]) / 2:.2%}"
        others = (_shown(form, scores[name]) for name, (_, form) in COLUMNS.items())
        table.add_row(group, shortfall, *others)
    out.print(table)


def _print_differences(differences: list[Mapping[str, Any]]) -> None:
    from .console import out

    for pair in differences[:SHOWN_DIFFERENCES]:
        gap = f"{100 * pair['shortfall_lower_by']:.2f}"
        if ends := pair["interval"]:
            gap += f" ± {50 * (ends[1] - ends[0]):.2f}"
        out.print(
            f"{pair['better']} loses {gap} points less than {pair['worse']} on the same passes, "
            f"and wins {pair['seeds_won']} of {pair['seeds']} seeds",
            soft_wrap=True,
        )
    if (more := len(differences) - SHOWN_DIFFERENCES) > 0:
        out.print(f"compare.json has {more} more pairs")


def _shown(form: str, value: float | None) -> str:
    return "unknown" if value is None else form.format(value)
