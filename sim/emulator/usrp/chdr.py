"""CHDR, the packets of a USRP's FPGA: 64-bit little-endian words, one packet to a datagram."""

import struct
from collections.abc import Callable
from typing import NamedTuple

MANAGEMENT, STREAM_STATUS, STREAM_COMMAND, CONTROL, DATA, TIMED_DATA = 0, 1, 2, 4, 6, 7
END_OF_BURST = 1 << 57
WRITE = 1
_HAS_TIME, _IS_ACK = 1 << 30, 1 << 31

Send = Callable[[int, bytes], None]
"""Sends a packet to the endpoint with that id."""


class Header(NamedTuple):
    kind: int
    length: int
    destination: int
    ends_burst: bool

    @classmethod
    def of(cls, packet: bytes) -> "Header":
        (word,) = struct.unpack_from("<Q", packet)
        return cls(word >> 53 & 7, word >> 16 & 0xFFFF, word & 0xFFFF, bool(word & END_OF_BURST))


def words_of(packet: bytes) -> tuple[int, ...]:
    """Those after the header."""
    return struct.unpack_from(f"<{Header.of(packet).length // 8 - 1}Q", packet, 8)


def pack(kind: int, destination: int, *words: int, samples: bytes = b"", flags: int = 0) -> bytes:
    """`flags` are further bits of the header."""
    length = 8 + 8 * len(words) + len(samples)
    header = flags | kind << 53 | length << 16 | destination
    return struct.pack(f"<{1 + len(words)}Q", header, *words) + samples


def padded(length: int) -> int:
    """Flow control counts whole words."""
    return -(-length // 8) * 8


class Control(NamedTuple):
    """A read or a write of one register, or the acknowledgement of one."""

    route: int
    """The first word: ports, sequence number, flags and the sender's id."""
    ticks: int | None
    operation: int
    address: int
    value: int

    @classmethod
    def of(cls, packet: bytes) -> "Control":
        route, *rest = words_of(packet)
        ticks, word = rest if route & _HAS_TIME else (None, *rest)
        assert word is not None
        return cls(route, ticks, word >> 24 & 0xF, word & 0xFFFFF, word >> 32)

    @classmethod
    def report(cls, from_port: int, to_port: int, ticks: int, address: int, code: int) -> "Control":
        """A write by the radio to the host, which is how it reports errors."""
        return cls(to_port | from_port << 10 | 1 << 20 | _HAS_TIME, ticks, WRITE, address, code)

    @property
    def port(self) -> int:
        return self.route & 0x3FF

    @property
    def sender(self) -> int:
        return self.route >> 32 & 0xFFFF

    @property
    def is_ack(self) -> bool:
        return bool(self.route & _IS_ACK)

    @property
    def queue_words(self) -> int:
        return 4 if self.ticks is None else 6

    def packed(self, sender: int, destination: int) -> bytes:
        word = self.address | 0xF << 20 | self.operation << 24 | self.value << 32
        time = () if self.ticks is None else (self.ticks,)
        return pack(CONTROL, destination, self.route & 0xFFFFFFFF | sender << 32, *time, word)

    def ack(self, sender: int, value: int) -> bytes:
        return self._replace(route=self.route | _IS_ACK, value=value).packed(sender, self.sender)
