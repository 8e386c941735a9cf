"""An any-order model's estimates for unobserved cells: it reads the observed ones first."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, ndtr

from nadekit._inference.distributions import Marginals
from nadekit._inference.methods.completions import numbered
from nadekit._inference.methods.states import States
from nadekit._kernels.core.layout import MAX_LOG_SCALE
from nadekit._kernels.general.stepwise import logits_given_observed
from nadekit._networks.mixture import Mixture, log_sum_exp
from nadekit._schema.columns import Column
from nadekit._schema.normalise import warp
from nadekit._typing import Array, Float32, Float64, Indices


def marginals(
    mixture: Mixture, states: Sequence[States], codes: Array, values: Float64
) -> Marginals:
    """What the networks predict for a column that comes straight after the observed ones.

    `states` has each column's own.
    """
    networks, columns = mixture.networks, mixture.columns
    shares = np.ones((1, len(codes)))
    if len(networks) > 1:
        posterior = _posterior(mixture, codes, values)
        shares = np.array([posterior[mixture.places(it)].sum(axis=0) for it in networks])
    logits = [logits_given_observed(it.layout, it.parameters, codes, values) for it in networks]

    def of_column(index: int, rows: Indices) -> Float64:
        total = np.zeros((len(rows), len(states[index].code)))
        for network, share, z in zip(networks, shares, logits, strict=True):
            first, count = network.layout.columns[["first_output", "n_outputs"]][index]
            z = z[rows, first : first + count]
            total += share[rows, None] * _every_state(columns[index], states[index], z)
        return total

    return of_column


def draws(
    mixture: Mixture,
    support: Array,
    codes: Array,
    values: Float64,
    seeds: Array,
    uniforms: Float64,
) -> tuple[Array, Float64]:
    """Whole rows, (n_rows, n_draws, ...). `uniforms`, (n_rows, n_draws), choose their chains."""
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
    """Each chain's share of each row, given its observed cells: (n_chains, n)."""
    joint = mixture.joint(codes, values)
    return np.exp(joint - log_sum_exp(joint))


def _every_state(column: Column, own: States, z: Float32) -> Float64:
    """The probabilities of a column's states, from its logits.

    The kernels' heads score one outcome for each pass over a row, and a number has up to 2,048
    states. This gives them all from one pass, and a test holds it to those heads.
    """
    logits = z.astype(float)
    if column.is_bit:
        return expit(logits * np.array([-1, 1]))  # type: ignore[no-any-return]
    n_discrete, n_components = column.n_discrete, (z.shape[1] - column.n_discrete) // 3
    shares = logits[:, : n_discrete + n_components]
    shares = np.exp(shares - log_sum_exp(shares, axis=1)[:, None])
    found = shares[:, np.minimum(own.code, shares.shape[1] - 1)] * (own.code < n_discrete)
    if n_components:
        mean, log_scale = logits[:, -2 * n_components : -n_components], logits[:, -n_components:]
        scale = column.shape["floor"] + np.exp(np.minimum(log_scale, MAX_LOG_SCALE))
        edges, lows, highs = own.edges
        t = (warp(column.shape, edges) - mean[:, :, None]) / scale[:, :, None]
        below = np.einsum("nk,nke->ne", shares[:, n_discrete:], ndtr(t))
        found += np.maximum(below[:, highs] - below[:, lows], 0)
    return found + 1e-300  # type: ignore[no-any-return]
