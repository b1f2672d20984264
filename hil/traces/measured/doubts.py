"""Numbers that may be no powers: a header, or a column of times, labels or positions."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...files.globe import on_globe
from ...files.opening import GAP
from ...files.table import Table
from .columns import numbers_in, role_of
from .sweeps import Sweeps, blocks, rows_of

FEW_ROWS = 4
"""Fewer rows than this show no pattern."""
MANY_ROWS = 12
"""So many powers are not in order, or all whole, by chance."""


def open_table(path: Path, header: bool | None = None) -> Table:
    """With its first row of numbers as the header, if it can be nothing else."""
    table = Table(path, bool(header))
    if header is not None or table.names or len(table.opening.rows) < 2:
        return table
    corners = [row[0] for row in table.opening.rows[:2]]
    rows = [row[: table.width] for row in table.opening.rows if len(row) >= table.width]
    values = np.array([list(map(table.opening.number, row)) for row in rows])
    if corners == ["", "0"] or (corners[0] and role_of(corners[0])):
        return Table(path, header=True)
    if len(values) < 2:
        return table
    first, rest = values[0], values[1:]
    # Beside numbered beams, a header may have a corner and columns with names.
    unnamed = np.isfinite(first) | [bool(GAP.fullmatch(cell)) for cell in rows[0]]
    unnamed[0] = np.isfinite(first[0])
    first, rest = first[unnamed], rest[:, unnamed]
    if _evenly_spaced(first) and not _evenly_spaced(rest[0]):
        return Table(path, header=True)
    if len(first) > 1 and np.isfinite(first).all() and _unlike(first, rest):
        raise InputError(
            f"{path}: line {table.opening.first_line} is unlike the rows under it. Give --header "
            "if it holds the beams' angles or numbers, or --no-header if it is a sweep"
        )
    return table


def _evenly_spaced(row: NDArray[np.float64]) -> bool:
    steps = np.diff(row)
    if len(row) >= 8 and np.isfinite(row).all():
        return bool((abs(steps - steps.mean()) < 0.25 * abs(steps.mean())).all())
    return len(row) > 2 and row[0] in (0, 1) and bool((steps == 1).all())


def _unlike(first: NDArray[np.float64], rest: NDArray[np.float64]) -> bool:
    known = rest[np.isfinite(rest)]
    if not known.size:
        return False
    outside = (first < known.min()) | (first > known.max())
    steps = np.diff(np.vstack([first, np.nan_to_num(rest, posinf=0, neginf=0)]))
    in_order: Any = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    if in_order[0] and not in_order[1:].all():
        signs_differ = first.max() >= 0 > known.max() or first.min() < 0 <= known.min()
        if signs_differ or len(first) >= 8 or first[0] == -first[-1]:
            return True
    whole = len(first) >= 4 and (first % 1 == 0).all() and (known % 1 != 0).mean() > 0.75
    return bool(whole or (len(rest) >= FEW_ROWS and outside.mean() > 0.5))


def check_order(table: Table) -> None:
    """Refuses rows that are newest first or shuffled. A clock may start again now and then."""
    for column, name in enumerate(table.names):
        if role_of(name) in ("time", "sweep"):
            cells = table.opening.cells(column)
            numbers = np.array(list(map(table.opening.number, cells)))
            times = list(map(numbers_in, cells)) if np.isnan(numbers).any() else numbers.tolist()
            steps = [after < before for before, after in pairwise(times) if after != before]
            if len(steps) >= FEW_ROWS and np.mean(steps) > 0.4:
                raise InputError(
                    f"{table.path}: {table.label(column)} does not rise; sort the rows by time"
                )


def check_one_series(table: Table, used: Sequence[int]) -> None:
    """Refuses rows that take turns by a column that is not read, such as two polarisations."""
    for column, name in enumerate(table.names):
        is_label = column not in used and not re.search("beam|best|sector", name, re.I)
        if is_label and table.opening.alternates(column):
            raise InputError(
                f"{table.path}: the rows take turns by {table.label(column)}. Name it node if "
                "they are separate series, or name the powers with --columns if they are one"
            )


def check_not_losses(sweeps: Sweeps) -> None:
    """The best beam has the least loss. Negative "losses" are gains, and stand as they are."""
    name = sweeps.captions[0] if sweeps.captions else ""
    is_loss = re.search(r"loss(?!y|less)|attenuation|^pl(?![a-z])", name, re.I)
    if is_loss and (rows_of(sweeps.powers, 0, MANY_ROWS) > 0).mean() > 0.5:
        raise InputError(
            f"{sweeps.path}: {name!r} is a loss, so the worst beam would be taken for the best; "
            "give powers or gains, such as the loss in dB with a minus sign"
        )


def check_columns(
    path: Path, values: NDArray[Any], columns: Sequence[int], label: Callable[[int], str]
) -> None:
    """Refuses `values`, [rows, columns], if a column behaves unlike a beam's power."""
    count, width = values.shape
    lows, highs = np.full((2, width), np.inf), np.full((2, width), -np.inf)
    (low, least_step), (high, most_step) = lows, highs
    whole, winners = np.ones(width, bool), np.zeros(width, bool)
    last: NDArray[np.float64] = np.full((1, width), np.nan)
    with np.errstate(all="ignore"):
        for _, block in blocks(values):
            for kind, part in enumerate((block, np.diff(block, axis=0, prepend=last))):
                lows[kind] = np.fmin(lows[kind], np.fmin.reduce(part))
                highs[kind] = np.fmax(highs[kind], np.fmax.reduce(part))
            if whole.any():
                whole &= (block == np.rint(block)).all(axis=0)
            if winners.sum() < 2:
                winners[block.argmax(axis=1)] = True
            last = block[-1:]
        span = high - low
        steady = span < 2e-3 * abs(high)
        usual_low, usual_high, usual_span = np.median([low, high, span], axis=1)
        apart = (low > usual_high + usual_span) | (high < usual_low - usual_span)
    if width <= 3 and count > 1 and winners.sum() == 1 and (span > 0).any():
        located = (steady[:2] & on_globe(low[:2])).all()
        raise InputError(
            f"{path}: one column is the largest in every row, so these look like "
            f"{'latitudes and longitudes' if located else 'other data'}, not sweeps. Positions go "
            f"with --position; if they are powers, give --columns {_ranges(columns)}"
        )
    in_one_step = low == high - most_step
    rises = (least_step >= 0) & (span > 0) & ~in_one_step
    evenly = (count >= FEW_ROWS) & (most_step < 1.5 * least_step)
    signs = {
        "rises as a time or a counter does": rises & (evenly | (count >= MANY_ROWS)),
        "is never negative, unlike the others": (low >= 0) & (usual_high < -10),
        "hardly changes, and lies apart from the others": steady & apart & (count >= FEW_ROWS),
        "has only whole numbers, unlike the others": whole & (span > 0) & (count >= MANY_ROWS),
    }
    found = {sign: odd for sign, odd in signs.items() if 0 < odd.sum() < width / 2}
    for sign, odd in found.items():
        others = np.compress(~np.any(list(found.values()), axis=0), columns).tolist()
        raise InputError(
            f"{path}: {label(columns[odd.argmax()])} {sign}. Leave it out with --columns "
            f"{_ranges(others)}, or keep it as a beam with --columns {_ranges(columns)}"
        )


def _ranges(columns: Sequence[int]) -> str:
    numbers = np.sort(columns) + 1
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ",".join("-".join(map(str, sorted({*run[:1], *run[-1:]}))) for run in runs)
