"""From an RBM to NADE: mean-field conditionals, of which NADE is the first step."""

import numpy as np

from nadekit._baselines.rbm.machine import Layer, Machine, as_columns
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._fitting.orders import choose_orders
from nadekit._model import FittedModel
from nadekit._networks.mixture import Mixture, ordered_networks
from nadekit._networks.shallow.layout import Architecture
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._schema.schema import Schema
from nadekit._typing import Float32


def mean_field(machine: Machine, rows: Float32, n_iterations: int) -> Float32:
    """Approximate p(x_i = 1 | x_<i) by equation 5 of Wang and Wu (2018), starting from mu = 0."""
    W, b, c = machine.weights, machine.visible_bias, machine.hidden_bias
    x = as_columns(rows)
    known, conditionals = np.zeros((len(c), x.shape[1]), np.float32), np.empty_like(x)
    for i in range(len(b)):
        rest, inputs = Layer(machine.visible.kind, len(b) - i), known
        for _ in range(n_iterations):
            tau = machine.hidden.activate(inputs, c)
            mu = rest.activate(W[:, i:].T @ tau, b[i:])
            inputs = known + W[:, i:] @ mu
        conditionals[i] = mu[0]
        known += np.outer(W[:, i], x[i])
    return conditionals.T[: len(rows)]


def tied_nade(machine: Machine, schema: Schema) -> NADE:
    """A fitted NADE that holds the RBM's weights and biases."""
    n_hidden = machine.hidden.n_units
    network = ShallowNetwork(schema.variables, Architecture(n_hidden, "sigmoid", tied=True))
    network.set_weights(W=machine.weights.T, c=machine.hidden_bias, b=machine.visible_bias)
    orders = choose_orders("natural", schema, 1, np.random.default_rng(0))
    nade = NADE(
        n_hidden=n_hidden,
        activation="sigmoid",
        tied=True,
        rescale=False,
        direct=False,
        order="natural",
    )
    mixture, every = (
        Mixture(ordered_networks(network, orders)),
        np.ones_like(network.layout.input_row),
    )
    model = FittedModel.of(schema, mixture, every, any_order=False)
    internal.install(nade, model, network.count_parameters(None))
    return nade
