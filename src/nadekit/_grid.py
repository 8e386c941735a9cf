"""Numbers as bins. A network predicts a number's bin, and a fixed table its place in that bin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nadekit._rows import UNOBSERVED, NumericVariable, Variable, numeric_variables
from nadekit._typing import Array, Float64, Indices


@dataclass(frozen=True, eq=False)
class Grid:
    """A distribution that is uniform on each of many segments, which are grouped into bins.

    Bin 0 holds all numbers below the segments, and the last bin all above. In those two the share
    beyond a distance d is (1 + d / `tail_scale`) ** -2. A segment of no width is a point mass.
    """

    edges: Float64  # Of the segments.
    masses: Float64  # Each segment's share of the rows.
    starts: Indices  # The first segment of each inner bin.
    heaps: Indices  # The bins that are so common as to have weights of their own.
    step: float  # Samples are multiples of it, and edges lie halfway between. 0 if unrounded.
    off_step: float  # For whole numbers, the share that are no multiples of a step above 1.
    tail_scale: float
    tail_mass: float

    def __post_init__(self) -> None:
        n_segments, starts = len(self.masses), self.starts
        is_sorted = (np.diff(self.edges) >= 0).all() and (np.diff(starts) > 0).all()
        fits = len(self.edges) == n_segments + 1 and starts[0] == 0 and starts[-1] < n_segments
        is_positive = min(self.masses.min(), self.tail_scale, self.tail_mass) > 0 <= self.step
        has_heaps = np.array_equal(np.intersect1d(self.heaps, np.arange(self.n_bins)), self.heaps)
        if not (is_sorted and fits and is_positive and has_heaps and 0 <= self.off_step < 1):
            raise ValueError("a column's grid is impossible")

    @property
    def n_bins(self) -> int:
        return len(self.starts) + 2

    @cached_property
    def bin_masses(self) -> Float64:
        return np.pad(np.add.reduceat(self.masses, self.starts), 1, constant_values=self.tail_mass)

    def bins(self, x: Float64) -> Indices:
        return self._bin_of[self._segments(x)]

    def log_within(self, x: Float64) -> Float64:
        """log p(x | its bin): a density, or at a point mass a mass."""
        segments = self._segments(x)
        log_p = self._log_densities[segments]
        if (is_tail := (segments == 0) | (segments > len(self.masses))).any():
            distance = np.maximum(self.edges[0] - x[is_tail], x[is_tail] - self.edges[-1])
            if self.step:  # The density is constant around each multiple.
                distance = np.floor(distance / self.step + 1e-9) * self.step
            near, far = self.tail_scale + distance, self.tail_scale + distance + self.step
            ratio = np.log(self.tail_scale) - np.log(near) - np.log(far)
            log_p[is_tail] = 2 * ratio + np.log(near + far)
        if self.off_step:
            on, off = (1 - self.off_step) * self.step, self.off_step * self.step / (self.step - 1)
            log_p += np.log(np.where(x % self.step == 0, on, off))
        return log_p

    def from_float32(self, x: Float64) -> Float64:
        """These numbers, with each that is a point mass in float32 made exactly that point."""
        points = np.append(self.edges[1:][np.diff(self.edges) == 0], np.inf)
        rounded = points.astype(np.float32)
        place = np.searchsorted(rounded, x).clip(max=len(points) - 1)
        return np.where(rounded[place] == x, points[place], x)

    def quantile(self, bins: Indices, shares: Float64, low: float, high: float) -> Float64:
        """The unrounded number below which that share of its bin lies. Tails end at the bounds."""
        below, inner = np.r_[0, self.masses.cumsum()], (bins - 1).clip(0, len(self.starts) - 1)
        first, last = self.starts[inner], np.append(self.starts[1:], len(self.masses))[inner] - 1
        wanted = below[first] + shares * self.bin_masses[inner + 1]
        segments = (np.searchsorted(below, wanted) - 1).clip(first, last)
        part = ((wanted - below[segments]) / self.masses[segments]).clip(1e-6, 1 - 1e-6)
        x = self.edges[segments] + part * np.diff(self.edges)[segments]
        for tail, edge, sign, bound in (0, 0, -1, low), (self.n_bins - 1, -1, 1, high):
            reach = max(sign * (bound - self.edges[edge]), 0) / self.tail_scale
            own = shares[bins == tail] if sign > 0 else 1 - shares[bins == tail]
            beyond = np.maximum(1 - own * (1 - (1 + reach) ** -2), 1e-30)
            x[bins == tail] = self.edges[edge] + sign * self.tail_scale * (beyond**-0.5 - 1)
        return np.asarray(x)

    def rounded(self, x: Float64, low: float, high: float) -> Float64:
        """The nearest multiples of the step, between the bounds."""
        if not self.step:
            return x.clip(low, high)
        first, last = np.ceil(low / self.step - 1e-6), np.floor(high / self.step + 1e-6)
        return np.asarray(np.rint(x / self.step).clip(min(first, last), last) * self.step)

    def means_and_widths(self) -> tuple[Float64, Float64]:
        """Each bin's mean, and the width of a uniform distribution with the same entropy."""
        shares = self.masses / self.bin_masses[self._bin_of[1:-1]]
        means = np.add.reduceat(shares * (self.edges[1:] + self.edges[:-1]) / 2, self.starts)
        widths = np.exp(-np.add.reduceat(shares * self._log_densities[1:-1], self.starts))
        widths *= np.maximum.reduceat(shares * (np.diff(self.edges) == 0), self.starts) < 0.5
        tail = self.tail_scale
        return np.r_[self.edges[0] - tail, means, self.edges[-1] + tail], np.r_[tail, widths, tail]

    @cached_property
    def _bin_of(self) -> Indices:
        inner = np.searchsorted(self.starts, np.arange(len(self.masses)), "right")
        return np.pad(inner, 1, constant_values=(0, self.n_bins - 1))

    @cached_property
    def _log_densities(self) -> Float64:
        widths, shares = np.diff(self.edges), self.masses / self.bin_masses[self._bin_of[1:-1]]
        return np.pad(np.log(shares) - np.log(np.where(widths > 0, widths, 1)), 1)

    def _segments(self, x: Float64) -> Indices:
        """Counted from 1, with 0 for a number below them all."""
        after = np.searchsorted(self.edges, x, "right")
        is_point = (after > 1) & (self.edges[np.maximum(after - 2, 0)] == x)
        return np.asarray(after - is_point)


