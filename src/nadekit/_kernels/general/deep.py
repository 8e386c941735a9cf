"""Scoring and training of a network with further layers, one position at a time.

Its hidden units interact, so threads divide a batch's rows and not the units. The rows go into a
fixed number of parts, whose gradients are added in a fixed order. So the result is the same, bit
for bit, on any number of threads.
"""

from typing import NamedTuple

from nadekit._kernels.core import simd, update
from nadekit._kernels.core.compiling import ONE, compile_small, kernel, subroutine
from nadekit._kernels.core.inputs import (
    Block,
    BlockStorage,
    Inputs,
    block_at,
    block_storage,
    load_block,
    read_block,
)
from nadekit._kernels.core.layout import PLANE, TILE, Layout, direct_start
from nadekit._kernels.core.simd import LANES, Pointer, fma, load, pointer, splat, store
from nadekit._kernels.core.tasks import claim_task, finish_task, new_counters
from nadekit._kernels.core.update import GRADIENT, PARAMETERS, TrainingJob
from nadekit._kernels.core.vector4 import add_to
from nadekit._kernels.general import layers
from nadekit._kernels.general.backward import (
    add_to_input_rows,
    backprop_activation,
    direct_tile_gradient,
)
from nadekit._kernels.general.forward import clear
from nadekit._kernels.general.stepwise import advance, column_logits, start_network, states_size
from nadekit._kernels.heads.log_prob import score_block, score_column
from nadekit._kernels.heads.scratch import TERMS, WEIGHTS, scratch_size
from nadekit._threads import run_together
from nadekit._typing import Float32, Float64, Indices

_N_PARTS = 4
_TRANSPOSE, _GRADIENT, _UPDATE = range(3)


def score_deep(
    net: Layout,
    parameters: Float32,
    inputs: Inputs,
    first_position: int,
    totals: Float64,
    terms: Float64,
) -> None:
    """Write log p to `totals` (n,) and, unless that is empty, its terms to `terms` (n, D)."""
    work = simd.aligned_zeros(
        states_size(net) + len(net.output_row) * LANES + scratch_size(net.columns)
    )
    _score(net, parameters, inputs, first_position, work, totals, terms)


@kernel
def _score(
    net: Layout,
    parameters: Float32,
    inputs: Inputs,
    first_position: int,
    work: Float32,
    totals: Float64,
    terms: Float64,
) -> None:
    compile_small()
    n_rows, n_columns = inputs.codes.shape
    weights, states, z = pointer(parameters, 0), pointer(work, 0), pointer(work, states_size(net))
    scratch = pointer(z, len(net.output_row) * LANES)
    for row in range(0, n_rows, LANES):
        block, added = load_block(net, inputs, row), 0
        start_network(net, weights, states)
        for position in range(first_position, n_columns):
            advance(net, weights, block, added, int(block.starts[position]), states)
            column, added = net.columns[block.order[position]], int(block.starts[position])
            own = pointer(z, column["first_output"] * LANES)
            column_logits(net, weights, column, position, block.n_lanes, states, own)
        total, items = pointer(totals, row), pointer(terms, row * n_columns)
        score_block(
            net, block, first_position, z, scratch, False, scratch, total, items, len(terms) > 0
        )


class DeepBuffers(NamedTuple):
    """Memory that all threads share."""

    storage: BlockStorage  # One block for each part.
    gradients: Float32  # (_N_PARTS - 1, n_parameters). The first part uses the optimiser's own.
    transposed: Float32  # Each layer's M.


def new_deep_buffers(net: Layout, n_parameters: int, n_numeric: int) -> DeepBuffers:
    n_units = net.n_hidden_tiles * TILE
    return DeepBuffers(
        block_storage(_N_PARTS, len(net.columns), n_numeric),
        simd.aligned_zeros(_N_PARTS - 1, n_parameters),
        simd.aligned_zeros(net.n_further, n_units * n_units),
    )


def train_deep(net: Layout, job: TrainingJob, space: DeepBuffers, n_threads: int) -> None:
    """Run the job's passes."""
    counters = new_counters(3 * len(job.passes))
    n_planes = (len(net.columns) + 2) * net.n_hidden_tiles
    size = states_size(net) + n_planes * PLANE + len(net.output_row) * LANES

    def run_kernel() -> None:
        _train_steps(
            net, job, space, counters, simd.aligned_zeros(size + scratch_size(net.columns))
        )

    run_together(run_kernel, min(n_threads, _N_PARTS))


@subroutine
def _backprop_position(
    net: Layout,
    weights: Pointer,
    transposed: Pointer,
    position: int,
    index: int,
    dz: Pointer,
    states: Pointer,
    da: Pointer,
    gradient: Pointer,
) -> None:
    """From one column's `dz` to the gradient `da` of the running sum, and of all weights between.

    `da` is followed by as many planes again, which it may overwrite.
    """
    column, size = net.columns[index], net.n_hidden_tiles * PLANE
    n_outputs, first_row = int(column["n_outputs"]), net.output_row[column["first_output"]] * TILE
    h = pointer(states, size)
    for k in range(n_outputs):
        gradient[net.bias_start + column["first_output"] + k] += simd.total(load(dz, k * LANES))
    clear(da, size)
    for tile in range(net.n_hidden_tiles):
        rows, top = (
            tile * net.tile_size + first_row,
            pointer(h, net.n_further * size + tile * PLANE),
        )
        by_lane, by_output = (1, LANES), (LANES, 1)
        layers.add_product(
            pointer(da, tile * PLANE), LANES, dz, by_lane, pointer(weights, rows), n_outputs
        )
        layers.add_product(pointer(gradient, rows), n_outputs, dz, by_output, top, LANES)
    layers.backprop_layers(net, transposed, index, h, da, gradient)
    alpha, dalpha = weights[net.alpha_start + position] if net.rescale else ONE, splat(0.0)
    for place in range(0, size, LANES):
        slope = backprop_activation(load(da, place), load(h, place), net.relu)
        dalpha = fma(slope, load(states, place), dalpha)
        store(da, place, slope * alpha)
    if net.rescale:
        gradient[net.alpha_start + position] += simd.total(dalpha)


