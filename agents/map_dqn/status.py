"""The numbers that the kernels share and carry from round to round, as one record."""

import numpy as np

_SETUP = "delay", "max_rounds", "moves", "has_probe_set"
_SLOT = "step", "round", "since_pass", "since_sweep", "heard", "surveyed"
"""`heard` is whether any reading was above the noise, and `surveyed` whether a free sweep came."""
_MAP = "added", "own_rows", "mapped_step", "sweeps", "turn"
"""Rows ever added, and in this pass; the last one's step; whole sweeps seen; see `advance`."""
_PRICES = "probe_cost", "round_cost", "price", "round_price", "budget", "budget_price", "spare"
"""Costs are shares of a slot, prices are in nats, and a budget and its `spare` are in probes."""
_LEVELS = "probes", "usual", "rate", "peak", "contrast_db", "readings", "misfit"
"""This slot's probes; the most beams that have ever been best at a node; the rate in nats and its
recent peak; the map's contrast; the faded count of readings, and the best row's cost for each."""

STATUS = np.dtype(
    [(name, np.int64) for name in _SETUP + _SLOT + _MAP]
    + [(name, np.float64) for name in _PRICES + _LEVELS]
)
