"""The weights of an ensemble's members, fitted to the validation rows."""

import numpy as np

from nadekit._models.members import Member
from nadekit._typing import Float64

_EM_STEPS = 60
_LEAST_SHARE = 0.05  # Of the largest weight.


def mixture_weights(members: list[Member], weights: Float64) -> tuple[Float64, float]:
    """Each member's weight, by EM, and the mixture's loss on rows of these `weights`."""
    scores = np.array([member.scores for member in members])
    peaks = scores.max(axis=0)
    likelihoods, shares = np.exp(scores - peaks), np.full(len(members), 1 / len(members))
    for _ in range(_EM_STEPS):
        mixed = np.einsum("k,kn->n", shares, likelihoods)
        # With few rows the weights are noisy, so each member starts with one row's worth.
        counts = shares * np.einsum("kn,n->k", likelihoods, weights / mixed) + 1
        shares = counts / counts.sum()
    mixed = np.einsum("k,kn->n", shares, likelihoods)
    return shares, -float(((np.log(mixed) + peaks) * weights).mean())


def chosen(pool: list[Member], weights: Float64) -> tuple[list[Member], Float64, float]:
    """The members that earn their cost in scoring, their weights, and the mixture's loss."""
    earned = mixture_weights(pool, weights)[0] - 1 / (len(weights) + len(pool))
    least = _LEAST_SHARE * earned.max()
    members = [member for member, share in zip(pool, earned, strict=True) if share >= least]
    return members, *mixture_weights(members, weights)
