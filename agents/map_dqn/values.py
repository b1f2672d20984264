"""The Q-network: how far, as a logarithm, each action's values are from their priors."""

import numpy as np
from numba import njit

from agents.map_dqn.features import FEATURES
from agents.network import Floats, Network

WIDTHS = (FEATURES, 32, 16, 2)
NETWORK = Network(WIDTHS)


def initial_weights(generator: np.random.Generator) -> Floats:
    """Weights that correct nothing."""
    weights = NETWORK.initial_weights(generator)
    NETWORK.layers(weights)[-1][0][:] = 0
    return weights


@njit(fastmath=True, error_model="numpy")
def corrections(weights: Floats, features: Floats) -> Floats:
    """[actions, 2]. For this many rows, matrix products beat `agents.network.forward`."""
    inputs, start = features.reshape(-1, FEATURES), 0
    for layer in range(1, len(WIDTHS)):
        bias = start + WIDTHS[layer - 1] * WIDTHS[layer]
        outputs = np.dot(inputs, weights[start:bias].reshape(WIDTHS[layer - 1], WIDTHS[layer]))
        biases, least = weights[bias:], np.float32(0 if layer < len(WIDTHS) - 1 else -30)
        for row in range(len(outputs)):
            for unit in range(outputs.shape[1]):
                outputs[row, unit] = max(outputs[row, unit] + biases[unit], least)
        inputs, start = outputs, bias + WIDTHS[layer]
    return inputs
