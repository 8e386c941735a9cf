"""From one column's logits to log p(cell), and to the gradient of its weighted negative.

`z` points at the column's first output. With `learn`, the gradient under the rows' WEIGHTS
replaces the logits. An unobserved cell scores 0 and has no gradient.
"""

import math

import numpy as np

from nadekit._kernels.core import simd
from nadekit._kernels.core.activations import log, sigmoid, softplus
from nadekit._kernels.core.compiling import compile_small, inlined, subroutine
from nadekit._kernels.core.inputs import Block, normalise
from nadekit._kernels.core.layout import BERNOULLI, GRID, MAX_LOG_SCALE, REAL, WHOLE, Layout
from nadekit._kernels.core.simd import LANES, Pointer, fma, load, pointer, splat, store
from nadekit._kernels.heads.gaussians import exp_or_zero, gaussian, locate
from nadekit._kernels.heads.grid import score_grid
from nadekit._kernels.heads.scratch import (
    CHOSEN,
    EXPS,
    HALF_WIDTH,
    LIKELIHOOD,
    LOG_SLOPE,
    LOG_ZERO,
    MIDDLE,
    PARTS,
    PEAK,
    POINT,
    SUM,
    SUMS,
    TERMS,
    WEIGHTS,
    softmax_parts,
)
from nadekit._typing import Array


def all_bernoulli(columns: Array) -> bool:
    return bool((columns["head"] == BERNOULLI).all())


