"""The least time that the model's arithmetic could take here, done the plain way.

It is the multiply-adds at the rate of a large SGEMM, plus the activations at the rate of the vector
sigmoid alone, both on every core. A row needs new activations only after each 1.
"""

import numpy as np
from timing import best_seconds

from nadekit._kernels.core.activations import sigmoid
from nadekit._kernels.core.compiling import kernel
from nadekit._kernels.core.layout import GRID, GRID_COMPONENTS
from nadekit._kernels.core.simd import LANES, aligned_zeros, load, store
from nadekit._threads import for_each_slice, thread_count

_SIDE = 2048
_CACHED, _SWEEPS = 2048, 20_000


@kernel
def _sigmoids(source, target):
    for sweep in range(_SWEEPS):
        for at in range(0, _CACHED, LANES):
            store(target, at, sigmoid(load(source, at + sweep % 2 * LANES)))


class Floor:
    def __init__(self):
        rng, n_threads = np.random.default_rng(0), thread_count(None)
        a, b = rng.random((2, _SIDE, _SIDE), np.float32)
        self.multiply_adds = _SIDE**3 / best_seconds(lambda: a @ b)
        source = aligned_zeros(_CACHED + LANES)
        source[:] = rng.normal(0, 3, len(source))

        def sweep(part):
            _sigmoids(source, aligned_zeros(_CACHED))

        seconds = best_seconds(lambda: for_each_slice(sweep, n_threads, 1, n_threads))
        self.activations = n_threads * _CACHED * _SWEEPS / seconds

    def seconds(self, task, rows, n_hidden):
        """For one row. Training adds the gradients of V, h and W; the optimiser is not counted."""
        n_columns, n_ones = rows.shape[1], rows.sum() / len(rows)
        products = 3 * n_columns + 2 * n_ones if task == "training" else n_columns + n_ones
        activations = (n_ones + 1) * n_hidden + n_columns
        return products * n_hidden / self.multiply_adds + activations / self.activations

    def table_seconds(self, task, net):
        """For one row of a table. A cell adds a row of W, or three if it is on a grid.

        Each logit takes an exponential, and each of a grid's bins one for each Gaussian.
        """
        n_columns, is_grid = len(net.columns), net.columns["head"] == GRID
        n_events = n_columns + 2 * is_grid.sum()
        dense = len(net.output_row) + net.n_further * n_columns * net.n_hidden
        products = 3 * dense + 2 * n_events if task == "training" else dense + n_events
        exponentials = net.columns["n_outputs"][~is_grid].sum() + GRID_COMPONENTS * len(net.bins)
        return products * net.n_hidden / self.multiply_adds + exponentials / self.activations