@subroutine
def _add_block(
    net: Layout,
    weights: Pointer,
    transposed: Pointer,
    block: Block,
    work: Pointer,
    gradient: Pointer,
    row_weights: Pointer,
    log_p: Pointer,
    first_position: int,
) -> None:
    """Add a block's gradient, and its rows' log probabilities."""
    n_columns, size = len(net.columns), net.n_hidden_tiles * PLANE
    da = pointer(work, states_size(net))  # For each position.
    z = pointer(da, (n_columns + 2) * size)
    scratch = pointer(z, len(net.output_row) * LANES)
    store(scratch, WEIGHTS, load(row_weights, 0))
    start_network(net, weights, work)
    clear(da, first_position * size)
    advance(net, weights, block, 0, int(block.starts[first_position]), work)
    for position in range(first_position, n_columns):
        index = int(block.order[position])
        column = net.columns[index]
        own = pointer(z, column["first_output"] * LANES)
        column_logits(net, weights, column, position, LANES, work, own)
        score_column(net, column, own, block, position, True, scratch)
        for lane in range(block.n_lanes):
            log_p[lane] += scratch[TERMS + lane]
        _backprop_position(
            net,
            weights,
            transposed,
            position,
            index,
            own,
            work,
            pointer(da, position * size),
            gradient,
        )
        advance(
            net, weights, block, int(block.starts[position]), int(block.starts[position + 1]), work
        )

    # An event changes the running sum at every later position.
    for tile in range(net.n_hidden_tiles):
        dweights, later = (
            pointer(gradient, tile * net.tile_size),
            pointer(da, n_columns * size + tile * PLANE),
        )
        clear(later, PLANE)
        for position in range(n_columns - 1, -1, -1):
            add_to_input_rows(
                block, block.starts[position], block.starts[position + 1], later, dweights
            )
            for place in range(0, PLANE, LANES):
                add_to(later, place, load(da, position * size + tile * PLANE + place))
        for place in range(0, PLANE, LANES):
            add_to(dweights, net.n_inputs * TILE + place % TILE, load(later, place))
    for tile in range(net.n_direct_tiles):
        direct_tile_gradient(net, tile, block, z, da, pointer(gradient, direct_start(net, tile)))


@subroutine
def _gather_gradients(
    gradient: Pointer, others: Pointer, n_others: int, size: int, start: int, stop: int
) -> None:
    for other in range(0, n_others * size, size):
        for place in range(start, stop, LANES):
            add_to(gradient, place, load(others, other + place))
            store(others, other + place, 0.0)


@kernel
def _train_steps(
    net: Layout, job: TrainingJob, space: DeepBuffers, counters: Indices, work: Float32
) -> None:
    compile_small()
    (state, mask, segments, steps), orders, codes, values, row_weights, passes, log_p = job
    size, transposed = state.shape[1], pointer(space.transposed, 0)
    weights, gradient = pointer(state, PARAMETERS * size), pointer(state, GRADIENT * size)
    others, span = pointer(space.gradients, 0), 512 * LANES
    for number in range(len(passes)):
        first, stop = passes[number, 0], passes[number, 1]
        batch, ends_batch = passes[number, 2], passes[number, 3]
        order = pointer(orders, batch % len(orders) * len(net.columns))
        inputs = Inputs(order, codes, values, space.storage)
        n_parts = min((stop - first + LANES - 1) // LANES, _N_PARTS)
        for stage in range(3):
            phase, n_tasks = 3 * number + stage, (net.n_further, n_parts, -(-size // span))[stage]
            while True:
                task = claim_task(counters, phase, n_tasks)
                if task < 0:
                    break
                if stage == _TRANSPOSE:
                    out = pointer(transposed, task * space.transposed.shape[1])
                    layers.transpose_layer(net, weights, task, out)
                elif stage == _GRADIENT:
                    own = pointer(others, (task - 1) * size) if task else gradient
                    for row in range(first + task * LANES, stop, _N_PARTS * LANES):
                        block = block_at(inputs, task, row, stop)
                        read_block(net, block)
                        cells = pointer(row_weights, row), pointer(log_p, row)
                        _add_block(
                            net,
                            weights,
                            transposed,
                            block,
                            pointer(work, 0),
                            own,
                            cells[0],
                            cells[1],
                            passes[number, 4],
                        )
                else:
                    start, end = task * span, min((task + 1) * span, size)
                    _gather_gradients(gradient, others, n_parts - 1, size, start, end)
                    if ends_batch:
                        update.update_span(state, mask, segments, steps[batch], start, end)
                finish_task(counters, phase)