@subroutine
def _add_components(
    column: np.void, z: Pointer, block: Block, targets: Pointer, scratch: Pointer
) -> None:
    """Combine each lane's CHOSEN logit with the Gaussians' mass at its number, if it has one.

    The result is LIKELIHOOD * e**CHOSEN. POINT and PARTS get the posterior probabilities of the
    point mass and the components. PARTS also gets the derivatives for each mean and log scale.
    """
    compile_small()
    n_discrete, step = column["n_discrete"], column["n_components"] * LANES
    store(scratch, MIDDLE, 0.0)
    store(scratch, HALF_WIDTH, 0.0)
    store(scratch, LOG_SLOPE, LOG_ZERO)
    for lane in range(block.n_lanes):
        place = lane * block.n_numeric + column["slot"]
        x = block.values[place]
        if targets[lane] > n_discrete:
            found = normalise(column, x), block.values[place + block.n_numeric // 2], 0.0
        # An integer with a point mass has the components' mass as well.
        elif targets[lane] == n_discrete or (column["head"] == WHOLE and not math.isnan(x)):
            found = locate(column, x)
        else:
            continue
        scratch[MIDDLE + lane], scratch[HALF_WIDTH + lane], scratch[LOG_SLOPE + lane] = found

    logits, parts = pointer(z, n_discrete * LANES), pointer(scratch, PARTS)
    peak, log_slope, afterwards = load(scratch, CHOSEN), load(scratch, LOG_SLOPE), splat(0.0)
    if column["head"] == REAL:  # Add log du/dx last, so that units do not affect the gradient.
        afterwards = simd.where_equal(log_slope, LOG_ZERO, 0.0, log_slope)
        log_slope -= afterwards
    for at in range(0, step, LANES):
        log_scale = load(logits, at + 2 * step)
        growth = exp_or_zero(simd.minimum(MAX_LOG_SCALE, log_scale))
        scale = growth + column["floor"]
        t = (load(scratch, MIDDLE) - load(logits, at + step)) / scale
        exponent, mass, by_mean, by_scale = gaussian(t, load(scratch, HALF_WIDTH) / scale, scale)
        exponent += load(logits, at) + log_slope
        peak = simd.maximum(peak, exponent)
        store(parts, at, mass)
        store(parts, at + step, by_mean / scale)
        by_log_scale = simd.where_less(MAX_LOG_SCALE, log_scale, 0.0, by_scale * growth / scale)
        store(parts, at + 2 * step, by_log_scale)
        store(parts, at + 3 * step, exponent)

    likelihood = point = exp_or_zero(load(scratch, CHOSEN) - peak)
    for at in range(0, step, LANES):
        gain = exp_or_zero(load(parts, at + 3 * step) - peak)
        likelihood = fma(gain, load(parts, at), likelihood)
        store(parts, at + 3 * step, gain)
    for at in range(0, step, LANES):
        gain = load(parts, at + 3 * step) / likelihood
        for part in range(at, 3 * step, step):
            store(parts, part, load(parts, part) * gain)
    store(scratch, CHOSEN, peak + afterwards)
    store(scratch, LIKELIHOOD, likelihood)
    store(scratch, POINT, point / likelihood)


@subroutine
def _score_softmax(
    column: np.void, z: Pointer, block: Block, targets: Pointer, learn: bool, scratch: Pointer
) -> None:
    """A softmax over discrete outcomes and, in a numeric column, Gaussian components."""
    compile_small()
    n_discrete, n_choices = column["n_discrete"], column["n_discrete"] + column["n_components"]
    softmax_parts(z, n_choices, scratch)
    target, chosen = load(targets, 0), splat(LOG_ZERO)
    for k in range(n_discrete):
        chosen = simd.where_equal(target, k, load(z, k * LANES), chosen)
    store(scratch, CHOSEN, chosen)
    store(scratch, LIKELIHOOD, 1.0)
    store(scratch, POINT, 1.0)
    if column["is_numeric"]:
        _add_components(column, z, block, targets, scratch)
    factor = load(scratch, LIKELIHOOD) / load(scratch, SUM)
    log_p = load(scratch, CHOSEN) - load(scratch, PEAK) + log(factor)
    store(scratch, TERMS, simd.where_less(target, 0.0, 0.0, log_p))

    if learn:
        weight, normaliser = load(scratch, WEIGHTS), 1.0 / load(scratch, SUM)
        for k in range(column["n_outputs"]):
            prior = load(scratch, EXPS + k * LANES) * normaliser if k < n_choices else splat(0.0)
            if k < n_discrete:
                posterior = simd.where_equal(target, k, load(scratch, POINT), 0.0)
            else:
                posterior = load(scratch, PARTS + (k - n_discrete) * LANES)
            store(z, k * LANES, simd.where_less(target, 0.0, 0.0, (prior - posterior) * weight))


@inlined
def score_column(
    net: Layout,
    column: np.void,
    z: Pointer,
    block: Block,
    position: int,
    learn: bool,
    scratch: Pointer,
) -> None:
    """Put each lane's log p(cell) at the start of `scratch`."""
    targets = pointer(block.targets, position * LANES)
    if column["head"] == GRID:
        score_grid(net, column, z, targets, learn, scratch)
        return
    if column["head"] != BERNOULLI:
        _score_softmax(column, z, block, targets, learn, scratch)
        return
    target = load(targets, 0)
    sign = 1.0 - 2.0 * target
    wrong_logit = sign * load(z, 0)  # The logit of the outcome that was not seen.
    store(scratch, TERMS, simd.where_less(target, 0.0, 0.0, 0.0 - softplus(wrong_logit)))
    if learn:
        slope = sign * sigmoid(wrong_logit) * load(scratch, WEIGHTS)
        store(z, 0, simd.where_less(target, 0.0, 0.0, slope))


@subroutine
def _store_terms(scratch: Pointer, terms: Pointer, n_lanes: int, stride: int) -> None:
    compile_small()
    for lane in range(n_lanes):
        terms[lane * stride] = scratch[TERMS + lane]


@subroutine
def score_block(
    net: Layout,
    block: Block,
    first_position: int,
    z: Pointer,
    weights: Pointer,
    learn: bool,
    scratch: Pointer,
    totals: Pointer,
    terms: Pointer,
    itemise: bool,
) -> None:
    """Write log p to `totals` (n_lanes,) and, with `itemise`, its terms to `terms` (n_lanes, D)."""
    store(scratch, WEIGHTS, load(weights, 0))
    sums = simd.as_doubles(pointer(scratch, SUMS))
    for lane in range(LANES):
        sums[lane] = 0.0
    for position in range(first_position, len(net.columns)):
        index = block.order[position]
        column = net.columns[index]
        logits = pointer(z, column["first_output"] * LANES)
        score_column(net, column, logits, block, position, learn, scratch)
        for lane in range(LANES):
            sums[lane] += scratch[TERMS + lane]
        if itemise:
            _store_terms(scratch, pointer(terms, index), block.n_lanes, len(net.columns))
    for lane in range(block.n_lanes):
        totals[lane] = sums[lane]
