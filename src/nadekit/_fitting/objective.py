"""The training objective of a network: the weighted negative log-likelihood."""

import numpy as np

from nadekit._kernels.train import Workspace, new_workspace, train_steps
from nadekit._networks.mixture import Mixture, OrderedNetwork, ordered_networks
from nadekit._networks.shallow.network import Network
from nadekit._rows import Rows
from nadekit._training.loop import HeldObjective
from nadekit._training.optimizer import Optimizer
from nadekit._training.parameters import segment_table
from nadekit._typing import Array, Float32, Indices

_ABSURD_LOSS_OF_A_LABEL = 100  # In nats. A blind guess among 10,000 labels costs 9.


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
        self.space: Workspace | None = None
        # A number's loss depends on its units, so only labels have a bound.
        if not any(column.is_numeric for column in network.columns):
            self.divergence_threshold = _ABSURD_LOSS_OF_A_LABEL * len(network.columns)

    def train_steps(self, rows: Indices, batch_size: int, optimizer: Optimizer) -> float:
        net, n_batches = self.network.layout, -(-len(rows) // batch_size)
        (codes, values), weights = self.train.take(rows), self.train.weights[rows]
        orders = self.orders
        if self.shuffler is not None:
            orders = self.shuffler.permuted(orders[:1].repeat(n_batches, axis=0), axis=1)
        if self.space is None:
            self.space = new_workspace(net, batch_size, values.shape[1])
        plan = (optimizer.state, optimizer.mask, optimizer.segments, optimizer.plan(n_batches))
        log_p = train_steps(
            net, plan, orders, codes, values, weights, batch_size, self.space, self.n_threads
        )
        return -float((log_p * weights).mean())

    def validation_loss(self, parameters: Float32) -> float:
        mixture = Mixture(ordered_networks(self.network.holding(parameters), self.orders))
        return -float((mixture.score(self.valid, self.n_threads) * self.valid.weights).mean())

    def keep(self, parameters: Float32) -> None:
        self.network.set_parameters(parameters)


def gradient_of(chain: OrderedNetwork, rows: Rows, n_threads: int = 1) -> Float32:
    """The gradient of the rows' weighted mean loss, laid out as the parameters."""
    net, (codes, values) = chain.network.layout, rows.take()
    still = Optimizer(chain.network.parameters, segment_table([]), learning_rate=0.0)
    plan = (still.state, still.mask, still.segments, still.plan(0))
    space = new_workspace(net, len(rows), values.shape[1])
    train_steps(
        net, plan, chain.order[None], codes, values, rows.weights, len(rows), space, n_threads
    )
    return still.gradient
