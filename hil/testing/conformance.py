"""The tests that every front end must pass. docs/hardware.md shows how to run them on yours."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
import pytest
from numpy.typing import NDArray

from ..bringup.checks import ON_AND_OFF, spectrum_sense
from ..config import Config
from ..devices.backends import open_driver, require_beams
from ..devices.protocol import DeviceInfo
from ..phy.codebook import build_codebook

UNTOUCHED = 12345
GAIN_STEP_DB = 6


class Rig:
    """The front end of a config's first node, and the beams that hear most and least."""

    def __init__(self, config: Config) -> None:
        self.config, self.codebook = config, build_codebook(config).of_node(0)
        self.front_end = open_driver(config, 0, self.codebook)
        self._captures = 0
        powers = self.powers(range(self.codebook.served_beams))
        self.strong, self.weak = int(powers.argmax()), int(powers.argmin())
        self.between = float(np.sqrt(powers.max() * powers.min()))

    def capture(
        self, beams: Sequence[int], gain_db: int | None = None
    ) -> tuple[NDArray[np.int16], NDArray[np.uint16]]:
        """With one row to spare."""
        samples = np.full((len(beams) + 1, self.config.capture_samples, 2), UNTOUCHED, np.int16)
        peaks = np.full(len(beams) + 1, UNTOUCHED, np.uint16)
        gain_db = self.config.receiver.gain_db if gain_db is None else gain_db
        self.front_end.capture(
            0, self._captures, np.array(beams, np.int16), gain_db, samples, peaks
        )
        self._captures += len(beams)
        return samples, peaks

    def powers(self, beams: Sequence[int], gain_db: int | None = None) -> NDArray[np.float64]:
        return np.square(self.capture(beams, gain_db)[0][:-1], dtype=np.float64).mean(axis=(1, 2))

    def close(self) -> None:
        self.front_end.close()


class FrontEndConformance:
    """Subclass it beside a fixture `config` of module scope, and have the pilot on the air."""

    @pytest.fixture(scope="class")
    @classmethod
    def rig(cls, config: Config) -> Iterator[Rig]:
        with closing(Rig(config)) as rig:
            yield rig

    def test_its_info_crosses_the_wire(self, rig: Rig) -> None:
        info = rig.front_end.info
        assert info.driver
        assert DeviceInfo.model_validate_json(info.model_dump_json()) == info

    def test_a_real_radio_measures_its_probe_time(self, rig: Rig) -> None:
        assert rig.config.backend.has_truth or rig.front_end.info.probe_s

    def test_it_is_asked_only_for_beams_that_it_can_make(self, rig: Rig) -> None:
        require_beams(rig.config, rig.front_end.info)

    @pytest.mark.parametrize("count", [0, 1, 3])
    def test_it_fills_one_row_for_each_beam_and_no_more(self, rig: Rig, count: int) -> None:
        samples, peaks = rig.capture([rig.strong] * count)
        assert (samples == UNTOUCHED).all(axis=(1, 2)).tolist() == [False] * count + [True]
        assert peaks[-1] == UNTOUCHED

    def test_it_takes_every_beam_and_reports_each_peak(self, rig: Rig) -> None:
        samples, peaks = (part[:-1].astype(int) for part in rig.capture(range(len(rig.codebook))))
        largest, chains = np.abs(samples).max(axis=(1, 2)), rig.config.receiver.chains
        assert (peaks <= rig.config.full_scale).all()
        assert (largest <= chains * peaks).all()
        assert chains > 1 or (largest == peaks).all()

    def test_no_capture_is_given_twice(self, rig: Rig) -> None:
        captures = [*rig.capture([rig.strong] * 3)[0][:-1], rig.capture([rig.strong])[0][0]]
        assert len({capture.tobytes() for capture in captures}) == len(captures)

    def test_each_capture_belongs_to_its_beam(self, rig: Rig) -> None:
        beams = np.where(ON_AND_OFF, rig.strong, rig.weak).tolist()
        powers = rig.powers(beams)
        assert powers[ON_AND_OFF].min() > 2 * powers[~ON_AND_OFF].max()

    def test_the_first_capture_after_a_serve_belongs_to_its_beam(self, rig: Rig) -> None:
        for served, probed in ((rig.weak, rig.strong), (rig.strong, rig.weak)) * 2:
            rig.front_end.serve(served)
            assert (rig.powers([probed])[0] > rig.between) == (probed == rig.strong)

    def test_a_gain_step_applies_at_once(self, rig: Rig) -> None:
        start_db, lowest_db = rig.config.receiver.gain_db, rig.config.receiver.gain_range_db[0]
        step_db = min(GAIN_STEP_DB, start_db - lowest_db)
        high, low = (rig.powers([rig.strong], db)[0] for db in (start_db, start_db - step_db))
        assert 10 * np.log10(high / low) == pytest.approx(step_db, abs=2)

    def test_the_spectrum_is_upright(self, rig: Rig) -> None:
        if rig.config.pilot.kind != "ofdm":
            pytest.skip("a tone looks the same either way")
        assert spectrum_sense(rig.config, rig.capture([rig.strong])[0][0]) == "upright"
