"""The direct weights' part of the logits, and their gradient, one tile of outputs at a time.

`ranks` is each column's position as a float, padded with -1. `plane` is (PANEL, TILE).
"""

import numpy as np

from nadekit._kernels.binary.panels import CELLS, CHUNK, N_LISTS, Panel
from nadekit._kernels.core.compiling import compile_small, inlined, subroutine
from nadekit._kernels.core.layout import TILE
from nadekit._kernels.core.simd import Pointer, padded, pointer, splat, where_less
from nadekit._kernels.core.vector4 import Vector4, added, load_tile, store_tile
from nadekit._kernels.general.forward import clear
from nadekit._typing import Array, Float32


def ranks_of(order: Array) -> Float32:
    ranks = np.full(padded(len(order), TILE), -1, np.float32)
    ranks[order] = np.arange(len(order))
    return ranks


@inlined
def _only_later(tile: Vector4, ranks: Vector4, position: int) -> Vector4:
    return (
        where_less(position, ranks[0], tile[0], 0.0),
        where_less(position, ranks[1], tile[1], 0.0),
        where_less(position, ranks[2], tile[2], 0.0),
        where_less(position, ranks[3], tile[3], 0.0),
    )


@inlined
def _last_position(ranks: Pointer) -> int:
    last = 0
    for output in range(TILE):
        last = max(last, int(ranks[output]))
    return last


@subroutine
def _transpose(
    ranks: Pointer, plane: Pointer, cells: Pointer, n_lanes: int, to_plane: bool
) -> None:
    """Copy a tile's outputs from the panel's cells into the plane, or back."""
    compile_small()
    for output in range(TILE):
        position = int(ranks[output])
        own = pointer(cells, position // CHUNK * CELLS + position % CHUNK)
        source, target = (
            (own, pointer(plane, output)) if to_plane else (pointer(plane, output), own)
        )
        step, stride = (CHUNK, TILE) if to_plane else (TILE, CHUNK)
        for lane in range(n_lanes if position >= 0 else 0):
            target[lane * stride] = source[lane * step]


@subroutine
def direct_logits(u: Pointer, ranks: Pointer, panel: Panel, plane: Pointer) -> None:
    """Write a tile's part of `panel.direct`, given its own weights and ranks."""
    compile_small()
    clear(plane, panel.n_lanes * TILE)
    later = load_tile(ranks)
    for position in range(_last_position(ranks)):
        bounds = pointer(panel.bounds, position // CHUNK * N_LISTS + position % CHUNK)
        if bounds[1] < bounds[0]:
            row = _only_later(load_tile(pointer(u, panel.order[position] * TILE)), later, position)
            for slot in range(bounds[1], bounds[0]):
                sums = pointer(plane, panel.lanes[slot] * TILE)
                store_tile(sums, added(load_tile(sums), row))
    _transpose(ranks, plane, panel.direct, panel.n_lanes, False)


@subroutine
def direct_gradient(du: Pointer, ranks: Pointer, panel: Panel, plane: Pointer) -> int:
    """Add to a tile's gradient. Return the count of rows beyond which it is always zero."""
    compile_small()
    later, zero, n_rows = load_tile(ranks), splat(0.0), 0
    _transpose(ranks, plane, panel.z, panel.n_lanes, True)
    for position in range(_last_position(ranks)):
        bounds = pointer(panel.bounds, position // CHUNK * N_LISTS + position % CHUNK)
        n_rows = max(n_rows, panel.order[position] + 1)
        if bounds[1] < bounds[0]:
            sums = (zero, zero, zero, zero)
            for slot in range(bounds[1], bounds[0]):
                sums = added(load_tile(pointer(plane, panel.lanes[slot] * TILE)), sums)
            row = pointer(du, panel.order[position] * TILE)
            store_tile(row, added(load_tile(row), _only_later(sums, later, position)))
    return n_rows
