"""The grid head for 16 cells at once: its log probability, its gradient and its draws.

With e_kc = base_k + a_c - log s_c - ((u_k - m_c) / s_c)**2 / 2, bin k has the weight sum_c e**e_kc.
base_k is its constant, its own logit, and the knots' values interpolated at its place.
"""

import numpy as np

from nadekit._kernels.core import simd
from nadekit._kernels.core.activations import exp, log
from nadekit._kernels.core.compiling import compile_small, inlined, subroutine
from nadekit._kernels.core.inputs import Block
from nadekit._kernels.core.layout import GRID_COMPONENTS, KNOT_GAIN, MAX_LOG_SCALE, Layout
from nadekit._kernels.core.rng import DRAWS_PER_CELL, uniform
from nadekit._kernels.core.simd import LANES, Pointer, fma, load, pointer, splat, store
from nadekit._kernels.core.vector4 import add_to
from nadekit._kernels.heads import scratch as at
from nadekit._kernels.heads.gaussians import exp_or_zero
from nadekit._rows import UNOBSERVED
from nadekit._typing import Array

_STEP = GRID_COMPONENTS * LANES
# In PARTS, a vector for each component: a - log s, 1 / s, and the sums over bins of the weight
# times 1, t and t**2, where t = (u - m) / s. Then the same three for the cell's own bin.
_OFFSET, _INVERSE, _SUMS = at.PARTS, at.PARTS + _STEP, at.PARTS + 2 * _STEP
_OWN = _SUMS + 3 * _STEP


@inlined
def _has_blank(column: np.void) -> bool:
    return bool(column["n_discrete"] > column["n_bins"] * column["n_phases"])


@inlined
def _bases(column: np.void, scratch: Pointer) -> Pointer:
    """Each bin's base, then each bin's weight and the blank's, then the exponents."""
    return pointer(scratch, at.EXPS + (column["n_outputs"] - 1) * LANES)


@subroutine
def _weigh_bins(net: Layout, column: np.void, z: Pointer, scratch: Pointer) -> None:
    """Fill in the bases and the weights over e**PEAK, with their SUM and the components' sums."""
    n_bins, first_bin = column["n_bins"], column["first_bin"]
    bases, knots = _bases(column, scratch), pointer(z, column["n_own"] * LANES)
    weights, exponents = pointer(bases, n_bins * LANES), pointer(bases, (2 * n_bins + 1) * LANES)
    mixture = pointer(z, column["n_outputs"] * LANES - 3 * _STEP)
    for k in range(n_bins):
        own = net.bins[first_bin + k]
        knot = min(int(own["place"]), column["n_knots"] - 2)
        low, high = load(knots, knot * LANES), load(knots, (knot + 1) * LANES)
        base = fma(high - low, own["place"] - np.float32(knot), low) * KNOT_GAIN + own["log_share"]
        store(bases, k * LANES, base + load(z, own["own"] * LANES) if own["own"] >= 0 else base)
        store(weights, k * LANES, 0.0)

    blank = load(knots, -LANES) if _has_blank(column) else splat(at.LOG_ZERO)
    peak = blank
    for c in range(0, _STEP, LANES):
        scale = (
            exp_or_zero(simd.minimum(MAX_LOG_SCALE, load(mixture, 2 * _STEP + c))) + column["floor"]
        )
        mean, offset, inverse = load(mixture, _STEP + c), load(mixture, c) - log(scale), 1.0 / scale
        store(scratch, _OFFSET + c, offset)
        store(scratch, _INVERSE + c, inverse)
        for k in range(n_bins):
            t = (net.bins[first_bin + k]["score"] - mean) * inverse
            exponent = fma(t, t * -0.5, load(bases, k * LANES) + offset)
            store(exponents, c * n_bins + k * LANES, exponent)
            peak = simd.maximum(peak, exponent)

    total = exp_or_zero(blank - peak)
    store(weights, n_bins * LANES, total)
    for c in range(0, _STEP, LANES):
        mean, inverse = load(mixture, _STEP + c), load(scratch, _INVERSE + c)
        mass = first = second = splat(0.0)
        for k in range(n_bins):
            t = (net.bins[first_bin + k]["score"] - mean) * inverse
            weight = exp(simd.maximum(-40.0, load(exponents, c * n_bins + k * LANES) - peak))
            add_to(weights, k * LANES, weight)
            mass, first, second = mass + weight, fma(weight, t, first), fma(weight * t, t, second)
        store(scratch, _SUMS + c, mass)
        store(scratch, _SUMS + _STEP + c, first)
        store(scratch, _SUMS + 2 * _STEP + c, second)
        total += mass
    store(scratch, at.PEAK, peak)
    store(scratch, at.SUM, total)


