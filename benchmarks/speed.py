"""`make bench`: each row beside its peer, interleaved, with one thread each.

The rows of each group that is measured are rewritten in docs/benchmarks.md.
"""

import argparse
import os
import pkgutil
import re
import tempfile
from pathlib import Path

from benchmarks.rows import ROOT, Row

PAGE = ROOT / "docs/benchmarks.md"
HEADER = "| Group | Work | beamloop | Beside | Peer | Ratio | Target | Met |\n" + "|---" * 8 + "|\n"
GROUPS = {
    "slot": "study_slot:rows",
    "loop": "loop_rows:loop_rows",
    "wide": "loop_rows:wide_rows",
    "realtime": "loop_rows:realtime_rows",
    "tail": "loop_rows:tail_rows",
    "vector": "vector_rates:rows",
    "start": "start_rows:start_rows",
    "large": "start_rows:large_rows",
    "capture": "capture_rates:rows",
    "training": "training_step:rows",
    "race": "sb3_race:rows",
}
"""Functions that yield `Row`s. They get the options, with an empty scratch `folder`."""


def line(group: str, row: Row) -> str:
    met = {True: "yes", False: "no", None: ""}[row.met]
    return f"| {' | '.join((group, *row[:-1], met))} |\n"


def rewritten(page: str, group: str, lines: list[str]) -> str:
    """`page`, with `lines` in place of that group's rows."""

    def table(found: re.Match[str]) -> str:
        old = found[1].splitlines(keepends=True)
        groups = {name: [row for row in old if row.startswith(f"| {name} |")] for name in GROUPS}
        return HEADER + "".join(map("".join, (groups | {group: lines}).values()))

    return re.sub(rf"{re.escape(HEADER)}((\|.*\n)*)", table, page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS, help="these groups")
    parser.add_argument("--dry", action="store_true", help="leave the docs as they are")
    parser.add_argument(
        "--scenario", type=Path, default=ROOT.parent / "shared/data/deepmimo/canyon_los_60"
    )
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    print(HEADER, end="")
    for group in options.only:
        lines = []
        with tempfile.TemporaryDirectory() as folder:
            options.folder = Path(folder)
            for row in pkgutil.resolve_name(f"benchmarks.{GROUPS[group]}")(options):
                lines.append(line(group, row))
                print(lines[-1], end="", flush=True)
        if lines and not options.dry:
            PAGE.write_text(rewritten(PAGE.read_text(), group, lines))


if __name__ == "__main__":
    main()
