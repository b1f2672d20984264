"""Checks and measures a radio that makes only the beams of its own table."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ...sim.exact import Doubles
from ..config import Config
from ..devices.calibration import calibration_path
from ..errors import InputError, RunError
from ..phy.codebook import Codebook
from ..traces.files import make_folder, set_aside, write_atomically
from . import checks
from .meter import Meter, Reading

CONTRAST = 2.0
"""The least power of the best beam against that of the worst. Measured books span little more."""
SIDE_DEG = 25.0
MAX_ANGLES = 1441
FLOOR_DB = -80
PLOTTED_BEAMS = 16


def each_beam(meter: Meter) -> Reading:
    return meter.read_beams(range(meter.codebook.served_beams))


def fresh_captures(meter: Meter, each: Reading) -> str:
    """Switch between the best and the worst beam, and see that each capture follows at once."""
    if len(each.power) == 1:
        return "there is only one beam"
    if each.power.max() < CONTRAST * each.power.min():
        raise checks.CheckFailed(
            "all beams hear the same, so they may not be switching; check the array's control "
            "cable and codebook.first_row, and raise hardware.settle_s"
        )
    strong, weak = each.power.argmax(), each.power.argmin()
    power = meter.read_beams(np.where(checks.ON_AND_OFF, strong, weak), repeats=2).power
    return checks.follow_beams(meter, power, np.sqrt(CONTRAST))


def side_deg(codebook: Codebook) -> float:
    """Where to move the source for `beam_order`: to the left, but within the beams' span."""
    return round(min(SIDE_DEG, codebook.directions_deg[: codebook.served_beams, 0].max())) or 1


def beam_order(meter: Meter, source_deg: float) -> str:
    """With the source there, the strongest beam must point at about it."""
    codebook = meter.codebook
    best = int(each_beam(meter).power.argmax())
    azimuths_deg = codebook.directions_deg[: codebook.served_beams, 0]
    misses_deg = np.abs(azimuths_deg - source_deg)
    row, points_deg = codebook.rows[best], azimuths_deg[best]
    seen = f"row {row} is best at {source_deg:g}°, and points at {points_deg:.0f}°"
    if misses_deg[best] > misses_deg.min() + SIDE_DEG / 2:
        raise checks.CheckFailed(
            f"{seen}; correct codebook.span_deg, or measure the beams with `beamloop calibrate`"
        )
    return seen


def parse_angles(text: str) -> list[float]:
    """Azimuths in degrees, from FIRST:LAST:STEP."""
    try:
        first, last, step = map(float, text.split(":"))
        count = int((last - first) / step + 1e-9) + 1
    except (ValueError, ArithmeticError):
        count = 0
    if not 3 <= count <= MAX_ANGLES or not -180 <= first <= last - 10 <= 170:
        raise InputError(
            f"--angles {text}: write FIRST:LAST:STEP, such as -60:60:5: 3 to {MAX_ANGLES} "
            "rising angles that span 10 degrees or more, within 180 of broadside"
        )
    return [round(first + step * n, 6) for n in range(count)]


def measure_book(
    config: Config,
    node: int,
    azimuths_deg: Sequence[float],
    place: Callable[[str, float, float], bool],
    folder: Path,
) -> Path:
    """Measure every beam with the source at each azimuth, and return the table's file.

    The source starts ahead, and `place` moves it as for `doctor`.
    """
    meter, name = Meter(config, node), config.nodes[node].name
    try:
        make_folder(folder)  # before the user has walked the whole arc
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    levels_db = _measured(meter, name, azimuths_deg, lambda at_deg: place(name, at_deg, 0))
    return _saved(config, node, meter.codebook, azimuths_deg, levels_db, folder)


def _measured(
    meter: Meter, name: str, azimuths_deg: Sequence[float], move: Callable[[float], bool]
) -> Doubles:
    """[beams, azimuths] in dB under the highest."""
    ahead = each_beam(meter)
    try:
        checks.pilot(meter, ahead, "beam")
        fresh_captures(meter, ahead)
    except checks.CheckFailed as error:
        raise RunError(f"{name} cannot be measured: {error}") from None
    levels_db = []
    for azimuth_deg in azimuths_deg:
        move(azimuth_deg)
        # A receiver's gain steps are seldom exact, so the gain stays unless a capture clips.
        reading = meter.read_beams(range(len(meter.codebook)), hold_gain=True)
        if reading.clipped:
            raise RunError(
                f"{name} clips at {azimuth_deg:g}° at its lowest gain; turn the source down"
            )
        levels_db.append(10 * np.log10(np.maximum(reading.power, 1e-30)) - reading.gain_db)
    return np.maximum(np.transpose(levels_db) - np.max(levels_db), FLOOR_DB)


def _saved(
    config: Config,
    node: int,
    codebook: Codebook,
    azimuths_deg: Sequence[float],
    levels_db: Doubles,
    folder: Path,
) -> Path:
    """Write the table that `codebook.kind = "patterns"` reads, with its plot beside it."""
    path = calibration_path(config, node, folder).with_suffix(".patterns.csv")
    lines = ["beam,azimuth_deg,power_db"] + [
        f"{codebook.rows[beam]},{azimuth_deg:g},{level_db:.2f}"
        for beam in np.argsort(codebook.rows)
        for azimuth_deg, level_db in zip(azimuths_deg, levels_db[beam], strict=True)
    ]
    figure, picture = Figure(figsize=(7, 4), layout="constrained"), io.BytesIO()
    axes = figure.subplots()
    every = -(-codebook.served_beams // PLOTTED_BEAMS)
    axes.plot(azimuths_deg, levels_db[: codebook.served_beams : every].T, linewidth=1)
    axes.plot(azimuths_deg, levels_db.max(axis=0), "k--", label="the best beam")
    axes.set(
        title=f"{config.nodes[node].name}: one beam in {every}",
        xlabel="Source (degrees to the left)",
        ylabel="Measured power (dB)",
        ylim=(-40, 3),
    )
    axes.grid(alpha=0.3)
    axes.legend(loc="lower center")
    figure.savefig(picture, format="png")
    for earlier in (path, path.with_suffix(".png")):
        set_aside(earlier)
    write_atomically(path, "\n".join([*lines, ""]).encode())
    write_atomically(path.with_suffix(".png"), picture.getvalue())
    return path
