"""Exact log probabilities of complete binary rows."""

import numpy as np

from nadekit._kernels.binary import panels
from nadekit._kernels.binary.direct import direct_logits, ranks_of
from nadekit._kernels.binary.forward import LISTS_SIZE, hidden_logits
from nadekit._kernels.binary.log_prob import SCRATCH_SIZE, score_panel
from nadekit._kernels.binary.panels import CELLS, CHUNK, PANEL, Storage
from nadekit._kernels.core.compiling import compile_small, kernel
from nadekit._kernels.core.layout import TILE, Layout, direct_start
from nadekit._kernels.core.simd import aligned_zeros, pointer
from nadekit._typing import Array, Float32, Float64


def score_bits(
    net: Layout,
    parameters: Float32,
    table: Float32,
    order: Array,
    codes: Array,
    first_position: int,
    totals: Float64,
    terms: Float64,
) -> None:
    """Fill `totals`, and `terms` if it has rows. A row that needs the general kernel gets NaN."""
    storage = panels.panel_storage(net, min(len(codes), PANEL), learn=False)
    work = aligned_zeros(PANEL * TILE + SCRATCH_SIZE), np.zeros(LISTS_SIZE, np.int32)
    is_complete = codes.min(initial=0) >= 0
    rows = (order, ranks_of(order), codes if is_complete else np.maximum(codes, 0))
    _score(net, parameters, table, *rows, first_position, storage, *work, totals, terms)
    if not is_complete:
        totals[codes.min(axis=1) < 0] = np.nan


@kernel
def _score(
    net: Layout,
    parameters: Float32,
    table: Float32,
    order: Array,
    ranks: Float32,
    codes: Array,
    first_position: int,
    storage: Storage,
    work: Float32,
    lanes: Array,
    totals: Float64,
    terms: Float64,
) -> None:
    compile_small()
    n_rows, n_columns = codes.shape
    weights, lists = pointer(parameters, 0), pointer(lanes, 0)
    plane, scratch = pointer(work, 0), pointer(work, PANEL * TILE)
    for row in range(0, n_rows, PANEL):
        panel = panels.panel_at(net, storage, pointer(order, 0), 0, min(PANEL, n_rows - row), False)
        panels.read_patterns(net, pointer(codes, row * n_columns), panel)
        span, first_chunk = (0, panel.n_lanes), first_position // CHUNK
        hidden_logits(net, pointer(table, 0), panel, span, first_chunk, plane, lists)
        if net.n_direct_tiles > 0:
            panels.list_slots(panel)
        for tile in range(net.n_direct_tiles):
            u = pointer(weights, direct_start(net, tile))
            direct_logits(u, pointer(ranks, tile * TILE), panel, plane)
        out = pointer(totals, row)
        score_panel(net, weights, panel, first_position, scratch, False, scratch, out)
        for lane in range(panel.n_lanes if len(terms) > 0 else 0):
            for position in range(first_position, n_columns):
                place = position // CHUNK * CELLS + lane * CHUNK + position % CHUNK
                terms[row + lane, order[position]] = panel.z[place]
