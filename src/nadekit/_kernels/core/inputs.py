"""Turn a block's cells into events: "in this lane, add this row of W, times this much".

A binary 0 in a fixed order makes no event, so a row needs one activation for each 1, not D.
"""

import math
from typing import NamedTuple

import numpy as np

from nadekit._kernels.core.compiling import compile_small, inlined, subroutine
from nadekit._kernels.core.layout import INPUT_REACH, KNOT_REACH, TILE, Layout
from nadekit._kernels.core.simd import LANES, Pointer, pointer, store
from nadekit._rows import UNOBSERVED
from nadekit._typing import Array, Float32, Float64

MOST_EVENTS_OF_A_CELL = 4


class Block(NamedTuple):
    """Up to LANES rows, as the network and the heads read them."""

    n_lanes: int
    values: Pointer  # (n_lanes, n_numeric)
    n_numeric: int
    targets: Pointer  # (D, LANES): the codes as floats, by position
    starts: Pointer  # (D + 1,): where each position's events begin
    lanes: Pointer  # For each event, lane * TILE ...
    rows: Pointer  # ... row * TILE ...
    scales: Pointer  # ... and the multiplier.


def block_storage(n_blocks: int, n_columns: int, n_numeric: int) -> tuple[Array, Float32]:
    """Room for `block_at`."""
    n_events = LANES * (n_columns + (MOST_EVENTS_OF_A_CELL - 1) * n_numeric + 1)
    return np.empty((n_blocks, 3, n_events), np.int32), np.empty((n_blocks, 2, n_events), "f4")


@inlined
def block_at(
    storage: tuple[Array, Float32], index: int, values: Float64, row: int, stop: int
) -> Block:
    """The block that begins at `row`, kept in place `index` of the storage."""
    whole, real = storage
    size, n_numeric = whole.shape[2], values.shape[1]
    return Block(
        min(LANES, stop - row),
        pointer(values, row * n_numeric),
        n_numeric,
        pointer(real, 2 * index * size),
        pointer(whole, 3 * index * size),
        pointer(whole, (3 * index + 1) * size),
        pointer(whole, (3 * index + 2) * size),
        pointer(real, (2 * index + 1) * size),
    )


@inlined
def warp(column: np.void, x: float) -> float:
    return float(
        (math.asinh((x - column["shift"]) / column["width"]) - column["centre"]) / column["spread"]
    )


@inlined
def _add_event(block: Block, count: int, lane: int, row: int, scale: float) -> None:
    block.lanes[count] = lane * TILE
    block.rows[count] = row * TILE
    block.scales[count] = scale


@subroutine
def _add_numeric_events(column: np.void, block: Block, count: int) -> int:
    """A number enters through a slope, and by interpolation between the two nearest knots."""
    compile_small()
    slope_row, n_knots = column["slope_row"], column["n_knots"]
    for lane in range(block.n_lanes):
        x = block.values[lane * block.n_numeric + column["slot"]]
        if math.isnan(x):
            continue
        u = min(max(warp(column, x), -INPUT_REACH), INPUT_REACH)
        place = min(max(0.5 + u / (2 * KNOT_REACH), 0.0), 1.0) * (n_knots - 1)
        knot = int(place)
        _add_event(block, count, lane, slope_row, u)
        _add_event(block, count + 1, lane, slope_row + 1 + knot, 1 - (place - knot))
        _add_event(block, count + 2, lane, slope_row + 2 + knot, place - knot)
        count += 3 if place > knot else 2
    return count


@inlined
def read_column(
    net: Layout, column: np.void, codes: Pointer, block: Block, position: int, count: int
) -> int:
    """Read one column, whose first lane's code is `codes[0]`. Return the new count of events."""
    input_row, stride = pointer(net.input_row, column["first_code"]), len(net.columns)
    store(block.targets, position * LANES, UNOBSERVED)
    for lane in range(block.n_lanes):
        code = codes[lane * stride]
        block.targets[position * LANES + lane] = code
        row = input_row[code]
        _add_event(block, count, lane, row, 1.0)
        count += row >= 0  # No branch: the data would defeat its prediction.
    if column["is_numeric"]:
        count = _add_numeric_events(column, block, count)
    return count


@subroutine
def read_block(net: Layout, order: Pointer, codes: Pointer, block: Block) -> None:
    count = 0
    for position in range(len(net.columns)):
        block.starts[position] = count
        index = order[position]
        count = read_column(net, net.columns[index], pointer(codes, index), block, position, count)
    block.starts[len(net.columns)] = count
