"""What IterativeNADE and ConvNADE share: binary data, and a network in PyTorch."""

from dataclasses import dataclass

import numpy as np

from nadekit._checks import check_number
from nadekit._data.base import TrainingSet
from nadekit._estimators.autoregressive import AutoregressiveModel
from nadekit._estimators.epochs import GradientModel
from nadekit._fitting.orders import choose_orders
from nadekit._model import FittedModel
from nadekit._networks.autograd.base import AutogradNetwork
from nadekit._networks.autograd.objective import AutogradLikelihood
from nadekit._networks.autograd.runtime import import_torch
from nadekit._networks.mixture import Mixture, ordered_networks
from nadekit._rows import Rows, by_variable, count_codes
from nadekit._training.checkpoint import Checkpoint
from nadekit._training.optimizer import Optimizer
from nadekit._training.parameters import Penalty


@dataclass(kw_only=True, eq=False, repr=False)
class AutogradModel(GradientModel, AutoregressiveModel):
    """A subclass supplies `_new_network`."""

    _resumable = True

    n_orders: int = 1
    weight_decay: float = 0.02

    def _new_network(self) -> AutogradNetwork:
        """An untrained network of the schema's variables."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("n_orders", self.n_orders, 1, 1024, whole=True)
        check_number("weight_decay", self.weight_decay, 0)

    def _fit(
        self,
        train: TrainingSet,
        valid: Rows,
        rng: np.random.Generator,
        checkpoint: Checkpoint | None,
    ) -> None:
        import_torch()
        schema, network, rows = self._schema, self._new_network(), train.gathered()
        counts = count_codes(schema.variables, rows) + 0.5
        own = np.array(by_variable(schema.variables, counts))[:, :2]
        network.initialise(own[:, 1] / own.sum(axis=1), rng)
        order = "any" if network.any_order else "natural"
        mixture = Mixture(
            ordered_networks(network, choose_orders(order, schema, self.n_orders, rng))
        )
        self._model = FittedModel.of(schema, mixture, counts, network.any_order)
        self.n_parameters_ = network.count_parameters()

        penalties = dict.fromkeys(network.decayed, Penalty(decay=self.weight_decay))
        segments = network.layout.segments(penalties)
        rate = self.learning_rate
        optimizer = Optimizer(network.parameters, segments, learning_rate=rate, variance_decay=0.99)
        objective = AutogradLikelihood(network, rows, valid, rng, self._n_threads)
        self._train(objective, optimizer, self.max_epochs, rng, checkpoint)
