"""NADE-k's network (Raiko, Yao, Cho and Bengio, 2014)."""

import numpy as np

from nadekit._networks.autograd.orderless import OrderlessNetwork
from nadekit._networks.autograd.runtime import Tensor, Weights, single_threaded
from nadekit._numerics import logit
from nadekit._rows import UNOBSERVED
from nadekit._threads import raise_if_abandoned
from nadekit._typing import Array, Float32, Float64

_POSITIONS_AT_ONCE = 32
_BY_VARIABLE = ("mean", "W", "R", "V", "b")


class IterativeNetwork(OrderlessNetwork):
    """Starts the unknown variables at their means, and refines them `n_steps` times.

    For D variables, H units and L layers: W, V and the optional R are (D, H), c is (H,), b and
    `mean` are (D,), and the further layers have M (L - 1, H, H) and m (L - 1, H). One step is

        h = relu(c + (v - mean) W + (known - 1/2) R)
        h = relu(m + h M), for each further layer
        z = b + h V'

    after which the unknown entries of v become sigmoid(z). `mean` is not trained.
    """

    type = "iterative"
    decayed = ("W", "R", "M", "V")
    rows_at_once = 512

    def weights_applied(self) -> int:
        return self.sizes["n_steps"] * self.layout.size

    def shapes(self) -> dict[str, tuple[int, ...]]:
        D, H, n_further = len(self.variables), self.sizes["n_hidden"], self.sizes["n_layers"] - 1
        first = {"mean": (D,), "W": (D, H), "c": (H,)}
        first |= {"R": (D, H)} if self.sizes["n_inputs"] > 1 else {}
        return first | {"M": (n_further, H, H), "m": (n_further, H), "V": (D, H), "b": (D,)}

    def initialise(self, frequencies: Float64, rng: np.random.Generator) -> None:
        weights, (D, H) = self.layout.views(self.parameters), self.shapes()["W"]
        weights["mean"][:], weights["b"][:] = frequencies, logit(frequencies)
        for name, scale in {"W": D**-0.5, "M": H**-0.5, "V": 0.3 * H**-0.5}.items():
            weights[name][:] = scale * rng.standard_normal(weights[name].shape)

    def logits(self, weights: Weights, bits: Tensor, known: Tensor) -> Tensor:
        weights = weights | {"mean": weights["mean"].detach()}
        first = _bias(weights) + _added(weights, bits, known)
        return weights["b"] + self._last_state(weights, first, 1 - known) @ weights["V"].T

    def conditional_logits(self, order: Array, codes: Array, first_position: int) -> Float32:
        """Keeps NADE's running sum, and refines only the variables that are still unknown."""
        logits, size = np.zeros(codes.shape, np.float32), self.rows_at_once // _POSITIONS_AT_ONCE
        with single_threaded() as torch:
            weights = _of_variables(self.tensors(), torch.tensor(order))
            for rows in (slice(start, start + size) for start in range(0, len(codes), size)):
                masks = (codes[rows, order] == 1, codes[rows, order] != UNOBSERVED)
                bits, observed = (torch.tensor(it).float() for it in masks)
                logits[rows, order] = self._in_turn(weights, bits, observed, first_position)
        return logits

    def _in_turn(self, weights: Weights, bits: Tensor, observed: Tensor, skipped: int) -> Tensor:
        """Each variable's logit given the observed ones to its left, but for the first few."""
        logits, n_variables = bits.new_zeros(bits.shape), bits.shape[1]
        n_complete = int(observed.amin(0).cumprod(0).sum())
        before = slice(skipped)
        a = _bias(weights) + _added(
            _of_variables(weights, before), bits[:, before], observed[:, before]
        )
        for start in range(skipped, n_variables, _POSITIONS_AT_ONCE):
            raise_if_abandoned()
            block, rest = (
                slice(start, start + _POSITIONS_AT_ONCE),
                slice(min(start, n_complete), None),
            )
            own = _of_variables(weights, block)
            # (row, position in the block, variable)
            known = observed[:, None] * bits.new_ones(len(own["b"]), n_variables).tril(start - 1)
            first = a[:, None] + _added(
                own, bits[:, None, block] * known[..., block], known[..., block]
            )
            h = self._last_state(_of_variables(weights, rest), first, 1 - known[..., rest])
            logits[:, block] = own["b"] + (h * own["V"]).sum(2)
            a = a + _added(own, bits[:, block], observed[:, block])
        return logits

    def _last_state(self, weights: Weights, first: Tensor, unknown: Tensor) -> Tensor:
        """The last step's h, from the first step's input to the first layer."""
        h = _through_layers(weights, first)
        for _ in range(self.sizes["n_steps"] - 1):
            guess = (weights["b"] + h @ weights["V"].T).sigmoid()
            h = _through_layers(
                weights, first + (unknown * (guess - weights["mean"])) @ weights["W"]
            )
        return h


def _of_variables(weights: Weights, index: Tensor | slice) -> Weights:
    return {name: it[index] if name in _BY_VARIABLE else it for name, it in weights.items()}


def _bias(weights: Weights) -> Tensor:
    """The first layer's input while no variable is known."""
    return weights["c"] - weights["R"].sum(0) / 2 if "R" in weights else weights["c"]


def _added(weights: Weights, bits: Tensor, known: Tensor) -> Tensor:
    """What the known variables add to that input."""
    added = (bits - known * weights["mean"]) @ weights["W"]
    return added + known @ weights["R"] if "R" in weights else added


def _through_layers(weights: Weights, a: Tensor) -> Tensor:
    h = a.relu()
    for M, m in zip(weights["M"], weights["m"], strict=True):
        h = (m + h @ M).relu()
    return h
