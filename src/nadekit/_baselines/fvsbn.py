"""The fully visible sigmoid belief network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import check_choice, check_number
from nadekit._estimators.autoregressive import AutoregressiveModel
from nadekit._estimators.epochs import GradientModel
from nadekit._fitting.orders import choose_orders, links_in_use
from nadekit._model import FittedModel
from nadekit._networks.mixture import Mixture, ordered_networks
from nadekit._networks.objective import Likelihood
from nadekit._networks.shallow.layout import Architecture
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._rows import Rows, count_codes
from nadekit._training.optimizer import Optimizer
from nadekit._training.parameters import Penalty
from nadekit._typing import Float32


@dataclass(kw_only=True, eq=False, repr=False)
class FVSBN(GradientModel, AutoregressiveModel):
    """One logistic regression for each binary column, on the columns before it (Frey 1998).

    Scores are exact, in nats, and so are samples.

    Parameters
    ----------
    l1, l2 : float, default=0.5 and 0.1
        Add l1 |w| + l2 w**2 / 2 for each weight to the summed loss of the training rows.
    order : "natural", "random" or a sequence of columns, default="natural"
    learning_rate : float, default=0.02
        Adam's first step size. It is cut twice when progress stalls.
    batch_size : int, default=64
    max_epochs : int, default=500
    patience : int or None, default=5
        Epochs without progress on the validation rows before a cut or the end. None never stops
        early, and keeps the last parameters.
    validation_fraction, random_state, n_jobs, verbose : as for `NADE`

    Attributes
    ----------
    coef_ : array of shape (n_columns, n_columns)
        `coef_[i, j]` is the weight of column j in the regression for column i.
    intercept_ : array of shape (n_columns,)
    n_parameters_, history_, score_is_exact_ : as for `NADE`
    """

    l1: float = 0.5
    l2: float = 0.1
    order: str | Sequence[Any] = "natural"
    learning_rate: float = 0.02

    @property
    def coef_(self) -> Float32:
        return self._weights()["U"].T

    @property
    def intercept_(self) -> Float32:
        return self._weights()["b"]

    def _weights(self) -> dict[str, Float32]:
        check_is_fitted(self)
        return cast(ShallowNetwork, self._model.mixture.networks[0]).weights()

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("l1", self.l1, 0)
        check_number("l2", self.l2, 0)
        if isinstance(self.order, str) or not np.iterable(self.order):
            check_choice("order", self.order, "natural", "random")

    def _fit_rows(self, train: Rows, valid: Rows, rng: np.random.Generator) -> None:
        orders = choose_orders(self.order, self._schema, 1, rng)
        network = ShallowNetwork(self._schema.variables, Architecture(n_hidden=0, direct=True))
        counts = count_codes(network.variables, train)
        network.initialise(counts, rng, (0.0, 0.0))
        # Both 0 and 1 can be sampled, even if training saw only one.
        mixture = Mixture(ordered_networks(network, orders))
        self._model = FittedModel.of(self._schema, mixture, counts + 1, any_order=False)
        self.n_parameters_ = network.count_parameters(links_in_use(orders, any_order=False))
        penalty = Penalty(l1=self.l1 / len(train), l2=self.l2 / len(train))
        segments = network.segments(Penalty(), penalty)
        optimizer = Optimizer(network.parameters, segments, learning_rate=self.learning_rate)
        objective = Likelihood(network, orders, train, valid, None, self._n_threads)
        self._train(objective, optimizer, self.max_epochs, rng)
