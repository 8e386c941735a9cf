"""The hidden units' share of the logits, a chunk at a time.

A lane's four sums over the hidden units are kept as one `fold_four`, in `sums` (PANEL, LANES).
"""

from typing import NamedTuple

from nadekit._kernels.binary.panels import CELLS, CHUNK, PANEL, Panel, state_size
from nadekit._kernels.binary.table import PLACE, table_step
from nadekit._kernels.compiling import HAS_AVX512, ZERO, compile_small, inlined, subroutine
from nadekit._kernels.fours import (
    Four,
    add_multiples,
    add_products,
    load_rows,
    load_tile,
    store_tile,
)
from nadekit._kernels.layout import TILE, Layout
from nadekit._kernels.products import (
    SATURATED,
    activations_of,
    is_unsafe,
    multiplied,
)
from nadekit._kernels.simd import (
    LANES,
    Pointer,
    Vector,
    fold_four,
    fold_sixteen,
    load,
    maximum,
    minimum,
    pinned,
    pointer,
    splat,
    store,
    where_less,
)

_SUMMED = 1 << CHUNK  # A plan is a pattern, with a bit above it for each position that is summed.


class Chunk(NamedTuple):
    places: Pointer  # Its part of the table, in the first tile.
    step: int  # To the next tile.
    n_tiles: int


@inlined
def chunk_at(net: Layout, table: Pointer, index: int) -> Chunk:
    return Chunk(pointer(table, index * CHUNK * PLACE), table_step(net), net.n_hidden_tiles)


@subroutine
def start_states(net: Layout, table: Pointer, states: Pointer, n_lanes: int) -> None:
    compile_small()
    one, least = splat(1.0), splat(1.0)
    for tile in range(net.n_hidden_tiles):
        start = pointer(table, (tile + 1) * table_step(net) - TILE)
        e, least = multiplied((one, one, one, one), start, least)
        h = activations_of(e, one, SATURATED)
        for lane in range(n_lanes):
            state = pointer(states, lane * state_size(net))
            store_tile(pointer(state, tile * PLACE), e)
            store_tile(pointer(state, tile * PLACE + TILE), h)
            store(state, net.n_hidden_tiles * PLACE, least)


@subroutine
def left_safe_range(net: Layout, states: Pointer, lane: int) -> bool:
    """To be asked after the last position. An e that overflowed has stayed infinite."""
    compile_small()
    state, end = pointer(states, lane * state_size(net)), net.n_hidden_tiles * PLACE
    least = load(state, end)
    for at in range(0, end, PLACE):
        e = load_tile(pointer(state, at))
        most = maximum(maximum(e[0], e[1]), maximum(e[2], e[3]))
        least = minimum(least, where_less(most, 1e38, 1.0, 0.0))
    return is_unsafe(least)


@inlined
def load_v(places: Pointer) -> Four:
    """One vector of V for each of a chunk's positions."""
    return load_rows(places, (0, PLACE, 2 * PLACE, 3 * PLACE))


@inlined
def _store_sums(sums: Pointer, lane: int, totals: Four) -> None:
    store(sums, lane * LANES, fold_four(totals[0], totals[1], totals[2], totals[3]))


@subroutine
def sum_idle(chunk: Chunk, states: Pointer, lanes: Pointer, count: int, sums: Pointer) -> None:
    """The sums of lanes whose `h` stays as it is. `lanes` repeats its last up to a whole four."""
    h, size, zero = pointer(states, TILE), chunk.n_tiles * PLACE + LANES, splat(0.0)
    for at in range(0, count, 4 if HAS_AVX512 else 1):
        first, second = pointer(h, lanes[at] * size), pointer(h, lanes[at + 1] * size)
        third, fourth = pointer(h, lanes[at + 2] * size), pointer(h, lanes[at + 3] * size)
        a = b = c = d = (zero, zero, zero, zero)
        for tile in range(chunk.n_tiles):
            for unit in range(0, TILE, LANES):
                v, place = (
                    load_v(pointer(chunk.places, tile * chunk.step + unit)),
                    tile * PLACE + unit,
                )
                a = add_multiples(a, v, load(first, place))
                if HAS_AVX512:
                    b = add_multiples(b, v, load(second, place))
                    c = add_multiples(c, v, load(third, place))
                    d = add_multiples(d, v, load(fourth, place))
        _store_sums(sums, lanes[at], a)
        if HAS_AVX512:
            _store_sums(sums, lanes[at + 1], b)
            _store_sums(sums, lanes[at + 2], c)
            _store_sums(sums, lanes[at + 3], d)


