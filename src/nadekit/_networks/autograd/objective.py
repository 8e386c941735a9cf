"""The training objective of a network in PyTorch."""

import numpy as np

from nadekit._networks.autograd.base import AutogradNetwork
from nadekit._networks.autograd.runtime import Tensor, Weights, import_torch, single_threaded
from nadekit._rows import Rows
from nadekit._threads import for_each_slice
from nadekit._training.loop import BatchObjective
from nadekit._typing import Array, Float32, Indices

_PARTS_OF_A_BATCH = 4  # Their gradients are added in a fixed order, on any number of threads.
_LEAST_VALIDATION_MASKS = 2000


class AutogradLikelihood(BatchObjective):
    """The negative log-likelihood or, for an orderless network, its mean over all orders.

    That mean is estimated without bias: a row shows d random variables, with d uniform from 0 to
    D - 1, and its loss is D times the mean loss of the others. Validation keeps the same masks.
    """

    def __init__(
        self,
        network: AutogradNetwork,
        train: Rows,
        valid: Rows,
        rng: np.random.Generator,
        n_threads: int,
    ) -> None:
        self.network, self.train, self.valid = network, train, valid
        self.n_rows, self.rng, self.n_threads = len(train), rng, n_threads
        self.validation_seed = int(rng.integers(2**63))

    def stride(self, batch_size: int) -> int:
        return batch_size

    def gradient(self, rows: Indices, parameters: Float32, out: Float32) -> float:
        known, layout = self._known(len(rows), self.rng), self.network.layout
        weights = {
            name: it.requires_grad_() for name, it in self.network.tensors(parameters).items()
        }
        found: dict[int, tuple[float, list[Tensor]]] = {}

        def work(part: slice) -> None:
            with single_threaded(gradients=True) as torch:
                loss = self._loss(weights, self.train, rows[part], known[part]) / len(rows)
                slopes = torch.autograd.grad(loss, list(weights.values()), allow_unused=True)
            found[part.start] = loss.item(), slopes

        for_each_slice(work, len(rows), -(-len(rows) // _PARTS_OF_A_BATCH), self.n_threads)
        parts = [found[start] for start in sorted(found)]
        for _, slopes in parts:
            for view, slope in zip(layout.views(out).values(), slopes, strict=True):
                if slope is not None:
                    view += slope.numpy()
        return sum(loss for loss, _ in parts)

    def validation_loss(self, parameters: Float32) -> float:
        weights, n_rows = self.network.tensors(parameters), len(self.valid)
        n_masks = -(-_LEAST_VALIDATION_MASKS // n_rows) if self.network.any_order else 1
        rows, size = np.arange(n_rows).repeat(n_masks), self.network.rows_at_once
        losses = np.zeros(-(-len(rows) // size))

        def work(part: slice) -> None:
            rng = np.random.default_rng([self.validation_seed, part.start])
            with single_threaded():
                known = self._known(len(rows[part]), rng)
                losses[part.start // size] = self._loss(weights, self.valid, rows[part], known)

        for_each_slice(work, len(rows), size, self.n_threads)
        return float(losses.sum() / len(rows))

    def keep(self, parameters: Float32) -> None:
        self.network.set_parameters(parameters)

    def _known(self, n_rows: int, rng: np.random.Generator) -> Array:
        """Which cells each row shows. The counts are evenly spaced, which lowers the variance."""
        n_variables = len(self.network.variables)
        if not self.network.any_order:
            return np.ones((n_rows, n_variables), bool)
        counts = ((rng.permutation(n_rows) + rng.random()) * n_variables / n_rows).astype(int)
        return rng.permuted(np.arange(n_variables) < counts[:, None], axis=1)

    def _loss(self, weights: Weights, table: Rows, rows: Indices, known: Array) -> Tensor:
        """The weighted sum of these rows' losses."""
        torch = import_torch()
        scored = ~known if self.network.any_order else known
        shares = scored * (table.weights[rows] / scored.mean(axis=1))[:, None]
        bits, mask, shares = (torch.tensor(it).float() for it in (table.bits(rows), known, shares))
        logits = self.network.logits(weights, bits * mask, mask)
        cross_entropy = torch.nn.functional.binary_cross_entropy_with_logits
        return cross_entropy(logits, bits, shares, reduction="sum")
