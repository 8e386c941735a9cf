"""The gradient of the hidden units' weights for one panel, a strip of units at a time.

The pass runs from the last position to the first, and divides by the factors to recover each
earlier `e`. A chunk's V and dV stay in registers while its slots go by, and `planes`
(PANEL, 3, STRIP) keeps each lane's e, h and da in the L1 cache.
"""

from nadekit._kernels.binary.forward import load_v
from nadekit._kernels.binary.panels import (
    CELLS,
    CHUNK,
    N_LISTS,
    PANEL,
    Panel,
    columns_of,
    state_size,
)
from nadekit._kernels.binary.table import PLACE
from nadekit._kernels.compiling import HAS_AVX512, ZERO, compile_small, inlined, subroutine
from nadekit._kernels.fours import STRIP, Four, add_to_rows
from nadekit._kernels.layout import TILE, Layout
from nadekit._kernels.products import SATURATED
from nadekit._kernels.simd import (
    LANES,
    Pointer,
    Vector,
    fma,
    load,
    minimum,
    pinned,
    pointer,
    splat,
    store,
    where_bits,
)

_H, _DA, _SIZE = STRIP, 2 * STRIP, 3 * STRIP
PLANES_SIZE = PANEL * _SIZE


@subroutine
def fill_slopes(panel: Panel) -> None:
    """Give each slot the dz of its run."""
    compile_small()
    for index in range(panel.n_chunks * N_LISTS - 1, -1, -1):
        chunk, before = index // N_LISTS, (1 << index % N_LISTS) - 1
        for slot in range(panel.bounds[index + 1], panel.bounds[index]):
            lane = panel.lanes[slot]
            ones = panel.patterns[chunk * PANEL + lane] & before
            passed = ones | ones >> 1 | ones >> 2 | ones >> 3
            dz = load(panel.z, chunk * CELLS + lane * CHUNK)
            store(panel.slopes, slot * CHUNK, where_bits(passed, 0.0, dz))


@subroutine
def bias_gradient(net: Layout, order: Pointer, panel: Panel, db: Pointer, scratch: Pointer) -> None:
    compile_small()
    for chunk in range(panel.n_chunks):
        summed = splat(0.0)
        for at in range(0, panel.n_lanes * CHUNK, LANES):
            summed += load(panel.z, chunk * CELLS + at)
        store(scratch, 0, summed)
        for place in range(min(CHUNK, len(net.columns) - chunk * CHUNK)):
            own = pointer(scratch, place)
            db[order[chunk * CHUNK + place]] += own[0] + own[4] + own[8] + own[12]


@inlined
def _add_to(memory: Pointer, at: int, value: Vector) -> None:
    store(memory, at, load(memory, at) + value)


@inlined
def _through_run(
    dz: Four, last: int, v: Four, dv: Four, h: Vector, da: Vector
) -> tuple[Four, Vector]:
    """The new dV and da, from one slot's outputs up to `last`."""
    a, b, c, d = dv
    a, dh = fma(dz[0], h, a), dz[0] * v[0]
    if last > 0:
        b, dh = fma(dz[1], h, b), fma(dz[1], v[1], dh)
    if last > 1:
        c, dh = fma(dz[2], h, c), fma(dz[2], v[2], dh)
    if last > 2:
        d, dh = fma(dz[3], h, d), fma(dz[3], v[3], dh)
    return (a, b, c, d), fma(dh, fma(-0.0 - h, h, h), da)


@inlined
def _slopes_of(panel: Panel, slot: int) -> Four:
    dz = pointer(panel.slopes, slot * CHUNK)
    return splat(dz[0]), splat(dz[1]), splat(dz[2]), splat(dz[3])


