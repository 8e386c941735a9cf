"""The recurrence for one block, one tile at a time.

    a_1 = c,   h_i = g(alpha_i a_i),   z_i = b_i + V_i h_i + U_i x_<i,   a_i+1 = a_i + W_i x_i

`a` and `h` are planes of shape (LANES, TILE), and `z` is (K, LANES). In a pruned graph, a_i is
c plus the rows of W of column i's parents, and is summed afresh at each position.
"""

import numpy as np

from nadekit._kernels.core import simd
from nadekit._kernels.core.activations import sigmoid
from nadekit._kernels.core.compiling import HAS_AVX512, ONE, compile_small, inlined, subroutine
from nadekit._kernels.core.inputs import Block
from nadekit._kernels.core.layout import PLANE, TILE, Layout, direct_start, is_pruned
from nadekit._kernels.core.simd import LANES, Pointer, Vector, fma, load, pointer, splat, store
from nadekit._kernels.core.vector4 import Pair, add_multiples, add_to, load_rows


@inlined
def activate(a: Vector, relu: bool) -> Vector:
    return simd.maximum(0.0, a) if relu else sigmoid(a)


@subroutine
def activate_plane(a: Pointer, h: Pointer, alpha: float, n_lanes: int, relu: bool) -> None:
    compile_small()
    for at in range(0, n_lanes * TILE, LANES):
        store(h, at, activate(load(a, at) * alpha, relu))


@subroutine
def clear(memory: Pointer, size: int) -> None:
    compile_small()
    for at in range(0, size, LANES):
        store(memory, at, 0.0)


@subroutine
def start_tile(net: Layout, weights: Pointer, a: Pointer, h: Pointer) -> None:
    compile_small()
    for unit in range(0, TILE, LANES):
        c = load(weights, net.n_inputs * TILE + unit)
        first = activate(c, net.relu)
        for at in range(unit, PLANE, TILE):
            store(a, at, c)
            store(h, at, first)


@inlined
def add_scaled(target: Pointer, source: Pointer, scale: float) -> None:
    for unit in range(0, TILE, LANES):
        store(target, unit, fma(load(source, unit), scale, load(target, unit)))


@inlined
def add_events(block: Block, first: int, stop: int, weights: Pointer, a: Pointer) -> None:
    for event in range(first, stop):
        row = pointer(weights, block.rows[event])
        add_scaled(pointer(a, block.lanes[event]), row, block.scales[event])


@subroutine
def sum_parents(net: Layout, weights: Pointer, block: Block, position: int, a: Pointer) -> None:
    """Set `a` to the hidden input of the column at this position, in a pruned graph."""
    compile_small()
    for at in range(0, block.n_lanes * TILE, LANES):
        store(a, at, load(weights, net.n_inputs * TILE + at % TILE))
    for earlier in range(position):
        if net.parents[block.order[earlier], block.order[position]]:
            add_events(block, block.starts[earlier], block.starts[earlier + 1], weights, a)


@inlined
def add_and_activate(
    block: Block, first: int, stop: int, weights: Pointer, a: Pointer, h: Pointer, relu: bool
) -> None:
    for event in range(first, stop):
        lane, row, scale = block.lanes[event], block.rows[event], block.scales[event]
        for unit in range(0, TILE, LANES):
            total = fma(load(weights, row + unit), scale, load(a, lane + unit))
            store(a, lane + unit, total)
            store(h, lane + unit, activate(total, relu))


@inlined
def four_dots(
    v: Pointer, v_step: int, h: Pointer, h_step: int, lane_step: int, n_tiles: int
) -> Vector:
    """V_k . h of four lanes, folded once. The steps lead to the next tile, and to the next lane."""
    first = second = third = fourth = splat(-0.0)  # Adding to minus zero costs nothing.
    for tile in range(n_tiles):
        for unit in range(0, TILE, LANES):
            weight, at = load(v, tile * v_step + unit), tile * h_step + unit
            first = fma(weight, load(h, at), first)
            second = fma(weight, load(h, at + lane_step), second)
            third = fma(weight, load(h, at + 2 * lane_step), third)
            fourth = fma(weight, load(h, at + 3 * lane_step), fourth)
    return simd.fold_four(first, second, third, fourth)


@inlined
def dots(v: Pointer, h: Pointer, n_lanes: int, n_tiles: int, tile_size: int) -> Vector:
    """Each lane's V_k . h over `n_tiles` tiles, whose planes of `h` follow one another."""
    first = second = third = fourth = four_dots(v, tile_size, h, PLANE, TILE, n_tiles)
    if n_lanes > 4:
        second = four_dots(v, tile_size, pointer(h, 4 * TILE), PLANE, TILE, n_tiles)
    if n_lanes > 8:
        third = four_dots(v, tile_size, pointer(h, 8 * TILE), PLANE, TILE, n_tiles)
        fourth = four_dots(v, tile_size, pointer(h, 12 * TILE), PLANE, TILE, n_tiles)
    return simd.fold_sixteen(first, second, third, fourth)


