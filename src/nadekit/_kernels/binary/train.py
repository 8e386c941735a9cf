"""Many training steps in one call, on complete binary rows.

Threads divide the rows in the forward pass, and the hidden units in the backward one. Neither
changes a sum's order, so the result is the same on any number of threads.
"""

from typing import NamedTuple

import numpy as np

from nadekit._kernels.binary.backward import (
    PLANES_SIZE,
    bias_gradient,
    fill_slopes,
    strip_gradient,
)
from nadekit._kernels.binary.direct import direct_gradient, direct_logits, direct_start, ranks_of
from nadekit._kernels.binary.forward import LISTS_SIZE, hidden_logits
from nadekit._kernels.binary.heads import SCRATCH_SIZE, score_panel
from nadekit._kernels.binary.panels import (
    PANEL,
    Panel,
    Storage,
    list_slots,
    panel_at,
    read_patterns,
)
from nadekit._kernels.binary.table import PLACE, pack_tile, table_step
from nadekit._kernels.core.compiling import YES, ZERO, compile_small, inlined, kernel, subroutine
from nadekit._kernels.core.fours import STRIP
from nadekit._kernels.core.layout import TILE, Layout
from nadekit._kernels.core.simd import (
    LANES,
    Pointer,
    aligned_zeros,
    pointer,
)
from nadekit._kernels.core.teamwork import claim_task, finish_task, new_counters
from nadekit._kernels.core.update import GRADIENT, PARAMETERS, silence_padding, update_span
from nadekit._threads import run_together
from nadekit._typing import Array, Float32, Float64, Indices

_READ, _FORWARD, _HEADS, _BACKWARD = range(4)
_PLANE_SIZE = max(PLANES_SIZE, PANEL * TILE, SCRATCH_SIZE)


class _Pass(NamedTuple):
    """One thread's view of a pass. `codes`, `shares` and `log_p` begin at its first row."""

    n_rows: int
    codes: Pointer
    shares: Pointer
    log_p: Pointer
    storage: Storage
    weights: Pointer
    gradient: Pointer
    table: Pointer
    order: Pointer
    ranks: Pointer
    plane: Pointer
    lists: Pointer