@inlined
def _position(
    place: Pointer,
    plan: int,
    total: Vector,
    lane: tuple[Four, Four, Vector],
    limits: tuple[Vector, Vector],
) -> tuple[Vector, tuple[Four, Four, Vector]]:
    e, h, least = lane
    if plan & _SUMMED:
        total = add_products(total, load_tile(place), h)
    if plan & 1:
        e, least = multiplied(e, pointer(place, TILE), least)
        h = activations_of(e, limits[0], limits[1])
    return total, (e, h, least)


@subroutine
def sum_busy(chunk: Chunk, state: Pointer, pattern: int, first: int, sums: Pointer) -> None:
    """Move one lane through its pattern, and store its sums from position `first` on."""
    places, end = chunk.places, chunk.n_tiles * PLACE
    plan, needs_h = pattern | -_SUMMED << first, pattern & ((1 << first) - 1) == 0
    limits, least = (pinned(1.0), pinned(SATURATED)), load(state, end)
    a = b = c = d = splat(0.0)
    for at in range(0, end, PLACE):
        e = load_tile(pointer(state, at))
        lane = e, (load_tile(pointer(state, at + TILE)) if needs_h else e), least
        a, lane = _position(places, plan, a, lane, limits)
        b, lane = _position(pointer(places, PLACE), plan >> 1, b, lane, limits)
        c, lane = _position(pointer(places, 2 * PLACE), plan >> 2, c, lane, limits)
        d, lane = _position(pointer(places, 3 * PLACE), plan >> 3, d, lane, limits)
        store_tile(pointer(state, at), lane[0])
        store_tile(pointer(state, at + TILE), lane[1])
        places, least = pointer(places, chunk.step), lane[2]
    store(state, end, least)
    store(sums, 0, fold_four(a, b, c, d))


@inlined
def logits_of(sums: Pointer, lane: int) -> Vector:
    """The totals of four lanes from this one, as (4, CHUNK)."""
    folded = load_tile(pointer(sums, lane * LANES))
    return fold_sixteen(folded[0], folded[1], folded[2], folded[3])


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
    """Write `z`, from `first_chunk` on, for a span of lanes. `lanes` is room for two lists."""
    size, idle, busy = state_size(net), lanes, pointer(lanes, PANEL + 4)
    start_states(net, table, pointer(panel.states, span[0] * size), span[1] - span[0])
    for index in range(panel.n_chunks):
        chunk = chunk_at(net, table, index)
        patterns, n_idle, n_busy = pointer(panel.patterns, index * PANEL), ZERO, ZERO
        for lane in range(span[0], span[1]):
            idle[n_idle] = busy[n_busy] = lane
            n_idle += patterns[lane] == 0
            n_busy += patterns[lane] != 0
        first = ZERO if index >= first_chunk else CHUNK
        if n_idle > 0 and first == 0:
            idle[n_idle] = idle[n_idle + 1] = idle[n_idle + 2] = idle[n_idle - 1]
            sum_idle(chunk, panel.states, idle, n_idle, sums)
        for at in range(n_busy):
            lane = busy[at]
            state = pointer(panel.states, lane * size)
            sum_busy(chunk, state, patterns[lane], first, pointer(sums, lane * LANES))
        for lane in range(span[0], span[1], 4):
            store(panel.z, index * CELLS + lane * CHUNK, logits_of(sums, lane))
