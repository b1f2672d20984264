"""Writes `report.html`, and each of its figures as a PDF and a CSV."""

from collections.abc import Sequence
from contextlib import nullcontext
from operator import call
from pathlib import Path

from ...compare.comparison import CELLS, RESULT
from ...errors import InputError
from ...traces.files import Pathish, paths_of, write_atomically
from ...traces.reader import Trace
from ..looks import REPORT
from .aside import aside
from .comparison_chapters import comparison_chapters
from .figures import house_style, load_writers
from .page import SIGNATURE, Chapter, Gallery, render
from .run_chapters import run_chapters


def write_report(
    sources: Pathish | Sequence[Pathish], out: Pathish | None = None, *, fork: bool = False
) -> Path:
    """Report on run folders or on a comparison's folder, and return the page's path.

    `out` is an HTML file or a folder for one. By default the page goes in the source, or in the
    working folder if there are several. The figures go beside it, in `report-figures`.
    With `fork`, copies of this process write the PDFs meanwhile.
    """
    folders = list({source.resolve(): source for source in paths_of(sources)}.values())
    if not folders:
        raise InputError("name at least one run folder")
    page = Path(out or (folders[0] if len(folders) == 1 else "."))
    if page.is_dir() or not page.suffix:
        page /= REPORT
    with house_style():
        chapters = _chapters(folders)
        figures = _make_room(page)
        if fork:
            load_writers()  # or else each copy would
        with aside() if fork else nullcontext(call) as do:
            content = render(chapters, Gallery(figures, do))
        write_atomically(page, content)
    return page


def _chapters(folders: Sequence[Path]) -> list[Chapter]:
    comparisons = [folder for folder in folders if (folder / RESULT).exists()]
    runs = [folder for folder in folders if folder not in comparisons]
    for folder in runs:
        if (folder / CELLS).is_dir():
            raise InputError(f"{folder} is an unfinished comparison; repeat its command to end it")
    chapters = run_chapters([Trace(folder) for folder in runs]) if runs else []
    return chapters + [chapter for own in comparisons for chapter in comparison_chapters(own)]


def _make_room(page: Path) -> Path:
    """The folder for the figures. An earlier report is replaced, but no other file."""
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page}: name a file that ends in .html, or a folder")
    figures = page.with_name(f"{page.stem}-figures")
    try:
        if page.exists():
            with page.open("rb") as file:
                if SIGNATURE not in file.read(1024):
                    raise InputError(f"{page} is not a beamloop report; name another with --out")
        figures.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write {page}: {error.strerror}; name another with --out"
        ) from None
    return figures
