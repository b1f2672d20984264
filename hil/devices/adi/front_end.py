"""The `phaser` and `adar1000` drivers: ADAR1000s, a mixer and a converter, through pyadi-iio."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import numpy as np

from ...config import Config
from ...config.plan import Plan, frequency_plan
from ...config.wiring import board_uri
from ...phy.codebook import Codebook
from ..composed import ComposedFrontEnd, Link
from ..protocol import Beams, Peaks, Samples
from .batch import BatchWriter
from .beamformer import Beamformer
from .converters import Ad936x, Ad9081, Converter
from .libiio import describe, hushed, load_adi, open_context, serial_of
from .phaser import Phaser


class MixedReceiver:
    """A converter behind a mixer, whose LO is a Phaser's or the user's."""

    def __init__(self, config: Config, converter: Converter, phaser: Phaser | None) -> None:
        self._hardware, self._converter, self._phaser = config.hardware, converter, phaser
        self._plan = Plan(0, 0)
        self.set_gain = converter.set_gain

    def tune(self, carrier_hz: float) -> None:
        plan = frequency_plan(self._hardware.driver, self._hardware.lo_hz, carrier_hz)
        if self._phaser:
            self._phaser.tune(plan.lo_hz)
        if plan.if_hz != self._plan.if_hz:
            self._converter.tune(plan.if_hz)
        self._plan = plan

    def read(self, samples: Samples) -> int:
        """Fill `samples` [length, 2] from now on, and return the peak."""
        words = self._converter.read()
        samples[:] = words.sum(axis=0)
        if self._plan.inverts != self._hardware.flip_spectrum:
            samples[:, 1] *= -1
        return int(np.abs(words).max())


class ProbeLink(Link):
    """Takes a round probe by probe."""

    receiver: MixedReceiver

    def capture(self, beams: Beams, samples: Samples, peaks: Peaks) -> None:
        for row, beam in enumerate(beams.tolist()):
            self.steer(beam)
            self.settle()
            peaks[row] = self.receiver.read(samples[row])


def connect(config: Config, node: int, codebook: Codebook, stack: ExitStack) -> Link:
    hardware, uri = config.hardware, board_uri(config, node)
    receiver_uri = config.nodes[node].board.receiver_uri or uri
    writers = {
        address: stack.enter_context(closing(BatchWriter(address, hardware.timeout_s)))
        for address in dict.fromkeys((receiver_uri, uri))
    }
    converter: Converter
    if hardware.receiver == "ad9081":
        converter = Ad9081(config, receiver_uri)
    else:
        converter = Ad936x(config, receiver_uri, writers[receiver_uri])
    stack.callback(converter.close)
    array = open_context(uri, hardware.timeout_s)
    phaser = Phaser(array, writers[uri]) if hardware.driver == "phaser" else None
    if phaser:
        phaser.switch_off()
        stack.callback(_switch_off, phaser)
    beamformer = Beamformer(config, array, writers[uri], codebook)
    converter.set_up()
    receiver = MixedReceiver(config, converter, phaser)
    receiver.tune(config.link.carrier_hz)
    converter.start()
    serials = dict.fromkeys(filter(None, map(serial_of, (array, converter.sdr.ctx))))
    return ProbeLink(beamformer, receiver, "/".join(serials), hardware.settle_s, sets_elements=True)


def _switch_off(phaser: Phaser) -> None:
    with suppress(OSError):  # the connection may be ending because the board is gone
        phaser.switch_off()


class AdiFrontEnd(ComposedFrontEnd):
    def __init__(self, config: Config, node: int, codebook: Codebook) -> None:
        load_adi()
        super().__init__(config, node, codebook, connect, describe)

    def close(self) -> None:
        with hushed:
            super().close()

    @contextmanager
    def _connected(self) -> Iterator[Link]:
        with hushed, super()._connected() as link:
            yield link
