"""Fit a column's precision, its grid and any daily or weekly cycle to its distinct values."""

from dataclasses import replace

import numpy as np

from nadekit._grid import Cycle, Grid
from nadekit._schema.normalise import most_places
from nadekit._schema.sketches import Numbers
from nadekit._typing import Array, Float64, Indices

MOST_BINS = 100
# A value on this many rows keeps its own frequency. Rarer ones are pooled, and so not copied.
_COMMON, _MOST_COMMON = 5, 2048
# A value with these shares of the rows has a bin of its own, and weights of its own.
_BIN_SHARE, _HEAP_SHARE = 0.005, 0.02
# Queries sum over all of a time's codes, which are its bins times its phases.
_MOST_CODES = 4096


def find_step(numbers: Numbers, *, whole: bool, single: bool) -> float:
    """The coarsest round unit that fits every common value and 90% of the rest; or else 0."""
    is_kept = np.arange(len(numbers.values)) % (len(numbers.values) // 2000 + 1) == 0
    is_kept[_commonest(numbers.counts)] = True
    values, counts = numbers.values[is_kept], numbers.counts[is_kept]
    # Capped, so that a heap of zeros says little about the other values.
    votes, size = np.minimum(counts, 2 * _COMMON), np.abs(values).max() or 1
    noise = np.abs(values) * (3e-7 if single else 1e-14) + np.median(np.abs(values)) * 1e-14
    # Any number lies within its noise of a step that is not much larger than that.
    finest = 0 if whole else (5 if single else 500) * np.median(noise)
    # A few values could be multiples of 2 or 5 by chance.
    is_many = len(values) > 12
    top, factors = (int(np.log10(size)), (5, 2.5, 2, 1)) if is_many else (0, (1,))
    for power in range(top, -1 if whole else -most_places(values, single=single), -1):
        for step in (float(f"{factor}e{power}") for factor in factors):
            fits = np.abs(values - np.rint(values / step) * step) <= noise
            is_usual = votes[fits].sum() >= 0.9 * votes.sum() and fits[counts >= _COMMON].all()
            if is_usual and step > finest and not (whole and step % 1):
                return step if size / step < 2**50 else 0.0
    return 0.0


def fit_grid(
    numbers: Numbers, step: float, *, whole: bool, points: bool = True, most_bins: int = MOST_BINS
) -> Grid:
    """Bins of about equal mass. With `points`, a common value is a segment of its own."""
    n_rows, off_step = numbers.counts.sum(), 0.0
    if whole and step > 1:
        off_step = (numbers.counts[numbers.values % step != 0].sum() + 0.5) / (n_rows + 1)
    if step:
        numbers = in_units(numbers, np.floor(numbers.values / step + 0.5))
    # From here on, numbers count steps, and a value covers `half` on either side.
    values, counts, half = numbers.values, numbers.counts, 0.5 * bool(step)
    masses = numbers.masses / numbers.masses.sum()
    is_point = np.isin(np.arange(len(values)), _commonest(counts) if points else [])
    n_bins = min(most_bins, max(2 * n_rows**0.5, 4))
    is_alone = (counts >= _COMMON) & (masses >= _BIN_SHARE * MOST_BINS / n_bins)
    bin_cuts = _bin_cuts(counts, masses, is_alone & (points or most_bins == MOST_BINS), n_bins)

    # Rare values are spread evenly over pieces: the bins, cut finer at the ends and at wide gaps.
    gaps = _wide_gaps(values, counts)
    cuts = np.union1d(np.r_[0, bin_cuts, gaps, _tail_cuts(bin_cuts, len(values))], len(values))
    lows, highs = _piece_ends(values, cuts, half, is_alone & is_point, gaps)
    point_ends = values[is_point][:, None] + [-half, half]
    edges = np.unique(np.r_[lows, highs, point_ends.ravel()])
    edges = edges if step else np.sort(np.r_[edges, values[is_point]])
    widths, at_points = np.diff(edges), np.searchsorted(edges, point_ends[:, 0])
    piece = np.searchsorted(lows, edges[:-1], "right") - 1
    piece[at_points] = np.searchsorted(cuts, np.flatnonzero(is_point), "right") - 1
    room = widths * (edges[:-1] < highs[piece])
    room[at_points] = 0
    rare = np.add.reduceat(masses * ~is_point, cuts[:-1])
    rare /= np.maximum(np.bincount(piece, room, len(rare)), 1e-300)
    # Half a row in all is spread over the segments, so that no number is impossible.
    shares = rare[piece] * room + 0.5 / (n_rows * len(widths))
    shares[at_points] += masses[is_point]

    bin_of = np.searchsorted(bin_cuts, cuts[np.maximum.accumulate(piece)], "right")
    starts = np.flatnonzero(np.diff(bin_of, prepend=-1))
    heaps = np.searchsorted(
        starts, at_points[(is_alone & (masses >= _HEAP_SHARE))[is_point]], "right"
    )
    tail_scale = max(np.ptp(edges) / 20, 2 * half) or abs(edges[0]) / 20 or 1
    unit, shares = step or 1, shares / shares.sum()
    parts = (edges * unit, shares, starts, np.unique(heaps), step, float(off_step))
    return Grid(*parts, float(tail_scale * unit), 0.5 / float(n_rows))


def fit_cycle(numbers: Numbers, steps_per_day: int) -> tuple[Cycle, Grid] | None:
    """The cycle of times in whole steps, and the grid of its periods.

    None if they span too few days, or gather on a few days such as each first of the month.
    """
    values, counts = numbers.values, numbers.counts
    span, n_hours = int(values[-1] - values[0]) + 1, 24 if steps_per_day > 1 else 1
    days = in_units(numbers, values // steps_per_day).counts
    n_days, unit = span / steps_per_day, steps_per_day // n_hours
    is_spread = len(days) >= min(n_days, counts.sum()) / 3
    has_heap = days.max() > max(10 * np.median(days), 0.02 * counts.sum())
    if n_days < (3 if n_hours > 1 else 14) or not is_spread or has_heap or counts.sum() < 100:
        return None
    n_weekdays = 7 if n_days >= 14 else 1
    stride = int(np.gcd.reduce(np.r_[unit, values % unit].astype(np.int64)))
    n_periods, remainder = divmod(span, n_weekdays * steps_per_day)
    off_stride = (stride > 1) * 0.5 / float(counts.sum() + 1)
    cycle = Cycle(
        n_weekdays, n_hours, unit, int(values[0]), n_periods, remainder, stride, off_stride
    )
    periods, most_bins = (
        in_units(numbers, cycle.split(values)[0]),
        _MOST_CODES // cycle.n_phases - 3,
    )
    grid = fit_grid(periods, 1, whole=True, points=False, most_bins=min(most_bins, MOST_BINS - 1))
    return cycle, grid


def in_units(numbers: Numbers, values: Float64) -> Numbers:
    """The same rows under new values, some of which may be equal."""
    distinct, places = np.unique(values, return_inverse=True)
    counts, masses = (
        np.bincount(places, it).astype(float) for it in (numbers.counts, numbers.masses)
    )
    return replace(numbers, values=distinct, counts=counts, masses=masses)


def _commonest(counts: Array) -> Indices:
    common = np.flatnonzero(counts >= _COMMON)
    return common[np.argsort(-counts[common], kind="stable")[:_MOST_COMMON]]


def _bin_cuts(counts: Array, masses: Float64, is_alone: Array, n_bins: float) -> Indices:
    """The first value of each bin but the first."""
    light = masses * ~is_alone
    # Beside a large heap, the other values still get a fair number of bins.
    n_light = min(n_bins * light.sum() ** 0.5, counts[~is_alone].sum() / _COMMON)
    level = np.floor((light.cumsum() - light / 2) / (light.sum() or 1) * max(n_light, 1))
    cuts = np.flatnonzero((np.diff(level) > 0) | is_alone[1:] | is_alone[:-1]) + 1
    # A bin of a few rows joins the one before it.
    sizes = np.add.reduceat(counts, np.r_[0, cuts])
    is_kept = sizes[1:] >= _COMMON
    is_kept[:1] &= sizes[0] >= _COMMON
    return np.asarray(cuts[is_kept])


def _tail_cuts(bin_cuts: Indices, n_values: int) -> Indices:
    """Cuts 2, 4, 8, ... values from each end, within the outer bins."""
    first, last = bin_cuts.min(initial=n_values), bin_cuts.max(initial=0)
    ranks = 2 ** np.arange(1, 24)
    return np.append(ranks[2 * ranks <= first], n_values - ranks[2 * ranks <= n_values - last])


def _wide_gaps(values: Float64, counts: Array) -> Indices:
    """The values that follow a gap far wider than the spans of the five rows on either side."""
    after, below = np.arange(1, len(values)), np.r_[0, counts.cumsum()]
    start = np.searchsorted(below, below[after] - _COMMON, "right") - 1
    stop = np.searchsorted(below, below[after] + _COMMON) - 1
    is_inner = (start >= 0) & (stop < len(values))
    spans = values[after - 1] - values[start.clip(min=0)]
    spans += values[stop.clip(max=len(values) - 1)] - values[after]
    return np.asarray(after[is_inner & (spans > 0) & (np.diff(values) > 4 * spans)])


def _piece_ends(
    values: Float64, cuts: Indices, half: float, is_tight: Array, gaps: Indices
) -> tuple[Float64, Float64]:
    """Pieces meet halfway between their values, but stay close to a tight value and to a gap."""
    inner = cuts[1:-1]
    before, after = values[inner - 1], values[inner]
    middle = np.floor((before + after) / 2) + half if half else before / 2 + after / 2
    middle = np.where(is_tight[inner - 1], before + half, middle)
    middle = np.where(is_tight[inner], after - half, middle)
    # With no step, an end needs some room beyond its value, unless that is a point mass.
    # Where the range allows, it is enough for the same value in float32.
    sizes, span = np.abs(values), np.ptp(values) or np.inf
    margin = (
        half
        or np.minimum(sizes * 2e-7, span * 1e-4)
        + np.maximum(sizes, np.ptp(values)) * 1e-12
        + 1e-200
    )
    starts, stops = (
        values - margin * (half > 0 or ~is_tight),
        values + margin * (half > 0 or ~is_tight),
    )
    is_gap = np.isin(inner, gaps)
    lows = np.r_[starts[0], np.where(is_gap, np.maximum(starts[inner], middle), middle)]
    return lows, np.r_[np.where(is_gap, np.minimum(stops[inner - 1], middle), middle), stops[-1]]