@dataclass(frozen=True)
class Cycle:
    """Splits a time, counted in whole steps, into a period (a week or a day) and a phase in it.

    Periods count from `origin`. The last whole period also takes the `remainder` steps that
    follow it in training, so every phase of every period lies within the training range.
    """

    n_weekdays: int  # 7, or 1 if the period is a day.
    n_hours: int  # 24, or 1 if the steps are days.
    unit: int  # The steps in one phase.
    origin: int
    n_periods: int
    remainder: int
    stride: int  # Samples are multiples of it, such as 15 minutes.
    off_stride: float  # The share of times that are not.

    def __post_init__(self) -> None:
        is_calendar = self.n_weekdays in (1, 7) and self.n_hours in (1, 24) and self.n_periods > 0
        if not (is_calendar and 0 < self.stride <= self.unit and self.unit % self.stride == 0):
            raise ValueError("a column's cycle is impossible")

    @property
    def n_phases(self) -> int:
        return self.n_weekdays * self.n_hours

    @property
    def length(self) -> int:
        return self.n_phases * self.unit

    def split(self, x: Float64) -> tuple[Float64, Float64, Float64]:
        """Each time's period, its phase, and log p(time | those two)."""
        period, rest = np.divmod(x - self.origin, self.length)
        period -= (rest < self.remainder) & (period >= self.n_periods)
        is_shared = (rest < self.remainder) & (period == self.n_periods - 1)
        n_on = self.unit // self.stride
        off = self.off_stride / max(self.unit - n_on, 1)
        p = np.where(x % self.stride == 0, (1 - self.off_stride) / n_on, off or 1) / (1 + is_shared)
        return period, x % self.length // self.unit, np.log(p)

    def join(self, period: Float64, phase: Indices, place: Float64, coin: Float64) -> Float64:
        """The time at this share `place` of its phase. `coin` chooses in the last period."""
        inside = np.floor(place * (self.unit // self.stride)) * self.stride
        rest = (phase * self.unit + inside - self.origin) % self.length
        is_later = (period + (coin >= 0.5) >= self.n_periods) & (rest < self.remainder)
        return np.asarray(self.origin + (period + is_later) * self.length + rest)


@dataclass(frozen=True, eq=False, kw_only=True)
class GridVariable(NumericVariable):
    """A number whose code is its bin; or, with a cycle, its period's bin * n_phases + its phase."""

    grid: Grid
    cycle: Cycle | None = None

    @property
    def n_phases(self) -> int:
        return self.cycle.n_phases if self.cycle else 1

    def codes(self, x: Float64, *, is_float32: bool = False) -> Array:
        x = np.nan_to_num(x)
        period, phase = self.cycle.split(x)[:2] if self.cycle else (x, 0)
        return np.asarray(self.grid.bins(period) * self.n_phases + phase, np.int16)

    def log_within(self, x: Float64) -> Float64:
        """log p(x | its code), or 0 for NaN."""
        known = np.where(np.isnan(x), self.low, x)
        period, _, log_p = self.cycle.split(known) if self.cycle else (known, 0, 0)
        return np.where(np.isnan(x), 0, self.grid.log_within(period) + log_p)

    def draw(self, codes: Array, uniforms: Float64) -> Float64:
        """A number for each code, from one uniform number each."""
        bins, phases = np.divmod(codes.astype(np.int64), self.n_phases)
        x = self.grid.rounded(self.grid.quantile(bins, uniforms, *self._bounds), *self._bounds)
        if self.cycle is None:
            return x
        # The later digits of a uniform number are as good as further ones.
        return self.cycle.join(x, phases, uniforms * 2**17 % 1, uniforms * 2**16 % 1)

    def quantile(self, codes: Array, p: Float64, shares: Float64) -> Float64:
        """For each row of probabilities `p` of these `codes`, the number at that share."""
        table, rows = np.zeros((len(p), self.grid.n_bins, self.n_phases)), np.arange(len(p))
        table.reshape(len(p), self.n_labels)[:, codes] = p
        bins, within = _place_of(shares, table.sum(axis=2))
        x = self.grid.quantile(bins, within, *self._bounds)
        if self.cycle is None:
            return self.grid.rounded(x, self.low, self.high)
        cycle, period = self.cycle, self.grid.rounded(x, *self._bounds)
        # The phases in the order of time. The last period has some of them twice.
        n_extra = (period == cycle.n_periods - 1) * (cycle.remainder // cycle.unit)
        count, first = np.arange(2 * self.n_phases), cycle.origin // cycle.unit
        times = 1 + (count % self.n_phases < n_extra[:, None])
        weights = table[rows, bins][:, (first + count) % self.n_phases] / times
        weights *= count < self.n_phases + n_extra[:, None]
        place, rest = _place_of((x - period + 0.5).clip(0, 1), weights)
        inside = np.floor(rest * (cycle.unit // cycle.stride)) * cycle.stride
        x = (first + place) * cycle.unit + period * cycle.length + inside
        return np.asarray(x.clip(self.low, self.high))

    def means_and_widths(self) -> tuple[Float64, Float64]:
        """As for its grid, for each code."""
        means, widths = self.grid.means_and_widths()
        if (cycle := self.cycle) is None:
            return means, widths
        phases, middle = np.arange(self.n_phases), np.full(self.n_phases, 0.5)
        offsets = cycle.join(np.full(self.n_phases, -1.0), phases, middle, middle) + cycle.length
        means = np.add.outer(means * cycle.length, offsets).ravel()
        return means, widths.repeat(self.n_phases) * (cycle.unit // cycle.stride)

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        ends = np.array([self.low, self.high])
        low, high = self.cycle.split(ends)[0] if self.cycle else ends
        return low, high


def grid_variables(variables: Sequence[Variable]) -> list[tuple[int, int, GridVariable]]:
    """Each one with its index, and its column of `Rows.values`."""
    numeric = enumerate(numeric_variables(variables).items())
    return [(index, slot, it) for slot, (index, it) in numeric if isinstance(it, GridVariable)]


def log_within(variables: Sequence[Variable], codes: Array, values: Float64) -> Float64:
    """log p(number | its code) for each cell, as (n, D). It is 0 for all but a grid's numbers."""
    terms = np.zeros(codes.shape[::-1])
    for index, slot, variable in grid_variables(variables):
        terms[index] = variable.log_within(values[:, slot]) * (codes[:, index] != UNOBSERVED)
    return terms.T


def draw_within(
    variables: Sequence[Variable], codes: Array, values: Float64, rng: np.random.Generator
) -> None:
    """Give each cell that has a bin but no number a random one, in place."""
    for index, slot, variable in grid_variables(variables):
        own, x = codes[..., index], values[..., slot]
        lacking = np.isnan(x) & (own >= 0) & (own < variable.n_labels)
        x[lacking] = variable.draw(own[lacking], rng.random(np.count_nonzero(lacking)))


def _place_of(shares: Float64, p: Float64) -> tuple[Indices, Float64]:
    """The entry of each row of `p` in which that share of its sum is reached, and how far in."""
    below, rows = p.cumsum(axis=1), np.arange(len(p))
    wanted = np.maximum(shares, 1e-300) * below[:, -1]
    place = ((below < wanted[:, None]) | (below == 0)).sum(axis=1).clip(max=p.shape[1] - 1)
    within = 1 - (below[rows, place] - wanted) / np.maximum(p[rows, place], 1e-300)
    return place, within.clip(0, 1 - 1e-9)
