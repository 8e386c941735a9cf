"""Small numerical helpers. SciPy has them too, but queries would wait for its import."""

from statistics import NormalDist

import numpy as np

from nadekit._typing import Array, Float64


def log_sum_exp(terms: Float64, axis: int = 0) -> Float64:
    if terms.shape[axis] == 1:
        return terms.squeeze(axis)
    peak = terms.max(axis, keepdims=True)
    return np.log(np.exp(terms - peak).sum(axis)) + peak.squeeze(axis)  # type: ignore[no-any-return]


def log_softmax(logits: Float64) -> Float64:
    """Along the last axis."""
    shifted = logits - logits.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def softmax(logits: Float64) -> Float64:
    """Over all of the array."""
    weights = np.exp(logits - np.max(logits))
    return np.asarray(weights / weights.sum())


def expit(logits: Array) -> Float64:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits, dtype=float)))


def log_expit(logits: Array) -> Array:
    return np.asarray(-np.logaddexp(0, -logits))


def logit(probabilities: Array) -> Array:
    return np.asarray(np.log(probabilities / (1 - probabilities)))


def normal_scores(count: int) -> Float64:
    """The standard normal's quantiles at the middles of `count` equal shares."""
    return np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count)])
