"""The sigmoid recurrence without its exponential, for scoring.

With e = exp(-a / 4), adding a row of W is multiplying by a stored row of exp(-W / 4), and
h = 1 / (1 + e**4). That takes half the sigmoid's arithmetic, and holds while e stays within
float32. The fourth root lets |a| reach 330; trained networks often pass the 88 of a plain exp(-a).
`margins` (LANES, LANES) tracks how near each lane came to the limit, and a row that reached it is
recomputed by adding rows of W.

`factors` is (n_hidden_tiles, I + 1, TILE): exp(-W / 4), then exp(-c / 4).
"""

import numpy as np

from nadekit._kernels.core import simd
from nadekit._kernels.core.compiling import HAS_AVX512, compile_small, inlined, subroutine
from nadekit._kernels.core.inputs import Block
from nadekit._kernels.core.layout import PLANE, TILE, Layout
from nadekit._kernels.core.simd import LANES, Pointer, Vector, fma, load, pointer, store
from nadekit._kernels.core.vector4 import Vector4, load_tile, store_tile
from nadekit._kernels.general.forward import add_logits
from nadekit._typing import Float32

NO_FACTORS = np.zeros((0, 0, 0), np.float32)
_MIN_SAFE = 1e-36
MAX_WEIGHT = 160
SATURATED = 200.0  # Its 16th power fits float32, and an h below 1e-9 is negligible.


def factors_of(net: Layout, parameters: Float32) -> Float32:
    """The factors, or NO_FACTORS for a network whose sums cannot be turned into products."""
    if (
        net.relu
        or net.rescale
        or net.n_further
        or net.parents.size
        or net.columns["is_numeric"].any()
        or not net.n_hidden_tiles
    ):
        return NO_FACTORS
    tiles = parameters[: net.direct_start].reshape(net.n_hidden_tiles, -1, TILE)
    factors = simd.aligned_zeros(net.n_hidden_tiles, net.n_inputs + 1, TILE)
    np.negative(tiles[:, : net.n_inputs + 1], out=factors)
    if max(factors.max(), -factors.min()) > MAX_WEIGHT:
        return NO_FACTORS
    factors /= 4
    return np.exp(factors, out=factors)


@inlined
def inverse_activation(e: Vector, one: Vector, most: Vector) -> Vector:
    """1 / h, given 1 and SATURATED."""
    e = simd.minimum(e, most)
    square = e * e
    return fma(square, square, one)


@subroutine
def _activate_all(e: Pointer, h: Pointer) -> None:
    compile_small()
    for at in range(0, PLANE, LANES):
        store(h, at, 1.0 / inverse_activation(load(e, at), 1.0, SATURATED))


@inlined
def multiplied(e: Vector4, f: Vector4, least: Vector) -> tuple[Vector4, Vector]:
    """One event in one tile, and the lane's new margin."""
    p, q, r, s = e[0] * f[0], e[1] * f[1], e[2] * f[2], e[3] * f[3]
    return (p, q, r, s), simd.minimum(least, simd.minimum(simd.minimum(p, q), simd.minimum(r, s)))


@inlined
def activations_of(e: Vector4, one: Vector, most: Vector) -> Vector4:
    """A division is slow with AVX-512, so there the four share one."""
    p, q = inverse_activation(e[0], one, most), inverse_activation(e[1], one, most)
    r, s = inverse_activation(e[2], one, most), inverse_activation(e[3], one, most)
    if not HAS_AVX512:
        return one / p, one / q, one / r, one / s
    pq, rs = p * q, r * s
    shared = one / (pq * rs)
    over_pq, over_rs = shared * rs, shared * pq
    return over_pq * q, over_pq * p, over_rs * s, over_rs * r


@inlined
def _multiply_events(
    block: Block,
    first: int,
    stop: int,
    factors: Pointer,
    e: Pointer,
    margins: Pointer,
    activate: bool,
) -> None:
    """Apply the events of the positions from `first` up to `stop`."""
    for event in range(block.starts[first], block.starts[stop]):
        lane, row = block.lanes[event], pointer(factors, block.rows[event])
        margin = pointer(margins, lane // (TILE // LANES))
        product, least = multiplied(load_tile(pointer(e, lane)), load_tile(row), load(margin, 0))
        store_tile(pointer(e, lane), product)
        store(margin, 0, least)
        if activate:
            store_tile(pointer(e, PLANE + lane), activations_of(product, 1.0, SATURATED))


@inlined
def is_unsafe(margin: Vector) -> bool:
    return bool(simd.total(simd.where_less(margin, _MIN_SAFE, 1.0, 0.0)) > 0)


@subroutine
def mark_unsafe(margins: Pointer, n_lanes: int, out: Pointer) -> None:
    """Put NaN in `out` for each lane that left the safe range, and reset the margins."""
    compile_small()
    for lane in range(n_lanes):
        if is_unsafe(load(margins, lane * LANES)):
            out[lane] = np.nan
        store(margins, lane * LANES, 1.0)


@subroutine
def product_tile(
    net: Layout,
    weights: Pointer,
    factors: Pointer,
    block: Block,
    first_position: int,
    planes: Pointer,
    margins: Pointer,
    z: Pointer,
) -> None:
    """As `hidden_tile`, given the tile's own weights and factors."""
    e, h = planes, pointer(planes, PLANE)
    for at in range(0, PLANE, LANES):
        store(e, at, load(factors, net.n_inputs * TILE + at % TILE))
    _multiply_events(block, 0, first_position, factors, e, margins, False)
    _activate_all(e, h)
    for position in range(first_position, len(net.columns)):
        column = net.columns[block.order[position]]
        own = pointer(z, column["first_output"] * LANES)
        add_logits(net, column, weights, h, block.n_lanes, 1, own)
        _multiply_events(block, position, position + 1, factors, e, margins, True)
    # An e that overflowed has stayed infinite, so its reciprocal is 0.
    for at in range(0, PLANE, LANES):
        place = at // TILE * LANES
        store(margins, place, simd.minimum(load(margins, place), 1.0 / load(e, at)))
