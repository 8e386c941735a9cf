"""The heads in plain float64 NumPy."""

import numpy as np
from scipy.special import log_expit, log_ndtr, log_softmax, logsumexp

from nadekit._kernels.core.layout import BERNOULLI, MAX_LOG_SCALE, REAL, SOFTMAX
from nadekit._typing import Array, Float64


def normalise(column: np.void, x: Float64) -> Float64:
    angle = np.arcsinh((x - column["shift"]) / column["width"])
    return np.asarray((angle - column["centre"]) / column["spread"])


def log_prob(column: np.void, z: Float64, codes: Array, values: Float64) -> Float64:
    """log p of one column's observed cells (n,), from its logits `z` (n, n_outputs)."""
    if column["head"] == BERNOULLI:
        return np.asarray(log_expit(np.where(codes == 1, z[:, 0], -z[:, 0])))
    n_discrete, n_components = column["n_discrete"], column["n_components"]
    log_pi = log_softmax(z[:, : n_discrete + n_components], axis=1)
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
