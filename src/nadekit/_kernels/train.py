"""Many training steps in one call, cut into passes for whichever kernel suits them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nadekit._kernels.binary.panels import Storage, panel_storage, supports_binary_kernels
from nadekit._kernels.binary.table import empty_table
from nadekit._kernels.binary.train import train_binary
from nadekit._kernels.core.layout import Layout
from nadekit._kernels.core.simd import (
    LANES,
)
from nadekit._kernels.general.train import Shares, new_shares, train_general
from nadekit._typing import Array, Float32, Float64

# A larger batch is taken in several passes, to bound the memory.
_MOST_ROWS_OF_A_PASS = 16 * LANES


@dataclass
class Workspace:
    """Memory that calls of `train_steps` share. Each kernel's part is made when it first runs."""

    net: Layout
    n_rows: int
    n_numeric: int

    @cached_property
    def general(self) -> Shares:
        return new_shares(self.net, self.n_rows, self.n_numeric)

    @cached_property
    def binary(self) -> tuple[Storage, Float32]:
        return panel_storage(self.net, self.n_rows, learn=True), empty_table(self.net)


def new_workspace(net: Layout, batch_size: int, n_numeric: int) -> Workspace:
    return Workspace(net, min(batch_size, _MOST_ROWS_OF_A_PASS), n_numeric)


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
) -> Float64:
    """Take a step for each batch of rows, and return each row's log p before its step.

    `optimizer` is the state, mask, segments and steps of `update_span`. With no steps, the
    batches' gradients are summed and left in the state. `orders` has one row, or one a batch.
    """
    n_rows = len(codes)
    starts = np.arange(0, n_rows, batch_size)
    sizes = np.minimum(batch_size, n_rows - starts)
    shares = np.zeros(n_rows + LANES, np.float32)
    shares[:n_rows] = weights / np.repeat(sizes, sizes)

    # A pass is (first row, stop row, batch, whether it ends the batch).
    first = (starts[:, None] + np.arange(0, batch_size, _MOST_ROWS_OF_A_PASS)).ravel()
    first = first[first < n_rows]
    stop = np.append(first[1:], n_rows)
    ends_batch = ((stop % batch_size == 0) | (stop == n_rows)) & (len(optimizer[3]) > 0)
    passes = np.column_stack([first, stop, first // batch_size, ends_batch]).astype(np.int64)

    log_p = np.zeros(n_rows)
    # A smaller batch would not repay the table, which each step must renew.
    if (
        batch_size >= LANES
        and len(orders) == 1
        and supports_binary_kernels(net)
        and codes.min() >= 0
    ):
        plan = (net, optimizer, orders[0], codes, shares, passes, space.binary)
        passes = passes[train_binary(*plan, n_threads, log_p) :]
    if len(passes):
        rows = (orders, codes, values, shares)
        train_general(net, optimizer, rows, passes, space.general, n_threads, log_p)
    return log_p
