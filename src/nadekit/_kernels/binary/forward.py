"""The hidden units' part of the logits, a chunk at a time.

A lane's four sums over the hidden units are kept as one `fold_four`, in `sums` (PANEL, LANES).
"""

from typing import NamedTuple

from nadekit._kernels.binary.panels import CELLS, CHUNK, PANEL, Panel, state_size
from nadekit._kernels.binary.table import PLACE, table_step
from nadekit._kernels.core import compiling, simd, vector4
from nadekit._kernels.core.compiling import inlined, subroutine
from nadekit._kernels.core.layout import TILE, Layout
from nadekit._kernels.core.simd import LANES, Pointer, Vector, load, pointer, splat, store
from nadekit._kernels.core.vector4 import Vector4, add_multiples, add_products, added
from nadekit._kernels.general.products import SATURATED, activations_of, is_unsafe, multiplied

LISTS_SIZE = 2 * PANEL + 4
_SUMMED = 1 << CHUNK  # A plan is a pattern, with a bit above it for each position that is summed.


class Chunk(NamedTuple):
    places: Pointer  # Its part of the table, in the first tile.
    step: int  # To the next tile.
    n_tiles: int
    relu: bool


@inlined
def chunk_at(net: Layout, table: Pointer, index: int) -> Chunk:
    places = pointer(table, index * CHUNK * PLACE)
    return Chunk(places, table_step(net), net.n_hidden_tiles, net.relu)


@inlined
def _rectified(a: Vector4) -> Vector4:
    return (
        simd.maximum(0.0, a[0]),
        simd.maximum(0.0, a[1]),
        simd.maximum(0.0, a[2]),
        simd.maximum(0.0, a[3]),
    )


@subroutine
def start_states(net: Layout, table: Pointer, states: Pointer, n_lanes: int) -> None:
    compiling.compile_small()
    one, least = splat(1.0), splat(1.0)
    for tile in range(net.n_hidden_tiles):
        e = vector4.load_tile(pointer(table, (tile + 1) * table_step(net) - TILE))
        h = _rectified(e)
        if not net.relu:
            h = activations_of(e, one, SATURATED)
            least = multiplied((one, one, one, one), e, least)[1]
        for lane in range(n_lanes):
            state = pointer(states, lane * state_size(net))
            vector4.store_tile(pointer(state, tile * PLACE), e)
            vector4.store_tile(pointer(state, tile * PLACE + TILE), h)
            store(state, net.n_hidden_tiles * PLACE, least)


@subroutine
def left_safe_range(net: Layout, states: Pointer, lane: int) -> bool:
    """Whether a lane's e underflowed or overflowed. Call it after the last position."""
    compiling.compile_small()
    state, end = pointer(states, lane * state_size(net)), net.n_hidden_tiles * PLACE
    least = load(state, end)
    for at in range(0, end, PLACE):
        e = vector4.load_tile(pointer(state, at))
        most = simd.maximum(simd.maximum(e[0], e[1]), simd.maximum(e[2], e[3]))
        least = simd.minimum(
            least, simd.where_less(most, 1e38, 1.0, 0.0)
        )  # An overflow stays infinite.
    return is_unsafe(least)


@inlined
def _load_parts(memory: Pointer, step: int) -> Vector4:
    return (
        simd.load_part(memory, 0),
        simd.load_part(memory, step),
        simd.load_part(memory, 2 * step),
        simd.load_part(memory, 3 * step),
    )


@inlined
def _store_sums(sums: Pointer, lane: int, totals: Vector4) -> None:
    a, b, c, d = totals
    store(
        sums,
        lane * LANES,
        simd.fold_four(simd.widened(a), simd.widened(b), simd.widened(c), simd.widened(d)),
    )


@subroutine
def sum_zero_rows(chunk: Chunk, states: Pointer, lanes: Pointer, count: int, sums: Pointer) -> None:
    """The sums of lanes whose pattern is 0. `lanes` is padded to a multiple of 4 with its last."""
    h, size, zero = pointer(states, TILE), chunk.n_tiles * PLACE + LANES, simd.splat_part(0.0)
    for at in range(0, count, 4 if compiling.HAS_AVX512 else 2):
        first, second = pointer(h, lanes[at] * size), pointer(h, lanes[at + 1] * size)
        third, fourth = pointer(h, lanes[at + 2] * size), pointer(h, lanes[at + 3] * size)
        a = b = c = d = (zero, zero, zero, zero)
        for tile in range(chunk.n_tiles):
            for unit in range(0, TILE, simd.PART):
                v = _load_parts(pointer(chunk.places, tile * chunk.step + unit), PLACE)
                place = tile * PLACE + unit
                a = add_multiples(a, v, simd.load_part(first, place))
                b = add_multiples(b, v, simd.load_part(second, place))
                c = add_multiples(c, v, simd.load_part(third, place))
                d = add_multiples(d, v, simd.load_part(fourth, place))
        _store_sums(sums, lanes[at], a)
        _store_sums(sums, lanes[at + 1], b)
        if compiling.HAS_AVX512:  # Otherwise the last two are never read, so never computed.
            _store_sums(sums, lanes[at + 2], c)
            _store_sums(sums, lanes[at + 3], d)


