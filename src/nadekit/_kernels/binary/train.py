"""Many training steps in one call, on complete binary rows.

Threads divide the rows in the forward pass, and the hidden units in the backward one. Neither
changes a sum's order, so the result is the same on any number of threads.
"""

from typing import NamedTuple

import numpy as np

from nadekit._kernels.binary import backward, panels
from nadekit._kernels.binary.direct import direct_gradient, direct_logits, ranks_of
from nadekit._kernels.binary.forward import LISTS_SIZE, hidden_logits
from nadekit._kernels.binary.log_prob import SCRATCH_SIZE, score_panel
from nadekit._kernels.binary.panels import PANEL, Panel, Storage
from nadekit._kernels.binary.table import PLACE, pack_tile, table_step
from nadekit._kernels.core import update
from nadekit._kernels.core.compiling import compile_small, inlined, kernel, subroutine
from nadekit._kernels.core.layout import TILE, Layout, direct_start
from nadekit._kernels.core.simd import LANES, Pointer, aligned_zeros, pointer
from nadekit._kernels.core.tasks import claim_task, finish_task, new_counters
from nadekit._kernels.core.update import GRADIENT, PARAMETERS, TrainingJob
from nadekit._kernels.core.vector4 import STRIP
from nadekit._threads import run_together
from nadekit._typing import Array, Float32, Indices

_READ, _FORWARD, _HEADS, _BACKWARD = range(4)
_PLANE_SIZE = max(backward.PLANES_SIZE, PANEL * TILE, SCRATCH_SIZE)


class _Pass(NamedTuple):
    """One thread's view of a pass. `codes`, `row_weights` and `log_p` begin at its first row."""

    n_rows: int
    codes: Pointer
    row_weights: Pointer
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
    net: Layout, job: TrainingJob, space: tuple[Storage, Float32], n_threads: int
) -> int:
    """Run the job's passes, up to the first whose products overflow.

    Return how many were completed. `space` is the panels' storage, and memory for the table.
    """
    passes, ranks = job.passes, ranks_of(job.orders[0])
    counters, n_done = new_counters(4 * len(passes)), np.array([len(passes)])
    n_rows = passes[0, 1] - passes[0, 0]
    # The larger a group, the more rows share each weight that comes from memory.
    group = next((size for size in (PANEL, PANEL // 2) if n_rows >= size * n_threads), LANES)

    def run_kernel() -> None:
        work = aligned_zeros(_PLANE_SIZE), np.zeros(LISTS_SIZE, np.int32)
        _train_steps(net, job, ranks, group, space, counters, n_done, work)

    run_together(run_kernel, min(n_threads, net.n_hidden_tiles + net.n_direct_tiles))
    return int(n_done[0])


@inlined
def _panel(net: Layout, view: _Pass, row: int) -> Panel:
    """The panel that begins at `row`."""
    return panels.panel_at(
        net, view.storage, view.order, row // PANEL, min(PANEL, view.n_rows - row), True
    )


@inlined
def _read(net: Layout, view: _Pass, task: int) -> None:
    """A task for each panel. In the first pass, one follows for each tile of the table."""
    row, n_panels = task * PANEL, (view.n_rows + PANEL - 1) // PANEL
    if task < n_panels:
        panel = _panel(net, view, row)
        panels.read_patterns(net, pointer(view.codes, row * len(net.columns)), panel)
        panels.list_slots(panel)
    else:
        pack_tile(net, view.weights, view.order, view.table, task - n_panels)


@inlined
def _forward(net: Layout, view: _Pass, task: int, group: int) -> None:
    """A task for each group of rows, and then for each direct tile."""
    tile, lane = task - (view.n_rows + group - 1) // group, task * group % PANEL
    if tile < 0:
        panel = _panel(net, view, task * group - lane)
        span = (lane, min(lane + group, panel.n_lanes))
        hidden_logits(net, view.table, panel, span, 0, view.plane, view.lists)
        return
    u, ranks = pointer(view.weights, direct_start(net, tile)), pointer(view.ranks, tile * TILE)
    for row in range(0, view.n_rows, PANEL):
        direct_logits(u, ranks, _panel(net, view, row), view.plane)


@inlined
def _heads(net: Layout, view: _Pass, task: int) -> bool:
    """A task for each panel. Return whether a row's products overflowed."""
    panel = _panel(net, view, task * PANEL)
    row_weights, out = pointer(view.row_weights, task * PANEL), pointer(view.log_p, task * PANEL)
    unsafe = score_panel(net, view.weights, panel, 0, row_weights, True, view.plane, out)
    backward.fill_slot_dz(panel)
    return unsafe


@subroutine
def _backward(net: Layout, view: _Pass, task: int) -> tuple[int, int]:
    """A task for each hidden tile, each direct tile, and b. Return the span that it may change."""
    compile_small()
    tile, start, size = task - net.n_hidden_tiles, task * net.tile_size, net.tile_size
    for row in range(0, view.n_rows, PANEL):
        panel = _panel(net, view, row)
        if tile < 0:
            for unit in range(0, TILE, STRIP):
                places = pointer(view.table, task * table_step(net) + unit)
                dweights = pointer(view.gradient, start + unit)
                state = pointer(panel.states, task * PLACE + unit)
                backward.strip_gradient(net, places, dweights, state, panel, view.plane)
        elif tile < net.n_direct_tiles:
            start, ranks = direct_start(net, tile), pointer(view.ranks, tile * TILE)
            du = pointer(view.gradient, start)
            size = TILE * direct_gradient(du, ranks, panel, view.plane)
        else:
            start, size = net.bias_start, net.alpha_start - net.bias_start
            backward.bias_gradient(net, panel, pointer(view.gradient, start), view.plane)
    if tile == -1:
        update.clear_padding(net, view.gradient)
    return start, start + size


@kernel
def _train_steps(
    net: Layout,
    job: TrainingJob,
    ranks: Float32,
    group: int,
    space: tuple[Storage, Float32],
    counters: Indices,
    n_done: Indices,
    work: tuple[Float32, Array],
) -> None:
    compile_small()
    (state, mask, segments, steps), orders, codes, _, row_weights, passes, log_p = job
    for number in range(len(passes)):
        first, n_rows = passes[number, 0], passes[number, 1] - passes[number, 0]
        batch, ends_batch = passes[number, 2], passes[number, 3]
        view = _Pass(
            n_rows,
            pointer(codes, first * len(net.columns)),
            pointer(row_weights, first),
            pointer(log_p, first),
            space[0],
            pointer(state, PARAMETERS * state.shape[1]),
            pointer(state, GRADIENT * state.shape[1]),
            pointer(space[1], 0),
            pointer(orders, 0),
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
            if stage == _BACKWARD and n_done[0] == number:
                return
            while True:
                task = claim_task(counters, 4 * number + stage, n_tasks[stage])
                if task < 0:
                    break
                if stage == _READ:
                    _read(net, view, task)
                elif stage == _FORWARD:
                    _forward(net, view, task, group)
                elif stage == _HEADS:
                    if _heads(net, view, task):
                        n_done[0] = number
                else:
                    start, stop = _backward(net, view, task)
                    if ends_batch:
                        update.update_span(state, mask, segments, steps[batch], start, stop)
                    if ends_batch and task < net.n_hidden_tiles:
                        pack_tile(net, view.weights, view.order, view.table, task)
                finish_task(counters, 4 * number + stage)
