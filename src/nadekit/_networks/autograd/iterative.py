"""NADE-k's network (Raiko, Yao, Cho and Bengio, 2014)."""

import numpy as np
from scipy.special import logit

from nadekit._networks.autograd.orderless import OrderlessNetwork
from nadekit._networks.autograd.runtime import Tensor, Weights
from nadekit._typing import Float64


class IterativeNetwork(OrderlessNetwork):
    """Starts the unknown variables at their means, and refines them `n_steps` times.

    For D variables, H units and L layers: W and V are (D, H), c is (H,), b and `mean` are (D,),
    and the further layers have M (L - 1, H, H) and m (L - 1, H). One step is

        h = relu(c + (v - mean) W),  h = relu(m + h M) for each further layer,  z = b + h V',

    after which the unknown entries of v become sigmoid(z). `mean` is not trained.
    """

    type = "iterative"
    decayed = ("W", "M", "V")
    rows_at_once = 512

    def weights_applied(self) -> int:
        return self.sizes["n_steps"] * self.layout.size

    def shapes(self) -> dict[str, tuple[int, ...]]:
        D, H, n_further = len(self.variables), self.sizes["n_hidden"], self.sizes["n_layers"] - 1
        first = {"mean": (D,), "W": (D, H), "c": (H,)}
        return first | {"M": (n_further, H, H), "m": (n_further, H), "V": (D, H), "b": (D,)}

    def initialise(self, frequencies: Float64, rng: np.random.Generator) -> None:
        weights, (D, H) = self.layout.views(self.parameters), self.shapes()["W"]
        weights["mean"][:], weights["b"][:] = frequencies, logit(frequencies)
        for name, scale in {"W": D**-0.5, "M": H**-0.5, "V": 0.3 * H**-0.5}.items():
            weights[name][:] = scale * rng.standard_normal(weights[name].shape)

    def logits(self, weights: Weights, bits: Tensor, known: Tensor) -> Tensor:
        mean, W, V, b = weights["mean"].detach(), weights["W"], weights["V"], weights["b"]
        first = a = weights["c"].addmm(bits - known * mean, W)
        # A variable that is known in every row needs no logit, which halves the work of a score.
        wanted = (known.amin(0) == 0).nonzero()[:, 0]
        unknown = 1 - known[:, wanted]
        if len(wanted) < len(mean):
            mean, W, V, b = (it.index_select(0, wanted) for it in (mean, W, V, b))
        for step in range(1, self.sizes["n_steps"] + 1):
            h = a.relu()
            for M, m in zip(weights["M"], weights["m"], strict=True):
                h = m.addmm(h, M).relu()
            z = b.addmm(h, V.T)
            if step < self.sizes["n_steps"]:
                a = first.addmm(unknown * (z.sigmoid() - mean), W)
        return bits.new_zeros(bits.shape).index_copy(1, wanted, z)
