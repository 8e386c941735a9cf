"""The gradient of the hidden units' weights for one panel, a strip of units at a time.

The pass runs from the last position to the first, and divides by the factors to recover each
earlier `e`. A chunk's V and dV stay in registers across its slots, and `planes`
(PANEL, 3, STRIP) keeps each lane's e, h and da in the L1 cache.
"""

from nadekit._kernels.binary import panels
from nadekit._kernels.binary.panels import CELLS, CHUNK, N_LISTS, PANEL, Panel
from nadekit._kernels.binary.table import PLACE
from nadekit._kernels.core import compiling, simd
from nadekit._kernels.core.compiling import inlined, subroutine
from nadekit._kernels.core.layout import TILE, Layout
from nadekit._kernels.core.simd import LANES, Pointer, Vector, fma, load, pointer, splat, store
from nadekit._kernels.core.vector4 import (
    STRIP,
    Offsets,
    Pair,
    Vector4,
    add_to,
    add_to_rows,
    load_rows,
)
from nadekit._kernels.general.products import SATURATED, inverse_activation

# A strip is a Pair. Without AVX-512, its second half is never read.
_H, _DA, _SIZE = STRIP, 2 * STRIP, 3 * STRIP
_PLACES = (0, PLACE, 2 * PLACE, 3 * PLACE)
PLANES_SIZE = PANEL * _SIZE


@subroutine
def fill_slot_dz(panel: Panel) -> None:
    """Give each slot the dz of its run."""
    compiling.compile_small()
    for index in range(panel.n_chunks * N_LISTS - 1, -1, -1):
        chunk, before = index // N_LISTS, (1 << index % N_LISTS) - 1
        for slot in range(panel.bounds[index + 1], panel.bounds[index]):
            lane = panel.lanes[slot]
            ones = panel.patterns[chunk * PANEL + lane] & before
            passed = ones | ones >> 1 | ones >> 2 | ones >> 3
            dz = load(panel.z, chunk * CELLS + lane * CHUNK)
            store(panel.slot_dz, slot * CHUNK, simd.where_bits(passed, 0.0, dz))


@subroutine
def bias_gradient(net: Layout, panel: Panel, db: Pointer, scratch: Pointer) -> None:
    compiling.compile_small()
    for chunk in range(panel.n_chunks):
        summed = splat(0.0)
        for at in range(0, panel.n_lanes * CHUNK, LANES):
            summed += load(panel.z, chunk * CELLS + at)
        store(scratch, 0, summed)
        for place in range(min(CHUNK, len(net.columns) - chunk * CHUNK)):
            own = pointer(scratch, place)
            db[panel.order[chunk * CHUNK + place]] += own[0] + own[4] + own[8] + own[12]


@inlined
def _backprop_run(
    dz: Vector4, last: int, v: Vector4, dv: Vector4, h: Vector, da: Vector, relu: bool
) -> tuple[Vector4, Vector]:
    """The new dV and da, from one slot's outputs up to `last`."""
    a, b, c, d = dv
    a, dh = fma(dz[0], h, a), dz[0] * v[0]
    if last > 0:
        b, dh = fma(dz[1], h, b), fma(dz[1], v[1], dh)
    if last > 1:
        c, dh = fma(dz[2], h, c), fma(dz[2], v[2], dh)
    if last > 2:
        d, dh = fma(dz[3], h, d), fma(dz[3], v[3], dh)
    da = simd.where_less(0.0, h, da + dh, da) if relu else fma(dh, fma(-0.0 - h, h, h), da)
    return (a, b, c, d), da


@inlined
def _dz_of(panel: Panel, slot: int) -> Vector4:
    dz = pointer(panel.slot_dz, slot * CHUNK)
    return splat(dz[0]), splat(dz[1]), splat(dz[2]), splat(dz[3])


@inlined
def _earlier(own: Pointer, back: Pair, most: Vector, relu: bool) -> tuple[Pair, Pair]:
    """A lane's e and h before a 1."""
    low, high = load(own, 0), load(own, STRIP - LANES)
    if relu:
        low, high = low - back[0], high - back[1]
        return (low, high), (simd.maximum(0.0, low), simd.maximum(0.0, high))
    e = low * back[0], high * back[1]
    low, high = inverse_activation(e[0], 1.0, most), inverse_activation(e[1], 1.0, most)
    shared = 1.0 / (low * high if compiling.HAS_AVX512 else low)
    return e, (shared * high if compiling.HAS_AVX512 else shared, shared * low)