@inlined
def _four_dots_of_two(v: Pair, h: Pointer, n_tiles: int, tile_size: int) -> Pair:
    first = second = (splat(-0.0), splat(-0.0), splat(-0.0), splat(-0.0))
    for tile in range(n_tiles):
        for unit in range(0, TILE, LANES):
            lanes = load_rows(pointer(h, tile * PLANE + unit), (0, TILE, 2 * TILE, 3 * TILE))
            first = add_multiples(first, lanes, load(v[0], tile * tile_size + unit))
            second = add_multiples(second, lanes, load(v[1], tile * tile_size + unit))
    return (
        simd.fold_four(first[0], first[1], first[2], first[3]),
        simd.fold_four(second[0], second[1], second[2], second[3]),
    )


@inlined
def _dots_of_two(v: Pair, h: Pointer, n_tiles: int, tile_size: int) -> Pair:
    """`dots` of a whole block for two rows of V, which share each load of `h`."""
    a = _four_dots_of_two(v, h, n_tiles, tile_size)
    b = _four_dots_of_two(v, pointer(h, 4 * TILE), n_tiles, tile_size)
    c = _four_dots_of_two(v, pointer(h, 8 * TILE), n_tiles, tile_size)
    d = _four_dots_of_two(v, pointer(h, 12 * TILE), n_tiles, tile_size)
    return simd.fold_sixteen(a[0], b[0], c[0], d[0]), simd.fold_sixteen(a[1], b[1], c[1], d[1])


@inlined
def add_logits(
    net: Layout,
    column: np.void,
    weights: Pointer,
    h: Pointer,
    n_lanes: int,
    n_tiles: int,
    z: Pointer,
) -> None:
    """Add V h over `n_tiles` tiles to the column's own logits `z`, (n_outputs, LANES)."""
    rows, n_paired = pointer(net.output_row, column["first_output"]), 0
    if HAS_AVX512:  # Fewer registers cannot hold the sums of two outputs.
        n_paired = column["n_outputs"] // 2 * 2 * (n_lanes > 8)
        for k in range(0, n_paired, 2):
            v = pointer(weights, rows[k] * TILE), pointer(weights, rows[k + 1] * TILE)
            first, second = _dots_of_two(v, h, n_tiles, net.tile_size)
            add_to(z, k * LANES, first)
            add_to(z, (k + 1) * LANES, second)
    for k in range(n_paired, column["n_outputs"]):
        own = pointer(weights, rows[k] * TILE)
        add_to(z, k * LANES, dots(own, h, n_lanes, n_tiles, net.tile_size))


@subroutine
def hidden_tile(
    net: Layout,
    parameters: Pointer,
    tile: int,
    block: Block,
    first_position: int,
    a: Pointer,
    h: Pointer,
    z: Pointer,
) -> None:
    """Add the tile's part of the logits from `first_position` on.

    Unless the graph is pruned, `a` ends as c + Wx.
    """
    weights, afresh = pointer(parameters, tile * net.tile_size), net.rescale or is_pruned(net)
    start_tile(net, weights, a, h)
    if first_position > 0:
        add_events(block, block.starts[0], block.starts[first_position], weights, a)
        activate_plane(a, h, ONE, block.n_lanes, net.relu)
    for position in range(first_position, len(net.columns)):
        column = net.columns[block.order[position]]
        if is_pruned(net):
            sum_parents(net, weights, block, position, a)
        if afresh:
            activate_plane(a, h, parameters[net.alpha_start + position], block.n_lanes, net.relu)
        own = pointer(z, column["first_output"] * LANES)
        add_logits(net, column, weights, h, block.n_lanes, 1, own)
        first, stop = block.starts[position], block.starts[position + 1]
        if afresh:
            add_events(block, first, stop, weights, a)
        else:
            add_and_activate(block, first, stop, weights, a, h, net.relu)


@inlined
def outputs_in_tile(net: Layout, index: int, tile: int) -> tuple[int, int]:
    """The range of a column's outputs that a direct tile feeds."""
    column = net.columns[index]
    stop = column["first_output"] + column["n_outputs"]
    return max(column["first_output"], tile * TILE), min(stop, (tile + 1) * TILE)


@subroutine
def direct_tile(
    net: Layout, parameters: Pointer, tile: int, block: Block, a: Pointer, z: Pointer
) -> None:
    """Add U x_<i. Each output's sum is read at its column's position, so U needs no mask."""
    weights = pointer(parameters, direct_start(net, tile))
    clear(a, PLANE)
    added = block.starts[0]
    for position in range(len(net.columns)):
        first, stop = outputs_in_tile(net, block.order[position], tile)
        if first < stop:
            add_events(block, added, block.starts[position], weights, a)
            added = block.starts[position]
        for k in range(first, stop):
            for lane in range(LANES):
                z[k * LANES + lane] += a[lane * TILE + k - tile * TILE]
