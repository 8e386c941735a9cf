"""The hidden units' share of the logits, a chunk at a time.

A lane's four sums over the hidden units are kept as one `fold_four`, in `sums` (PANEL, LANES).
"""

from typing import NamedTuple

from nadekit._kernels.binary.panels import CELLS, CHUNK, PANEL, Panel, columns_of, state_size
from nadekit._kernels.compiling import HAS_AVX512, ZERO, compile_small, inlined, subroutine
from nadekit._kernels.layout import TILE, Layout
from nadekit._kernels.products import (
    activations_of,
    is_unsafe,
    load_tile,
    multiplied,
    store_tile,
)
from nadekit._kernels.simd import (
    LANES,
    Four,
    Pointer,
    Vector,
    fma,
    fold_four,
    fold_sixteen,
    load,
    minimum,
    pointer,
    splat,
    store,
    where_less,
)


class Chunk(NamedTuple):
    """Four positions' rows of V and of the factors, in the first tile."""

    v: tuple[Pointer, Pointer, Pointer, Pointer]
    f: tuple[Pointer, Pointer, Pointer, Pointer]
    v_step: int  # To the next tile.
    f_step: int
    n_tiles: int


@inlined
def chunk_at(net: Layout, weights: Pointer, factors: Pointer, order: Pointer, index: int) -> Chunk:
    (a, b, c, d), row = columns_of(net, order, index), pointer(net.output_row, 0)
    return Chunk(
        (
            pointer(weights, row[a] * TILE),
            pointer(weights, row[b] * TILE),
            pointer(weights, row[c] * TILE),
            pointer(weights, row[d] * TILE),
        ),
        (
            pointer(factors, a * TILE),
            pointer(factors, b * TILE),
            pointer(factors, c * TILE),
            pointer(factors, d * TILE),
        ),
        net.tile_size,
        (net.n_inputs + 1) * TILE,
        net.n_hidden_tiles,
    )


@subroutine
def start_states(net: Layout, factors: Pointer, states: Pointer, n_lanes: int) -> None:
    compile_small()
    width = net.n_hidden_tiles * TILE
    for lane in range(n_lanes):
        state, least = pointer(states, lane * state_size(net)), splat(1.0)
        for tile in range(net.n_hidden_tiles):
            start = pointer(factors, (tile * (net.n_inputs + 1) + net.n_inputs) * TILE)
            e, least = multiplied((splat(1.0), splat(1.0), splat(1.0), splat(1.0)), start, least)
            store_tile(pointer(state, tile * TILE), e)
            store_tile(pointer(state, width + tile * TILE), activations_of(e))
        store(state, 2 * width, least)


@subroutine
def left_safe_range(net: Layout, states: Pointer, lane: int) -> bool:
    """To be asked after the last position. An e that overflowed has stayed infinite."""
    compile_small()
    state, width = pointer(states, lane * state_size(net)), net.n_hidden_tiles * TILE
    least = load(state, 2 * width)
    for unit in range(0, width, LANES):
        least = minimum(least, where_less(load(state, unit), 1e38, 1.0, 0.0))
    return is_unsafe(least)


@inlined
def add_multiples(totals: Four, v: Four, h: Vector) -> Four:
    return (
        fma(v[0], h, totals[0]),
        fma(v[1], h, totals[1]),
        fma(v[2], h, totals[2]),
        fma(v[3], h, totals[3]),
    )


@inlined
def load_rows(rows: tuple[Pointer, Pointer, Pointer, Pointer], at: int) -> Four:
    return load(rows[0], at), load(rows[1], at), load(rows[2], at), load(rows[3], at)


@inlined
def _store_sums(sums: Pointer, lane: int, totals: Four) -> None:
    store(sums, lane * LANES, fold_four(totals[0], totals[1], totals[2], totals[3]))