@inlined
def _undo_ones(
    panel: Panel,
    chunk: tuple[Pointer, Pointer, tuple[Vector4, Vector4], bool],
    place: int,
    dw: Pointer,
    planes: Pointer,
    dv: tuple[Vector4, Vector4],
) -> tuple[Vector4, Vector4]:
    """Undo the 1s at one position of a chunk, and backpropagate the runs that they end."""
    (bounds, places, v, relu), (dv_low, dv_high) = chunk, dv
    if bounds[place + 1] == bounds[place]:
        return dv
    f = pointer(places, place * PLACE + TILE)
    back, most = (load(f, 0), load(f, STRIP - LANES)), simd.pinned(SATURATED)
    if not relu:
        back = 1.0 / back[0], 1.0 / back[1]
    dw_low = dw_high = splat(0.0)
    for slot in range(bounds[place + 1], bounds[place]):
        own, dz = pointer(planes, panel.lanes[slot] * _SIZE), _dz_of(panel, slot)
        e, h = _earlier(own, back, most, relu)
        da_low, da_high = load(own, _DA), load(own, _DA + STRIP - LANES)
        dw_low, dw_high = dw_low + da_low, dw_high + da_high
        dv_low, da_low = _backprop_run(dz, place, v[0], dv_low, h[0], da_low, relu)
        store(own, 0, e[0])
        store(own, _H, h[0])
        store(own, _DA, da_low)
        if compiling.HAS_AVX512:
            dv_high, da_high = _backprop_run(dz, place, v[1], dv_high, h[1], da_high, relu)
            store(own, LANES, e[1])
            store(own, _H + LANES, h[1])
            store(own, _DA + LANES, da_high)
    add_to(dw, 0, dw_low)
    if compiling.HAS_AVX512:
        add_to(dw, LANES, dw_high)
    return dv_low, dv_high


@inlined
def _prefetch_rows(memory: Pointer, at: Offsets) -> None:
    simd.prefetch(memory, at[0])
    simd.prefetch(memory, at[1])
    simd.prefetch(memory, at[2])
    simd.prefetch(memory, at[3])


@inlined
def _sweep(
    net: Layout, table: Pointer, gradient: Pointer, panel: Panel, planes: Pointer, relu: bool
) -> None:
    zero, last = splat(0.0), CHUNK - 1
    for index in range(panel.n_chunks - 1, -1, -1):
        (a, b, c, d), row = panels.columns_of(net, panel.order, index), pointer(net.output_row, 0)
        rows = (row[a] * TILE, row[b] * TILE, row[c] * TILE, row[d] * TILE)
        places = pointer(table, index * CHUNK * PLACE)
        v = load_rows(places, _PLACES), load_rows(pointer(places, STRIP - LANES), _PLACES)
        for at in range(0, STRIP, LANES):
            _prefetch_rows(pointer(gradient, at), rows)
            _prefetch_rows(pointer(gradient, at), (a * TILE, b * TILE, c * TILE, d * TILE))
            _prefetch_rows(pointer(places, at + TILE), _PLACES)
            _prefetch_rows(pointer(places, at - CHUNK * PLACE), _PLACES)
        low = high = (zero, zero, zero, zero)
        bounds = pointer(panel.bounds, index * N_LISTS)
        for slot in range(bounds[CHUNK + 1], bounds[CHUNK]):
            own, dz = pointer(planes, panel.lanes[slot] * _SIZE), _dz_of(panel, slot)
            low, da = _backprop_run(dz, last, v[0], low, load(own, _H), load(own, _DA), relu)
            store(own, _DA, da)
            if compiling.HAS_AVX512:
                own = pointer(own, LANES)
                high, da = _backprop_run(dz, last, v[1], high, load(own, _H), load(own, _DA), relu)
                store(own, _DA, da)
        chunk = (bounds, places, v, relu)
        dv = _undo_ones(panel, chunk, last, pointer(gradient, d * TILE), planes, (low, high))
        dv = _undo_ones(panel, chunk, last - 1, pointer(gradient, c * TILE), planes, dv)
        dv = _undo_ones(panel, chunk, last - 2, pointer(gradient, b * TILE), planes, dv)
        dv = _undo_ones(panel, chunk, last - 3, pointer(gradient, a * TILE), planes, dv)
        add_to_rows(gradient, rows, dv[0])
        if compiling.HAS_AVX512:
            add_to_rows(pointer(gradient, LANES), rows, dv[1])


@subroutine
def strip_gradient(
    net: Layout,
    table: Pointer,
    gradient: Pointer,
    first_state: Pointer,
    panel: Panel,
    planes: Pointer,
) -> None:
    """Add to the gradient of a strip. `table`, `gradient` and `first_state` point at its start."""
    for lane in range(panel.n_lanes):
        state = pointer(first_state, lane * panels.state_size(net))
        for at in range(0, STRIP, LANES):
            store(planes, lane * _SIZE + at, load(state, at))
            store(planes, lane * _SIZE + _H + at, load(state, TILE + at))
            store(planes, lane * _SIZE + _DA + at, 0.0)
    # Each activation gets a copy of the loops, with no test inside them.
    if net.relu:
        _sweep(net, table, gradient, panel, planes, True)
    else:
        _sweep(net, table, gradient, panel, planes, False)
    for lane in range(panel.n_lanes):
        for at in range(0, STRIP, LANES):
            add_to(gradient, net.n_inputs * TILE + at, load(planes, lane * _SIZE + _DA + at))
