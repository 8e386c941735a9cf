"""The training objective of a network: the weighted negative log-likelihood."""

from typing import Any, Literal

import numpy as np

from nadekit._kernels.core.simd import padded
from nadekit._networks.base import KernelNetwork
from nadekit._networks.mixture import Mixture, ordered_networks
from nadekit._rows import Rows
from nadekit._training.loop import HeldObjective
from nadekit._training.optimizer import Optimizer
from nadekit._typing import Array, Float32, Float64, Indices

_MAX_LOSS_PER_LABEL = 100  # In nats. A uniform guess among 10,000 labels costs 9.

# What an any-order network spends most of its batches on. The others train every order in full.
# One stored order gives better samples. Fills need only the predictions at the last positions.
Emphasis = Literal["stored order", "last positions"] | None
_STORED_SHARE = 0.8
_ONE_FULL_BATCH_IN = 8


class Likelihood(HeldObjective):
    """Trains `network` in its one order or, given `shuffler`, in a random order for each batch."""

    def __init__(
        self,
        network: KernelNetwork,
        orders: Array,
        train: Rows,
        valid: Rows,
        shuffler: np.random.Generator | None,
        n_threads: int,
    ) -> None:
        self.network, self.orders, self.shuffler = network, orders, shuffler
        self.train, self.valid = train, valid
        self.n_rows, self.n_threads = len(train), n_threads
        self.workspace: Any = None
        self.emphasis: Emphasis = None
        self._within: tuple[Rows | None, Float64] = None, np.zeros(0)
        # A number's loss depends on its units, so only labels have a bound.
        if not any(variable.is_numeric for variable in network.variables):
            self.divergence_threshold = _MAX_LOSS_PER_LABEL * len(network.variables)

    def stride(self, batch_size: int) -> int:
        usual = super().stride(batch_size)
        if not self.train.is_sparse:
            return usual
        # A call's rows are made dense together.
        return min(usual, padded(next(self.train.slices()).stop, batch_size))

    def hold(self, optimizer: Optimizer) -> Optimizer:
        """The optimiser to train with: this one, or a copy of it on the objective's device."""
        return optimizer

    def batch_orders(self, n_batches: int) -> Array:
        """One order for all of the next batches, or one for each."""
        if self.shuffler is None:
            return self.orders
        orders = self.shuffler.permuted(self.orders[:1].repeat(n_batches, axis=0), axis=1)
        if self.emphasis == "stored order":
            is_stored = self.shuffler.random(n_batches) < _STORED_SHARE
            orders[is_stored] = self.shuffler.choice(self.orders, is_stored.sum())
        return orders

    def first_positions(self, n_batches: int) -> Indices:
        """For each of the next batches, the first position whose prediction is trained."""
        first = (self.emphasis == "last positions") * (len(self.network.variables) * 7 // 10)
        return first * (np.arange(n_batches) % _ONE_FULL_BATCH_IN > 0)

    def loss(self, rows: Indices, log_p: Float64, batch_size: int) -> float:
        """The loss of these training rows, from the log probabilities of those trained in full."""
        is_full = self.first_positions(-(-len(rows) // batch_size)) == 0
        rows, log_p = (it[is_full.repeat(batch_size)[: len(rows)]] for it in (rows, log_p))
        if self._within[0] is not self.train:  # It is constant, so it is computed once.
            mixture = Mixture(ordered_networks(self.network, self.orders))
            self._within = self.train, mixture.all_within(self.train)
        return -float(((log_p + self._within[1][rows]) * self.train.weights[rows]).mean())

    def train_steps(self, rows: Indices, batch_size: int, optimizer: Optimizer) -> float:
        batches = (*self.train.take(rows), self.train.weights[rows])
        n_batches = -(-len(rows) // batch_size)
        orders = self.batch_orders(n_batches), self.first_positions(n_batches)
        self.workspace = self.workspace or self.network.new_workspace(batch_size)
        log_p = self.network.train_steps(
            *orders, batches, batch_size, optimizer, self.workspace, self.n_threads
        )
        return self.loss(rows, log_p, batch_size)

    def validation_loss(self, parameters: Float32) -> float:
        mixture = Mixture(ordered_networks(self.network.with_parameters(parameters), self.orders))
        return -float((mixture.score(self.valid, self.n_threads) * self.valid.weights).mean())

    def keep(self, parameters: Float32) -> None:
        self.network.set_parameters(parameters)
