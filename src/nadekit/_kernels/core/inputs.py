"""Turn a block of rows into events. An event adds a multiple of one row of W to one lane.

A binary 0 in a fixed order makes no event, so a row needs one activation for each 1, not D.
"""

import math
from typing import NamedTuple

import numpy as np

from nadekit._kernels.core.compiling import compile_small, inlined, subroutine
from nadekit._kernels.core.layout import GRID, INPUT_REACH, KNOT_GAIN, KNOT_REACH, TILE, Layout
from nadekit._kernels.core.simd import LANES, Pointer, pointer, store
from nadekit._rows import UNOBSERVED
from nadekit._typing import Array, Float32, Float64

MAX_EVENTS_PER_CELL = 5


BlockStorage = tuple[Array, Float32]


class Inputs(NamedTuple):
    """The rows that a kernel reads, their column order, and memory for their blocks."""

    order: Array | Pointer
    codes: Array
    values: Float64
    storage: BlockStorage


class Block(NamedTuple):
    """Up to LANES rows, as the network and the heads read them."""

    n_lanes: int
    order: Pointer  # (D,)
    codes: Pointer  # (n_lanes, D)
    values: Pointer  # (n_lanes, n_numeric)
    n_numeric: int
    targets: Pointer  # (D, LANES): the codes as floats, by position
    starts: Pointer  # (D + 1,): where each position's events begin
    lanes: Pointer  # For each event, lane * TILE ...
    rows: Pointer  # ... row * TILE ...
    scales: Pointer  # ... and the multiplier.


def block_storage(n_blocks: int, n_columns: int, n_numeric: int) -> BlockStorage:
    """Memory for the events and targets of `n_blocks` blocks."""
    n_events = LANES * (n_columns + (MAX_EVENTS_PER_CELL - 1) * n_numeric + 1)
    return np.empty((n_blocks, 3, n_events), np.int32), np.empty((n_blocks, 2, n_events), "f4")


def new_inputs(order: Array, codes: Array, values: Float64) -> Inputs:
    """Inputs with memory for one block at a time."""
    return Inputs(order, codes, values, block_storage(1, codes.shape[1], values.shape[1]))


@inlined
def block_at(inputs: Inputs, index: int, row: int, stop: int) -> Block:
    """The block of rows from `row`, up to `stop` at most, in place `index` of the storage."""
    order, codes, values, (ints, floats) = inputs
    size, n_numeric = ints.shape[2], values.shape[1]
    return Block(
        min(LANES, stop - row),
        pointer(order, 0),
        pointer(codes, row * codes.shape[1]),
        pointer(values, row * n_numeric),
        n_numeric,
        pointer(floats, 2 * index * size),
        pointer(ints, 3 * index * size),
        pointer(ints, (3 * index + 1) * size),
        pointer(ints, (3 * index + 2) * size),
        pointer(floats, (2 * index + 1) * size),
    )


@inlined
def normalise(column: np.void, x: float) -> float:
    stretched = math.asinh((x - column["shift"]) / column["width"])
    return float((stretched - column["centre"]) / column["spread"])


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
        u = min(max(normalise(column, x), -INPUT_REACH), INPUT_REACH)
        place = min(max(0.5 + u / (2 * KNOT_REACH), 0.0), 1.0) * (n_knots - 1)
        knot = int(place)
        _add_event(block, count, lane, slope_row, u)
        _add_event(block, count + 1, lane, slope_row + 1 + knot, 1 - (place - knot))
        _add_event(block, count + 2, lane, slope_row + 2 + knot, place - knot)
        count += 3 if place > knot else 2
    return count


@subroutine
def _add_grid_events(
    net: Layout, column: np.void, block: Block, targets: Pointer, count: int
) -> int:
    """A bin enters as a number does, by its normal score and its rank. A phase has its own rows."""
    compile_small()
    first_knot, n_hours = column["slope_row"] + 1, column["n_hours"]
    first_weekday = first_knot + column["n_knots"]
    for lane in range(block.n_lanes):
        code = int(targets[lane])
        if code < 0 or code >= column["n_bins"] * column["n_phases"]:
            continue
        phase, own = (
            code % column["n_phases"],
            net.bins[column["first_bin"] + code // column["n_phases"]],
        )
        knot = int(own["place"])
        _add_event(block, count, lane, first_knot - 1, own["score"])
        _add_event(
            block, count + 1, lane, first_knot + knot, (1 - (own["place"] - knot)) * KNOT_GAIN
        )
        _add_event(block, count + 2, lane, first_knot + knot + 1, (own["place"] - knot) * KNOT_GAIN)
        count += 3 if own["place"] > knot else 2
        if column["n_weekdays"]:
            _add_event(block, count, lane, first_weekday + phase // max(n_hours, 1), 1.0)
            count += 1
        if n_hours:
            _add_event(
                block, count, lane, first_weekday + column["n_weekdays"] + phase % n_hours, 1.0
            )
            count += 1
    return count


@inlined
def read_column(net: Layout, index: int, block: Block, position: int, count: int) -> int:
    """Append column `index`'s events to the block's first `count`. Return the new count."""
    column, codes = net.columns[index], pointer(block.codes, index)
    input_row, stride = pointer(net.input_row, column["first_code"]), len(net.columns)
    store(block.targets, position * LANES, UNOBSERVED)
    for lane in range(block.n_lanes):
        code = codes[lane * stride]
        block.targets[position * LANES + lane] = code
        row = input_row[code]
        _add_event(block, count, lane, row, 1.0)
        count += row >= 0  # No branch: the data would defeat its prediction.
    if column["head"] == GRID:
        count = _add_grid_events(
            net, column, block, pointer(block.targets, position * LANES), count
        )
    elif column["is_numeric"]:
        count = _add_numeric_events(column, block, count)
    return count


@subroutine
def read_block(net: Layout, block: Block) -> None:
    """Fill in the block's targets and events."""
    count = 0
    for position in range(len(net.columns)):
        block.starts[position] = count
        count = read_column(net, block.order[position], block, position, count)
    block.starts[len(net.columns)] = count


@inlined
def load_block(net: Layout, inputs: Inputs, row: int) -> Block:
    """Read the block that begins at `row`, in place of the previous one."""
    block = block_at(inputs, 0, row, len(inputs.codes))
    read_block(net, block)
    return block
