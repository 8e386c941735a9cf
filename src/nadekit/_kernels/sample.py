"""Exact ancestral sampling, of whole rows or of their unobserved cells."""

import math

import numpy as np

from nadekit._kernels.core.activations import log, sigmoid
from nadekit._kernels.core.compiling import NO, ZERO, compile_small, kernel, subroutine
from nadekit._kernels.core.draws import DRAWS_OF_A_CELL, uniform
from nadekit._kernels.core.inputs import Block, block_at, block_storage, read_block, read_column
from nadekit._kernels.core.layout import BERNOULLI, MAX_LOG_SCALE, PLANE, TILE, WHOLE, Layout
from nadekit._kernels.core.simd import LANES, Pointer, aligned_zeros, load, pointer, store
from nadekit._kernels.general.stepwise import advance, column_logits, start_network
from nadekit._kernels.heads.log_prob import (
    PEAK,
    SHARES,
    SUM,
    TERMS,
    score_column,
    scratch_size,
    softmax_parts,
)
from nadekit._rows import UNOBSERVED
from nadekit._typing import Array, Float32, Float64


def complete_rows(
    net: Layout,
    parameters: Float32,
    order: Array,
    codes: Array,
    values: Float64,
    seeds: Array,
    support: Array | None,
    *,
    weigh: bool = False,
    observed_first: bool = False,
) -> Float64:
    """Draw the unobserved cells in place. With `weigh`, return the log importance weights.

    `support`, indexed as `input_row`, says which outcomes may be drawn, and numbers then stay
    within their bounds. With None, draws come from the model as it is scored. `observed_first`
    moves each row's observed cells to the front of its order.
    """
    log_weights = np.zeros(len(codes) if weigh else 0)
    n_planes = 2 * net.n_hidden_tiles + net.n_direct_tiles
    work = aligned_zeros(n_planes * PLANE + 2 * scratch_size(net.columns))
    storage = block_storage(1, codes.shape[1], values.shape[1])
    allowed = np.zeros(0, bool) if support is None else support
    _complete(
        net,
        parameters,
        order,
        codes,
        values,
        seeds,
        allowed,
        observed_first,
        storage,
        work,
        log_weights,
    )
    return log_weights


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
    compile_small()
    n_discrete, n_components = int(column["n_discrete"]), column["n_components"]
    points = pointer(net.point_value, column["first_code"])
    x = math.nan
    # A number out of bounds is drawn again, until the cell's draws run out and it is clipped.
    for draw in range(counter, counter + DRAWS_OF_A_CELL, 4):
        left, choice = uniform(seed, draw) * total, 0
        for candidate in range(n_discrete + n_components):
            if shares[candidate * LANES] > 0 and left > 0:
                choice = candidate
                left -= shares[candidate * LANES]
        if choice < n_discrete:
            return choice, points[choice]

        radius = math.sqrt(-2 * math.log(uniform(seed, draw + 1)))
        normal = radius * math.cos(2 * math.pi * uniform(seed, draw + 2))
        log_scale = min(float(z[(choice + 2 * n_components) * LANES]), MAX_LOG_SCALE)
        scale = column["floor"] + math.exp(log_scale)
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
    support: Array,
    scratch: Pointer,
    log_weights: Float64,
) -> None:
    compile_small()
    column, bounded = net.columns[index], len(support) > 0
    n_choices = column["n_discrete"] + column["n_components"]
    if len(log_weights) > 0 or not bounded:
        softmax_parts(z, n_choices, scratch)
    # An importance weight also pays for the outcomes that may not be drawn.
    log_total = load(scratch, PEAK) + log(load(scratch, SUM))
    if bounded:
        for code in range(column["n_discrete"]):
            if not support[column["first_code"] + code]:
                store(z, code * LANES, -np.inf)
        softmax_parts(z, n_choices, scratch)
    store(scratch, TERMS, load(scratch, PEAK) + log(load(scratch, SUM)) - log_total)
    for lane in range(block.n_lanes):
        if codes[lane * len(net.columns)] == UNOBSERVED:
            if len(log_weights) > 0:
                log_weights[lane] += scratch[TERMS + lane]
            shares, total = pointer(scratch, SHARES + lane), scratch[SUM + lane]
            for choice in range(n_choices):
                if z[choice * LANES + lane] == -np.inf:
                    shares[choice * LANES] = 0.0
            counter = index * DRAWS_OF_A_CELL
            code, x = _draw_cell(
                net, column, pointer(z, lane), shares, total, bounded, seeds[lane], counter
            )
            codes[lane * len(net.columns)] = code
            if column["is_numeric"]:
                block.values[lane * block.n_numeric + column["slot"]] = x


@subroutine
def _keep_events(block: Block, count: int, lanes: int) -> int:
    """Drop the events of all lanes but those whose bit is set."""
    compile_small()
    kept = 0
    for event in range(count):
        if lanes >> (block.lanes[event] // TILE) & 1:
            block.lanes[kept], block.rows[kept] = block.lanes[event], block.rows[event]
            block.scales[kept] = block.scales[event]
            kept += 1
    return kept


@kernel
def _complete(
    net: Layout,
    parameters: Float32,
    order: Array,
    codes: Array,
    values: Float64,
    seeds: Array,
    support: Array,
    observed_first: bool,
    storage: tuple[Array, Float32],
    work: Float32,
    log_weights: Float64,
) -> None:
    compile_small()
    n_rows, n_columns = codes.shape
    weights, states = pointer(parameters, 0), pointer(work, 0)
    n_planes = 2 * net.n_hidden_tiles + net.n_direct_tiles
    z = pointer(work, n_planes * PLANE)
    scratch = pointer(z, (len(work) - n_planes * PLANE) // 2)

    for row in range(0, n_rows, LANES):
        block = block_at(storage, 0, values, row, n_rows)
        start_network(net, weights, states)
        if observed_first:
            read_block(net, pointer(order, 0), pointer(codes, row * n_columns), block)
            advance(net, weights, block, block.starts[n_columns], states)

        for position in range(n_columns):
            index = order[position]
            column, cells = net.columns[index], pointer(codes, row * n_columns + index)
            to_draw = 0  # A bit for each lane.
            for lane in range(block.n_lanes):
                to_draw |= (cells[lane * n_columns] == UNOBSERVED) << lane
            if to_draw or len(log_weights) > 0:
                column_logits(net, weights, column, position, block.n_lanes, states, z)
            if len(log_weights) > 0:
                read_column(net, column, cells, block, ZERO, ZERO)
                score_column(column, z, block, ZERO, scratch, NO, scratch)
                for lane in range(block.n_lanes):
                    log_weights[row + lane] += scratch[TERMS + lane]

            if to_draw and column["head"] == BERNOULLI:
                store(scratch, 0, sigmoid(load(z, 0)))
                for lane in range(block.n_lanes):
                    if to_draw >> lane & 1:
                        draw = uniform(seeds[row + lane], index * DRAWS_OF_A_CELL)
                        cells[lane * n_columns] = draw < scratch[lane]
            elif to_draw:
                keys, sums = pointer(seeds, row), log_weights[row:]
                _draw_choices(net, index, z, block, cells, keys, support, scratch, sums)

            count = read_column(net, column, cells, block, ZERO, ZERO)
            if observed_first:
                count = _keep_events(block, count, to_draw)
            advance(net, weights, block, count, states)
