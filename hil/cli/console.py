"""What the commands print."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from ..traces.events import Event

if TYPE_CHECKING:
    from ..runs.recording import Progress as SlotProgress

MOBILE_EVENT = "mobile-"
"""Starts the kind of each event that a launched mobile prints itself, and passes on to be kept."""

# Names and paths come from users, and are never markup.
out = Console(markup=False, highlight=False, emoji=False)
status = Console(markup=False, highlight=False, emoji=False, stderr=True)

SCORE_FORMATS = {
    "slots": "{:,}",
    "served_share": "{:.1%} of links",
    "shortfall": "{:.2%}",
    "effective_rate": "{:.3f} bit/s/Hz",
    "genie_rate": "{:.3f} bit/s/Hz",
    "top1": "{:.1%}",
    "within_1db": "{:.1%}",
    "loss_db": "{:.2f} dB",
    "probes_per_slot": "{:.2f}",
    "rounds_per_slot": "{:.2f}",
    "missed_slots": "{:,}",
    "loop_us": "{0[p50]} median, {0[p99]} p99",
}
FAINTEST_RATE = 0.1
"""In bit/s/Hz, which is an SNR of -11 dB."""
PROGRESS_PERCENTS = (1, 2, 5, *range(10, 101, 10))


def tell(event: Event) -> None:
    if event.kind.startswith(MOBILE_EVENT):
        return
    where = "" if event.slot is None else f"slot {event.slot}: "
    status.print(where + event.text, soft_wrap=True)


def print_scores(title: str, scores: Mapping[str, Any]) -> None:
    table = Table(title=title, title_justify="left", show_header=False)
    for name, form in SCORE_FORMATS.items():
        if name in scores:
            table.add_row(name, "unknown" if scores[name] is None else form.format(scores[name]))
    out.print(table)
    if (genie_rate := scores.get("genie_rate")) is not None and genie_rate < FAINTEST_RATE:
        status.print(
            "warning: even the best beams hardly hear the mobile, so these scores say little. "
            "Check the power, and that nodes, walls and routes are in metres from one origin",
            soft_wrap=True,
        )


def prepare_report() -> None:
    """Load what the report needs, in time that would be spent waiting."""
    with suppress(Exception):  # `write_report` will tell of it
        from ..views.report import figures, writer  # noqa: F401

        figures.load_writers()


def write_report(folder: Path) -> None:
    """A run or a study that is already on disk does not fail for want of its report."""
    try:
        from ..views.report import writer

        out.print(f"Report: {writer.write_report([folder], fork=True)}", soft_wrap=True)
    except Exception as error:
        status.print(f"warning: no report was made: {error}", soft_wrap=True)


def compiling_notice() -> AbstractContextManager[None]:
    """Explains the wait of a first run."""
    from ...compiling import on_first_compile

    return on_first_compile(
        lambda: status.print("compiling kernels, which only a first run has to do")
    )


@contextmanager
def slot_progress(agent: str, slots: int) -> Iterator["SlotProgress"]:
    """A bar, and now and then a line with the latest shortfall beside that of fixed beams."""
    import numpy as np

    columns = BarColumn(), MofNCompleteColumn(), TextColumn("slots"), TimeRemainingColumn()
    bar = Progress(*columns, console=status, transient=True, auto_refresh=False)
    task = bar.add_task("", total=slots)
    marks = deque(sorted({slots * percent // 100 for percent in PROGRESS_PERCENTS} - {0}))
    sums = np.zeros(3)

    def show(rows: Any) -> None:
        done = int(rows["slot"][-1]) + 1
        known = rows[~np.isnan(rows["genie_rate"])]
        rates = known["genie_rate"], known["effective_rate"], known["fixed_rate"]
        sums[:] += np.sum(rates, axis=1)
        if marks and done >= marks[0]:
            while marks and done >= marks[0]:
                marks.popleft()
            status.print(_progress_line(agent, done, *sums), soft_wrap=True)
            sums[:] = 0
        bar.update(task, completed=done, refresh=done % 8 == 0 or len(rows) > 1)

    with bar if status.is_terminal else nullcontext():
        status.show_cursor()  # or else a command that is ended by force would leave it hidden
        yield show


def _progress_line(agent: str, slot: int, genie: float, rate: float, fixed: float) -> str:
    line = f"slot {slot:>7,}"
    if genie > 0:
        line += f"  shortfall: {agent} {1 - rate / genie:6.1%}"
    if fixed > 0:
        ahead = "  ahead" if rate > fixed * (1 + 1e-6) else ""
        line += f"   best fixed beams {1 - fixed / genie:6.1%}{ahead}"
    return line
