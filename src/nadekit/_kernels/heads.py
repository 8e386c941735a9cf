"""From one column's logits to log p(cell), and to the gradient of its weighted negative.

`z` points at the column's first output. With `learn`, the gradient under the rows' `weights`
(LANES,) replaces the logits. An unobserved cell scores 0 and has no gradient.
"""

import math

import numpy as np

from nadekit._kernels.activations import exp, sigmoid, softplus
from nadekit._kernels.compiling import compile_small, inlined, subroutine
from nadekit._kernels.gaussians import component_scale, gaussian, locate
from nadekit._kernels.inputs import Block, warp
from nadekit._kernels.layout import BERNOULLI, MAX_LOG_SCALE, REAL, WHOLE, Layout
from nadekit._kernels.simd import LANES, Pointer, as_doubles, load, maximum, pointer, splat, store, where_less
from nadekit._typing import Array

MAX_COMPONENTS = 32

# Places in the scratch space. SUMS and EXACT hold float64. From SHARES on, a vector an output:
# e**(z - max z), or a gradient.
TERMS, PEAK, SUM, SUMS, EXACT = (LANES * row for row in (0, 1, 2, 3, 5))
SHARES = EXACT + 8 * MAX_COMPONENTS


def scratch_size(columns: Array) -> int:
    return SHARES + LANES * int(columns["n_outputs"].max(initial=0))


@subroutine
def softmax_parts(z: Pointer, count: int, scratch: Pointer) -> None:
    compile_small()
    peak, total = load(z, 0), splat(0.0)
    for at in range(LANES, count * LANES, LANES):
        peak = maximum(peak, load(z, at))
    for at in range(0, count * LANES, LANES):
        share = exp(maximum(-60.0, load(z, at) - peak))
        store(scratch, SHARES + at, share)
        total += share
    store(scratch, PEAK, peak)
    store(scratch, SUM, total)


@subroutine
def _mixture(
    column: np.void, z: Pointer, code: int, block: Block, weight: float, scratch: Pointer, lane: int
) -> tuple[float, float]:
    """One lane's unnormalised log probability, and the share of it that is its point mass."""
    compile_small()
    n_discrete, n_components = column["n_discrete"], column["n_components"]
    x = block.values[lane * block.n_numeric + column["slot"]]
    if code > n_discrete:
        middle, log_slope = warp(column, x), 0.0
        half_width = block.values[(lane + 1) * block.n_numeric - 1]
    else:
        middle, half_width, log_slope = locate(column, x)
    joint = as_doubles(pointer(scratch, EXACT))  # (n_components, 4)
    point = float(z[code * LANES + lane]) if code < n_discrete else -math.inf
    peak, step = point, n_components * LANES
    for component in range(n_components):
        at = (n_discrete + component) * LANES + lane
        scale = component_scale(column, z[at + 2 * step])
        log_p, by_mean, by_scale = gaussian(middle - z[at + step], half_width, scale)
        joint[4 * component] = z[at] + log_p + log_slope
        joint[4 * component + 1] = by_mean
        clipped = z[at + 2 * step] > MAX_LOG_SCALE
        joint[4 * component + 2] = 0.0 if clipped else by_scale * (scale - column["floor"])
        peak = max(peak, joint[4 * component])

    total = point_share = math.exp(point - peak)
    for component in range(n_components):
        joint[4 * component + 3] = math.exp(joint[4 * component] - peak)
        total += joint[4 * component + 3]
    for component in range(n_components):
        at = SHARES + (n_discrete + component) * LANES + lane
        pull = weight * joint[4 * component + 3] / total
        pull = pull if pull > 1e-20 else 0.0
        scratch[at] -= pull
        scratch[at + step] = -pull * joint[4 * component + 1]
        scratch[at + 2 * step] = -pull * joint[4 * component + 2]
    return peak + math.log(total), point_share / total


@subroutine
def _choice(
    column: np.void,
    z: Pointer,
    block: Block,
    targets: Pointer,
    weights: Pointer,
    learn: bool,
    scratch: Pointer,
) -> None:
    """A softmax over discrete outcomes and, in a numeric column, Gaussian components."""
    compile_small()
    n_choices = column["n_discrete"] + column["n_components"]
    softmax_parts(z, n_choices, scratch)
    if learn:
        gain = where_less(load(targets, 0), 0.0, 0.0, load(weights, 0)) / load(scratch, SUM)
        for k in range(column["n_outputs"]):
            at = SHARES + k * LANES
            store(scratch, at, load(scratch, at) * gain if k < n_choices else splat(0.0))

    store(scratch, TERMS, 0.0)
    for lane in range(block.n_lanes):
        code = int(targets[lane])
        if code < 0:
            continue
        weight = float(weights[lane]) if learn else 0.0
        x = block.values[lane * block.n_numeric + column["slot"]] if column["head"] >= REAL else 0.0
        # A whole number with a point mass has the components' mass as well.
        if code >= column["n_discrete"] or (column["head"] == WHOLE and not math.isnan(x)):
            log_p, point_share = _mixture(column, z, code, block, weight, scratch, lane)
        else:
            log_p, point_share = float(z[code * LANES + lane]), 1.0
        scratch[TERMS + lane] = log_p - scratch[PEAK + lane] - math.log(scratch[SUM + lane])
        scratch[SHARES + code * LANES + lane] -= weight * point_share

    if learn:
        for at in range(0, column["n_outputs"] * LANES, LANES):
            store(z, at, load(scratch, SHARES + at))


@inlined
def score_column(
    column: np.void,
    z: Pointer,
    block: Block,
    position: int,
    weights: Pointer,
    learn: bool,
    scratch: Pointer,
) -> None:
    """Put each lane's log p(cell) at the start of `scratch`."""
    targets = pointer(block.targets, position * LANES)
    if column["head"] != BERNOULLI:
        _choice(column, z, block, targets, weights, learn, scratch)
        return
    target = load(targets, 0)
    sign = 1.0 - 2.0 * target
    against = sign * load(z, 0)  # The logit of the outcome that was not seen.
    store(scratch, TERMS, where_less(target, 0.0, 0.0, 0.0 - softplus(against)))
    if learn:
        store(z, 0, where_less(target, 0.0, 0.0, sign * sigmoid(against) * load(weights, 0)))


@subroutine
def _itemise(scratch: Pointer, terms: Pointer, n_lanes: int, stride: int) -> None:
    compile_small()
    for lane in range(n_lanes):
        terms[lane * stride] = scratch[TERMS + lane]


@subroutine
def score_block(
    net: Layout,
    order: Pointer,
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
    """Write log p to `totals` (n_lanes,) and, to itemise, to `terms` (n_lanes, D)."""
    sums = as_doubles(pointer(scratch, SUMS))
    for lane in range(LANES):
        sums[lane] = 0.0
    for position in range(first_position, len(net.columns)):
        index = order[position]
        column = net.columns[index]
        logits = pointer(z, column["first_output"] * LANES)
        score_column(column, logits, block, position, weights, learn, scratch)
        for lane in range(LANES):
            sums[lane] += scratch[TERMS + lane]
        if itemise:
            _itemise(scratch, pointer(terms, index), block.n_lanes, len(net.columns))
    for lane in range(block.n_lanes):
        totals[lane] = sums[lane]
