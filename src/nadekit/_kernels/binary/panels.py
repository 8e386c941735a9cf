"""A panel of rows: its storage, its bit patterns, and the rows that have a 1 at each position.

    patterns  uint8   (n_chunks, PANEL)         bit p is the cell at the chunk's position p
    states    float32 (PANEL, 2 H + LANES)      each tile's e and h, then the margin of `products`
    z         float32 (n_chunks, PANEL, CHUNK)  the hidden units' part of the logits, then dz
    direct    as z                              the direct weights' part

A slot is a run of one row's positions in a chunk that share an `h`. Each chunk has five lists of
slots: list p < 4 for the runs that end with a 1 at position p, and list 4 for those that reach the
chunk's end without one. List j of the panel is slots `bounds[j + 1]` to `bounds[j]`, which is the
order of the backward pass.
"""

from typing import NamedTuple

import numpy as np

from nadekit._kernels.core.compiling import compile_small, inlined, subroutine
from nadekit._kernels.core.layout import TILE, Layout
from nadekit._kernels.core.simd import LANES, Pointer, aligned_zeros, pointer
from nadekit._kernels.heads.log_prob import all_bernoulli
from nadekit._typing import Array, Float32

CHUNK, PANEL = 4, 64
N_LISTS = CHUNK + 1
CELLS = CHUNK * PANEL


class Panel(NamedTuple):
    n_lanes: int
    n_chunks: int
    order: Pointer
    patterns: Pointer
    lanes: Pointer  # Each slot's row.
    bounds: Pointer
    states: Pointer
    z: Pointer
    direct: Pointer
    slot_dz: Pointer  # (n_slots, CHUNK): dz, zero outside the slot's run.


Storage = tuple[Array, Array, Float32]


def supports_binary_kernels(net: Layout) -> bool:
    """Whether a network has one hidden layer, no alpha, and only Bernoulli heads with one input."""
    if net.rescale or net.n_further or not net.n_hidden_tiles or net.n_inputs != len(net.columns):
        return False
    return not net.parents.size and all_bernoulli(net.columns)


def panel_storage(net: Layout, n_rows: int, *, learn: bool) -> Storage:
    """Memory for the panels of `n_rows` rows."""
    n_panels, n_chunks = -(-n_rows // PANEL), -(-len(net.columns) // CHUNK)
    n_states = min(n_rows, PANEL) * (2 * net.n_hidden_tiles * TILE + LANES)
    n_floats = n_chunks * CELLS * (2 + CHUNK * learn) + LANES + n_states
    return (
        np.zeros((n_panels, n_chunks * (PANEL + CELLS) + 1), np.uint8),
        np.empty((n_panels, n_chunks * N_LISTS + 1), np.int32),
        aligned_zeros(n_panels, n_floats),
    )


@inlined
def state_size(net: Layout) -> int:
    return 2 * net.n_hidden_tiles * TILE + LANES


@inlined
def panel_at(
    net: Layout, storage: Storage, order: Pointer, index: int, n_lanes: int, learn: bool
) -> Panel:
    small, bounds, floats = storage
    n_chunks = bounds.shape[1] // N_LISTS
    patterns, z = pointer(small, index * small.shape[1]), pointer(floats, index * floats.shape[1])
    return Panel(
        n_lanes,
        n_chunks,
        order,
        patterns,
        pointer(patterns, n_chunks * PANEL),
        pointer(bounds, index * bounds.shape[1]),
        pointer(z, n_chunks * CELLS * (2 + CHUNK * learn) + LANES),
        z,
        pointer(z, n_chunks * CELLS),
        pointer(z, 2 * n_chunks * CELLS),
    )


@inlined
def columns_of(net: Layout, order: Pointer, chunk: int) -> tuple[int, int, int, int]:
    """A chunk's four columns. A short last chunk repeats one, which then has no 1 and no loss."""
    first, last = chunk * CHUNK, len(net.columns) - 1
    second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    return order[first], order[second], order[third], order[fourth]


@inlined
def bits_below(chunk: int, position: int) -> int:
    """The bits of a pattern whose positions come before `position`."""
    return (1 << min(max(position - chunk * CHUNK, 0), CHUNK)) - 1


@subroutine
def read_patterns(net: Layout, codes: Pointer, panel: Panel) -> None:
    compile_small()
    n_columns = len(net.columns)
    for chunk in range(panel.n_chunks):
        (a, b, c, d), real = columns_of(net, panel.order, chunk), bits_below(chunk, n_columns)
        for lane in range(panel.n_lanes):
            row = pointer(codes, lane * n_columns)
            pattern = row[a] + 2 * row[b] + 4 * (row[c] + 2 * row[d])
            panel.patterns[chunk * PANEL + lane] = pattern & real


@subroutine
def list_slots(panel: Panel) -> None:
    compile_small()
    count = 0
    for index in range(panel.n_chunks * N_LISTS - 1, -1, -1):
        panel.bounds[index + 1] = count
        patterns, place = pointer(panel.patterns, index // N_LISTS * PANEL), index % N_LISTS
        shift, flip = min(place, CHUNK - 1), place // CHUNK
        for lane in range(panel.n_lanes):
            panel.lanes[count] = lane
            count += (patterns[lane] >> shift & 1) ^ flip  # A branch would be mispredicted.
    panel.bounds[0] = count
