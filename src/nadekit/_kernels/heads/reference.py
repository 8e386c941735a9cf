"""The heads in plain float64 NumPy."""

import numpy as np

from nadekit._kernels.core.layout import BERNOULLI, GRID, KNOT_GAIN, MAX_LOG_SCALE, REAL, SOFTMAX
from nadekit._numerics import log_softmax, log_sum_exp
from nadekit._typing import Array, Float64


def normalise(column: np.void, x: Float64) -> Float64:
    angle = np.arcsinh((x - column["shift"]) / column["width"])
    return np.asarray((angle - column["centre"]) / column["spread"])


def grid_log_probs(column: np.void, bins: Array, z: Float64) -> Float64:
    """log p of every code of a grid (n, n_discrete). `bins` has the column's own `BIN` records."""
    sizes = [column[name] for name in ("n_own", "n_knots", "n_weekdays", "n_hours")]
    own, knots, *phases, mixture = np.split(z, np.cumsum(sizes), axis=1)
    weight, mu, log_sigma = (it[:, :, None] for it in np.split(mixture, 3, axis=1))
    sigma = column["floor"] + np.exp(np.minimum(log_sigma, MAX_LOG_SCALE))
    logits = log_sum_exp(weight - np.log(sigma) - ((bins["score"] - mu) / sigma) ** 2 / 2, axis=1)
    hats = np.maximum(1 - np.abs(bins["place"] - np.arange(knots.shape[1])[:, None]), 0)
    logits += (
        bins["log_share"]
        + KNOT_GAIN * knots @ hats
        + own @ (bins["own"] == np.arange(own.shape[1])[:, None])
    )
    n_blanks = column["n_discrete"] - len(bins) * column["n_phases"]
    log_p = log_softmax(np.hstack([logits, own[:, own.shape[1] - n_blanks :]]))
    by_code = log_p[:, : len(bins)]
    for part in (it for it in phases if it.shape[1]):
        by_code = (by_code[:, :, None] + log_softmax(part)[:, None]).reshape(len(z), -1)
    return np.hstack([by_code, log_p[:, len(bins) :]])


def log_prob(column: np.void, bins: Array, z: Float64, codes: Array, values: Float64) -> Float64:
    """log p of one column's observed cells (n,), from its logits `z` (n, n_outputs)."""
    from scipy.special import log_expit, log_ndtr, logsumexp  # Queries use only the grid above.

    if column["head"] == BERNOULLI:
        return np.asarray(log_expit(np.where(codes == 1, z[:, 0], -z[:, 0])))
    if column["head"] == GRID:
        own = bins[column["first_bin"] :][: column["n_bins"]]
        return grid_log_probs(column, own, z)[np.arange(len(z)), codes]
    n_discrete, n_components = column["n_discrete"], column["n_components"]
    log_pi = log_softmax(z[:, : n_discrete + n_components])
    point = np.where(codes < n_discrete, log_pi[np.arange(len(z)), codes], -np.inf)
    if column["head"] == SOFTMAX:
        return point

    mu, log_sigma = np.split(z[:, n_discrete + n_components :], 2, axis=1)
    sigma = column["floor"] + np.exp(np.minimum(log_sigma, MAX_LOG_SCALE))
    number = values[:, column["slot"]]
    x = np.nan_to_num(number)[:, None]
    if column["head"] == REAL:
        slope = 1 / (column["spread"] * np.hypot(column["width"], x - column["shift"]))
        standardised = (normalise(column, x) - mu) / sigma
        log_p = np.log(slope / (sigma * np.sqrt(2 * np.pi))) - standardised**2 / 2
        return np.where(
            codes < n_discrete, point, logsumexp(log_pi[:, n_discrete:] + log_p, axis=1)
        )

    low, high = ((normalise(column, x + half) - mu) / sigma for half in (-0.5, 0.5))
    low, high = np.where(low + high > 0, (-high, -low), (low, high))  # The tail that is precise.
    log_p = log_ndtr(high) + np.log(-np.expm1(log_ndtr(low) - log_ndtr(high)))
    rounded = logsumexp(log_pi[:, n_discrete:] + log_p, axis=1)
    return np.where(np.isnan(number), point, np.logaddexp(point, rounded))
