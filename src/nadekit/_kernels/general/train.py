"""Training steps for any network: gradient and update, shared among threads.

Threads divide the hidden units, not the rows. So there are no copies of the gradient to add up,
a tile is updated while its gradient is still in cache, and the result is the same, bit for bit,
on any number of threads.
"""

from typing import NamedTuple

from nadekit._kernels.core import simd, update
from nadekit._kernels.core.compiling import compile_small, kernel, subroutine
from nadekit._kernels.core.inputs import BlockStorage, Inputs, block_at, block_storage, read_block
from nadekit._kernels.core.layout import PLANE, TILE, Layout, direct_start
from nadekit._kernels.core.simd import LANES, Pointer, load, pointer, splat, store
from nadekit._kernels.core.tasks import claim_task, finish_task, new_counters
from nadekit._kernels.core.update import GRADIENT, PARAMETERS, TrainingJob
from nadekit._kernels.core.vector4 import add_to
from nadekit._kernels.general.backward import direct_tile_gradient, hidden_tile_gradient
from nadekit._kernels.general.forward import clear, direct_tile, hidden_tile
from nadekit._kernels.heads.log_prob import score_block
from nadekit._kernels.heads.scratch import scratch_size
from nadekit._threads import run_together
from nadekit._typing import Float32, Indices

_READ, _FORWARD, _HEADS, _BACKWARD, _SHARED = range(5)


class Buffers(NamedTuple):
    """Intermediate results of a pass, which all threads share."""

    storage: BlockStorage
    a: Float32  # (n_hidden_tiles, n_blocks, PLANE)
    # Each hidden tile's part of z. The last entry holds the direct tiles' part, then z, then dz.
    z: Float32  # (n_hidden_tiles + 1, n_blocks, K * LANES)
    dalpha: Float32  # (n_hidden_tiles, D)


def new_buffers(net: Layout, n_rows: int, n_numeric: int) -> Buffers:
    n_blocks = simd.padded(n_rows) // LANES
    return Buffers(
        block_storage(n_blocks, len(net.columns), n_numeric),
        simd.aligned_zeros(net.n_hidden_tiles, n_blocks, PLANE),
        simd.aligned_zeros(net.n_hidden_tiles + 1, n_blocks, len(net.output_row) * LANES),
        simd.aligned_zeros(net.n_hidden_tiles, simd.padded(len(net.columns))),
    )


def train_general(net: Layout, job: TrainingJob, space: Buffers, n_threads: int) -> None:
    """Run the job's passes."""
    counters = new_counters(5 * len(job.passes))

    def run_kernel() -> None:
        work = simd.aligned_zeros(3 * PLANE + scratch_size(net.columns))
        _train_steps(net, job, space, counters, work)

    run_together(run_kernel, min(n_threads, net.n_hidden_tiles + net.n_direct_tiles))


@subroutine
def _gather_logits(net: Layout, weights: Pointer, parts: Pointer, stride: int) -> None:
    """Add the bias and the hidden tiles' parts of z to the direct tiles' part."""
    compile_small()
    z = pointer(parts, net.n_hidden_tiles * stride)
    for k in range(len(net.output_row)):
        logit = load(z, k * LANES) + weights[net.bias_start + k]
        for tile in range(net.n_hidden_tiles):
            logit += load(parts, tile * stride + k * LANES)
        store(z, k * LANES, logit)


@subroutine
def _shared_gradient(net: Layout, space: Buffers, n_blocks: int, gradient: Pointer) -> None:
    """The gradients of b and alpha, which belong to no tile."""
    compile_small()
    size = space.z.shape[2]
    dz = pointer(space.z, net.n_hidden_tiles * space.z.shape[1] * size)
    for k in range(len(net.output_row)):
        db = splat(0.0)
        for index in range(n_blocks):
            db += load(dz, index * size + k * LANES)
        gradient[net.bias_start + k] += simd.total(db)
    if net.rescale:
        width = space.dalpha.shape[1]
        for start in range(0, net.n_hidden_tiles * width, width):
            for at in range(0, width, LANES):
                add_to(gradient, net.alpha_start + at, load(space.dalpha, start + at))
                store(space.dalpha, start + at, 0.0)


@kernel
def _train_steps(
    net: Layout, job: TrainingJob, space: Buffers, counters: Indices, work: Float32
) -> None:
    compile_small()
    (state, mask, segments, steps), orders, codes, values, row_weights, passes, log_p = job
    weights = pointer(state, PARAMETERS * state.shape[1])
    gradient = pointer(state, GRADIENT * state.shape[1])
    planes, scratch = pointer(work, 0), pointer(work, 3 * PLANE)
    n_hidden_tiles, n_tiles = net.n_hidden_tiles, net.n_hidden_tiles + net.n_direct_tiles
    _, most_blocks, z_size = space.z.shape
    z_stride = most_blocks * z_size
    summed = pointer(space.z, n_hidden_tiles * z_stride)

    for number in range(len(passes)):
        first, stop = passes[number, 0], passes[number, 1]
        batch, ends_batch = passes[number, 2], passes[number, 3]
        order = pointer(orders, batch % len(orders) * len(net.columns))
        inputs = Inputs(order, codes, values, space.storage)
        n_blocks = (stop - first + LANES - 1) // LANES
        for stage in range(5):
            phase = 5 * number + stage
            n_tasks = (n_blocks, n_tiles, n_blocks, n_tiles, 1)[stage]
            while True:
                task = claim_task(counters, phase, n_tasks)
                if task < 0:
                    break
                tile, direct = task, task - n_hidden_tiles
                by_block = (stage == _READ) | (stage == _HEADS)
                lowest, highest = (task, task + 1) if by_block else (0, n_blocks)
                for index in range(lowest, highest):
                    row = first + index * LANES
                    block = block_at(inputs, index, row, stop)
                    z = pointer(summed, index * z_size)
                    a = pointer(space.a, (tile * most_blocks + index) * PLANE)
                    if stage == _READ:
                        read_block(net, block)
                        clear(z, z_size)
                    elif stage == _FORWARD and direct < 0:
                        part = pointer(space.z, tile * z_stride + index * z_size)
                        clear(part, z_size)
                        hidden_tile(net, weights, tile, block, 0, a, planes, part)
                    elif stage == _FORWARD:
                        direct_tile(net, weights, direct, block, planes, z)
                    elif stage == _HEADS:
                        _gather_logits(net, weights, pointer(space.z, index * z_size), z_stride)
                        weight, out = pointer(row_weights, row), pointer(log_p, row)
                        score_block(net, block, 0, z, weight, True, scratch, out, out, False)
                    elif stage == _BACKWARD and direct < 0:
                        dalpha = pointer(space.dalpha, tile * space.dalpha.shape[1])
                        hidden_tile_gradient(
                            net, weights, tile, block, z, a, planes, gradient, dalpha
                        )
                    elif stage == _BACKWARD:
                        du = pointer(gradient, direct_start(net, direct))
                        direct_tile_gradient(net, direct, block, z, planes, du)

                if stage == _SHARED:
                    _shared_gradient(net, space, n_blocks, gradient)
                    start, size = net.bias_start, state.shape[1] - net.bias_start
                elif direct < 0:
                    start, size = tile * net.tile_size, net.tile_size
                else:
                    start, size = direct_start(net, direct), net.n_inputs * TILE
                if stage == _BACKWARD and direct == -1:
                    update.clear_padding(net, gradient)
                if stage >= _BACKWARD and ends_batch:
                    update.update_span(state, mask, segments, steps[batch], start, start + size)
                finish_task(counters, phase)
