"""Which fits an ensemble keeps, and their weights, judged on the validation rows."""

from typing import NamedTuple

import numpy as np

from nadekit._fitting.ensemble.members import Member
from nadekit._typing import Float64

_EM_STEPS = 60
_LEAST_SHARE = 0.05  # Of the largest weight.


class WeightedMembers(NamedTuple):
    """Members, their weights, and their mixture's validation loss."""

    members: list[Member]
    weights: Float64
    loss: float


def best_mixture(pool: list[Member], row_weights: Float64) -> WeightedMembers:
    """Drop the fits that do not earn their cost in scoring, then light ones while that gains."""
    earned = _weigh(pool, row_weights).weights - 1 / (len(row_weights) + len(pool))
    kept = np.flatnonzero(earned >= _LEAST_SHARE * earned.max())
    best = _weigh([pool[index] for index in kept], row_weights)
    while len(best.members) > 2:
        heavy = np.sort(np.argsort(-best.weights, kind="stable")[: len(best.members) * 3 // 4])
        fewer = _weigh([best.members[index] for index in heavy], row_weights)
        if fewer.loss >= best.loss:
            break
        best = fewer
    return best


def _weigh(members: list[Member], row_weights: Float64) -> WeightedMembers:
    """By EM, on the probabilities of whole rows."""
    scores = np.array([member.scores for member in members])
    peaks = scores.max(axis=0)
    likelihoods, shares = np.exp(scores - peaks), np.full(len(members), 1 / len(members))
    for _ in range(_EM_STEPS):
        mixed = np.einsum("k,kn->n", shares, likelihoods)
        # With few rows the weights are noisy, so each member starts with one row's worth.
        counts = shares * np.einsum("kn,n->k", likelihoods, row_weights / mixed) + 1
        shares = counts / counts.sum()
    mixed = np.einsum("k,kn->n", shares, likelihoods)
    return WeightedMembers(members, shares, -float(((np.log(mixed) + peaks) * row_weights).mean()))
