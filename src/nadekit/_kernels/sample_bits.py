"""The fast path of sampling: whole binary rows, from a network that has factors.

A draw needs every hidden unit at each position, so tiles cannot be taken in turn. So `e` and
`h` are (LANES, width), and a row's units lie side by side.
"""

import numpy as np

from nadekit._kernels.activations import sigmoid
from nadekit._kernels.compiling import inlined, kernel, target_features
from nadekit._kernels.draws import DRAWS_OF_A_CELL, uniform
from nadekit._kernels.forward import add_scaled, clear, four_dots
from nadekit._kernels.layout import TILE, UNOBSERVED, Layout
from nadekit._kernels.products import is_unsafe, multiply
from nadekit._kernels.sample import complete_rows
from nadekit._kernels.simd import (
    LANES,
    Pointer,
    Vector,
    aligned_zeros,
    fma,
    fold_four,
    fold_sixteen,
    load,
    minimum,
    pointer,
    splat,
    store,
)
from nadekit._typing import Array, Float32

# Eight running sums hide an FMA's latency. They would spill AVX2's registers, and four of its
# vectors are eight registers already.
_HAS_AVX512 = "+avx512f" in target_features()


@inlined
def _eight_dots(
    v: Pointer, v_step: int, h: Pointer, width: int, n_tiles: int
) -> tuple[Vector, Vector]:
    """As two calls of `four_dots`."""
    upper = pointer(h, 4 * width)
    if not _HAS_AVX512:
        return four_dots(v, v_step, h, TILE, width, n_tiles), four_dots(
            v, v_step, upper, TILE, width, n_tiles
        )
    a = b = c = d = p = q = r = s = splat(-0.0)
    for tile in range(n_tiles):
        for unit in range(0, TILE, LANES):
            weight, at = load(v, tile * v_step + unit), tile * TILE + unit
            a, p = fma(weight, load(h, at), a), fma(weight, load(upper, at), p)
            at += width
            b, q = fma(weight, load(h, at), b), fma(weight, load(upper, at), q)
            at += width
            c, r = fma(weight, load(h, at), c), fma(weight, load(upper, at), r)
            at += width
            d, s = fma(weight, load(h, at), d), fma(weight, load(upper, at), s)
    return fold_four(a, b, c, d), fold_four(p, q, r, s)


def draw_bits(
    net: Layout, parameters: Float32, factors: Float32, order: Array, seeds: Array
) -> Array:
    """A row of uint8 for each seed. Input row k of the network must be column k's 1."""
    bits, unsafe = np.empty((len(seeds), len(order)), np.uint8), np.zeros(len(seeds), bool)
    # One vector more than a row needs, so that the rows fall in different cache sets.
    states = aligned_zeros(2, LANES, net.n_hidden_tiles * TILE + LANES)
    direct, work = (
        aligned_zeros(LANES, net.n_direct_tiles * TILE + LANES),
        aligned_zeros(LANES + 1, LANES),
    )
    last_read = np.maximum.reduceat(np.argsort(order), np.arange(0, len(order), TILE))
    lanes = np.empty(LANES + 1, np.int64)
    _draw(
        net, parameters, factors, order, last_read, seeds, states, direct, work, lanes, bits, unsafe
    )
    if unsafe.any():
        codes = np.full((unsafe.sum(), len(order)), UNOBSERVED, np.int16)
        complete_rows(net, parameters, order, codes, np.empty((len(codes), 0)), seeds[unsafe], None)
        bits[unsafe] = codes
    return bits


@kernel
def _draw(
    net: Layout,
    parameters: Float32,
    factors: Float32,
    order: Array,
    last_read: Array,
    seeds: Array,
    states: Float32,
    direct: Float32,
    work: Float32,
    lanes: Array,
    bits: Array,
    unsafe: Array,
) -> None:
    n_rows, n_columns = bits.shape
    n_tiles, table_size, width = net.n_hidden_tiles, factors.shape[1] * TILE, states.shape[2]
    e, h = pointer(states, 0), pointer(states, LANES * width)
    z, margins, ones = pointer(work, 0), pointer(work, LANES), pointer(lanes, 0)
    sums, n_sums = pointer(direct, 0), direct.shape[1]

    for row in range(0, n_rows, LANES):
        n_lanes, out, keys = (
            min(LANES, n_rows - row),
            pointer(bits, row * n_columns),
            pointer(seeds, row),
        )
        clear(sums, LANES * n_sums)
        for lane in range(LANES):
            store(margins, lane * LANES, 1.0)
            for unit in range(0, n_tiles * TILE, LANES):
                first = load(factors, unit // TILE * table_size + net.n_inputs * TILE + unit % TILE)
                store(e, lane * width + unit, first)
                store(h, lane * width + unit, 1.0 / (first + 1.0))

        for position in range(n_columns):
            k = order[position]
            store(z, 0, parameters[net.bias_start + k])
            if net.n_direct_tiles > 0:
                for lane in range(LANES):
                    z[lane] += sums[lane * n_sums + k]
            v = pointer(parameters, net.output_row[k] * TILE)
            first, second = _eight_dots(v, net.tile_size, h, width, n_tiles)
            third, fourth = _eight_dots(v, net.tile_size, pointer(h, 8 * width), width, n_tiles)
            store(z, 0, sigmoid(fold_sixteen(first, second, third, fourth) + load(z, 0)))

            count = 0
            for lane in range(n_lanes):
                bit = uniform(keys[lane], k * DRAWS_OF_A_CELL) < z[lane]
                out[lane * n_columns + k], ones[count] = bit, lane
                count += bit
            for event in range(count):
                lane = ones[event]
                least = load(margins, lane * LANES)
                for tile in range(n_tiles):
                    at, table = (
                        lane * width + tile * TILE,
                        pointer(factors, tile * table_size + k * TILE),
                    )
                    least = multiply(table, pointer(e, at), pointer(h, at), least, True)
                store(margins, lane * LANES, least)
                for tile in range(net.n_direct_tiles):
                    if position < last_read[tile]:
                        u = pointer(parameters, net.direct_start + (tile * net.n_inputs + k) * TILE)
                        add_scaled(pointer(sums, lane * n_sums + tile * TILE), u, 1.0)

        for lane in range(n_lanes):
            least = load(margins, lane * LANES)
            for unit in range(0, n_tiles * TILE, LANES):
                least = minimum(least, 1.0 / load(e, lane * width + unit))
            unsafe[row + lane] = is_unsafe(least)
