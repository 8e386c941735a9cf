"""An RBM's exact partition function, and exact draws, by enumerating one of its layers."""

import math

import numpy as np
from scipy.special import logsumexp

from nadekit._kernels.enumeration import PASS, PASS_LIMIT, TILE, state_weights
from nadekit._threads import for_each_slice
from nadekit._typing import Array, Float64, Indices

_LEFT_BLOCK = 32
_IMPOSSIBLE = -1e12  # The log weight of padding.


class Enumeration:
    """Every state of a layer of G independent groups, connected to D binary units.

    `patterns` holds the K states of a group of U units as (K, U), and `weights` is (G U, D).
    The groups are split into a left and a right half, whose joint states are tabulated.
    """

    def __init__(
        self, patterns: Array, weights: Array, own_bias: Array, other_bias: Array, n_threads: int
    ) -> None:
        n_groups = len(own_bias) // patterns.shape[1]
        self._n_threads = n_threads
        self._left = _joint_states(patterns, n_groups // 2)
        self._right = _joint_states(patterns, n_groups - n_groups // 2)
        cut = self._left.shape[1]
        self._c_left, self._c_right = self._left @ own_bias[:cut], self._right @ own_bias[cut:]
        v = self._right @ weights[cut:]
        # Moving v's maximum into u keeps exp(v) at 1 or less, so only u can overflow.
        self._u = self._left @ weights[:cut] + other_bias + v.max(axis=0)
        self._v = v - v.max(axis=0)
        self._tables = self._tabulate()
        self._left_log_weights = np.empty(len(self._left))
        for_each_slice(self._sum_right, len(self._left), _LEFT_BLOCK, n_threads)
        self.log_partition = float(logsumexp(self._left_log_weights))

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """Independent states of the layer, as (n, units), each with its exact probability."""
        lefts = _inverse_cdf(np.exp(self._left_log_weights - self.log_partition), rng.random(n))
        rights, levels = np.empty(n, np.int64), rng.random(n)
        order = np.argsort(lefts, kind="stable")
        distinct, starts = np.unique(lefts[order], return_index=True)
        rows_of = np.split(order, starts[1:])

        def draw_rights(block: slice) -> None:
            weights, _ = self._weights(distinct[block])
            for given_left, rows in zip(weights, rows_of[block], strict=True):
                rights[rows] = _inverse_cdf(given_left, levels[rows])

        for_each_slice(draw_rights, len(distinct), _LEFT_BLOCK, self._n_threads)
        return np.hstack([self._left[lefts], self._right[rights]])

    def _sum_right(self, block: slice) -> None:
        weights, log_scales = self._weights(block)
        self._left_log_weights[block] = self._c_left[block] + log_scales + np.log(weights.sum(1))

    def _weights(self, lefts: slice | Indices) -> tuple[Float64, Float64]:
        """The right states' relative weights for these left states, and the log of their scale."""
        if self._tables is None:
            logs = np.array([np.logaddexp(0, u + self._v).sum(axis=1) for u in self._u[lefts]])
            logs += self._c_right
            return np.exp(logs - logs.max(axis=1, keepdims=True)), logs.max(axis=1)
        exp_u, exp_v, c_right = self._tables
        weights, log_scales = state_weights(np.ascontiguousarray(exp_u[lefts]), exp_v, c_right)
        return weights[:, : len(self._right)], log_scales

    def _tabulate(self) -> tuple[Float64, Float64, Float64] | None:
        """The kernel's tables, or None if a single factor could overflow."""
        growth = np.logaddexp(0, self._u.max(axis=0))
        if not growth.max() <= PASS_LIMIT:
            return None
        slots = _assign_slots(growth)
        n_passes, width = slots[-1] // PASS + 1, min(TILE, len(self._right))
        n_tiles = math.ceil(len(self._right) / width)
        exp_u = np.zeros((len(self._left), n_passes * PASS))
        exp_u[:, slots] = np.exp(self._u)
        exp_v = np.zeros((n_tiles * width, n_passes * PASS))
        exp_v[: len(self._right), slots] = np.exp(self._v)
        c_right = np.full(n_tiles * width, _IMPOSSIBLE)
        c_right[: len(self._right)] = self._c_right
        exp_v = exp_v.reshape(n_tiles, width, n_passes, PASS).transpose(0, 2, 3, 1).copy()
        return exp_u.reshape(-1, n_passes, PASS), exp_v, c_right.reshape(n_tiles, width)


def _joint_states(patterns: Array, n_groups: int) -> Float64:
    """All K ** n_groups ways to give each group a pattern, as rows of units."""
    count = len(patterns) ** n_groups
    choices = np.indices((len(patterns),) * n_groups).reshape(n_groups, count).T
    return patterns[choices].reshape(count, n_groups * patterns.shape[1]).astype(np.float64)


def _assign_slots(growth: Float64) -> Indices:
    """Give each column a slot, leaving the rest of a pass empty before it could overflow."""
    slots, slot, total = np.empty(len(growth), np.int64), 0, 0.0
    for column, nats in enumerate(growth):
        if total + nats > PASS_LIMIT:
            slot += -slot % PASS
        total = nats if slot % PASS == 0 else total + nats
        slots[column] = slot
        slot += 1
    return slots


def _inverse_cdf(weights: Float64, levels: Float64) -> Indices:
    """The outcome at each quantile in `levels`, given unnormalised probabilities."""
    cumulative = np.cumsum(weights)
    return np.asarray(np.searchsorted(cumulative[:-1], levels * cumulative[-1], side="right"))
