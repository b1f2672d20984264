"""What a node and the mobile need from their radios."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

Beams = NDArray[np.int16]
Samples = NDArray[np.int16]
Peaks = NDArray[np.uint16]
Times = NDArray[np.float64] | None


class DeviceInfo(BaseModel):
    """What a run records about a front end. It crosses the wire, so it holds nothing secret."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    driver: str
    serial: str = ""
    probe_s: float | None = Field(None, ge=0)
    """The measured time of a beam change and a fresh capture; None in simulation."""
    carrier_hz: float | None = Field(None, ge=0)
    """Where the radio is tuned, which a search for a tone may have moved; None in simulation."""
    calibration: dict[str, Any] | None = None
    sets_elements: bool = True
    """It programs any codes that its codebook holds, and not only beams of its maker's table."""
    times_probes: bool = False
    """It changes beams on the radio's clock, and `capture` returns the times."""


class FrontEnd(Protocol):
    """An array and its receiver, made for one codebook: beams go by their number in it.

    A method that fails raises `DeviceError`, and the next call starts afresh.
    """

    info: DeviceInfo

    def serve(self, beam: int) -> None:
        """Apply `beam` and rest on it."""
        ...

    def capture(
        self,
        slot: int,
        first_capture: int,
        beams: Beams,
        gain_db: int,
        samples: Samples,
        peaks: Peaks,
    ) -> Times:
        """Take a fresh capture through each of `beams`, in order.

        Row i of `samples` [at least len(beams), length, 2] gets capture i, I then Q, with the
        spectrum upright and the chains summed. `peaks[i]` gets the largest magnitude of I or Q in
        any one chain. `slot` and `first_capture` number the captures; only a simulator needs them.
        Returns the Unix times [len(beams)] of the captures by the radio's clock, or None.
        """
        ...

    def close(self) -> None: ...


class Steerer(Protocol):
    def steer(self, beam: int) -> None:
        """Put `beam` on the air."""


class Receiver(Protocol):
    def tune(self, carrier_hz: float) -> None: ...

    def set_gain(self, gain_db: int) -> None: ...


class Transmitter(Protocol):
    """The mobile's radio. A method that fails raises `DeviceError`, and drops its connection."""

    def reach(self) -> str:
        """Connect, change nothing, and say what answered."""
        ...

    def prepare(self) -> None:
        """Tune and load the pilot, and stay silent."""

    def key(self, lease_s: float) -> None:
        """Go on the air. After `lease_s` the radio falls silent by itself, if it can."""

    def renew(self, lease_s: float) -> bool:
        """Stay on for `lease_s` from now, and no longer. False if someone else has muted it."""
        ...

    def mute(self) -> None:
        """From any state, and whoever keyed it. Tries every part before it raises."""
