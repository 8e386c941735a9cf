"""Exact ancestral sampling, of whole rows or of their unobserved cells.

Each row has its own seed, and its draws depend on nothing else: not on its block, nor the thread.
"""

import math

import numpy as np

from nadekit._kernels.activations import sigmoid
from nadekit._kernels.compiling import inlined, kernel, subroutine
from nadekit._kernels.forward import (
    activate_plane,
    add_and_activate,
    add_events,
    clear,
    dots,
    start_tile,
)
from nadekit._kernels.gaussians import component_scale
from nadekit._kernels.heads import SHARES, SUM, TERMS, score_column, scratch_size, softmax_parts
from nadekit._kernels.inputs import Block, block_at, block_storage, read_column
from nadekit._kernels.layout import BERNOULLI, PLANE, REAL, TILE, UNOBSERVED, WHOLE, Layout
from nadekit._kernels.simd import LANES, Pointer, aligned_zeros, load, pointer, splat, store
from nadekit._typing import Array, Float32, Float64

_MOST_ATTEMPTS = 64  # At drawing a number within its bounds; then it is clipped.
_DRAWS_OF_A_CELL = 4 * _MOST_ATTEMPTS


def complete_rows(
    net: Layout,
    parameters: Float32,
    order: Array,
    codes: Array,
    values: Float64,
    seeds: Array,
    drawable: Array | None,
    *,
    weigh: bool = False,
) -> Float64:
    """Draw the unobserved cells in place. With `weigh`, return the log probability of the others.

    `drawable`, indexed as `input_row`, says which outcomes may be drawn, and numbers then stay
    within their bounds. With None, draws come from the model as it is scored.
    """
    log_weights = np.zeros(len(codes) if weigh else 0)
    n_planes = 2 * net.n_hidden_tiles + net.n_direct_tiles
    work = aligned_zeros(n_planes * PLANE + 2 * scratch_size(net.columns))
    storage = block_storage(1, codes.shape[1], values.shape[1])
    allowed = np.zeros(0, bool) if drawable is None else drawable
    _complete(net, parameters, order, codes, values, seeds, allowed, storage, work, log_weights)
    return log_weights


@inlined
def _uniform(seed: np.uint64, counter: int) -> float:
    """Draw number `counter` of a SplitMix64 stream, in (0, 1)."""
    bits = seed + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float(np.int64(bits >> np.uint64(12))) + 0.5) * 2.0**-52


@subroutine
def _draw_cell(
    net: Layout,
    column: np.void,
    z: Pointer,
    shares: Pointer,
    total: float,
    bounded: bool,
    seed: np.uint64,
    counter: int,
) -> tuple[int, float]:
    """One lane's code and value. `z` and `shares` point at that lane."""
    n_discrete, n_components = int(column["n_discrete"]), column["n_components"]
    points = pointer(net.point_value, column["first_code"])
    x = math.nan
    for draw in range(counter, counter + _DRAWS_OF_A_CELL, 4):
        left, choice = _uniform(seed, draw) * total, 0
        for candidate in range(n_discrete + n_components):
            if shares[candidate * LANES] > 0 and left > 0:
                choice = candidate
                left -= shares[candidate * LANES]
        if choice < n_discrete:
            return choice, points[choice]

        radius = math.sqrt(-2 * math.log(_uniform(seed, draw + 1)))
        normal = radius * math.cos(2 * math.pi * _uniform(seed, draw + 2))
        scale = component_scale(column, z[(choice + 2 * n_components) * LANES])
        u = z[(choice + n_components) * LANES] + scale * normal
        angle = min(max(u * column["spread"] + column["centre"], -200.0), 200.0)
        x = column["shift"] + column["width"] * math.sinh(angle)
        x = np.rint(x) if column["head"] == WHOLE else x
        if not bounded or column["low"] <= x <= column["high"]:
            break
    if bounded:
        x = min(max(x, column["low"]), column["high"])
    if column["head"] == WHOLE:
        for code in range(n_discrete):
            if points[code] == x:
                return code, x
    return n_discrete, x


