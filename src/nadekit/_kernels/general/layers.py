"""The further hidden layers, for one block at one position: h += relu(h M + p_i).

A layer's activations are planes (n_hidden_tiles, LANES, TILE), and the layers' follow one another.
"""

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


@subroutine
def run_layers(net: Layout, parameters: Pointer, index: int, n_lanes: int, h: Pointer) -> None:
    """From the first layer's `h`, compute those after it, for the column of this index."""
    n_tiles, by_lane = net.n_hidden_tiles, (TILE, 1)
    for layer in range(net.n_further):
        below = pointer(h, layer * n_tiles * PLANE)
        for tile in range(n_tiles):
            weights, out = (
                pointer(parameters, layer_start(net, layer, tile)),
                pointer(below, (n_tiles + tile) * PLANE),
            )
            bias = load_tile(pointer(weights, (n_tiles * TILE + index) * TILE))
            for lane in range(n_lanes):
                store_tile(pointer(out, lane * TILE), bias)
            for source in range(n_tiles):
                rows = pointer(weights, source * TILE * TILE)
                add_product(out, n_lanes, pointer(below, source * PLANE), by_lane, rows, TILE)
            for place in range(0, n_lanes * TILE, LANES):
                store(
                    out,
                    place,
                    load(below, tile * PLANE + place) + simd.maximum(0.0, load(out, place)),
                )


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
    slopes, by_lane, by_unit = pointer(dh, size), (TILE, 1), (1, TILE)
    for layer in range(net.n_further - 1, -1, -1):
        below = pointer(h, layer * size)
        for place in range(0, size, LANES):
            store(
                slopes,
                place,
                simd.where_less(
                    load(below, place), load(below, size + place), load(dh, place), 0.0
                ),
            )
        for tile in range(n_tiles):
            own, dweights = (
                pointer(slopes, tile * PLANE),
                pointer(gradient, layer_start(net, layer, tile)),
            )
            for place in range(0, PLANE, LANES):
                add_to(dweights, (n_tiles * TILE + index) * TILE + place % TILE, load(own, place))
            for other in range(n_tiles):
                dM = pointer(dweights, other * TILE * TILE)
                add_product(dM, TILE, pointer(below, other * PLANE), by_unit, own, LANES)
                rows = pointer(
                    transposed, ((layer * n_tiles + other) * n_tiles + tile) * TILE * TILE
                )
                add_product(pointer(dh, other * PLANE), LANES, own, by_lane, rows, TILE)
