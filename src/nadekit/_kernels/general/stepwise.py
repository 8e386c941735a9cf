"""The recurrence with every tile live at once, for work that needs logits as it goes.

`states` is the planes of `a` for all hidden tiles, then those of `h`, then the direct tiles' sums.
"""

import numpy as np

from nadekit._kernels.core.compiling import ZERO, compile_small, kernel, subroutine
from nadekit._kernels.core.inputs import Block, block_at, block_storage, read_block
from nadekit._kernels.core.layout import PLANE, TILE, Layout
from nadekit._kernels.core.simd import LANES, Pointer, aligned_zeros, pointer, store
from nadekit._kernels.general.forward import (
    activate_plane,
    add_and_activate,
    add_events,
    clear,
    dots,
    start_tile,
)
from nadekit._typing import Array, Float32, Float64


@subroutine
def start_network(net: Layout, parameters: Pointer, states: Pointer) -> None:
    for tile in range(net.n_hidden_tiles):
        a, h = pointer(states, tile * PLANE), pointer(states, (net.n_hidden_tiles + tile) * PLANE)
        start_tile(net, pointer(parameters, tile * net.tile_size), a, h)
    clear(pointer(states, 2 * net.n_hidden_tiles * PLANE), net.n_direct_tiles * PLANE)


@subroutine
def advance(net: Layout, parameters: Pointer, block: Block, count: int, states: Pointer) -> None:
    """Apply the block's first `count` events."""
    for tile in range(net.n_hidden_tiles):
        weights, a = pointer(parameters, tile * net.tile_size), pointer(states, tile * PLANE)
        if net.rescale:
            add_events(block, ZERO, count, weights, a)
        else:
            add_and_activate(
                block, ZERO, count, weights, a, pointer(a, net.n_hidden_tiles * PLANE), net.relu
            )
    for tile in range(net.n_direct_tiles):
        weights = pointer(parameters, net.direct_start + tile * net.n_inputs * TILE)
        add_events(
            block, ZERO, count, weights, pointer(states, (2 * net.n_hidden_tiles + tile) * PLANE)
        )


@subroutine
def column_logits(
    net: Layout,
    parameters: Pointer,
    column: np.void,
    position: int,
    n_lanes: int,
    states: Pointer,
    z: Pointer,
) -> None:
    """Write the column's logits to `z`, which is (n_outputs, LANES)."""
    n_tiles = net.n_hidden_tiles
    h, direct = pointer(states, n_tiles * PLANE), pointer(states, 2 * n_tiles * PLANE)
    if net.rescale:
        alpha = parameters[net.alpha_start + position]
        for at in range(0, n_tiles * PLANE, PLANE):
            activate_plane(pointer(states, at), pointer(h, at), alpha, n_lanes, net.relu)
    for output in range(column["n_outputs"]):
        k = column["first_output"] + output
        v, bias = pointer(parameters, net.output_row[k] * TILE), parameters[net.bias_start + k]
        store(z, output * LANES, dots(v, h, n_lanes, n_tiles, net.tile_size) + bias)
        if net.n_direct_tiles > 0:
            for lane in range(n_lanes):
                z[output * LANES + lane] += direct[k // TILE * PLANE + lane * TILE + k % TILE]


def logits_given_observed(
    net: Layout, parameters: Float32, codes: Array, values: Float64
) -> Float32:
    """Every column's logits (n, K), as if it came straight after the row's observed cells."""
    logits = np.empty((len(codes), len(net.output_row)), np.float32)
    work = aligned_zeros(
        (2 * net.n_hidden_tiles + net.n_direct_tiles) * PLANE + logits.shape[1] * LANES
    )
    storage, order = (
        block_storage(1, codes.shape[1], values.shape[1]),
        np.arange(codes.shape[1], dtype=np.int32),
    )
    _logits(net, parameters, order, codes, values, storage, work, logits)
    return logits


@kernel
def _logits(
    net: Layout,
    parameters: Float32,
    order: Array,
    codes: Array,
    values: Float64,
    storage: tuple[Array, Float32],
    work: Float32,
    logits: Float32,
) -> None:
    compile_small()
    n_rows, n_columns = codes.shape
    weights, states = pointer(parameters, 0), pointer(work, 0)
    z = pointer(work, (2 * net.n_hidden_tiles + net.n_direct_tiles) * PLANE)
    for row in range(0, n_rows, LANES):
        block = block_at(storage, 0, values, row, n_rows)
        start_network(net, weights, states)
        read_block(net, pointer(order, 0), pointer(codes, row * n_columns), block)
        advance(net, weights, block, block.starts[n_columns], states)
        for index in range(n_columns):
            column = net.columns[index]
            column_logits(net, weights, column, index, block.n_lanes, states, z)
            for output in range(column["n_outputs"]):
                for lane in range(block.n_lanes):
                    logits[row + lane, column["first_output"] + output] = z[output * LANES + lane]
