"""The hidden layer alone, for features."""

import numpy as np

from nadekit._kernels.core.compiling import kernel
from nadekit._kernels.core.inputs import Inputs, load_block, new_inputs
from nadekit._kernels.core.layout import PLANE, TILE, Layout
from nadekit._kernels.core.simd import LANES, aligned_zeros, load, pointer, store
from nadekit._kernels.general import forward
from nadekit._typing import Array, Float32, Float64


def hidden_summary(
    net: Layout, parameters: Float32, order: Array, codes: Array, values: Float64, *, mean: bool
) -> Float32:
    """c + Wx as (1, n, H), with H padded to whole tiles. `mean` adds the mean of h_1..h_D."""
    out = np.empty((1 + mean, len(codes), net.n_hidden_tiles * TILE), np.float32)
    work = aligned_zeros(3 * PLANE + LANES)
    _summarise(net, parameters, new_inputs(order, codes, values), work, out)
    return out


@kernel
def _summarise(
    net: Layout, parameters: Float32, inputs: Inputs, work: Float32, out: Float32
) -> None:
    n_rows, n_columns = inputs.codes.shape
    a, h, summed = pointer(work, 0), pointer(work, PLANE), pointer(work, 2 * PLANE)
    counted = pointer(work, 3 * PLANE)  # For each lane, the positions already in `summed`.
    for row in range(0, n_rows, LANES):
        block = load_block(net, inputs, row)
        for tile in range(net.n_hidden_tiles):
            weights = pointer(parameters, tile * net.tile_size)
            forward.start_tile(net, weights, a, h)
            forward.clear(summed, PLANE + LANES)
            for position in range(n_columns):
                first, stop = block.starts[position], block.starts[position + 1]
                if len(out) == 1:
                    forward.add_events(block, first, stop, weights, a)
                elif net.rescale:
                    alpha = parameters[net.alpha_start + position]
                    forward.activate_plane(a, h, alpha, block.n_lanes, net.relu)
                    for at in range(0, block.n_lanes * TILE, TILE):
                        forward.add_scaled(pointer(summed, at), pointer(h, at), 1.0)
                    store(counted, 0, position + 1)
                    forward.add_events(block, first, stop, weights, a)
                else:
                    for event in range(first, stop):
                        at = block.lanes[event]
                        run = position + 1 - counted[at // TILE]
                        counted[at // TILE] = position + 1
                        forward.add_scaled(pointer(summed, at), pointer(h, at), run)
                        forward.add_and_activate(block, event, event + 1, weights, a, h, net.relu)

            for lane in range(block.n_lanes):
                run, place = n_columns - counted[lane], (row + lane) * out.shape[2] + tile * TILE
                for unit in range(0, TILE, LANES):
                    at = lane * TILE + unit
                    store(out, place + unit, load(a, at))
                    if len(out) > 1:
                        mean = (load(summed, at) + load(h, at) * run) / n_columns
                        store(out, n_rows * out.shape[2] + place + unit, mean)
