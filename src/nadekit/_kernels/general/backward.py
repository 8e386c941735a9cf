"""The gradient of the recurrence for one block, one tile at a time.

The pass runs from the last position to the first, and subtracts W to recover each earlier `a`,
so nothing of size D x H is stored. Between two events `h` is constant: `dh` is summed over those
positions, and the derivative of g is applied once.

`dz` is (K, LANES); `a`, `h`, `dh` and `da` are planes. `gradient` is laid out as the parameters.
"""

from nadekit._kernels.core import simd, vector4
from nadekit._kernels.core.compiling import HAS_AVX512, ONE, compile_small, inlined, subroutine
from nadekit._kernels.core.inputs import Block
from nadekit._kernels.core.layout import PLANE, TILE, Layout, is_pruned
from nadekit._kernels.core.simd import LANES, Pointer, Vector, fma, load, pointer, splat, store
from nadekit._kernels.core.vector4 import STRIP, Offsets, add_multiples, add_products
from nadekit._kernels.general import forward


@inlined
def backprop_activation(dh: Vector, h: Vector, relu: bool) -> Vector:
    return simd.where_less(0.0, h, dh, 0.0) if relu else dh * (h - h * h)


@inlined
def _backprop_output(
    v: Pointer, dv: Pointer, dz: Pointer, h: Pointer, dh: Pointer, n_lanes: int
) -> None:
    # Half a tile at a time, so that V and dV both stay in AVX2's sixteen registers.
    for unit in range(0, TILE, 2 * LANES):
        v_low, v_high = load(v, unit), load(v, unit + LANES)
        dv_low, dv_high = load(dv, unit), load(dv, unit + LANES)
        for lane in range(n_lanes):
            slope, at = splat(dz[lane]), lane * TILE + unit
            dv_low = fma(slope, load(h, at), dv_low)
            dv_high = fma(slope, load(h, at + LANES), dv_high)
            store(dh, at, fma(slope, v_low, load(dh, at)))
            store(dh, at + LANES, fma(slope, v_high, load(dh, at + LANES)))
        store(dv, unit, dv_low)
        store(dv, unit + LANES, dv_high)


@subroutine
def _backprop_four_outputs(
    weights: Pointer, dweights: Pointer, rows: Offsets, dz: Pointer, h: Pointer, n_lanes: int
) -> None:
    """As `_backprop_output` four times, with a third of the loads and stores."""
    dh, zero = pointer(h, PLANE), splat(0.0)
    for unit in range(0, TILE, STRIP):
        v_low = vector4.load_rows(pointer(weights, unit), rows)
        v_high = vector4.load_rows(pointer(weights, unit + STRIP - LANES), rows)
        dv_low = dv_high = (zero, zero, zero, zero)
        for lane in range(n_lanes):
            own, at = pointer(dz, lane), lane * TILE + unit
            four = (
                splat(own[0]),
                splat(own[LANES]),
                splat(own[2 * LANES]),
                splat(own[3 * LANES]),
            )
            dv_low = add_multiples(dv_low, four, load(h, at))
            store(dh, at, add_products(load(dh, at), four, v_low))
            if HAS_AVX512:
                dv_high = add_multiples(dv_high, four, load(h, at + LANES))
                store(dh, at + LANES, add_products(load(dh, at + LANES), four, v_high))
        vector4.add_to_rows(pointer(dweights, unit), rows, dv_low)
        if HAS_AVX512:
            vector4.add_to_rows(pointer(dweights, unit + LANES), rows, dv_high)


@subroutine
def _flush_dh(a: Pointer, planes: Pointer, alpha: float, n_lanes: int, relu: bool) -> float:
    """Move every lane's `dh` into `da`, and return the gradient of alpha."""
    compile_small()
    h, dh, da = planes, pointer(planes, PLANE), pointer(planes, 2 * PLANE)
    dalpha = splat(0.0)
    for at in range(0, n_lanes * TILE, LANES):
        slope = backprop_activation(load(dh, at), load(h, at), relu)
        dalpha = fma(slope, load(a, at), dalpha)
        store(da, at, fma(slope, alpha, load(da, at)))
        store(dh, at, 0.0)
    return float(simd.total(dalpha))


@subroutine
def _backprop_parents(
    net: Layout, block: Block, position: int, da: Pointer, dweights: Pointer
) -> None:
    """The transpose of `forward.sum_parents`. It clears `da`."""
    compile_small()
    for earlier in range(position):
        if net.parents[block.order[earlier], block.order[position]]:
            add_to_input_rows(block, block.starts[earlier], block.starts[earlier + 1], da, dweights)
    for at in range(0, block.n_lanes * TILE, LANES):
        vector4.add_to(dweights, net.n_inputs * TILE + at % TILE, load(da, at))
        store(da, at, 0.0)


