"""A network's V and factors, packed in the order in which the kernels read them.

    table  float32 (n_hidden_tiles, CHUNK n_chunks + 1, 2, TILE)

Each position has its row of V, then its factors exp(-W / 4); the last entry has those of c. A
factor that is too extreme is stored as 0, which sends the rows that use it to the general path.
With ReLU there are no products: the table holds W and c, and `e` is `a` itself.
"""

from nadekit._kernels.binary.panels import CHUNK
from nadekit._kernels.core import simd
from nadekit._kernels.core.activations import exp
from nadekit._kernels.core.compiling import inlined, kernel, subroutine
from nadekit._kernels.core.layout import TILE, Layout
from nadekit._kernels.core.simd import LANES, Pointer, load, pointer, store
from nadekit._kernels.general.products import MAX_WEIGHT
from nadekit._typing import Array, Float32

PLACE = 2 * TILE


def empty_table(net: Layout) -> Float32:
    return simd.aligned_zeros(net.n_hidden_tiles, simd.padded(len(net.columns), CHUNK) + 1, 2, TILE)


def table_of(net: Layout, parameters: Float32, order: Array) -> Float32:
    table = empty_table(net)
    _pack(net, parameters, order, table)
    return table


@inlined
def table_step(net: Layout) -> int:
    """The number of floats in one tile of the table."""
    return ((len(net.columns) + CHUNK - 1) // CHUNK * CHUNK + 1) * PLACE


@subroutine
def pack_tile(net: Layout, parameters: Pointer, order: Pointer, table: Pointer, tile: int) -> None:
    weights, own = pointer(parameters, tile * net.tile_size), pointer(table, tile * table_step(net))
    for position in range(len(net.columns) + 1):
        row, v_row, place = net.n_inputs, net.n_inputs, pointer(own, table_step(net) - PLACE)
        if position < len(net.columns):
            row, place = order[position], pointer(own, position * PLACE)
            v_row = net.output_row[row]
        for unit in range(0, TILE, LANES):
            w = load(weights, row * TILE + unit)
            store(place, unit, load(weights, v_row * TILE + unit))
            if not net.relu:
                w = simd.where_less(simd.absolute(w), MAX_WEIGHT, exp(-0.25 * w), 0.0)
            store(place, TILE + unit, w)


@kernel
def _pack(net: Layout, parameters: Float32, order: Array, table: Float32) -> None:
    for tile in range(net.n_hidden_tiles):
        pack_tile(net, pointer(parameters, 0), pointer(order, 0), pointer(table, 0), tile)