@subroutine
def _weigh_own_bin(
    net: Layout, column: np.void, z: Pointer, targets: Pointer, scratch: Pointer
) -> None:
    """Put the log weight of each cell's bin in CHOSEN, and its components' posteriors in _OWN."""
    compile_small()
    bases, means = _bases(column, scratch), pointer(z, column["n_outputs"] * LANES - 2 * _STEP)
    for lane in range(LANES):
        k = min(max(int(targets[lane]), 0) // column["n_phases"], column["n_bins"] - 1)
        scratch[at.CHOSEN + lane] = bases[k * LANES + lane]
        scratch[at.MIDDLE + lane] = net.bins[column["first_bin"] + k]["score"]
    peak, total = splat(at.LOG_ZERO), splat(0.0)
    for c in range(0, _STEP, LANES):
        t = (load(scratch, at.MIDDLE) - load(means, c)) * load(scratch, _INVERSE + c)
        exponent = fma(t, t * -0.5, load(scratch, _OFFSET + c))
        store(scratch, _OWN + c, exponent)
        store(scratch, _OWN + _STEP + c, t)
        peak = simd.maximum(peak, exponent)
    for c in range(0, _STEP, LANES):
        store(scratch, _OWN + c, exp_or_zero(load(scratch, _OWN + c) - peak))
        total += load(scratch, _OWN + c)
    for c in range(0, _STEP, LANES):
        store(scratch, _OWN + c, load(scratch, _OWN + c) / total)
    add_to(scratch, at.CHOSEN, peak + log(total))


@subroutine
def _bin_gradient(
    net: Layout, column: np.void, z: Pointer, targets: Pointer, scratch: Pointer
) -> None:
    """Replace all outputs but the phases' with the gradient of -log p(bin)."""
    n_bins, n_own, first_bin = column["n_bins"], column["n_own"], column["first_bin"]
    weights, knots = pointer(_bases(column, scratch), n_bins * LANES), pointer(z, n_own * LANES)
    normaliser, n_codes = 1.0 / load(scratch, at.SUM), n_bins * column["n_phases"]
    is_number = simd.where_less(load(targets, 0), n_codes, 1.0, 0.0)
    for place in range(0, (n_own + column["n_knots"]) * LANES, LANES):
        store(z, place, 0.0)
    for lane in range(LANES):
        weights[min(max(int(targets[lane]), 0) // column["n_phases"], n_bins) * LANES + lane] -= (
            scratch[at.SUM + lane]
        )
    for k in range(n_bins):
        own, slope = net.bins[first_bin + k], load(weights, k * LANES) * normaliser
        knot = min(int(own["place"]), column["n_knots"] - 2)
        upper = slope * (own["place"] - np.float32(knot))
        add_to(knots, knot * LANES, (slope - upper) * KNOT_GAIN)
        add_to(knots, (knot + 1) * LANES, upper * KNOT_GAIN)
        if own["own"] >= 0:
            store(z, own["own"] * LANES, slope)
    if _has_blank(column):
        store(knots, -LANES, load(weights, n_bins * LANES) * normaliser)

    mixture = pointer(z, column["n_outputs"] * LANES - 3 * _STEP)
    for c in range(0, _STEP, LANES):
        posterior, t = load(scratch, _OWN + c) * is_number, load(scratch, _OWN + _STEP + c)
        mass = fma(load(scratch, _SUMS + c), normaliser, 0.0 - posterior)
        first = load(scratch, _SUMS + _STEP + c) * normaliser - posterior * t
        second = load(scratch, _SUMS + 2 * _STEP + c) * normaliser - posterior * t * t
        inverse, log_scale = load(scratch, _INVERSE + c), load(mixture, 2 * _STEP + c)
        by_log_scale = (second - mass) * (1.0 - inverse * column["floor"])
        store(mixture, c, mass)
        store(mixture, _STEP + c, first * inverse)
        store(mixture, 2 * _STEP + c, simd.where_less(MAX_LOG_SCALE, log_scale, 0.0, by_log_scale))


@inlined
def _phase_logits(column: np.void, z: Pointer, part: int) -> tuple[Pointer, int, int]:
    """For the weekday (part 0) or the hour: its logits, their number, and its factor in a code."""
    first = column["n_own"] + column["n_knots"] + part * column["n_weekdays"]
    size = column["n_hours"] if part else column["n_weekdays"]
    return pointer(z, first * LANES), int(size), 1 if part else max(int(column["n_hours"]), 1)


@subroutine
def score_grid(
    net: Layout, column: np.void, z: Pointer, targets: Pointer, learn: bool, scratch: Pointer
) -> None:
    """As `score_column`: log p(code), without the number's place in its bin."""
    compile_small()
    _weigh_bins(net, column, z, scratch)
    _weigh_own_bin(net, column, z, targets, scratch)
    target, n_codes = load(targets, 0), column["n_bins"] * column["n_phases"]
    chosen = load(scratch, at.CHOSEN)
    if _has_blank(column):
        chosen = simd.where_less(target, n_codes, chosen, load(z, (column["n_own"] - 1) * LANES))
    log_p = chosen - load(scratch, at.PEAK) - log(load(scratch, at.SUM))
    if learn:
        _bin_gradient(net, column, z, targets, scratch)

    is_number = simd.where_less(target, n_codes, 1.0, 0.0)
    for part in range(2):
        logits, size, factor = _phase_logits(column, z, part)
        if size == 0:
            continue
        at.softmax_parts(logits, size, scratch)
        for lane in range(LANES):
            own = max(int(targets[lane]), 0) // factor % size * LANES + lane
            scratch[at.CHOSEN + lane] = logits[own]
            scratch[at.EXPS + own] -= scratch[at.SUM + lane]
        total = load(scratch, at.SUM)
        log_p += (load(scratch, at.CHOSEN) - load(scratch, at.PEAK) - log(total)) * is_number
        for place in range(0, size * LANES * learn, LANES):
            store(logits, place, load(scratch, at.EXPS + place) / total * is_number)

    store(scratch, at.TERMS, simd.where_less(target, 0.0, 0.0, log_p))
    for place in range(0, column["n_outputs"] * LANES * learn, LANES):
        slope = load(z, place) * load(scratch, at.WEIGHTS)
        store(z, place, simd.where_less(target, 0.0, 0.0, slope))


@subroutine
def _choose(
    weights: Pointer, count: int, seeds: Pointer, n_lanes: int, counter: int, out: Pointer
) -> None:
    """Draw each lane's index by its weights into `out`, followed by the weights' sum."""
    compile_small()
    total = below = index = splat(0.0)
    for place in range(0, count * LANES, LANES):
        total += load(weights, place)
    for lane in range(n_lanes):
        out[lane] = uniform(seeds[lane], counter)
    wanted = load(out, 0) * total
    for place in range(0, (count - 1) * LANES, LANES):
        below += load(weights, place)
        index += simd.where_less(below, wanted, 1.0, 0.0)
    store(out, 0, index)
    store(out, LANES, total)


@subroutine
def draw_grid(
    net: Layout,
    column: np.void,
    z: Pointer,
    block: Block,
    seeds: Pointer,
    support: Array,
    scratch: Pointer,
    log_weights: Pointer,
    weigh: bool,
) -> None:
    """As `draw_column`. It draws codes, and leaves their values NaN."""
    compile_small()
    n_bins, n_phases, counter = (
        column["n_bins"],
        column["n_phases"],
        column["index"] * DRAWS_PER_CELL,
    )
    _weigh_bins(net, column, z, scratch)
    weights, count = pointer(_bases(column, scratch), n_bins * LANES), n_bins + _has_blank(column)
    for k in range(count if len(support) else 0):
        if not support[column["first_code"] + k * n_phases]:
            store(weights, k * LANES, 0.0)
    drawn = pointer(scratch, at.CHOSEN)
    _choose(weights, count, seeds, block.n_lanes, counter, drawn)
    store(scratch, at.TERMS, log(load(drawn, LANES) / load(scratch, at.SUM)))
    code = load(drawn, 0) * n_phases
    is_number = simd.where_less(code, n_bins * n_phases, 1.0, 0.0)
    for part in range(2):
        logits, size, factor = _phase_logits(column, z, part)
        if size > 0:
            at.softmax_parts(logits, size, scratch)
            _choose(
                pointer(scratch, at.EXPS), size, seeds, block.n_lanes, counter + 1 + part, drawn
            )
            code = fma(load(drawn, 0), is_number * factor, code)
    store(drawn, 0, code)
    for lane in range(block.n_lanes):
        cell = pointer(block.codes, lane * len(net.columns) + column["index"])
        if cell[0] == UNOBSERVED:
            cell[0] = int(drawn[lane])
            if weigh:
                log_weights[lane] += scratch[at.TERMS + lane]