@subroutine
def hidden_tile_gradient(
    net: Layout,
    parameters: Pointer,
    tile: int,
    block: Block,
    dz: Pointer,
    a: Pointer,
    planes: Pointer,
    gradient: Pointer,
    dalpha: Pointer,
) -> None:
    """Add to the tile's gradient and to `dalpha` (D,). `a` is as the forward pass left it."""
    weights = pointer(parameters, tile * net.tile_size)
    dweights = pointer(gradient, tile * net.tile_size)
    h, dh, da = planes, pointer(planes, PLANE), pointer(planes, 2 * PLANE)
    forward.activate_plane(a, h, ONE, block.n_lanes, net.relu)
    forward.clear(dh, 2 * PLANE)

    for position in range(len(net.columns) - 1, -1, -1):
        undone = block.starts[position if is_pruned(net) else position + 1]
        for event in range(block.starts[position], undone):
            lane, row, scale = block.lanes[event], block.rows[event], block.scales[event]
            if net.rescale:
                forward.add_scaled(pointer(dweights, row), pointer(da, lane), scale)
                forward.add_scaled(pointer(a, lane), pointer(weights, row), -scale)
                continue
            for unit in range(0, TILE, LANES):
                at = lane + unit
                slope = load(da, at) + backprop_activation(load(dh, at), load(h, at), net.relu)
                earlier = fma(load(weights, row + unit), -scale, load(a, at))
                store(dweights, row + unit, fma(slope, scale, load(dweights, row + unit)))
                store(da, at, slope)
                store(dh, at, 0.0)
                store(a, at, earlier)
                store(h, at, forward.activate(earlier, net.relu))

        column = net.columns[block.order[position]]
        alpha = parameters[net.alpha_start + position]
        if is_pruned(net):
            forward.sum_parents(net, weights, block, position, a)
        if net.rescale or is_pruned(net):
            forward.activate_plane(a, h, alpha, block.n_lanes, net.relu)
        stop = column["first_output"] + column["n_outputs"]
        rest = stop - column["n_outputs"] % 4
        for k in range(column["first_output"], rest, 4):
            own = pointer(net.output_row, k)
            rows = (own[0] * TILE, own[1] * TILE, own[2] * TILE, own[3] * TILE)
            _backprop_four_outputs(
                weights, dweights, rows, pointer(dz, k * LANES), h, block.n_lanes
            )
        for k in range(rest, stop):
            row = net.output_row[k] * TILE
            v, dv = pointer(weights, row), pointer(dweights, row)
            _backprop_output(v, dv, pointer(dz, k * LANES), h, dh, block.n_lanes)
        if net.rescale:
            dalpha[position] += _flush_dh(a, planes, alpha, block.n_lanes, net.relu)
        if is_pruned(net):
            _flush_dh(a, planes, ONE, block.n_lanes, net.relu)
            _backprop_parents(net, block, position, da, dweights)

    _flush_dh(a, planes, ONE, block.n_lanes, net.relu)
    for lane in range(block.n_lanes):
        forward.add_scaled(pointer(dweights, net.n_inputs * TILE), pointer(da, lane * TILE), ONE)


@inlined
def add_to_input_rows(block: Block, first: int, stop: int, da: Pointer, du: Pointer) -> None:
    """The transpose of `add_events`: each event adds its lane of `da` to its row of `du`."""
    for event in range(first, stop):
        lane = pointer(da, block.lanes[event])
        forward.add_scaled(pointer(du, block.rows[event]), lane, block.scales[event])


@subroutine
def direct_tile_gradient(
    net: Layout, tile: int, block: Block, dz: Pointer, da: Pointer, du: Pointer
) -> None:
    """Add to `du`, the gradient of one direct tile."""
    forward.clear(da, PLANE)
    pending = block.starts[0]
    for position in range(len(net.columns) - 1, -1, -1):
        first, stop = forward.outputs_in_tile(net, block.order[position], tile)
        if first < stop:
            add_to_input_rows(block, block.starts[position], pending, da, du)
            pending = block.starts[position]
        for k in range(first, stop):
            for lane in range(LANES):
                da[lane * TILE + k - tile * TILE] = dz[k * LANES + lane]
    add_to_input_rows(block, block.starts[0], pending, da, du)