@subroutine
def sum_idle(chunk: Chunk, states: Pointer, lanes: Pointer, count: int, sums: Pointer) -> None:
    """The sums of lanes whose `h` stays as it is. `lanes` repeats its last up to a whole four."""
    width, zero = chunk.n_tiles * TILE, splat(0.0)
    h, size = pointer(states, width), 2 * width + LANES
    for at in range(0, count, 4 if HAS_AVX512 else 1):
        first, second = pointer(h, lanes[at] * size), pointer(h, lanes[at + 1] * size)
        third, fourth = pointer(h, lanes[at + 2] * size), pointer(h, lanes[at + 3] * size)
        a = b = c = d = (zero, zero, zero, zero)
        for tile in range(chunk.n_tiles):
            for unit in range(0, TILE, LANES):
                v, place = load_rows(chunk.v, tile * chunk.v_step + unit), tile * TILE + unit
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
    v: Pointer,
    f: Pointer,
    is_read: bool,
    is_one: bool,
    total: Vector,
    e: Four,
    h: Four,
    least: Vector,
) -> tuple[Vector, Four, Four, Vector]:
    if is_read:
        w = load_tile(v)
        total = fma(w[3], h[3], fma(w[2], h[2], fma(w[1], h[1], fma(w[0], h[0], total))))
    if is_one:
        e, least = multiplied(e, f, least)
        h = activations_of(e)
    return total, e, h, least


@inlined
def sum_busy(chunk: Chunk, state: Pointer, pattern: int, first: int) -> Vector:
    """Move one lane through its pattern, and return its sums from position `first` on."""
    width, v, f = chunk.n_tiles * TILE, chunk.v, chunk.f
    a = b = c = d = splat(0.0)
    least = load(state, 2 * width)
    for tile in range(chunk.n_tiles):
        at, to = tile * chunk.v_step, tile * chunk.f_step
        e = h = load_tile(pointer(state, tile * TILE))
        if pattern & ((1 << first) - 1) == 0:
            h = load_tile(pointer(state, width + tile * TILE))
        a, e, h, least = _position(
            pointer(v[0], at), pointer(f[0], to), first <= 0, pattern & 1 > 0, a, e, h, least
        )
        b, e, h, least = _position(
            pointer(v[1], at), pointer(f[1], to), first <= 1, pattern & 2 > 0, b, e, h, least
        )
        c, e, h, least = _position(
            pointer(v[2], at), pointer(f[2], to), first <= 2, pattern & 4 > 0, c, e, h, least
        )
        d, e, h, least = _position(
            pointer(v[3], at), pointer(f[3], to), first <= 3, pattern & 8 > 0, d, e, h, least
        )
        store_tile(pointer(state, tile * TILE), e)
        store_tile(pointer(state, width + tile * TILE), h)
    store(state, 2 * width, least)
    return fold_four(a, b, c, d)


@inlined
def logits_of(sums: Pointer, lane: int) -> Vector:
    """The totals of four lanes from this one, as (4, CHUNK)."""
    folded = load_tile(pointer(sums, lane * LANES))
    return fold_sixteen(folded[0], folded[1], folded[2], folded[3])


@subroutine
def hidden_logits(
    net: Layout,
    weights: Pointer,
    factors: Pointer,
    order: Pointer,
    panel: Panel,
    span: tuple[int, int],
    first_chunk: int,
    sums: Pointer,
    lanes: Pointer,
) -> None:
    """Write `z`, from `first_chunk` on, for a span of lanes. `lanes` is room for two lists."""
    size, idle, busy = state_size(net), lanes, pointer(lanes, PANEL + 4)
    start_states(net, factors, pointer(panel.states, span[0] * size), span[1] - span[0])
    for index in range(panel.n_chunks):
        chunk = chunk_at(net, weights, factors, order, index)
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
            store(sums, lane * LANES, sum_busy(chunk, state, patterns[lane], first))
        for lane in range(span[0], span[1], 4):
            store(panel.z, index * CELLS + lane * CHUNK, logits_of(sums, lane))