def train_binary(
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
    """Make the passes of `train_steps`, up to the first that leaves the range of products.

    Return how many were made. `space` is the panels' storage, and room for the table.
    """
    counters, ranks, made = new_counters(4 * len(passes)), ranks_of(order), np.array([len(passes)])
    n_rows = passes[0, 1] - passes[0, 0]
    # The larger a group, the more rows share each weight that comes from memory.
    group = next((size for size in (PANEL, PANEL // 2) if n_rows >= size * n_threads), LANES)
    rows = (order, ranks, codes, shares, log_p)

    def take_part() -> None:
        work = aligned_zeros(_PLANE_SIZE), np.zeros(LISTS_SIZE, np.int32)
        _train_steps(net, optimizer, rows, passes, group, space, counters, made, work)

    run_together(take_part, min(n_threads, net.n_hidden_tiles + net.n_direct_tiles))
    return int(made[0])


@inlined
def _panel(net: Layout, job: _Pass, row: int) -> Panel:
    """The panel that begins at `row`."""
    return panel_at(net, job.storage, row // PANEL, min(PANEL, job.n_rows - row), YES)


@inlined
def _read(net: Layout, job: _Pass, task: int) -> None:
    """A task for each panel. In the first pass, one follows for each tile of the table."""
    row, n_panels = task * PANEL, (job.n_rows + PANEL - 1) // PANEL
    if task < n_panels:
        panel = _panel(net, job, row)
        read_patterns(net, job.order, pointer(job.codes, row * len(net.columns)), panel)
        list_slots(panel)
    else:
        pack_tile(net, job.weights, job.order, job.table, task - n_panels)


@inlined
def _forward(net: Layout, job: _Pass, task: int, group: int) -> None:
    """A task for each group of rows, and then for each direct tile."""
    tile, lane = task - (job.n_rows + group - 1) // group, task * group % PANEL
    if tile < 0:
        panel = _panel(net, job, task * group - lane)
        span = (lane, min(lane + group, panel.n_lanes))
        hidden_logits(net, job.table, panel, span, ZERO, job.plane, job.lists)
        return
    u, ranks = pointer(job.weights, direct_start(net, tile)), pointer(job.ranks, tile * TILE)
    for row in range(0, job.n_rows, PANEL):
        direct_logits(u, ranks, job.order, _panel(net, job, row), job.plane)


@inlined
def _heads(net: Layout, job: _Pass, task: int) -> bool:
    """A task for each panel. Return whether a row left the range of products."""
    panel = _panel(net, job, task * PANEL)
    shares, out = pointer(job.shares, task * PANEL), pointer(job.log_p, task * PANEL)
    unsafe = score_panel(net, job.weights, job.order, panel, ZERO, shares, YES, job.plane, out)
    fill_slopes(panel)
    return unsafe


@subroutine
def _backward(net: Layout, job: _Pass, task: int) -> tuple[int, int]:
    """A task for each hidden tile, each direct tile, and b. Return the span that it may change."""
    compile_small()
    tile, start, size = task - net.n_hidden_tiles, task * net.tile_size, net.tile_size
    for row in range(0, job.n_rows, PANEL):
        panel = _panel(net, job, row)
        if tile < 0:
            for unit in range(0, TILE, STRIP):
                places = pointer(job.table, task * table_step(net) + unit)
                slopes = pointer(job.gradient, start + unit)
                state = pointer(panel.states, task * PLACE + unit)
                strip_gradient(net, places, slopes, state, job.order, panel, job.plane)
        elif tile < net.n_direct_tiles:
            start, ranks = direct_start(net, tile), pointer(job.ranks, tile * TILE)
            du = pointer(job.gradient, start)
            size = TILE * direct_gradient(du, ranks, job.order, panel, job.plane)
        else:
            start, size = net.bias_start, net.alpha_start - net.bias_start
            bias_gradient(net, job.order, panel, pointer(job.gradient, start), job.plane)
    if tile == -1:
        silence_padding(net, job.gradient)
    return start, start + size


@kernel
def _train_steps(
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
    for number in range(len(passes)):
        first, n_rows = passes[number, 0], passes[number, 1] - passes[number, 0]
        batch, ends_batch = passes[number, 2], passes[number, 3]
        job = _Pass(
            n_rows,
            pointer(codes, first * len(net.columns)),
            pointer(shares, first),
            pointer(log_p, first),
            space[0],
            pointer(state, PARAMETERS * state.shape[1]),
            pointer(state, GRADIENT * state.shape[1]),
            pointer(space[1], 0),
            pointer(order, 0),
            pointer(ranks, 0),
            pointer(work[0], 0),
            pointer(work[1], 0),
        )
        n_panels = (n_rows + PANEL - 1) // PANEL
        n_tasks = (
            n_panels + net.n_hidden_tiles * (number == 0),
            (n_rows + group - 1) // group + net.n_direct_tiles,
            n_panels,
            net.n_hidden_tiles + net.n_direct_tiles + 1,
        )
        for stage in range(4):
            if stage == _BACKWARD and made[0] == number:
                return
            while True:
                task = claim_task(counters, 4 * number + stage, n_tasks[stage])
                if task < 0:
                    break
                if stage == _READ:
                    _read(net, job, task)
                elif stage == _FORWARD:
                    _forward(net, job, task, group)
                elif stage == _HEADS:
                    if _heads(net, job, task):
                        made[0] = number
                else:
                    start, stop = _backward(net, job, task)
                    if ends_batch:
                        update_span(state, mask, segments, steps[batch], start, stop)
                    if ends_batch and task < net.n_hidden_tiles:
                        pack_tile(net, job.weights, job.order, job.table, task)
                finish_task(counters, 4 * number + stage)
