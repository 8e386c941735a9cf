"""The further hidden layers, for one block at one position: h += relu(h M + p_i).

A layer's activations are planes (n_hidden_tiles, LANES, TILE), and the layers' follow one another.
"""

import numpy as np

from nadekit._kernels.core import simd
from nadekit._kernels.core.compiling import HAS_AVX512, compile_small, inlined, subroutine
from nadekit._kernels.core.layout import PLANE, TILE, Layout, layer_start
from nadekit._kernels.core.simd import LANES, Pointer, load, pointer, splat, store
from nadekit._kernels.core.vector4 import (
    add_multiples,
    add_to,
    load_rows,
    load_tile,
    store_four,
    store_tile,
)

_TILES_AT_ONCE = 2 if HAS_AVX512 else 1  # Eight registers of sums hide the latency of an addition.


@inlined
def _add_four_rows(c: Pointer, a: Pointer, row: int, inner: int, b: Pointer, n_inner: int) -> None:
    if HAS_AVX512:  # Sixteen sums stay in registers.
        first, second = load_tile(c), load_tile(pointer(c, TILE))
        third, fourth = load_tile(pointer(c, 2 * TILE)), load_tile(pointer(c, 3 * TILE))
        for k in range(n_inner):
            own, factors = load_tile(pointer(b, k * TILE)), pointer(a, k * inner)
            first = add_multiples(first, own, splat(factors[0]))
            second = add_multiples(second, own, splat(factors[row]))
            third = add_multiples(third, own, splat(factors[2 * row]))
            fourth = add_multiples(fourth, own, splat(factors[3 * row]))
        store_tile(c, first)
        store_tile(pointer(c, TILE), second)
        store_tile(pointer(c, 2 * TILE), third)
        store_tile(pointer(c, 3 * TILE), fourth)
        return
    for unit in range(0, TILE, LANES):
        sums = load_rows(pointer(c, unit), (0, TILE, 2 * TILE, 3 * TILE))
        for k in range(n_inner):
            at = pointer(a, k * inner)
            four = splat(at[0]), splat(at[row]), splat(at[2 * row]), splat(at[3 * row])
            sums = add_multiples(sums, four, load(b, k * TILE + unit))
        store_four(pointer(c, unit), TILE, sums)


@subroutine
def add_product(
    c: Pointer, n_rows: int, a: Pointer, steps: tuple[int, int], b: Pointer, n_inner: int
) -> None:
    """C (n_rows, TILE) += A B, with B (n_inner, TILE). `steps` lead to A's next row and column."""
    row, inner = steps
    for first in range(0, n_rows - 3, 4):
        _add_four_rows(pointer(c, first * TILE), pointer(a, first * row), row, inner, b, n_inner)
    for last in range(n_rows - n_rows % 4, n_rows):
        sums = load_tile(pointer(c, last * TILE))
        for k in range(n_inner):
            sums = add_multiples(
                sums, load_tile(pointer(b, k * TILE)), splat(a[last * row + k * inner])
            )
        store_tile(pointer(c, last * TILE), sums)


@inlined
def _active_units(row: Pointer) -> np.uint64:
    """A bit for each of a tile's values that is not zero."""
    bits = np.uint64(0)
    for unit in range(0, TILE, LANES):
        bits |= simd.nonzero_bits(load(row, unit)) << np.uint64(unit)
    return bits


