"""The settings of real radios: their wiring, and the mobile's transmitter."""

from typing import TYPE_CHECKING

from hil.config.section import Section

if TYPE_CHECKING:
    from hil.config.schema import Config


class Hardware(Section):
    """What all boards share."""


class Board(Section):
    """How one node's board is reached."""


class Mobile(Section):
    """The transmitter."""


def check_lab(config: "Config") -> None:
    """Raise `config.error` where lab settings disagree with the rest."""
