"""Receiver gain control."""

from typing import Any

from ...compiling import helper
from ..config import Config

STEP_DB = 6
NOISE_BAND = (6.0, 48.0)
"""The noise power to keep, in codes^2: well clear of rounding, with the most room above it."""
HIGH_PEAK, LOW_PEAK = 0.8, 0.3


def next_gain_db(config: Config, gain_db: int, peak: int, noise_power: float) -> int:
    """The gain to follow a slot taken at `gain_db`, given its largest code and its noise."""
    lowest, highest = config.receiver.gain_range_db
    return min(max(gain_db + gain_step_db(peak / config.full_scale, noise_power), lowest), highest)


@helper
def gain_step_db(peak_share: Any, noise_power: Any) -> Any:
    """Up, down or none, for numbers or arrays. `peak_share` is of the converter's full scale.

    It seeks the lowest gain at which weak pilots do not drown in rounding, and lower still only
    while strong ones come close to clipping. Raising it for a weak signal would gain nothing
    and clip the moment that a blocker cleared.
    """
    too_high = (peak_share > HIGH_PEAK) | (noise_power > NOISE_BAND[1])
    too_low = (peak_share < LOW_PEAK) & (noise_power < NOISE_BAND[0])
    return STEP_DB * too_low - STEP_DB * too_high
