"""What all figures share: their style, their layout and their files.

Margins are set in inches rather than fitted, since a layout engine draws each figure twice.
"""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

from ...traces.files import write_atomically
from ..looks import GREY
from .labels import shorts

WIDTH_IN = 7.0
"""Both columns of a journal page."""
CHARACTER_IN = 0.066
LEGEND_ROW_IN = 0.19
HEADING_IN = 0.24
ROWS_PER_FIGURE = 32

STYLE: dict[Any, Any] = {
    # Publishers refuse Type 3 fonts. STIX matches Times, and embeds in half the time of DejaVu.
    "pdf.fonttype": 42,
    "font.family": ["STIXGeneral"],
    "font.size": 10,
    "text.parse_math": False,  # labels hold users' text
    "svg.hashsalt": "beamloop",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.3,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "legend.columnspacing": 1.4,
    "legend.handlelength": 1.7,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.35,
}


@dataclass(frozen=True)
class Plate:
    """A figure with its caption and its numbers."""

    name: str
    title: str
    caption: str
    figure: Figure
    header: Sequence[str]
    rows: Iterable[Iterable[Any]]

    def svg(self) -> bytes:
        svg = io.BytesIO()
        self.figure.savefig(svg, format="svg", metadata={"Date": None})
        return svg.getvalue()

    def save_pdf(self, path: Path, heading: str = "") -> None:
        """Any `heading` is added to the figure, above it."""
        pdf, box = io.BytesIO(), None
        if heading:
            height_in = self.figure.get_figheight()
            self.figure.text(0.5, 1 + 0.06 / height_in, heading, ha="center", weight="bold")
            box = Bbox.from_bounds(0, 0, WIDTH_IN, height_in + HEADING_IN)
        self.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None}, bbox_inches=box)
        write_atomically(path, pdf.getvalue())


@contextmanager
def house_style() -> Iterator[None]:
    """The same figures whatever the user's matplotlibrc says."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        yield


@cache
def load_writers() -> None:
    """Load the fonts and the modules that Matplotlib would load for the first figure."""
    with house_style():
        figure = Figure()
        figure.text(0, 0, "0")
        for kind in ("svg", "pdf"):
            figure.savefig(io.BytesIO(), format=kind)


def canvas(
    height_in: float,
    rows: int = 1,
    columns: int = 1,
    *,
    left_in: float = 0.7,
    right_in: float = 0.36,
    legend: Sequence[str] = (),
) -> tuple[Figure, list[Axes]]:
    """A grid of panels, each `height_in` high, under the room for a `legend`."""
    below_in, row_gap_in, column_gap_in = 0.46, 0.16, 0.3
    legend_rows = -(-len(legend) // _legend_columns(legend))
    above_in = 0.12 + legend_rows * LEGEND_ROW_IN
    total_in = below_in + rows * (height_in + row_gap_in) - row_gap_in + above_in
    width_in = (WIDTH_IN - left_in - right_in + column_gap_in) / columns - column_gap_in
    figure = Figure((WIDTH_IN, total_in))
    panels = []
    for row, column in np.ndindex(rows, columns):
        x_in = left_in + column * (width_in + column_gap_in)
        y_in = below_in + (rows - 1 - row) * (height_in + row_gap_in)
        axes = figure.add_axes(
            (x_in / WIDTH_IN, y_in / total_in, width_in / WIDTH_IN, height_in / total_in)
        )
        axes.xaxis.set_label_coords(0.5, -0.26 / height_in)
        axes.yaxis.set_label_coords(-(left_in - 0.19) / width_in, 0.5)
        axes.set_title("", y=1)  # a given place saves the search for one
        panels.append(axes)
    return figure, panels


def add_legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    figure.legend(
        handles,
        shorts(labels),
        loc="upper center",
        ncols=_legend_columns(labels),
        borderaxespad=0,
        labelcolor="black",
    )


def add_colour_bar(axes: Axes, colours: ScalarMappable, label: str) -> None:
    """To the right of `axes`, which must have been left 0.8 inches there."""
    box, figure = axes.get_position(), axes.figure
    bar_axes = figure.add_axes((box.x1 + 0.1 / WIDTH_IN, box.y0, 0.1 / WIDTH_IN, box.height))
    bar = figure.colorbar(colours, bar_axes, label=label, ticks=MaxNLocator(4, integer=True))
    bar.outline.set_edgecolor(GREY)
    bar_axes.yaxis.set_label_coords(5, 0.5)
    bar_axes.set_title("", y=1)


def plain_numbers(axis: Axis, log: bool = False, whole: bool = False) -> None:
    """Ticks such as 0.5 and 20,000. On a log axis, call this once the limits are set."""
    if log:
        low, high = axis.get_view_interval()
        steps = (1, 2, 3, 5, 7) if high < 12 * low else (1, 2, 5) if high < 100 * low else (1,)
        axis.set_major_locator(LogLocator(subs=steps, numticks=12))
        axis.set_minor_locator(NullLocator())
    else:
        bins = 6 if whole else 4
        axis.set_major_locator(
            MaxNLocator(bins, steps=(1, 2, 2.5, 5, 10), integer=whole, min_n_ticks=2 - whole)
        )
    axis.set_major_formatter(FuncFormatter(_plain))


def pages_of(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def room_in(labels: Iterable[str]) -> float:
    """About the width of the longest of `labels`, with a margin."""
    return 0.25 + CHARACTER_IN * max(map(len, shorts(labels)), default=0)


def _plain(value: float, _: int) -> str:
    return f"{round(value, 12) + 0.0:,.10g}".replace("-", "\N{MINUS SIGN}")


def _legend_columns(labels: Sequence[str]) -> int:
    if sum(room_in([label]) + 0.15 for label in shorts(labels)) < WIDTH_IN:
        return max(len(labels), 1)
    return max(int(WIDTH_IN / (room_in(labels) + 0.15)), 1)
