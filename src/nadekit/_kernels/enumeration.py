"""The weight of every joint state of an RBM's layer, with the other layer summed out.

A state is a pair (l, r) of half-states, and its weight is

    exp(c_l + c_r) * product over i of (1 + exp(u[l, i]) * exp(v[r, i]))

With both exponentials tabulated, an element costs two multiplications and an addition, where the
textbook softplus costs an exponential and a logarithm. The product is kept as a mantissa and a
power of two, so it cannot overflow.

Shapes: L left states, R right states, and D columns in passes of `PASS`.
"""

import math

import numpy as np

from nadekit._kernels.core.compiling import kernel, subroutine
from nadekit._typing import Float64, Indices

PASS = 8  # Columns multiplied in between two normalisations.
PASS_LIMIT = 700.0  # The most nats that one pass may add; float64 overflows at 709.8.
TILE = 256  # Right states at a time: a pass over them fills half of a 32 KB cache.

_ONE = 1023 << 52
_FRACTION = (1 << 52) - 1
_LOG_2 = math.log(2.0)


@subroutine
def _multiply_pass(u: Float64, v: Float64, mantissas: Float64) -> None:
    u0, u1, u2, u3, u4, u5, u6, u7 = u[0], u[1], u[2], u[3], u[4], u[5], u[6], u[7]
    for r in range(len(mantissas)):
        first = (1.0 + u0 * v[0, r]) * (1.0 + u1 * v[1, r])
        second = (1.0 + u2 * v[2, r]) * (1.0 + u3 * v[3, r])
        third = (1.0 + u4 * v[4, r]) * (1.0 + u5 * v[5, r])
        fourth = (1.0 + u6 * v[6, r]) * (1.0 + u7 * v[7, r])
        mantissas[r] *= (first * second) * (third * fourth)


@subroutine
def _normalise(bits: Indices, powers: Indices) -> None:
    for r in range(len(bits)):
        powers[r] += np.int64(np.uint64(bits[r]) >> np.uint64(52)) - 1023
        bits[r] = (bits[r] & _FRACTION) | _ONE


@kernel
def state_weights(
    exp_u: Float64, exp_v: Float64, c_right: Float64, weights: Float64, log_scales: Float64
) -> None:
    """Fill `weights` and `log_scales` so that (l, r) weighs exp(c_l + log_scales[l]) weights[l, r].

    exp_u is (L, D / PASS, PASS), exp_v is (tiles, D / PASS, PASS, TILE), c_right is
    (tiles, TILE) and weights is (L, tiles * TILE). Padding is 0 in the tables.
    """
    n_left, n_passes, width = len(exp_u), exp_u.shape[1], c_right.shape[1]
    all_powers = np.empty(weights.shape, np.int64)
    mantissas, powers = np.empty((n_left, width)), np.empty((n_left, width), np.int64)
    bits = mantissas.view(np.int64)
    for tile in range(len(exp_v)):
        for r in range(width):
            power = math.floor(c_right[tile, r] / _LOG_2)
            mantissas[:, r] = math.exp(c_right[tile, r] - power * _LOG_2)
            powers[:, r] = power
        for step in range(n_passes):
            for left in range(n_left):
                _multiply_pass(exp_u[left, step], exp_v[tile, step], mantissas[left])
                _normalise(bits[left], powers[left])
        for left in range(n_left):
            weight_row, power_row = weights[left, tile * width :], all_powers[left, tile * width :]
            for r in range(width):
                weight_row[r], power_row[r] = mantissas[left, r], powers[left, r]
    all_bits = weights.view(np.int64)
    for left in range(n_left):
        row, row_powers = all_bits[left], all_powers[left]
        top = row_powers[0]
        for r in range(len(row)):
            top = max(top, row_powers[r])
        log_scales[left] = top * _LOG_2
        for r in range(len(row)):
            shift = row_powers[r] - top
            row[r] = row[r] + (shift << 52) if shift > -1000 else 0
