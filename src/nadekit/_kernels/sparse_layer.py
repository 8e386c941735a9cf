"""A network's inputs as a sparse matrix, and that matrix's products with a dense layer.

SciPy has both products, but not vectorised, and not into memory that the caller owns.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nadekit._kernels.core.compiling import compile_small, kernel
from nadekit._kernels.core.inputs import MAX_EVENTS_PER_CELL, Inputs, load_block, new_inputs
from nadekit._kernels.core.layout import TILE, Layout
from nadekit._kernels.core.simd import LANES, pointer
from nadekit._typing import Array, Float32, Float64


def input_matrix(net: Layout, codes: Array, values: Float64) -> Any:
    """The CSR matrix x, of shape (n, I), for which a whole row's hidden input is c + xW."""
    n_rows, n_columns = codes.shape
    most = codes.size + (MAX_EVENTS_PER_CELL - 1) * values.size
    places, scales = np.empty((2, most), np.int32), np.empty(most, np.float32)
    inputs = new_inputs(np.arange(n_columns, dtype=np.int32), codes, values)
    count = _list_events(net, inputs, places, scales)
    return sparse.csr_array((scales[:count], tuple(places[:, :count])), (n_rows, net.n_inputs))


def add_product(x: Any, weights: Float32, out: Float32, *, transposed: bool = False) -> None:
    """out += x @ weights, or x.T @ weights, for a float32 CSR matrix and C-ordered arrays."""
    n_inner, n_outer = x.shape if transposed else x.shape[::-1]
    if len(weights) != n_inner or out.shape != (n_outer, weights.shape[1]):
        raise ValueError(f"shapes {x.shape}, {weights.shape} and {out.shape} do not match")
    if not (weights.flags.c_contiguous and out.flags.c_contiguous):
        raise ValueError("the arrays must be in C order")
    _add_product(x.indptr, x.indices, x.data, weights, out, transposed)


@kernel
def _list_events(net: Layout, inputs: Inputs, places: Array, scales: Float32) -> int:
    compile_small()
    n_rows, n_columns = inputs.codes.shape
    count = 0
    for row in range(0, n_rows, LANES):
        block = load_block(net, inputs, row)
        for event in range(block.starts[n_columns]):
            places[0, count] = row + block.lanes[event] // TILE
            places[1, count] = block.rows[event] // TILE
            scales[count] = block.scales[event]
            count += 1
    return count


@kernel
def _add_product(
    starts: Array, columns: Array, scales: Float32, weights: Float32, out: Float32, transposed: bool
) -> None:
    width = weights.shape[1]
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            scale, column = scales[entry], columns[entry]
            if scale != 0:  # Dropout leaves zeros in place.
                source = pointer(weights, (row if transposed else column) * width)
                target = pointer(out, (column if transposed else row) * width)
                for unit in range(width):
                    target[unit] += scale * source[unit]
