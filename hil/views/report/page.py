"""A report's parts, and the page that they make."""

import base64
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path

import jinja2

from ...traces.spreadsheet import write_csv
from ..looks import ALL_SCORES, ASSETS, SCORES, Score
from .aside import Job
from .digest import Entry
from .figures import Plate

SIGNATURE = b'<meta name="generator" content="beamloop'
OWN_FILE = re.compile(
    r"(scores|varied|learning|metrics|loss|probes|latency|beams|scene|faults|rate)(-\d+)?\.(pdf|csv)"
)


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""


@dataclass(frozen=True)
class Scores:
    entries: Sequence[Entry]
    note: str
    title: str = "Scores"
    names: Sequence[str] = tuple(SCORES)

    @property
    def columns(self) -> dict[str, Score]:
        """Those that any entry has a value for."""
        known = (n for n in self.names if any(e.scores.get(n) is not None for e in self.entries))
        return {name: ALL_SCORES[name] for name in known}


@dataclass(frozen=True)
class Answers:
    """Questions, each with its answer."""

    pairs: Iterable[tuple[str, str]]
    title: str = ""


@dataclass(frozen=True)
class Remark:
    title: str
    text: str


@dataclass(frozen=True)
class Recipe:
    """How to repeat a run or a comparison."""

    command: str
    note: str
    config: str
    versions: dict[str, str]


Part = Plate | Table | Scores | Answers | Remark | Recipe


@dataclass(frozen=True)
class Chapter:
    title: str
    parts: Iterable[Part]
    """Made as the page is written, so that figures do not pile up in memory."""
    facts: Sequence[str] = ()
    warning: str = ""
    heading: str = ""
    """What its figures' files are headed with, where a page has several runs."""


@dataclass
class Gallery:
    """Saves a page's figures in `folder`, each under a name of its own."""

    folder: Path
    do: Callable[[Job], None]
    """Writes a PDF, now or before the page is finished."""
    _counts: Counter[str] = field(default_factory=Counter)
    _stems: set[str] = field(default_factory=set)

    def hang(self, plate: Plate, heading: str) -> dict[str, str]:
        self._counts[plate.name] += 1
        count = self._counts[plate.name]
        stem = f"{plate.name}-{count}" if count > 1 else plate.name
        svg = base64.b64encode(plate.svg()).decode()
        self.do(partial(plate.save_pdf, self.folder / f"{stem}.pdf", heading))
        write_csv(self.folder / f"{stem}.csv", plate.header, plate.rows)
        self._stems.add(stem)
        # As an image, an SVG can neither run a script nor clash with another's ids.
        return {"source": f"data:image/svg+xml;base64,{svg}", "file": f"{self.folder.name}/{stem}"}

    def remove_stale(self) -> None:
        """Those that an earlier report left, which would pass for this one's."""
        for path in self.folder.iterdir():
            if OWN_FILE.fullmatch(path.name) and path.stem not in self._stems:
                path.unlink()


def render(chapters: Sequence[Chapter], gallery: Gallery) -> bytes:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html").render(
        chapters=chapters,
        hang=gallery.hang,
        kind=lambda part: type(part).__name__,
        spread=_spread,
        version=version("beamloop"),
    )
    gallery.remove_stale()
    return page.encode(errors="replace")


def _spread(score: Score, mean: float, ends: list[float] | None) -> str:
    """An interval as it stands beside its mean: with both ends, if one was cut."""
    if not ends or ends[1] - ends[0] < 1e-6:
        return ""
    above, below = score.text(ends[1] - mean), score.text(mean - ends[0])
    return f"± {above}" if above == below else f"{score.text(ends[0])} to {score.text(ends[1])}"
