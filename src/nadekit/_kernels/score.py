"""Exact log probabilities of rows, in one order."""

import numpy as np

from nadekit._kernels.binary.panels import supports_binary_kernels
from nadekit._kernels.binary.score import score_bits
from nadekit._kernels.binary.table import table_of
from nadekit._kernels.core.compiling import compile_small, kernel
from nadekit._kernels.core.inputs import Inputs, load_block, new_inputs
from nadekit._kernels.core.layout import PLANE, TILE, Layout
from nadekit._kernels.core.simd import LANES, aligned_zeros, pointer, store
from nadekit._kernels.general.deep import score_deep
from nadekit._kernels.general.forward import direct_tile, hidden_tile
from nadekit._kernels.general.products import NO_FACTORS, factors_of, mark_unsafe, product_tile
from nadekit._kernels.heads.log_prob import score_block
from nadekit._kernels.heads.scratch import scratch_size
from nadekit._typing import Array, Float32, Float64


def prepare(net: Layout, parameters: Float32, order: Array) -> Float32:
    """The `factors` that `score_rows` takes. Only those of the binary path depend on the order."""
    if supports_binary_kernels(net):
        return table_of(net, parameters, order)
    return factors_of(net, parameters)


def score_rows(
    net: Layout,
    parameters: Float32,
    factors: Float32,
    order: Array,
    codes: Array,
    values: Float64,
    *,
    first_position: int = 0,
    itemise: bool = False,
) -> Float64:
    """log p (n,) or, with `itemise`, its terms (n, D). `factors` is from `prepare`.

    The cells before `first_position` are conditioned on, and not scored.
    """
    totals = np.zeros(len(codes))
    terms = np.zeros((len(codes) if itemise else 0, codes.shape[1]))
    if len(factors) and supports_binary_kernels(net):
        score_bits(net, parameters, factors, order, codes, first_position, totals, terms)
    elif net.n_further:
        score_deep(net, parameters, new_inputs(order, codes, values), first_position, totals, terms)
    else:
        work = aligned_zeros(3 * PLANE + len(net.output_row) * LANES + scratch_size(net.columns))
        work[2 * PLANE : 3 * PLANE] = 1
        inputs = new_inputs(order, codes, values)
        _score(net, parameters, factors, inputs, first_position, work, totals, terms)
    scores = terms if itemise else totals
    if len(factors) and (unsafe := np.isnan(totals)).any():
        # These rows overflowed the products, or have unobserved cells on the binary path.
        again = (net, parameters, NO_FACTORS, order, codes[unsafe], values[unsafe])
        scores[unsafe] = score_rows(*again, first_position=first_position, itemise=itemise)
    return scores


@kernel
def _score(
    net: Layout,
    parameters: Float32,
    factors: Float32,
    inputs: Inputs,
    first_position: int,
    work: Float32,
    totals: Float64,
    terms: Float64,
) -> None:
    compile_small()
    n_rows, n_columns = inputs.codes.shape
    weights, a, h = pointer(parameters, 0), pointer(work, 0), pointer(work, PLANE)
    margins, z = pointer(work, 2 * PLANE), pointer(work, 3 * PLANE)
    scratch = pointer(z, len(net.output_row) * LANES)
    itemise = len(terms) > 0
    for row in range(0, n_rows, LANES):
        block = load_block(net, inputs, row)
        for k in range(len(net.output_row)):
            store(z, k * LANES, weights[net.bias_start + k])
        for tile in range(net.n_hidden_tiles):
            if len(factors) == 0:
                hidden_tile(net, weights, tile, block, first_position, a, h, z)
                continue
            own = pointer(weights, tile * net.tile_size)
            table = pointer(factors, tile * factors.shape[1] * TILE)
            product_tile(net, own, table, block, first_position, a, margins, z)
        for tile in range(net.n_direct_tiles):
            direct_tile(net, weights, tile, block, a, z)
        total, items = pointer(totals, row), pointer(terms, row * n_columns)
        score_block(net, block, first_position, z, scratch, False, scratch, total, items, itemise)
        mark_unsafe(margins, block.n_lanes, total)
