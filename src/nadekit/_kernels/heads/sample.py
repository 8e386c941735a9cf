"""Draw one column's unobserved cells from its logits."""

import math

import numpy as np

from nadekit._kernels.core.activations import log, sigmoid
from nadekit._kernels.core.compiling import compile_small, subroutine
from nadekit._kernels.core.inputs import Block
from nadekit._kernels.core.layout import BERNOULLI, GRID, MAX_LOG_SCALE, WHOLE, Layout
from nadekit._kernels.core.rng import DRAWS_PER_CELL, uniform
from nadekit._kernels.core.simd import LANES, Pointer, load, pointer, store, where_equal
from nadekit._kernels.heads.grid import draw_grid
from nadekit._kernels.heads.scratch import EXPS, PEAK, SUM, TERMS, softmax_parts
from nadekit._rows import UNOBSERVED
from nadekit._typing import Array


@subroutine
def _draw_cell(
    net: Layout,
    column: np.void,
    z: Pointer,
    shares: Pointer,
    total: float,
    bounded: bool,
    seed: np.uint64,
    counter: int,
) -> tuple[int, float]:
    """One lane's code and value. `z` and `shares`, its softmax numerators, point at that lane."""
    compile_small()
    n_discrete, n_components = int(column["n_discrete"]), column["n_components"]
    points = pointer(net.point_value, column["first_code"])
    x = math.nan
    # A number out of bounds is drawn again, until the cell's draws run out and it is clipped.
    for draw in range(counter, counter + DRAWS_PER_CELL, 4):
        left, choice = uniform(seed, draw) * total, 0
        for candidate in range(n_discrete + n_components):
            if shares[candidate * LANES] > 0:
                choice = candidate
                left -= shares[candidate * LANES]
                if left <= 0:
                    break
        if choice < n_discrete:
            return choice, points[choice]

        radius = math.sqrt(-2 * math.log(uniform(seed, draw + 1)))
        normal = radius * math.cos(2 * math.pi * uniform(seed, draw + 2))
        log_scale = min(float(z[(choice + 2 * n_components) * LANES]), MAX_LOG_SCALE)
        scale = column["floor"] + math.exp(log_scale)
        u = z[(choice + n_components) * LANES] + scale * normal
        angle = min(max(u * column["spread"] + column["centre"], -200.0), 200.0)
        x = column["shift"] + column["width"] * math.sinh(angle)
        x = np.rint(x) if column["head"] == WHOLE else x
        if not bounded or column["low"] <= x <= column["high"]:
            break
    if bounded:
        x = min(max(x, column["low"]), column["high"])
    if column["head"] == WHOLE:
        for code in range(n_discrete):
            if points[code] == x:
                return code, x
    return n_discrete, x


@subroutine
def draw_column(
    net: Layout,
    index: int,
    z: Pointer,
    block: Block,
    seeds: Pointer,
    support: Array,
    scratch: Pointer,
    log_weights: Pointer,
    weigh: bool,
) -> None:
    """Write the draws into the block's codes and values. With `weigh`, add to `log_weights`."""
    compile_small()
    column, bounded = net.columns[index], len(support) > 0
    codes, counter = pointer(block.codes, index), index * DRAWS_PER_CELL
    if column["head"] == GRID:
        draw_grid(net, column, z, block, seeds, support, scratch, log_weights, weigh)
        return
    if column["head"] == BERNOULLI:
        store(scratch, 0, sigmoid(load(z, 0)))
        for lane in range(block.n_lanes):
            if codes[lane * len(net.columns)] == UNOBSERVED:
                codes[lane * len(net.columns)] = uniform(seeds[lane], counter) < scratch[lane]
        return
    n_choices = column["n_discrete"] + column["n_components"]
    if weigh or not bounded:
        softmax_parts(z, n_choices, scratch)
    # An importance weight includes the probability of the outcomes that may be drawn.
    log_total = load(scratch, PEAK) + log(load(scratch, SUM))
    if bounded:
        for code in range(column["n_discrete"]):
            if not support[column["first_code"] + code]:
                store(z, code * LANES, -np.inf)
        softmax_parts(z, n_choices, scratch)
    store(scratch, TERMS, load(scratch, PEAK) + log(load(scratch, SUM)) - log_total)
    for at in range(0, n_choices * LANES, LANES):
        store(scratch, EXPS + at, where_equal(load(z, at), -np.inf, 0.0, load(scratch, EXPS + at)))
    for lane in range(block.n_lanes):
        if codes[lane * len(net.columns)] == UNOBSERVED:
            if weigh:
                log_weights[lane] += scratch[TERMS + lane]
            shares, total = pointer(scratch, EXPS + lane), scratch[SUM + lane]
            code, x = _draw_cell(
                net, column, pointer(z, lane), shares, total, bounded, seeds[lane], counter
            )
            codes[lane * len(net.columns)] = code
            if column["is_numeric"]:
                block.values[lane * block.n_numeric + column["slot"]] = x
