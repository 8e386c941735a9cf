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
from nadekit._kernels.core.simd import Pointer, as_integers, pointer
from nadekit._typing import Float64, Indices

PASS = 8  # Columns multiplied in between two normalisations.
PASS_LIMIT = 700.0  # The most nats that one pass may add; float64 overflows at 709.8.
TILE = 256  # Right states at a time: a pass over them fills half of a 32 KB cache.

_ONE = 1023 << 52
_FRACTION = (1 << 52) - 1
_LOG_2 = math.log(2.0)


@subroutine
def _multiply_pass(u: Pointer, v: Pointer, mantissas: Pointer, width: int) -> None:
    u0, u1, u2, u3, u4, u5, u6, u7 = u[0], u[1], u[2], u[3], u[4], u[5], u[6], u[7]
    for r in range(width):
        first = (1.0 + u0 * v[r]) * (1.0 + u1 * v[width + r])
        second = (1.0 + u2 * v[2 * width + r]) * (1.0 + u3 * v[3 * width + r])
        third = (1.0 + u4 * v[4 * width + r]) * (1.0 + u5 * v[5 * width + r])
        fourth = (1.0 + u6 * v[6 * width + r]) * (1.0 + u7 * v[7 * width + r])
        mantissas[r] *= (first * second) * (third * fourth)


@subroutine
def _normalise(bits: Pointer, powers: Pointer, width: int) -> None:
    for r in range(width):
        powers[r] += np.int64(np.uint64(bits[r]) >> np.uint64(52)) - 1023
        bits[r] = (bits[r] & _FRACTION) | _ONE


def state_weights(exp_u: Float64, exp_v: Float64, c_right: Float64) -> tuple[Float64, Float64]:
    """`weights` and `log_scales`, such that (l, r) weighs exp(c_l + log_scales[l]) weights[l, r].

    exp_u is (L, D / PASS, PASS), exp_v is (tiles, D / PASS, PASS, TILE), c_right is
    (tiles, TILE) and weights is (L, tiles * TILE). Padding is 0 in the tables.
    """
    powers = np.floor(c_right / _LOG_2)
    # By tile, so that those of one tile stay in the cache together.
    mantissas = np.exp(c_right - powers * _LOG_2)[:, None].repeat(len(exp_u), axis=1)
    powers = powers.astype(np.int64)[:, None].repeat(len(exp_u), axis=1)
    weights, log_scales = np.empty((len(exp_u), c_right.size)), np.empty(len(exp_u))
    _weigh_states(exp_u, exp_v, mantissas, powers, weights, log_scales)
    return weights, log_scales


@kernel
def _weigh_states(
    exp_u: Float64,
    exp_v: Float64,
    mantissas: Float64,
    powers: Indices,
    weights: Float64,
    log_scales: Float64,
) -> None:
    (n_tiles, n_left, width), n_passes = mantissas.shape, exp_u.shape[1]
    for tile in range(n_tiles):
        for step in range(n_passes):
            v = pointer(exp_v, (tile * n_passes + step) * PASS * width)
            for left in range(n_left):
                at = (tile * n_left + left) * width
                u, own = pointer(exp_u, (left * n_passes + step) * PASS), pointer(mantissas, at)
                _multiply_pass(u, v, own, width)
                _normalise(as_integers(own), pointer(powers, at), width)
    for left in range(n_left):
        top = powers[0, left, 0]
        for tile in range(n_tiles):
            for r in range(width):
                top = max(top, powers[tile, left, r])
        log_scales[left] = top * _LOG_2
        for tile in range(n_tiles):
            bits = as_integers(pointer(mantissas, (tile * n_left + left) * width))
            out = as_integers(pointer(weights, (left * n_tiles + tile) * width))
            for r in range(width):
                shift = powers[tile, left, r] - top
                out[r] = bits[r] + (shift << 52) if shift > -1000 else 0
