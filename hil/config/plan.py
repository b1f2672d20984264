"""Frequency plans: how a mixer and a converter reach a carrier, and what the parts can do."""

from dataclasses import dataclass

ADAR1000_HZ = (8e9, 16e9)
AD936X_HZ = (70e6, 6e9)
AD9081_HZ = (1e6, 7.5e9)
AD936X_RATES_HZ = (521e3, 61.44e6)
TWO_CHANNEL_RATE_HZ = 30.72e6
"""The most that a Pluto streams in its two-channel mode."""

# What ADI's own Phaser examples use. Above 10.525 GHz the IF gives way, and not the LO.
PHASER_HZ = (10.0e9, 10.7e9)
PHASER_IF_HZ = 2_200_000_000
PHASER_TOP_LO_HZ = 12_725_000_000
PHASER_LO_DIVIDER = 4

TONE_PLACE = 1 / 8
"""A tone pilot lies this share of the sample rate above the carrier, clear of the DC notch."""


@dataclass(frozen=True)
class Plan:
    lo_hz: int
    """The external mixer's LO; 0 where there is no mixer."""
    carrier_hz: int

    @property
    def if_hz(self) -> int:
        return abs(self.carrier_hz - self.lo_hz)

    @property
    def inverts(self) -> bool:
        """Whether the carrier is the LO's lower sideband, which mirrors the spectrum."""
        return self.lo_hz > self.carrier_hz


def frequency_plan(driver: str, lo_hz: float | None, carrier_hz: float) -> Plan:
    """A Phaser tunes its own LO; any other stays at `lo_hz`."""
    if driver == "phaser":
        wanted_hz = min(carrier_hz + PHASER_IF_HZ, PHASER_TOP_LO_HZ)
        lo_hz = round(wanted_hz / PHASER_LO_DIVIDER) * PHASER_LO_DIVIDER
    return Plan(round(lo_hz or 0), round(carrier_hz))


def transmit_decimation(sample_rate_hz: float) -> int:
    """The mobile sends every Nth sample of the pilot, since its radio may be the slower one."""
    step = 1
    while sample_rate_hz / step > TWO_CHANNEL_RATE_HZ:
        step *= 2
    return step
