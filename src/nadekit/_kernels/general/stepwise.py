"""The recurrence one position at a time over all tiles, for work that needs logits as it goes.

`states` is the planes of `a` for all hidden tiles, then those of each layer's `h`, then the direct
tiles' sums.
"""

import numpy as np

from nadekit._kernels.core.compiling import compile_small, inlined, kernel, subroutine
from nadekit._kernels.core.inputs import Block, Inputs, load_block, new_inputs, read_column
from nadekit._kernels.core.layout import PLANE, TILE, Layout, direct_start, is_pruned
from nadekit._kernels.core.simd import LANES, Pointer, aligned_zeros, pointer, store
from nadekit._kernels.general import forward
from nadekit._kernels.general.layers import run_layers
from nadekit._typing import Array, Float32, Float64


@inlined
def states_size(net: Layout) -> int:
    return _direct_sums(net) + net.n_direct_tiles * PLANE


@inlined
def _direct_sums(net: Layout) -> int:
    return (2 + net.n_further) * net.n_hidden_tiles * PLANE


@subroutine
def start_network(net: Layout, parameters: Pointer, states: Pointer) -> None:
    for tile in range(net.n_hidden_tiles):
        a, h = pointer(states, tile * PLANE), pointer(states, (net.n_hidden_tiles + tile) * PLANE)
        forward.start_tile(net, pointer(parameters, tile * net.tile_size), a, h)
    forward.clear(pointer(states, _direct_sums(net)), net.n_direct_tiles * PLANE)


@subroutine
def advance(
    net: Layout, parameters: Pointer, block: Block, first: int, stop: int, states: Pointer
) -> None:
    """Apply the block's events from `first` up to `stop`."""
    size = net.n_hidden_tiles * PLANE
    for tile in range(net.n_hidden_tiles):
        weights, a = pointer(parameters, tile * net.tile_size), pointer(states, tile * PLANE)
        if net.rescale:
            forward.add_events(block, first, stop, weights, a)
        else:
            forward.add_and_activate(block, first, stop, weights, a, pointer(a, size), net.relu)
    for tile in range(net.n_direct_tiles):
        weights = pointer(parameters, direct_start(net, tile))
        forward.add_events(
            block, first, stop, weights, pointer(states, _direct_sums(net) + tile * PLANE)
        )


@subroutine
def restart_from_parents(
    net: Layout, parameters: Pointer, block: Block, index: int, n_positions: int, states: Pointer
) -> None:
    """Set `states` from a column's parents among the first positions. It overwrites the events."""
    compile_small()
    start_network(net, parameters, states)
    for position in range(n_positions):
        parent = block.order[position]
        if net.parents[parent, index]:
            count = read_column(net, parent, block, 0, 0)
            advance(net, parameters, block, 0, count, states)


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
    h, direct = pointer(states, n_tiles * PLANE), pointer(states, _direct_sums(net))
    if net.rescale:
        alpha = parameters[net.alpha_start + position]
        for at in range(0, n_tiles * PLANE, PLANE):
            forward.activate_plane(pointer(states, at), pointer(h, at), alpha, n_lanes, net.relu)
    if net.n_further:
        run_layers(net, parameters, int(column["index"]), n_lanes, h)
        h = pointer(h, net.n_further * n_tiles * PLANE)
    first = column["first_output"]
    for output in range(column["n_outputs"]):
        store(z, output * LANES, parameters[net.bias_start + first + output])
    forward.add_logits(net, column, parameters, h, n_lanes, n_tiles, z)
    for k in range(first, first + column["n_outputs"] * (net.n_direct_tiles > 0)):
        for lane in range(n_lanes):
            z[(k - first) * LANES + lane] += direct[k // TILE * PLANE + lane * TILE + k % TILE]


def logits_given_observed(
    net: Layout, parameters: Float32, codes: Array, values: Float64, columns: Array
) -> Float32:
    """These columns' logits side by side, each as if it came straight after the observed cells."""
    logits = np.empty((len(codes), net.columns["n_outputs"][columns].sum()), np.float32)
    work = aligned_zeros(states_size(net) + logits.shape[1] * LANES)
    order = np.arange(codes.shape[1], dtype=np.int32)
    _logits(net, parameters, new_inputs(order, codes, values), columns, work, logits)
    return logits


@kernel
def _logits(
    net: Layout, parameters: Float32, inputs: Inputs, columns: Array, work: Float32, logits: Float32
) -> None:
    compile_small()
    n_rows, n_columns = inputs.codes.shape
    weights, states, z = pointer(parameters, 0), pointer(work, 0), pointer(work, states_size(net))
    for row in range(0, n_rows, LANES):
        block = load_block(net, inputs, row)
        start_network(net, weights, states)
        advance(net, weights, block, 0, int(block.starts[n_columns]), states)
        first = 0
        for place in range(len(columns)):
            index = columns[place]
            column = net.columns[index]
            if is_pruned(net):
                restart_from_parents(net, weights, block, index, n_columns, states)
            column_logits(net, weights, column, index, block.n_lanes, states, z)
            for output in range(column["n_outputs"]):
                for lane in range(block.n_lanes):
                    logits[row + lane, first + output] = z[output * LANES + lane]
            first += column["n_outputs"]