@subroutine
def _draw_choices(
    net: Layout,
    index: int,
    z: Pointer,
    block: Block,
    codes: Pointer,
    seeds: Pointer,
    drawable: Array,
    scratch: Pointer,
) -> None:
    column, bounded = net.columns[index], len(drawable) > 0
    if bounded:
        for code in range(column["n_discrete"]):
            if not drawable[column["first_code"] + code]:
                store(z, code * LANES, -np.inf)
    n_choices = column["n_discrete"] + column["n_components"]
    softmax_parts(z, n_choices, scratch)
    for lane in range(block.n_lanes):
        if codes[lane * len(net.columns)] == UNOBSERVED:
            shares, total = pointer(scratch, SHARES + lane), scratch[SUM + lane]
            for choice in range(n_choices):
                if z[choice * LANES + lane] == -np.inf:
                    shares[choice * LANES] = 0.0
            counter = index * _DRAWS_OF_A_CELL
            code, x = _draw_cell(
                net, column, pointer(z, lane), shares, total, bounded, seeds[lane], counter
            )
            codes[lane * len(net.columns)] = code
            if column["head"] >= REAL:
                block.values[lane * block.n_numeric + column["slot"]] = x


@kernel
def _complete(
    net: Layout,
    parameters: Float32,
    order: Array,
    codes: Array,
    values: Float64,
    seeds: Array,
    drawable: Array,
    storage: tuple[Array, Float32],
    work: Float32,
    log_weights: Float64,
) -> None:
    n_rows, n_columns = codes.shape
    n_tiles = net.n_hidden_tiles
    a, h = pointer(work, 0), pointer(work, n_tiles * PLANE)
    direct = pointer(work, 2 * n_tiles * PLANE)
    z = pointer(direct, net.n_direct_tiles * PLANE)
    scratch = pointer(z, (len(work) - (2 * n_tiles + net.n_direct_tiles) * PLANE) // 2)
    # Every tile is live at each position. With many, half the lanes keep `h` in the L1 cache.
    n_lanes = LANES if n_tiles <= 4 else LANES // 2
    learn = np.bool_(False)

    for row in range(0, n_rows, n_lanes):
        block = block_at(storage, 0, values, row, min(row + n_lanes, n_rows))
        for tile in range(n_tiles):
            weights = pointer(parameters, tile * net.tile_size)
            start_tile(net, weights, pointer(a, tile * PLANE), pointer(h, tile * PLANE))
        clear(direct, net.n_direct_tiles * PLANE)

        for position in range(n_columns):
            index = order[position]
            column, cells = net.columns[index], pointer(codes, row * n_columns + index)
            if net.rescale:
                alpha = parameters[net.alpha_start + position]
                for at in range(0, n_tiles * PLANE, PLANE):
                    activate_plane(pointer(a, at), pointer(h, at), alpha, block.n_lanes, net.relu)
            for output in range(column["n_outputs"]):
                k = column["first_output"] + output
                v = pointer(parameters, net.output_row[k] * TILE)
                logit = splat(parameters[net.bias_start + k])
                store(z, output * LANES, logit + dots(v, h, block.n_lanes, n_tiles, net.tile_size))
                if net.n_direct_tiles > 0:
                    for lane in range(block.n_lanes):
                        z[output * LANES + lane] += direct[k // TILE * PLANE + lane * TILE + k % TILE]

            if len(log_weights) > 0:
                read_column(net, column, cells, block, 0, 0)
                score_column(column, z, block, 0, scratch, learn, scratch)
                for lane in range(block.n_lanes):
                    log_weights[row + lane] += scratch[TERMS + lane]

            if column["head"] == BERNOULLI:
                store(scratch, 0, sigmoid(load(z, 0)))
                for lane in range(block.n_lanes):
                    if cells[lane * n_columns] == UNOBSERVED:
                        draw = _uniform(seeds[row + lane], index * _DRAWS_OF_A_CELL)
                        cells[lane * n_columns] = draw < scratch[lane]
            else:
                _draw_choices(net, index, z, block, cells, pointer(seeds, row), drawable, scratch)

            count = read_column(net, column, cells, block, 0, 0)
            if count == 0:
                continue
            for tile in range(n_tiles):
                weights, at = pointer(parameters, tile * net.tile_size), tile * PLANE
                if net.rescale:
                    add_events(block, 0, count, weights, pointer(a, at))
                else:
                    add_and_activate(block, 0, count, weights, pointer(a, at), pointer(h, at), net.relu)
            for tile in range(net.n_direct_tiles):
                weights = pointer(parameters, net.direct_start + tile * net.n_inputs * TILE)
                add_events(block, 0, count, weights, pointer(direct, tile * PLANE))
