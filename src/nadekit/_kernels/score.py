"""Exact log probabilities of rows, in one order."""

import numpy as np

from nadekit._kernels.binary.panels import supports_binary_kernels
from nadekit._kernels.binary.score import score_bits
from nadekit._kernels.binary.table import table_of
from nadekit._kernels.core.compiling import NO, compile_small, kernel
from nadekit._kernels.core.inputs import block_at, block_storage, read_block
from nadekit._kernels.core.layout import PLANE, TILE, Layout
from nadekit._kernels.core.simd import LANES, aligned_zeros, pointer, store
from nadekit._kernels.general.forward import direct_tile, hidden_tile
from nadekit._kernels.general.products import NO_FACTORS, factors_of, mark_unsafe, product_tile
from nadekit._kernels.heads.log_prob import score_block, scratch_size
from nadekit._typing import Array, Float32, Float64


def prepare(net: Layout, parameters: Float32, order: Array) -> Float32:
    """The factors as the network's kernels take them. Only a table depends on the order."""
    return (
        table_of(net, parameters, order)
        if supports_binary_kernels(net)
        else factors_of(net, parameters)
    )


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
    """log p (n,), or its terms (n, D). Earlier positions than the first are given, not scored.

    `factors` is from `prepare`.
    """
    totals = np.zeros(len(codes))
    terms = np.zeros((len(codes) if itemise else 0, codes.shape[1]))
    if len(factors) and supports_binary_kernels(net):
        score_bits(net, parameters, factors, order, codes, first_position, totals, terms)
    else:
        storage = block_storage(1, codes.shape[1], values.shape[1])
        work = aligned_zeros(3 * PLANE + len(net.output_row) * LANES + scratch_size(net.columns))
        work[2 * PLANE : 3 * PLANE] = 1
        cells = (order, codes, values, first_position)
        _score(net, parameters, factors, *cells, storage, work, totals, terms)
    scores = terms if itemise else totals
    if len(factors) and (unsafe := np.isnan(totals)).any():
        rows = (codes[unsafe], values[unsafe])
        scores[unsafe] = score_rows(
            net,
            parameters,
            NO_FACTORS,
            order,
            *rows,
            first_position=first_position,
            itemise=itemise,
        )
    return scores


@kernel
def _score(
    net: Layout,
    parameters: Float32,
    factors: Float32,
    order: Array,
    codes: Array,
    values: Float64,
    first_position: int,
    storage: tuple[Array, Float32],
    work: Float32,
    totals: Float64,
    terms: Float64,
) -> None:
    compile_small()
    n_rows, n_columns = codes.shape
    weights, positions = pointer(parameters, 0), pointer(order, 0)
    a, h = pointer(work, 0), pointer(work, PLANE)
    margins, z = pointer(work, 2 * PLANE), pointer(work, 3 * PLANE)
    scratch = pointer(z, len(net.output_row) * LANES)
    itemise = len(terms) > 0
    for row in range(0, n_rows, LANES):
        block = block_at(storage, 0, values, row, n_rows)
        read_block(net, positions, pointer(codes, row * n_columns), block)
        for k in range(len(net.output_row)):
            store(z, k * LANES, weights[net.bias_start + k])
        for tile in range(net.n_hidden_tiles):
            if len(factors) == 0:
                hidden_tile(net, weights, tile, positions, block, first_position, a, h, z)
                continue
            own = pointer(weights, tile * net.tile_size)
            table = pointer(factors, tile * factors.shape[1] * TILE)
            product_tile(net, own, table, positions, block, first_position, a, margins, z)
        for tile in range(net.n_direct_tiles):
            direct_tile(net, weights, tile, positions, block, a, z)
        total, items = pointer(totals, row), pointer(terms, row * n_columns)
        score_block(
            net, positions, block, first_position, z, scratch, NO, scratch, total, items, itemise
        )
        mark_unsafe(margins, block.n_lanes, total)
