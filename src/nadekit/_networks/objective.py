"""The training objective of a network: the weighted negative log-likelihood."""

from typing import Any

import numpy as np

from nadekit._networks.base import Network
from nadekit._networks.mixture import Mixture, ordered_networks
from nadekit._rows import Rows
from nadekit._training.loop import HeldObjective
from nadekit._training.optimizer import Optimizer
from nadekit._typing import Array, Float32, Indices

_MAX_LOSS_PER_LABEL = 100  # In nats. A uniform guess among 10,000 labels costs 9.


class Likelihood(HeldObjective):
    """Trains `network` in its one order or, given `shuffler`, in a new order for each batch."""

    def __init__(
        self,
        network: Network,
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
        # A number's loss depends on its units, so only labels have a bound.
        if not any(variable.is_numeric for variable in network.variables):
            self.divergence_threshold = _MAX_LOSS_PER_LABEL * len(network.variables)

    def hold(self, optimizer: Optimizer) -> Optimizer:
        """The optimiser to train with: this one, or a copy of it on the objective's device."""
        return optimizer

    def batch_orders(self, n_batches: int) -> Array:
        """One order for all of the next batches, or one for each."""
        if self.shuffler is None:
            return self.orders
        return self.shuffler.permuted(self.orders[:1].repeat(n_batches, axis=0), axis=1)

    def train_steps(self, rows: Indices, batch_size: int, optimizer: Optimizer) -> float:
        batches = (*self.train.take(rows), self.train.weights[rows])
        orders = self.batch_orders(-(-len(rows) // batch_size))
        self.workspace = self.workspace or self.network.new_workspace(batch_size)
        log_p = self.network.train_steps(
            orders, batches, batch_size, optimizer, self.workspace, self.n_threads
        )
        return -float((log_p * batches[2]).mean())

    def validation_loss(self, parameters: Float32) -> float:
        mixture = Mixture(ordered_networks(self.network.with_parameters(parameters), self.orders))
        return -float((mixture.score(self.valid, self.n_threads) * self.valid.weights).mean())

    def keep(self, parameters: Float32) -> None:
        self.network.set_parameters(parameters)
