"""The options under `[agents.map-dqn]`."""

from pydantic import Field

from ..protocol import Settings


class MapDqnSettings(Settings):
    learn_sweeps: int = Field(2000, ge=0)
    """The probes per node that unscored opening slots may take in all, counted in full sweeps.
    If it is not given, each of them is swept under `run.probe_set`, as by `supervised`."""
    map_sweeps: int = Field(5120, ge=1, le=16384)
    """The slots that the map holds, swept or not. A new one replaces the oldest."""
    max_rounds: int = Field(7, ge=1, le=32)
    """The most probe rounds in a slot, not counting a sweep."""
    discount: float = Field(0.92, ge=0, le=0.99)
    """The weight of the next slot in the value of a costly action."""
    learning_rate: float = Field(2e-4, gt=0, le=1)
    """Adam's step size."""
    batch: int = Field(512, ge=1, le=65536)
    """Experiences per update."""
    update_every: int = Field(64, ge=1)
    """Slots between updates."""
    network: bool = True
    """An ablation: when false, a fixed rule values the probes and only the map learns."""
    pretrained: bool = True
    """An ablation: when false, the network starts from random weights."""
    map: bool = True
    """An ablation: when false, no slot is remembered."""
    motion: bool = True
    """An ablation: when false, the mobile is expected to stay where it is."""
    sharing: bool = True
    """An ablation: when false, each node finds its place on the map from its own probes."""
