"""Trains a `Network` with torch. Only a learning agent imports this module."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.adam import adam

from .network import Floats, Network
from .protocol import Arrays

# Networks this small only lose time to threads, and one thread keeps lockstep runs repeatable.
torch.set_num_threads(1)

SOFTMAX_BITS, HUBER_BITS, RATE_WEIGHT = 0.4, 4.0, 0.03
"""Of `sweep_loss`. The first two are in bit/s/Hz."""


class Model(nn.Module):
    """A `Network` in torch, whose parameters share their memory with the flat `weights`."""

    def __init__(self, network: Network, weights: Floats) -> None:
        super().__init__()
        self.parts = nn.ParameterList(_parts(network, weights))
        self._layers = list(zip(self.parts[::2], self.parts[1::2], strict=True))

    def forward(self, inputs: Floats, chosen: NDArray[np.int64] | None = None) -> Tensor:
        """Map `inputs` [batch, widths[0]] to [batch, widths[-1]].

        With `chosen` [batch, picks], only those outputs of each row are worked out.
        """
        values, (*hidden, (matrix, bias)) = torch.from_numpy(inputs), self._layers
        for hidden_matrix, hidden_bias in hidden:
            values = torch.addmm(hidden_bias, values, hidden_matrix).relu_()
        if chosen is None:
            return torch.addmm(bias, values, matrix)
        places = torch.from_numpy(chosen.T.ravel())
        columns = matrix.gather(1, places.expand(len(matrix), -1)).view(
            len(matrix), -1, len(inputs)
        )
        sums = (columns * values.T.contiguous()[:, None]).sum(0)
        return (sums + bias.gather(0, places).view_as(sums)).T


def _parts(network: Network, flat: Floats) -> list[Tensor]:
    return [torch.from_numpy(part) for layer in network.layers(flat) for part in layer]


def counted_loss(outputs: Tensor, targets: Floats, counted: NDArray[np.bool_]) -> Tensor:
    """Smooth L1 between `outputs` and `targets`, where `counted`: all [batch, picks]."""
    losses = functional.smooth_l1_loss(outputs, torch.from_numpy(targets), reduction="none")
    return (losses * torch.from_numpy(counted)).mean()


def sweep_loss(outputs: Tensor, snr: Floats, scale: float) -> Tensor:
    """Least where `outputs` are `scale` times the rates of `snr` [batch, nodes, beams].

    Most of the loss is the divergence between the softmax of the rates and of the outputs,
    weighted by each node's share of the power: only the order of the strong beams decides
    anything. A little Huber loss on every beam keeps the outputs rates.
    """
    values, rates = outputs.view(snr.shape) / scale, torch.from_numpy(np.log2(1 + snr))
    best = torch.from_numpy(snr).amax(2, keepdim=True)
    shares = best / best.sum(1, keepdim=True).clamp(min=1e-30)
    ours, wanted = ((own / SOFTMAX_BITS).log_softmax(2) for own in (values, rates))
    divergence = functional.kl_div(ours, wanted, reduction="none", log_target=True)
    huber = functional.huber_loss(values, rates, reduction="none", delta=HUBER_BITS)
    return (shares * divergence + RATE_WEIGHT * (best > 0) * huber).sum() / len(snr)


class Fitter:
    """A `model` and the state of Adam on it."""

    def __init__(self, network: Network, weights: Floats, learning_rate: float) -> None:
        self._learning_rate, self._weights = learning_rate, weights.copy()
        self.model = Model(network, self._weights)
        self._parameters: list[Tensor] = list(self.model.parameters())
        self._mean, self._square = np.zeros((2, network.size), np.float32)
        self._steps = torch.zeros(len(self._parameters))
        self._moments = _parts(network, self._mean), _parts(network, self._square)

    def weights(self) -> Floats:
        """A copy that later steps leave alone."""
        return self._weights.copy()

    def step(self, loss: Tensor) -> float:
        """One update. Raises FloatingPointError, and changes nothing, if `loss` is not finite."""
        if not np.isfinite(loss.item()):
            raise FloatingPointError("the training loss is not finite")
        # Tiny gradients, and the moments of silent units, become denormals, which are very slow.
        torch.set_flush_denormal(True)
        gradients = list(torch.autograd.grad(loss, self._parameters))
        with torch.no_grad():
            # The class `Adam` imports torch's compiler, which adds a second to every start.
            adam(
                self._parameters, gradients, *self._moments, [], list(self._steps), fused=True,
                amsgrad=False, beta1=0.9, beta2=0.999, lr=self._learning_rate, weight_decay=0,
                eps=1e-8, maximize=False,
            )  # fmt: skip
        torch.set_flush_denormal(False)
        return loss.item()

    def state(self) -> Arrays:
        arrays = {"weights": self._weights, "mean": self._mean, "square": self._square}
        return {k: v.copy() for k, v in arrays.items()} | {"steps": np.array(self._steps[0].item())}

    def restore(self, state: Arrays) -> None:
        self._weights[:] = state["weights"]
        self._mean[:], self._square[:] = state["mean"], state["square"]
        self._steps[:] = state["steps"].item()
