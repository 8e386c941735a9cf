"""Sample whole binary rows.

A chunk's logits are first summed as if it held no 1. A lane that draws a 1 sums the rest again.
"""

import numpy as np

from nadekit._kernels.binary import forward
from nadekit._kernels.binary.panels import CHUNK, PANEL, state_size
from nadekit._kernels.core import simd
from nadekit._kernels.core.activations import sigmoid
from nadekit._kernels.core.compiling import inlined, kernel, subroutine
from nadekit._kernels.core.layout import TILE, Layout, direct_start
from nadekit._kernels.core.rng import DRAWS_PER_CELL, uniform
from nadekit._kernels.core.simd import LANES, Pointer, load, pointer, store
from nadekit._kernels.general.forward import add_scaled, clear
from nadekit._kernels.general.sample import complete_rows
from nadekit._rows import UNOBSERVED
from nadekit._typing import Array, Float32


def draw_bits(
    net: Layout, parameters: Float32, table: Float32, order: Array, seeds: Array
) -> Array:
    """A row of uint8 for each seed."""
    bits, unsafe = np.empty((len(seeds), len(order)), np.uint8), np.zeros(len(seeds), bool)
    n_lanes = simd.padded(min(len(seeds), PANEL))
    states = simd.aligned_zeros(n_lanes, 2 * net.n_hidden_tiles * TILE + LANES)
    # One vector more than a row needs, so that the rows fall in different cache sets.
    direct = simd.aligned_zeros(n_lanes, net.n_direct_tiles * TILE + LANES)
    work = simd.aligned_zeros(LANES + CHUNK + 3, LANES)
    last_read = np.maximum.reduceat(np.argsort(order), np.arange(0, len(order), TILE))
    lanes = np.arange(2 * LANES + 4, dtype=np.int32) % LANES
    buffers = (states, direct, work, lanes)
    _draw(net, parameters, table, order, last_read, seeds, buffers, bits, unsafe)
    if unsafe.any():
        codes = np.full((unsafe.sum(), len(order)), UNOBSERVED, np.int16)
        complete_rows(net, parameters, order, codes, np.empty((len(codes), 0)), seeds[unsafe], None)
        bits[unsafe] = codes
    return bits


@subroutine
def _uniforms(seeds: Pointer, count: int, column: int, out: Pointer) -> None:
    for lane in range(count):
        out[lane] = uniform(seeds[lane], column * DRAWS_PER_CELL)


@inlined
def _add_direct(
    net: Layout, weights: Pointer, column: int, position: int, last_read: Array, sums: Pointer
) -> None:
    """Add a column's row of U, in the tiles that have an output still to come."""
    for tile in range(net.n_direct_tiles):
        if position < last_read[tile]:
            u = pointer(weights, direct_start(net, tile) + column * TILE)
            add_scaled(pointer(sums, tile * TILE), u, 1.0)


@kernel
def _draw(
    net: Layout,
    parameters: Float32,
    table: Float32,
    order: Array,
    last_read: Array,
    seeds: Array,
    buffers: tuple[Float32, Float32, Float32, Array],
    bits: Array,
    unsafe: Array,
) -> None:
    (n_rows, n_columns), (states, direct, work, lanes) = bits.shape, buffers
    weights, places = pointer(parameters, 0), pointer(table, 0)
    sums, logits = pointer(work, 0), pointer(work, LANES * LANES)
    z, draws = pointer(logits, CHUNK * LANES), simd.as_doubles(pointer(logits, (CHUNK + 1) * LANES))
    every, ones = pointer(lanes, 0), pointer(lanes, LANES + 3)
    size, n_sums = state_size(net), direct.shape[1]

    for row in range(0, n_rows, PANEL):
        n_lanes = min(PANEL, n_rows - row)
        clear(pointer(direct, 0), len(direct) * n_sums)
        forward.start_states(net, places, pointer(states, 0), n_lanes)
        for first in range(0, n_columns, CHUNK):
            chunk = forward.chunk_at(net, places, first // CHUNK)
            for group in range(0, n_lanes, LANES):
                count, own = min(LANES, n_lanes - group), pointer(states, group * size)
                added = pointer(direct, group * n_sums)
                forward.sum_zero_rows(chunk, own, every, count, sums)
                for position in range(first, min(first + CHUNK, n_columns)):
                    k, place = order[position], position - first
                    for lane in range(0, LANES, 4):
                        store(logits, lane * CHUNK, forward.logits_of(sums, lane))
                    for lane in range(LANES):
                        z[lane] = logits[lane * CHUNK + place]
                        if net.n_direct_tiles > 0:
                            z[lane] += added[lane * n_sums + k]
                    store(z, 0, sigmoid(load(z, 0) + weights[net.bias_start + k]))
                    _uniforms(pointer(seeds, row + group), count, k, draws)
                    out, n_ones = pointer(bits, (row + group) * n_columns + k), 0
                    for lane in range(count):
                        out[lane * n_columns] = bit = draws[lane] < z[lane]
                        ones[n_ones] = lane
                        n_ones += bit
                    for event in range(n_ones):
                        lane = ones[event]
                        state, rest = pointer(own, lane * size), pointer(sums, lane * LANES)
                        forward.sum_nonzero_row(chunk, state, 1 << place, place + 1, rest)
                        target = pointer(added, lane * n_sums)
                        _add_direct(net, weights, k, position, last_read, target)
        for lane in range(n_lanes):
            unsafe[row + lane] = forward.left_safe_range(net, pointer(states, 0), lane)
