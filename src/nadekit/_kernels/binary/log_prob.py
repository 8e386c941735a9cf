"""From a panel's logits to log p, and to the gradient of its weighted negative."""

import math

from nadekit._kernels.binary.forward import left_safe_range
from nadekit._kernels.binary.panels import CELLS, CHUNK, PANEL, Panel, bits_below, columns_of
from nadekit._kernels.core import simd
from nadekit._kernels.core.activations import sigmoid, softplus
from nadekit._kernels.core.compiling import compile_small, subroutine
from nadekit._kernels.core.layout import Layout
from nadekit._kernels.core.simd import LANES, Pointer, load, pointer, store

SCRATCH_SIZE = 4 * CELLS + LANES
_IN_EACH_LANE = 0x1111


@subroutine
def score_panel(
    net: Layout,
    weights: Pointer,
    panel: Panel,
    first_position: int,
    row_weights: Pointer,
    learn: bool,
    scratch: Pointer,
    totals: Pointer,
) -> bool:
    """Write log p to `totals`, or NaN for a lane whose products overflowed. Return if any did.

    The logits are replaced by their terms of log p or, with `learn`, by dz under `row_weights`.
    """
    compile_small()
    sums, losses = simd.as_doubles(scratch), pointer(scratch, 2 * CELLS)
    cell_weights, biases = pointer(scratch, 3 * CELLS), pointer(scratch, 4 * CELLS)
    n_cells = panel.n_lanes * CHUNK
    for cell in range(CELLS):
        sums[cell] = 0.0
        cell_weights[cell] = row_weights[cell // CHUNK] if learn and cell < n_cells else 0.0
    for chunk in range(first_position // CHUNK, panel.n_chunks):
        columns = columns_of(net, panel.order, chunk)
        for cell in range(LANES):
            biases[cell] = weights[net.bias_start + columns[cell % CHUNK]]
        real = bits_below(chunk, len(net.columns)) & ~bits_below(chunk, first_position)
        for at in range(0, n_cells, LANES):
            place, four = chunk * CELLS + at, pointer(panel.patterns, chunk * PANEL + at // CHUNK)
            sign = simd.where_bits(four[0] | four[1] << 4 | four[2] << 8 | four[3] << 12, -1.0, 1.0)
            logit = load(panel.z, place) + load(biases, 0)
            if net.n_direct_tiles > 0:
                logit += load(panel.direct, place)
            wrong_logit = sign * logit  # The logit of the outcome that was not seen.
            loss = simd.where_bits(real * _IN_EACH_LANE, softplus(wrong_logit), 0.0)
            store(losses, at, loss)
            result, weight = 0.0 - loss, load(cell_weights, at)
            if learn:  # The lanes past the last row hold arbitrary values, and have weight 0.
                result = simd.where_equal(weight, 0.0, 0.0, sign * sigmoid(wrong_logit) * weight)
            store(panel.z, place, simd.where_bits(real * _IN_EACH_LANE, result, 0.0))
        _add_up(losses, sums, n_cells)

    any_unsafe = False
    for lane in range(panel.n_lanes):
        own = pointer(sums, lane * CHUNK)
        totals[lane] = -(own[0] + own[1] + own[2] + own[3])
        if left_safe_range(net, panel.states, lane):
            totals[lane], any_unsafe = math.nan, True
    return any_unsafe


@subroutine
def _add_up(losses: Pointer, sums: Pointer, count: int) -> None:
    for cell in range(count):
        sums[cell] += losses[cell]
