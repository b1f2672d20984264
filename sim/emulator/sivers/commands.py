"""The commands of AERPAW's server. Where that raises an exception and hangs up, so does this."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .boards import FIFO_WORDS, WORD_SAMPLES, Kit
from .chip import ROWS

DONE = "Successully executed"
MOST_SAMPLES = FIFO_WORDS * WORD_SAMPLES
BAD_COUNT = "ERROR: Number of IQ data samples should be in range 1 to 2^18."
BITSTREAM = "aerpawFPGA_32_192_1536_D1_v47.bit"
GAIN_NAMES = {
    "RX": ("rx_gain_ctrl_bb1", "rx_gain_ctrl_bb2", "rx_gain_ctrl_bb3", "rx_gain_ctrl_bfrf"),
    "TX": ("tx_bb_gain", "tx_bb_phase", "tx_bb_gain", "tx_bfrf_gain"),
}


class Interpreter:
    """`execute` finds a burst's bytes in `upload`, and leaves any samples in `download`."""

    def __init__(self, kit: Kit) -> None:
        self._kit, self._chip = kit, kit.chip
        self.upload = self.download = b""
        self.busy_s = 0.0
        """How long the last command kept the server waiting."""
        self._commands: dict[str, tuple[int, Callable[..., object]]] = {
            "setupReception": (2, self._set_up_reception),
            "getNumberOfAvailableTransfers": (0, lambda: kit.counted),
            "setTransferEnableRXFlag": (1, self._enable),
            "receiveIQSamples": (2, self._receive),
            "transmitIQSamples": (1, self._transmit),
            "getFGPABitStreamFileName": (0, lambda: BITSTREAM),
            "getRegisters": (0, self._registers),
            "getModeSiver": (0, lambda: kit.chip.mode),
            "setModeSiver": (1, self._set_mode),
            "getCarrierFrequency": (0, lambda: float(kit.chip.carrier_hz)),
            "setCarrierFrequency": (1, self._tune),
        }
        for side in ("RX", "TX"):
            self._commands |= {
                f"getBeamIndex{side}": (0, partial(kit.chip.rows.get, side)),
                f"setBeamIndex{side}": (1, partial(self._set_beam, side)),
                f"getGain{side}": (0, partial(self._gains, side)),
                f"setGain{side}": (4, partial(self._set_gains, side)),
            }
            if not kit.chip.design.has_book:
                self._commands[f"getAWV{side}"] = 1, partial(self._row, side)
                self._commands[f"setAWV{side}"] = 33, partial(self._set_row, side)

    def execute(self, command: bytes) -> bytes:
        """The reply. Raises ValueError for what makes the real server hang up."""
        name, *words = command.decode().split()
        self.download, self.busy_s = b"", 0.0
        self._kit.let_time_pass()
        if name not in self._commands:
            result: object = "ERROR: Invalid command"
        elif len(words) != self._commands[name][0]:
            result = "ERROR: Invalid number of arguments"
        else:
            result = self._commands[name][1](*words)
        return f"{result} (".encode() + command + b")"

    def _set_up_reception(self, mode: str, length: str) -> str:
        kit, by_preamble = self._kit, int(mode)
        if not 1 <= int(length) <= MOST_SAMPLES:
            return BAD_COUNT
        if by_preamble > 1:
            return (
                "ERROR: Mode can be only 0 (only soft trigger) and 1 (soft and detector triggers)"
            )
        if kit.counted:
            self._pull(kit.counted)
            kit.let_time_pass()  # transfers go on during the flush, and then lose their count
        kit.counted, kit.enabled = 0, True
        kit.length, kit.by_preamble = int(length), bool(by_preamble)
        return DONE

    def _enable(self, flag: str) -> str:
        if flag not in ("0", "1"):
            return "No such option for the flag"
        if flag == "0":
            self._kit.leave_beam()
        self._kit.enabled = flag == "1"
        return DONE

    def _receive(self, count: str, timeout: str) -> str:
        kit, transfers, timeout_s = self._kit, int(count), float(timeout)
        if not 1 <= transfers * kit.length <= MOST_SAMPLES:
            return BAD_COUNT
        if kit.by_preamble and not timeout_s > 0:
            raise ValueError("the server fails before it has counted")
        for _ in range(transfers - kit.counted if kit.by_preamble else transfers):
            kit.let_time_pass() if kit.by_preamble else kit.trigger()
        if kit.counted < transfers:
            if not kit.by_preamble:
                raise ValueError("with transfers stopped, the server would wait for ever")
            self.busy_s = timeout_s
            return (
                f"ERROR: Waiting for the data. Only {kit.counted}/{transfers} transfers occurred "
                "so far."
            )
        self.download = self._pull(transfers)
        return "Success"

    def _pull(self, transfers: int) -> bytes:
        kit = self._kit
        kit.counted -= transfers
        words = [np.resize(kit.fifo.popleft(), (kit.length, 2)) for _ in range(transfers)]
        return np.concatenate(words).T.astype("<i2").tobytes()

    def _transmit(self, count: str) -> str:
        if not 1 <= 2 * int(count) <= MOST_SAMPLES:  # it counts I and Q apart
            return BAD_COUNT
        self._kit.send(np.frombuffer(self.upload, "<i2").reshape(2, -1).T)
        return DONE

    def _registers(self) -> str:
        kit = self._kit
        words = sum(-(-len(transfer) // WORD_SAMPLES) for transfer in kit.fifo)
        return (
            f"modeRX: {kit.by_preamble:d}, transferEnableRX: {kit.enabled:d}, "
            f"cntADCFIFOI: {words}, cntADCFIFOQ: {words}"
        )

    def _set_mode(self, mode: str) -> str:
        if mode == "RXen1_TXen1":
            return "Not implemented"
        if mode not in ("RXen0_TXen0", "RXen1_TXen0", "RXen0_TXen1"):
            return "No such mode. Only available modes are RXen0_TXen0,RXen1_TXen0,RXen0_TXen1."
        self._chip.mode = mode
        return DONE

    def _tune(self, carrier: str) -> str:
        lowest_hz, highest_hz = self._chip.design.reach_hz
        if np.isnan(carrier_hz := float(carrier)):
            raise ValueError("no divider gives that")
        if not lowest_hz <= carrier_hz <= highest_hz:
            return "ERROR: Invalid carrier frequency"
        self._chip.tune(carrier_hz)
        return DONE  # whether it locked or not

    def _set_beam(self, side: str, row: str) -> str:
        if int(row) not in range(ROWS):
            return _bad_row(side)
        if side == "RX":
            self._kit.leave_beam()
        self._chip.rows[side] = int(row)
        return DONE

    def _gains(self, side: str) -> str:
        named = zip(GAIN_NAMES[side], self._chip.gains[side], strict=True)
        return ", ".join(f"{name}:{value:#x}" for name, value in named)

    def _set_gains(self, side: str, *words: str) -> str:
        first, second, third, stages = values = [int(word) for word in words]
        if not all(0 <= value <= 255 for value in values):
            return "Gain values should between 0 and 255."
        self._chip.gains[side] = first, second, third, stages
        return DONE

    def _row(self, side: str, row: str) -> str:
        # It puts commas between the letters of its own refusal too.
        table = self._chip.tables[side]
        return ",".join(map(str, table[int(row)] if int(row) in range(ROWS) else _bad_row(side)))

    def _set_row(self, side: str, row: str, *words: str) -> str:
        values = [int(word) for word in words]
        if int(row) not in range(ROWS):
            return _bad_row(side)
        self._chip.tables[side][int(row)] = bytes(values)
        return DONE


def upload_bytes(command: bytes) -> int:
    """What the server reads from the samples' port before it acts on `command`."""
    match command.decode().split():
        case ["transmitIQSamples", count]:
            return 4 * max(int(count), 0)
    return 0


def _bad_row(side: str) -> str:
    return f"ERROR: {side} beam index should be between 0 and 63"
