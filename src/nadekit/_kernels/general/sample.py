"""Exact ancestral sampling, of whole rows or of their unobserved cells."""

import numpy as np

from nadekit._kernels.core.compiling import compile_small, kernel, subroutine
from nadekit._kernels.core.inputs import (
    Block,
    Inputs,
    block_at,
    new_inputs,
    read_block,
    read_column,
)
from nadekit._kernels.core.layout import TILE, Layout, is_pruned
from nadekit._kernels.core.simd import LANES, aligned_zeros, pointer
from nadekit._kernels.general.stepwise import (
    advance,
    column_logits,
    restart_from_parents,
    start_network,
    states_size,
)
from nadekit._kernels.heads.log_prob import score_column
from nadekit._kernels.heads.sample import draw_column
from nadekit._kernels.heads.scratch import TERMS, scratch_size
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
    work = aligned_zeros(states_size(net) + 2 * scratch_size(net.columns))
    inputs = new_inputs(order, codes, values)
    allowed = np.zeros(0, bool) if support is None else support
    _complete(net, parameters, inputs, seeds, allowed, observed_first, work, log_weights)
    return log_weights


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
    inputs: Inputs,
    seeds: Array,
    support: Array,
    observed_first: bool,
    work: Float32,
    log_weights: Float64,
) -> None:
    compile_small()
    n_rows, n_columns = inputs.codes.shape
    weights, states, z = pointer(parameters, 0), pointer(work, 0), pointer(work, states_size(net))
    scratch = pointer(z, (len(work) - states_size(net)) // 2)
    weigh = len(log_weights) > 0

    for row in range(0, n_rows, LANES):
        block = block_at(inputs, 0, row, n_rows)
        start_network(net, weights, states)
        if observed_first:
            read_block(net, block)
            advance(net, weights, block, 0, int(block.starts[n_columns]), states)

        for position in range(n_columns):
            index = block.order[position]
            column, to_draw = net.columns[index], 0  # A bit for each lane.
            for lane in range(block.n_lanes):
                to_draw |= (block.codes[lane * n_columns + index] == UNOBSERVED) << lane
            if to_draw or weigh:
                if is_pruned(net):
                    n_read = n_columns if observed_first else position
                    restart_from_parents(net, weights, block, index, n_read, states)
                column_logits(net, weights, column, position, block.n_lanes, states, z)
            if weigh:
                read_column(net, index, block, 0, 0)
                score_column(net, column, z, block, 0, False, scratch)
                for lane in range(block.n_lanes):
                    log_weights[row + lane] += scratch[TERMS + lane]
            if to_draw:
                keys, sums = pointer(seeds, row), pointer(log_weights, row)
                draw_column(net, index, z, block, keys, support, scratch, sums, weigh)

            count = read_column(net, index, block, 0, 0)
            if observed_first:
                count = _keep_events(block, count, to_draw)
            advance(net, weights, block, 0, count, states)
