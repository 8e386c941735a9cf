"""Many training steps in one call, on complete binary rows.

Threads divide the rows in the forward pass, and the hidden units in the backward one. Neither
changes a sum's order, so the result is the same on any number of threads.
"""

import numpy as np

from nadekit._kernels.binary.backward import (
    PLANES_SIZE,
    bias_gradient,
    fill_slopes,
    strip_gradient,
)
from nadekit._kernels.binary.direct import direct_gradient, direct_logits, ranks_of
from nadekit._kernels.binary.forward import hidden_logits
from nadekit._kernels.binary.heads import SCRATCH_SIZE, score_panel
from nadekit._kernels.binary.panels import PANEL, Storage, list_slots, panel_at, read_patterns
from nadekit._kernels.binary.table import PLACE, pack_tile, table_step
from nadekit._kernels.compiling import YES, ZERO, compile_small, kernel
from nadekit._kernels.fours import STRIP
from nadekit._kernels.layout import TILE, Layout
from nadekit._kernels.simd import (
    LANES,
    aligned_zeros,
    pointer,
)
from nadekit._kernels.teamwork import claim_task, finish_task, new_counters
from nadekit._kernels.threads import run_together
from nadekit._kernels.update import GRADIENT, PARAMETERS, silence_padding, update_span
from nadekit._typing import Array, Float32, Float64, Indices

_READ, _FORWARD, _HEADS, _BACKWARD = range(4)
_PLANE_SIZE = max(PLANES_SIZE, PANEL * TILE)


def descend_bits(
    net: Layout,
    optimizer: tuple[Float32, Float32, Array, Array],
    order: Array,
    codes: Array,
    shares: Float32,
    passes: Indices,
    space: tuple[Storage, Float32],
    n_threads: int,
    log_p: Float64,
) -> int:
    """Make passes, as `descend` lays them out, up to the first that leaves the range of products.

    Return how many were made. `space` is the panels' storage, and room for the table.
    """
    counters, ranks, made = new_counters(4 * len(passes)), ranks_of(order), np.array([len(passes)])
    n_rows = passes[0, 1] - passes[0, 0]
    group = next((size for size in (PANEL, PANEL // 2) if n_rows >= size * n_threads), LANES)
    rows = (order, ranks, codes, shares, log_p)

    def take_part() -> None:
        work = aligned_zeros(_PLANE_SIZE + SCRATCH_SIZE), np.zeros(2 * PANEL + 8, np.int32)
        _descend(net, optimizer, rows, passes, group, space, counters, made, work)

    run_together(take_part, min(n_threads, net.n_hidden_tiles + net.n_direct_tiles))
    return int(made[0])


@kernel
def _descend(
    net: Layout,
    optimizer: tuple[Float32, Float32, Array, Array],
    rows: tuple[Array, Float32, Array, Float32, Float64],
    passes: Indices,
    group: int,
    space: tuple[Storage, Float32],
    counters: Indices,
    made: Indices,
    work: tuple[Float32, Array],
) -> None:
    compile_small()
    state, mask, segments, steps = optimizer
    order, ranks, codes, shares, log_p = rows
    weights = pointer(state, PARAMETERS * state.shape[1])
    gradient = pointer(state, GRADIENT * state.shape[1])
    table, positions = pointer(space[1], 0), pointer(order, 0)
    plane, scratch, lists = pointer(work[0], 0), pointer(work[0], _PLANE_SIZE), pointer(work[1], 0)
    n_columns, n_hidden, n_direct = len(net.columns), net.n_hidden_tiles, net.n_direct_tiles
    direct_size = n_columns * TILE

    for number in range(len(passes)):
        first, n_rows = passes[number, 0], passes[number, 1] - passes[number, 0]
        batch, ends_batch = passes[number, 2], passes[number, 3]
        n_panels, n_groups = (n_rows + PANEL - 1) // PANEL, (n_rows + group - 1) // group
        for stage in range(4):
            if stage == _BACKWARD and made[0] == number:
                return
            # A stage has tasks of one kind, and then those of a second.
            n_first = (n_panels, n_groups, n_panels, n_hidden)[stage]
            n_second = (n_hidden * (number == 0), n_direct, ZERO, n_direct + 1)[stage]
            while True:
                task = claim_task(counters, 4 * number + stage, n_first + n_second)
                if task < 0:
                    break
                other, size = task - n_first, ZERO
                start = net.direct_start + other * direct_size
                tile = task if other < 0 else other
                own = tile * net.tile_size
                lowest, highest = ZERO, n_panels * (stage != _READ)
                if other < 0 and stage != _BACKWARD:
                    lowest = task * group // PANEL if stage == _FORWARD else task
                    highest = lowest + 1
                for index in range(lowest, highest):
                    row, n_lanes = first + index * PANEL, min(PANEL, n_rows - index * PANEL)
                    panel = panel_at(net, space[0], index, n_lanes, YES)
                    later = pointer(ranks, other * TILE)
                    if stage == _READ:
                        read_patterns(net, positions, pointer(codes, row * n_columns), panel)
                        list_slots(panel)
                    elif stage == _FORWARD and other < 0:
                        lane = task * group % PANEL
                        span = (lane, min(lane + group, n_lanes))
                        hidden_logits(net, table, panel, span, ZERO, plane, lists)
                    elif stage == _FORWARD:
                        direct_logits(net, pointer(weights, start), later, positions, panel, plane)
                    elif stage == _HEADS:
                        pulls, out = pointer(shares, row), pointer(log_p, row)
                        if score_panel(
                            net, weights, positions, panel, ZERO, pulls, YES, scratch, out
                        ):
                            made[0] = number
                        fill_slopes(panel)
                    elif other < 0:
                        start, size = own, net.tile_size
                        for unit in range(0, TILE, STRIP):
                            places = pointer(table, tile * table_step(net) + unit)
                            dw, e = (
                                pointer(gradient, own + unit),
                                pointer(panel.states, tile * PLACE + unit),
                            )
                            strip_gradient(net, places, dw, e, positions, panel, plane)
                    elif other < n_direct:
                        du = pointer(gradient, start)
                        size = TILE * direct_gradient(net, du, later, positions, panel, plane)
                    else:
                        start, size = net.bias_start, net.alpha_start - net.bias_start
                        bias_gradient(net, positions, panel, pointer(gradient, start), scratch)

                if stage == _BACKWARD and other == -1:
                    silence_padding(net, gradient)
                if stage == _BACKWARD and ends_batch:
                    update_span(state, mask, segments, steps[batch], start, start + size)
                if (stage == _BACKWARD and other < 0) or (stage == _READ and other >= 0):
                    pack_tile(net, weights, positions, table, tile)
                finish_task(counters, 4 * number + stage)
