"""Many training steps in one call, on the binary path where it applies and else the general one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nadekit._kernels.binary.panels import Storage, panel_storage, supports_binary_kernels
from nadekit._kernels.binary.table import empty_table
from nadekit._kernels.binary.train import train_binary
from nadekit._kernels.core.layout import Layout
from nadekit._kernels.core.simd import LANES
from nadekit._kernels.core.update import TrainingJob
from nadekit._kernels.general.deep import DeepBuffers, new_deep_buffers, train_deep
from nadekit._kernels.general.train import Buffers, new_buffers, train_general
from nadekit._typing import Array, Float32, Float64

# A larger batch is taken in several passes, to bound the memory.
_MAX_ROWS_PER_PASS = 16 * LANES


@dataclass
class Workspace:
    """Memory that calls of `train_steps` share. Each kernel's part is made when it first runs."""

    net: Layout
    n_rows: int
    n_numeric: int
    n_parameters: int

    @cached_property
    def general(self) -> Buffers:
        return new_buffers(self.net, self.n_rows, self.n_numeric)

    @cached_property
    def deep(self) -> DeepBuffers:
        return new_deep_buffers(self.net, self.n_parameters, self.n_numeric)

    @cached_property
    def binary(self) -> tuple[Storage, Float32]:
        return panel_storage(self.net, self.n_rows, learn=True), empty_table(self.net)


def new_workspace(net: Layout, batch_size: int, n_numeric: int, n_parameters: int) -> Workspace:
    return Workspace(net, min(batch_size, _MAX_ROWS_PER_PASS), n_numeric, n_parameters)


def train_steps(
    net: Layout,
    optimizer: tuple[Float32, Float32, Array, Array],
    orders: Array,
    codes: Array,
    values: Float64,
    weights: Array,
    batch_size: int,
    space: Workspace,
    n_threads: int,
    first_positions: Array,
) -> Float64:
    """Take a step for each batch of rows, and return each row's log p before its step.

    `optimizer` is the state, mask, segments and steps of `update_span`. With no steps, the
    batches' gradients are summed and left in the state. `orders` has one row, or one a batch.
    With further layers, a batch's loss and log p start at its entry of `first_positions`.
    """
    n_rows = len(codes)
    starts = np.arange(0, n_rows, batch_size)
    sizes = np.minimum(batch_size, n_rows - starts)
    row_weights = np.zeros(n_rows + LANES, np.float32)
    row_weights[:n_rows] = weights / np.repeat(sizes, sizes)

    first = (starts[:, None] + np.arange(0, batch_size, _MAX_ROWS_PER_PASS)).ravel()
    first = first[first < n_rows]
    stop = np.append(first[1:], n_rows)
    ends_batch = ((stop % batch_size == 0) | (stop == n_rows)) & (len(optimizer[3]) > 0)
    batches = first // batch_size
    passes = np.column_stack([first, stop, batches, ends_batch, first_positions[batches]]).astype(
        np.int64
    )

    job = TrainingJob(optimizer, orders, codes, values, row_weights, passes, np.zeros(n_rows))
    # Each step rebuilds the binary path's table, which costs more than it saves on a small batch.
    is_binary = batch_size >= LANES and len(orders) == 1 and supports_binary_kernels(net)
    if is_binary and codes.min() >= 0:
        job = job._replace(passes=passes[train_binary(net, job, space.binary, n_threads) :])
    if net.n_further:
        train_deep(net, job, space.deep, n_threads)
    elif len(job.passes):
        train_general(net, job, space.general, n_threads)
    return job.log_p