@inlined
def _undo_ones(
    panel: Panel,
    bounds: Pointer,
    place: int,
    places: Pointer,
    dw: Pointer,
    planes: Pointer,
    v: tuple[Four, Four],
    dv: tuple[Four, Four],
) -> tuple[Four, Four]:
    """Go back over the 1s at one place of a chunk, and through the runs that they end."""
    first, stop, (dv_low, dv_high) = bounds[place + 1], bounds[place], dv
    if first == stop:
        return dv
    f = pointer(places, place * PLACE + TILE)
    back_low, back_high = 1.0 / load(f, 0), 1.0 / load(f, STRIP - LANES)
    dw_low = dw_high = splat(0.0)
    most = pinned(SATURATED)
    for slot in range(first, stop):
        own, dz = pointer(planes, panel.lanes[slot] * _SIZE), _slopes_of(panel, slot)
        e_low, e_high = load(own, 0) * back_low, load(own, STRIP - LANES) * back_high
        da_low, da_high = load(own, _DA), load(own, _DA + STRIP - LANES)
        low, high = minimum(e_low, most) + 1.0, minimum(e_high, most) + 1.0
        shared = 1.0 / (low * high if HAS_AVX512 else low)
        h = shared * high if HAS_AVX512 else shared
        dw_low, dw_high = dw_low + da_low, dw_high + da_high
        dv_low, da_low = _through_run(dz, place, v[0], dv_low, h, da_low)
        store(own, 0, e_low)
        store(own, _H, h)
        store(own, _DA, da_low)
        if HAS_AVX512:
            dv_high, da_high = _through_run(dz, place, v[1], dv_high, shared * low, da_high)
            store(own, LANES, e_high)
            store(own, _H + LANES, shared * low)
            store(own, _DA + LANES, da_high)
    _add_to(dw, ZERO, dw_low)
    if HAS_AVX512:
        _add_to(dw, ZERO + LANES, dw_high)
    return dv_low, dv_high


@subroutine
def strip_gradient(
    net: Layout,
    table: Pointer,
    gradient: Pointer,
    first_state: Pointer,
    order: Pointer,
    panel: Panel,
    planes: Pointer,
) -> None:
    """Add to the gradient of a strip. The first three pointers lead to its first unit."""
    zero, last = splat(0.0), ZERO + CHUNK - 1
    for lane in range(panel.n_lanes):
        state = pointer(first_state, lane * state_size(net))
        for at in range(0, STRIP, LANES):
            store(planes, lane * _SIZE + at, load(state, at))
            store(planes, lane * _SIZE + _H + at, load(state, TILE + at))
            store(planes, lane * _SIZE + _DA + at, zero)

    for chunk in range(panel.n_chunks - 1, -1, -1):
        (a, b, c, d), row = columns_of(net, order, chunk), pointer(net.output_row, 0)
        rows = (row[a] * TILE, row[b] * TILE, row[c] * TILE, row[d] * TILE)
        places = pointer(table, chunk * CHUNK * PLACE)
        v = load_v(places), load_v(pointer(places, STRIP - LANES))
        low = high = (zero, zero, zero, zero)
        bounds = pointer(panel.bounds, chunk * N_LISTS)
        for slot in range(bounds[CHUNK + 1], bounds[CHUNK]):
            own, dz = pointer(planes, panel.lanes[slot] * _SIZE), _slopes_of(panel, slot)
            low, da = _through_run(dz, last, v[0], low, load(own, _H), load(own, _DA))
            store(own, _DA, da)
            if HAS_AVX512:
                own = pointer(own, LANES)
                high, da = _through_run(dz, last, v[1], high, load(own, _H), load(own, _DA))
                store(own, _DA, da)
        dv, a, b, c, d = (low, high), a * TILE, b * TILE, c * TILE, d * TILE
        dv = _undo_ones(panel, bounds, last, places, pointer(gradient, d), planes, v, dv)
        dv = _undo_ones(panel, bounds, last - 1, places, pointer(gradient, c), planes, v, dv)
        dv = _undo_ones(panel, bounds, last - 2, places, pointer(gradient, b), planes, v, dv)
        dv = _undo_ones(panel, bounds, last - 3, places, pointer(gradient, a), planes, v, dv)
        add_to_rows(gradient, rows, dv[0])
        if HAS_AVX512:
            add_to_rows(pointer(gradient, LANES), rows, dv[1])

    for lane in range(panel.n_lanes):
        for at in range(0, STRIP, LANES):
            _add_to(gradient, net.n_inputs * TILE + at, load(planes, lane * _SIZE + _DA + at))
