"""A ReLU network as one flat float32 vector, run by Numba on the control path.

`agents.fitting` trains the same vector with torch, so a frozen agent never loads torch.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiling import fast_helper, fast_kernel

Floats = NDArray[np.float32]


class Network:
    """Linear layers of the given widths, with a ReLU between each two."""

    def __init__(self, widths: Sequence[int]) -> None:
        self.widths = np.array(widths, np.int64)
        self.size = sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))

    def layers(self, weights: Floats) -> Sequence[tuple[Floats, Floats]]:
        """Views of each layer's [inputs, outputs] matrix and bias."""
        views, start = [], 0
        for inputs, outputs in pairwise(self.widths.tolist()):
            bias = start + inputs * outputs
            views.append((weights[start:bias].reshape(inputs, outputs), weights[bias:][:outputs]))
            start = bias + outputs
        return views

    def initial_weights(self, generator: np.random.Generator) -> Floats:
        """He-uniform hidden layers and a small output layer, so that first values are near zero."""
        weights = np.zeros(self.size, np.float32)
        for matrix, _ in self.layers(weights):
            matrix[:] = generator.uniform(-1, 1, matrix.shape) * np.sqrt(6 / len(matrix))
        matrix *= 0.1
        return weights

    def checked(self, weights: NDArray[Any] | None) -> Floats:
        """`weights` from a file, or ValueError if they are not this network's."""
        if weights is None or weights.shape != (self.size,):
            raise ValueError(f"its weights are not those of layers {self.widths.tolist()}")
        if not np.isfinite(weights).all():
            raise ValueError("its weights are not all finite")
        return np.array(weights, np.float32)


@fast_helper
def _row_times(row: Floats, matrix: Floats) -> Floats:
    """Reading the weights is what takes time, and those after a silent unit need not be read."""
    sums = np.zeros((1, matrix.shape[1]), np.float32)
    for source in range(len(matrix)):
        value = row[0, source]
        for unit in range(matrix.shape[1] if value != 0 else 0):
            sums[0, unit] += value * matrix[source, unit]
    return sums


@fast_helper
def forward_in_kernel(weights: Floats, widths: NDArray[np.int64], inputs: Floats) -> Floats:
    start = 0
    for layer in range(len(widths) - 1):
        sources, units = widths[layer], widths[layer + 1]
        bias = weights[start + sources * units :]
        matrix = weights[start : start + sources * units].reshape(sources, units)
        inputs = _row_times(inputs, matrix) if len(inputs) == 1 else inputs @ matrix
        least = np.float32(0 if layer < len(widths) - 2 else np.finfo(np.float32).min)
        for row in range(len(inputs)):
            for unit in range(units):
                inputs[row, unit] = max(inputs[row, unit] + bias[unit], least)
        start += (sources + 1) * units
    return inputs


@fast_kernel
def forward(weights: Floats, widths: NDArray[np.int64], inputs: Floats) -> Floats:
    """Map `inputs` [rows, widths[0]] to [rows, widths[-1]]."""
    return forward_in_kernel(weights, widths, inputs)
