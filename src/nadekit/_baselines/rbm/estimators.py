"""Restricted Boltzmann machines with three kinds of hidden layer."""

from dataclasses import dataclass

import numpy as np

from nadekit._baselines.base import map_batches
from nadekit._baselines.rbm.base import BoltzmannModel
from nadekit._baselines.rbm.machine import Layer
from nadekit._checks import check_number
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._kernels.boltzmann import BINARY, SOFTMAX, TREE
from nadekit._model import FittedModel
from nadekit._networks.mixture import Mixture, ordered_networks
from nadekit._networks.shallow.layout import Architecture
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._typing import Float64, TableLike


@dataclass(kw_only=True, eq=False, repr=False)
class RBM(BoltzmannModel):
    """A restricted Boltzmann machine over binary columns, trained by contrastive divergence.

    Scores are in nats. They and the samples are exact if either layer can be enumerated, which
    means up to about 26 units. Otherwise both use annealed importance sampling (AIS),
    `score_is_exact_` is False, and using them raises an EstimateWarning.

    Parameters
    ----------
    n_hidden : int, default=23
    n_gibbs_steps : int, default=10
        The k of CD-k.
    persistent : bool, default=True
        Whether the Gibbs chains carry on from batch to batch (PCD), or restart at the data (CD).
    solver : "adam" or "sgd", default="adam"
        With either, the model is a running average of the steps. With hundreds of hidden units
        and persistent chains, SGD can reach a far better likelihood.
    learning_rate : float, default=0.005
        It is cut twice when progress stalls. SGD needs about 0.2.
    l2 : float, default=0.0
        Adds l2 w**2 / 2 for each weight to the summed loss of the training rows.
    max_epochs : int, default=100
    patience : int or None, default=3
        Validations without progress before a cut or the end. None never stops early, and keeps
        the last parameters. A validation that enumerates may come only every few epochs.
        Where that is infeasible, or slow and `patience` is None, it uses the pseudo-likelihood.
    n_chains, n_temperatures : int, default=128 and 10000
        The numbers of AIS chains and steps. An approximate sample takes as many steps.
    batch_size, validation_fraction, random_state, verbose : as for `FVSBN`
    n_jobs : int or None, default=None
        Threads for enumeration. Training uses the threads of BLAS.

    Attributes
    ----------
    components_ : array of shape (n_hidden, n_columns)
    intercept_hidden_ : array of shape (n_hidden,)
    intercept_visible_ : array of shape (n_columns,)
    history_ : list of dicts
        For each validation: `epoch`, `seconds`, and `validation_nll` or `validation_pseudo_nll`.
    n_parameters_, score_is_exact_ : as for `NADE`
    """

    n_hidden: int = 23

    def mean_field(self, X: TableLike, n_iterations: int = 20) -> Float64:
        """Estimate p(column i = 1 | the columns before it), by mean-field iterations.

        One iteration gives the conditionals of `to_nade()`. Each costs about D / 2 times as
        much as `transform`, for D columns.

        Returns
        -------
        array of shape (n_rows, n_columns)
        """
        rows = self._encode(X)
        check_number("n_iterations", n_iterations, 1, whole=True)
        return map_batches(lambda bits: self._machine.mean_field(bits, n_iterations), rows)

    def to_nade(self) -> NADE:
        """A fitted, tied NADE with this RBM's weights and biases.

        It is a different distribution, whose scores are exact. Expect it to fit much worse than
        the RBM or a trained NADE.
        """
        machine, schema = self._machine, self._schema
        architecture = Architecture(machine.hidden.n_units, "sigmoid", tied=True)
        network = ShallowNetwork(schema.variables, architecture)
        network.set_weights(W=machine.weights.T, c=machine.hidden_bias, b=machine.visible_bias)
        mixture = Mixture(ordered_networks(network, [np.arange(len(schema.variables))]))
        counts = np.ones_like(network.layout.input_row)  # Every outcome can be sampled.
        model = FittedModel.of(schema, mixture, counts, any_order=False)
        settings = ("n_hidden", "activation", "tied", "rescale", "direct")
        nade = NADE(order="natural", **{name: getattr(architecture, name) for name in settings})
        internal.install(nade, model, network.count_parameters(None))
        return nade

    def _layer(self) -> Layer:
        check_number("n_hidden", self.n_hidden, 1, whole=True)
        return Layer(BINARY, int(self.n_hidden))


@dataclass(kw_only=True, eq=False, repr=False)
class MultinomialRBM(BoltzmannModel):
    """An RBM whose hidden units form groups, with exactly one unit on in each.

    It has `group_size ** n_groups` hidden states. Scores and samples are exact up to about
    2 ** 26 of them. The other settings and the attributes are those of `RBM`.

    Parameters
    ----------
    n_groups, group_size : int, default=7 and 8
        The number of groups, and of hidden units in each.
    """

    n_groups: int = 7
    group_size: int = 8

    def _layer(self) -> Layer:
        check_number("n_groups", self.n_groups, 1, whole=True)
        check_number("group_size", self.group_size, 2, whole=True)
        return Layer(SOFTMAX, int(self.n_groups), int(self.group_size))


@dataclass(kw_only=True, eq=False, repr=False)
class RBForest(BoltzmannModel):
    """The restricted Boltzmann forest of Larochelle, Bengio and Turian (2010).

    The hidden units form binary trees. A unit that is on turns its right subtree off, and one
    that is off turns its left subtree off, so there are `2 ** (n_trees * n_levels)` hidden
    states. Scores and samples are exact up to about 2 ** 26 of them. The other settings and the
    attributes are those of `RBM`.

    Parameters
    ----------
    n_trees : int, default=7
    n_levels : int, default=3
        A tree has `2 ** n_levels - 1` units, listed level by level. One level gives a plain RBM.
    """

    n_trees: int = 7
    n_levels: int = 3

    def _layer(self) -> Layer:
        check_number("n_trees", self.n_trees, 1, whole=True)
        check_number("n_levels", self.n_levels, 1, 20, whole=True)
        return Layer(TREE, int(self.n_trees), 2 ** int(self.n_levels) - 1)