@subroutine
def _add_sparse_product(
    c: Pointer, a: Pointer, b: Pointer, b_step: int, n_tiles: int, n_lanes: int
) -> None:
    """C += A B for planes C and A, skipping A's zeros, which a ReLU makes most of it.

    B is (n_tiles, rows, TILE), and `b_step` leads to its next tile.
    """
    for tile in range(0, n_tiles, _TILES_AT_ONCE):
        other = min(tile + _TILES_AT_ONCE, n_tiles) - 1  # It may be the same one.
        for source in range(n_tiles):
            first = pointer(b, tile * b_step + source * TILE * TILE)
            second = pointer(b, other * b_step + source * TILE * TILE)
            for lane in range(0, n_lanes * TILE, TILE):
                factors = pointer(a, source * PLANE + lane)
                low, high = pointer(c, tile * PLANE + lane), pointer(c, other * PLANE + lane)
                sums, more, left = (load_tile(low), load_tile(high), _active_units(factors))
                while left:
                    unit = simd.lowest_bit(left)
                    factor, left = splat(factors[unit]), left & (left - np.uint64(1))
                    sums = add_multiples(sums, load_tile(pointer(first, unit * TILE)), factor)
                    more = add_multiples(more, load_tile(pointer(second, unit * TILE)), factor)
                store_tile(low, sums)
                if _TILES_AT_ONCE > 1:
                    store_tile(high, more)


@subroutine
def run_layers(net: Layout, parameters: Pointer, index: int, n_lanes: int, h: Pointer) -> None:
    """From the first layer's `h`, compute those after it, for the column of this index."""
    n_tiles, size = net.n_hidden_tiles, net.n_hidden_tiles * PLANE
    step = layer_start(net, 0, 1) - layer_start(net, 0, 0)
    for layer in range(net.n_further):
        below, out = pointer(h, layer * size), pointer(h, (layer + 1) * size)
        weights = pointer(parameters, layer_start(net, layer, 0))
        for tile in range(n_tiles):
            bias = load_tile(pointer(weights, tile * step + (n_tiles * TILE + index) * TILE))
            for lane in range(n_lanes):
                store_tile(pointer(out, tile * PLANE + lane * TILE), bias)
        _add_sparse_product(out, below, weights, step, n_tiles, n_lanes)
        for start in range(0, size, PLANE):
            for at in range(start, start + n_lanes * TILE, LANES):
                store(out, at, load(below, at) + simd.maximum(0.0, load(out, at)))


@subroutine
def transpose_layer(net: Layout, parameters: Pointer, layer: int, out: Pointer) -> None:
    """Write a layer's M transposed to `out`, as (n_hidden_tiles, padded H, TILE)."""
    compile_small()
    n_units = net.n_hidden_tiles * TILE
    for unit in range(n_units):
        weights = pointer(parameters, layer_start(net, layer, unit // TILE) + unit % TILE)
        for tile in range(net.n_hidden_tiles):
            for source in range(TILE):
                out[(tile * n_units + unit) * TILE + source] = weights[
                    (tile * TILE + source) * TILE
                ]


@subroutine
def backprop_layers(
    net: Layout, transposed: Pointer, index: int, h: Pointer, dh: Pointer, gradient: Pointer
) -> None:
    """Turn the last layer's `dh` into the first's, and add to the gradient of M and p.

    `dh` is followed by as many planes again, for the gradient before the ReLU.
    """
    n_tiles, size = net.n_hidden_tiles, net.n_hidden_tiles * PLANE
    slopes, step = pointer(dh, size), n_tiles * TILE * TILE
    for layer in range(net.n_further - 1, -1, -1):
        below = pointer(h, layer * size)
        for at in range(0, size, LANES):
            before, after = load(below, at), load(below, size + at)
            store(slopes, at, simd.where_less(before, after, load(dh, at), 0.0))
        for tile in range(n_tiles):
            own = pointer(slopes, tile * PLANE)
            dweights = pointer(gradient, layer_start(net, layer, tile))
            for at in range(0, PLANE, LANES):
                add_to(dweights, (n_tiles * TILE + index) * TILE + at % TILE, load(own, at))
            for other in range(n_tiles):
                dM = pointer(dweights, other * TILE * TILE)
                add_product(dM, TILE, pointer(below, other * PLANE), (1, TILE), own, LANES)
        weights = pointer(transposed, layer * n_tiles * step)
        _add_sparse_product(dh, slopes, weights, step, n_tiles, LANES)