@inlined
def _position(
    place: Pointer,
    plan: int,
    total: Vector,
    lane: tuple[Vector4, Vector4, Vector],
    activation: tuple[bool, Vector, Vector],
) -> tuple[Vector, tuple[Vector4, Vector4, Vector]]:
    (e, h, least), (relu, one, most) = lane, activation
    if plan & _SUMMED:
        total = add_products(total, _load_parts(place, simd.PART), h)
    if plan & 1:
        f = _load_parts(pointer(place, TILE), simd.PART)
        if relu:
            e = added(e, f)
            h = _rectified(e)
        else:
            e, least = multiplied(e, f, least)
            h = activations_of(e, one, most)
    return total, (e, h, least)


@subroutine
def sum_nonzero_row(chunk: Chunk, state: Pointer, pattern: int, first: int, sums: Pointer) -> None:
    """Move one lane through its pattern, and store its sums from position `first` on."""
    one, most = simd.splat_part(1.0), simd.splat_part(SATURATED)
    if compiling.HAS_AVX512:
        one, most = simd.pinned(one), simd.pinned(most)
    # Each activation gets a copy of the loop, with no test inside it.
    if chunk.relu:
        _sum_nonzero_row(chunk, state, pattern, first, sums, (True, one, most))
    else:
        _sum_nonzero_row(chunk, state, pattern, first, sums, (False, one, most))


@inlined
def _sum_nonzero_row(
    chunk: Chunk,
    state: Pointer,
    pattern: int,
    first: int,
    sums: Pointer,
    activation: tuple[bool, Vector, Vector],
) -> None:
    plan, needs_h = pattern | -_SUMMED << first, pattern & ((1 << first) - 1) == 0
    least = simd.load_part(state, chunk.n_tiles * PLACE)
    a = b = c = d = simd.splat_part(0.0)
    for tile in range(chunk.n_tiles):
        for unit in range(0, TILE, 4 * simd.PART):
            places = pointer(chunk.places, tile * chunk.step + unit)
            own = pointer(state, tile * PLACE + unit)
            e = _load_parts(own, simd.PART)
            lane = e, (_load_parts(pointer(own, TILE), simd.PART) if needs_h else e), least
            a, lane = _position(places, plan, a, lane, activation)
            b, lane = _position(pointer(places, PLACE), plan >> 1, b, lane, activation)
            c, lane = _position(pointer(places, 2 * PLACE), plan >> 2, c, lane, activation)
            d, lane = _position(pointer(places, 3 * PLACE), plan >> 3, d, lane, activation)
            e, h, least = lane
            vector4.store_four(own, simd.PART, e)
            vector4.store_four(pointer(own, TILE), simd.PART, h)
    store(state, chunk.n_tiles * PLACE, least)
    _store_sums(sums, 0, (a, b, c, d))


@inlined
def logits_of(sums: Pointer, lane: int) -> Vector:
    """The totals of four lanes from this one, as (4, CHUNK)."""
    folded = vector4.load_tile(pointer(sums, lane * LANES))
    return simd.fold_sixteen(folded[0], folded[1], folded[2], folded[3])


@subroutine
def hidden_logits(
    net: Layout,
    table: Pointer,
    panel: Panel,
    span: tuple[int, int],
    first_chunk: int,
    sums: Pointer,
    lanes: Pointer,
) -> None:
    """Write `z`, from `first_chunk` on, for a span of lanes. `lanes` has LISTS_SIZE."""
    size, zero, nonzero = state_size(net), lanes, pointer(lanes, PANEL + 4)
    start_states(net, table, pointer(panel.states, span[0] * size), span[1] - span[0])
    for index in range(panel.n_chunks):
        chunk = chunk_at(net, table, index)
        patterns, n_zero, n_nonzero = pointer(panel.patterns, index * PANEL), 0, 0
        for lane in range(span[0], span[1]):
            zero[n_zero] = nonzero[n_nonzero] = lane
            n_zero += patterns[lane] == 0
            n_nonzero += patterns[lane] != 0
        first = 0 if index >= first_chunk else CHUNK
        if n_zero > 0 and first == 0:
            zero[n_zero] = zero[n_zero + 1] = zero[n_zero + 2] = zero[n_zero - 1]
            sum_zero_rows(chunk, panel.states, zero, n_zero, sums)
        for at in range(n_nonzero):
            lane = nonzero[at]
            state = pointer(panel.states, lane * size)
            sum_nonzero_row(chunk, state, patterns[lane], first, pointer(sums, lane * LANES))
        for lane in range(span[0], span[1], 4):
            store(panel.z, index * CELLS + lane * CHUNK, logits_of(sums, lane))
