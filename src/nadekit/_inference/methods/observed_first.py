"""An any-order model's estimates for unobserved cells: it reads the observed ones first."""

from collections.abc import Sequence

import numpy as np

from nadekit._heads.states import States
from nadekit._inference.methods.completions import numbered
from nadekit._inference.methods.distributions import Marginals
from nadekit._networks.mixture import Mixture
from nadekit._numerics import log_sum_exp
from nadekit._typing import Array, Float64, Indices


def marginals(
    mixture: Mixture, states: Sequence[States], codes: Array, values: Float64
) -> Marginals:
    """What the networks predict for a column that comes straight after the observed ones.

    `states` has each column's own.
    """
    networks = mixture.networks
    shares = np.ones((1, len(codes)))
    if len(networks) > 1:
        posterior = _posterior(mixture, codes, values)
        shares = np.array([posterior[mixture.places(it)].sum(axis=0) for it in networks])
    outputs = [network.outputs_given_observed(codes, values) for network in networks]

    def of_column(index: int, rows: Indices) -> Float64:
        total = np.zeros((len(rows), len(states[index].code)))
        for network, share, z in zip(networks, shares, outputs, strict=True):
            p = network.heads[index].probabilities(z[index][rows].astype(float), states[index])
            total += share[rows, None] * p
        return total

    return of_column


def last_column(
    mixture: Mixture, own: States, index: int, codes: Array, values: Float64
) -> Float64:
    """The probabilities of an unobserved column's states, as the weightiest network has them."""
    network = mixture.components[mixture.weights.argmax()].network
    (outputs,) = network.outputs_given_observed(codes, values, [index])
    return network.heads[index].probabilities(outputs.astype(float), own)


def draws(
    mixture: Mixture, support: Array, codes: Array, values: Float64, seeds: Array, uniforms: Float64
) -> tuple[Array, Float64]:
    """Whole rows, (n_rows, n_draws, ...). `uniforms` (n_rows, n_draws) pick components."""
    n_rows, n_draws = uniforms.shape
    shares = mixture.weights[:, None]
    if len(mixture.networks) > 1:
        shares = _posterior(mixture, codes, values)
    choices = (shares.cumsum(axis=0)[:-1, :, None] < uniforms).sum(axis=0).ravel()
    seeds = numbered(seeds[:, None], np.arange(n_draws)).ravel()
    codes, values = codes.repeat(n_draws, axis=0), values.repeat(n_draws, axis=0)
    mixture.complete(codes, values, choices, seeds, support, observed_first=True)
    return codes.reshape(n_rows, n_draws, -1), values.reshape(n_rows, n_draws, values.shape[1])


def _posterior(mixture: Mixture, codes: Array, values: Float64) -> Float64:
    """Each component's share of each row, given its observed cells: (n_components, n)."""
    joint = mixture.joint(codes, values)
    return np.exp(joint - log_sum_exp(joint))
