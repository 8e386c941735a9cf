"""The kinds of error, and how well each explains a cell.

A cell's ratio for a kind is P(the cell as written | an error of that kind, the rest of the row)
over P(the cell as written | no error, the rest of the row). Times the kind's rate, it is the odds.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from nadekit._grid import GridVariable
from nadekit._tasks.cleaning.conditionals import is_off_step
from nadekit._tasks.cleaning.spelling import Suspicions
from nadekit._typing import Array, Float64, Indices

# The rate of typos is part of their ratio, since `spelling` learns it.
TYPO, SWAP, DECIMAL, UNIT, PLACEHOLDER, STRAY = range(6)
N_KINDS = 6
# Each slip multiplies the true number by a factor, which has this share of its kind.
_DECIMAL = {10: 0.2, 100: 0.15, 1000: 0.1, 0.1: 0.2, 0.01: 0.15, 0.001: 0.1, -1: 0.1}
_UNITS = (2.54, 1.609344, 2.20462, 3.28084, 12, 60)
FACTORS = np.array([*_DECIMAL, *_UNITS, *(1 / it for it in _UNITS)])
_SHARES = np.array([*_DECIMAL.values(), *[0.5 / len(_UNITS)] * 2 * len(_UNITS)])
_IS_UNIT = np.arange(len(FACTORS)) >= len(_DECIMAL)
_NINES = 10.0 ** np.arange(2, 11) - 1
_PLACEHOLDERS = np.r_[-1, -9, _NINES, -_NINES, 99.9, 999.9, 9999.9, -99.9, -999.9, 999.99, 9999.99]
_MOST_PLACEHOLDERS, _MOST_ZEROS = 0.1, 0.01
_SPREAD_SHARE = 0.05
_MOST_LABELS, _LEAST_COVERED, _CERTAIN = 1000, 0.5, 1e6


def find_placeholders(x: Float64) -> Float64:
    """The numbers such as 9999 that lie apart from a column's others, unless they are common."""
    x = x[~np.isnan(x)]
    is_candidate = np.isin(x, _PLACEHOLDERS)
    if len(np.unique(others := x[~is_candidate])) < 2:
        return x[:0]
    values, counts = np.unique(x[is_candidate], return_counts=True)
    low, high = np.quantile(others, [0.01, 0.99])
    is_apart = (values > high + (high - low) / 2) | (values < low - (high - low) / 2)
    is_apart |= (values < 0) & (low >= 0) & (len(np.unique(others)) > 10)
    n_near = [(np.abs(others - it) <= abs(it) / 10).sum() for it in values]
    is_apart &= (counts > n_near) & (counts <= _MOST_PLACEHOLDERS * len(x))
    return np.asarray(values[is_apart])


def label_codes(counts: Float64, is_real: Array) -> Indices:
    """A code from 1 for each label that a network should learn, and 0 for the rest."""
    common = np.argsort(-counts * is_real, kind="stable")[:_MOST_LABELS]
    common = common[(counts[common] > 1) & is_real[common]]
    codes = np.zeros(len(counts), int)
    if counts[common].sum() >= _LEAST_COVERED * counts.sum():
        codes[common] = np.arange(1, len(common) + 1)
    return codes


@dataclass(frozen=True)
class LabelErrors:
    """A column of labels. `x` are their places in `codes`, and `lifts` as from `Conditionals`."""

    suspicions: Suspicions
    codes: Indices

    @cached_property
    def _sources(self) -> sparse.csr_array:
        """`Suspicions.sources` by the code of the meant label."""
        n_labels = len(self.codes)
        merged = sparse.csr_array((np.ones(n_labels), (np.arange(n_labels), self.codes)))
        return self.suspicions.sources @ merged

    def ratios(self, x: Float64, lifts: Float64) -> Float64:
        labels, own, found = x.astype(int), self.suspicions, np.zeros((len(x), N_KINDS))
        lift = lifts[np.arange(len(x)), self.codes[labels]]
        meant = self._sources[labels].multiply(lifts).sum(axis=1)
        found[:, TYPO] = np.where(self.codes > 0, own.typo_share, own.odds)[labels] * meant / lift
        found[:, SWAP] = (self.codes[labels] > 0) / lift
        found[:, PLACEHOLDER] = _CERTAIN * own.is_placeholder[labels]
        return found

    def suggestions(self, x: Float64, lifts: Float64, marginal: Float64, kinds: Indices) -> Float64:
        p, rows = lifts * marginal, np.arange(len(x))
        p[rows, self.codes[x.astype(int)]] = p[:, 0] = 0
        by_code = np.full(lifts.shape[1], np.nan)
        by_code[self.codes[self.codes > 0]] = np.flatnonzero(self.codes)
        found: Float64 = by_code[p.argmax(axis=1)]
        sources = self.suspicions.sources
        for row in np.flatnonzero(kinds == TYPO):
            own = slice(*sources.indptr[int(x[row]) : int(x[row]) + 2])
            weights = sources.data[own] * lifts[row, self.codes[sources.indices[own]]]
            found[row] = sources.indices[own][weights.argmax()]
        return found


@dataclass(frozen=True)
class NumberErrors:
    """A column of numbers or dates on a grid. Dates have no slips and no placeholders."""

    variable: GridVariable
    off_step: float
    n_rows: float
    is_date: bool

    def mass(self, x: Float64) -> Float64:
        """The column's probability of each number, at the precision of its step."""
        grid, bins = self.variable.grid, self.variable.codes(x)
        edges = grid.edges
        is_point = np.isin(x, edges[1:][np.diff(edges) == 0])
        mass = (
            grid.bin_masses[bins] * np.exp(grid.log_within(x)) * np.where(is_point, 1, self._step)
        )
        # The grid leaves the gaps between common numbers nearly empty, so some mass is spread.
        widths = np.maximum(np.diff(edges[np.append(grid.starts, -1)]), self._step)
        spread = _SPREAD_SHARE * grid.bin_masses[1:-1] / widths + 1 / (self.n_rows * self._range)
        density = np.pad(spread, 1)[bins]
        # A new extreme is no surprise if it is as near to the old one as that is to its neighbours.
        for tail, end, inner in (0, 0, 1), (grid.n_bins - 1, -1, -2):
            spacing = 2 * widths[end] / (self.n_rows * grid.bin_masses[inner])
            distance = np.abs(x[bins == tail] - edges[end]) / spacing
            density[bins == tail] = 2 / (self.n_rows * spacing) * (1 / (1 + distance)) ** 3
        return np.asarray(mass + density * self._step + 1e-200)

    def ratios(self, x: Float64, lifts: Float64) -> Float64:
        distinct, places = np.unique(x, return_inverse=True)
        lift = lifts[np.arange(len(x)), self.variable.codes(distinct)[places]]
        found = self._replacements(distinct)[places]
        if not self.is_date:
            slips = self._slips(distinct, places, lifts)
            found[:, DECIMAL], found[:, UNIT] = (
                slips[:, it].sum(1) for it in (~_IS_UNIT, _IS_UNIT)
            )
        return np.minimum(found / lift[:, None], 1e30)

    def suggestions(self, x: Float64, lifts: Float64, marginal: Float64, kinds: Indices) -> Float64:
        """What the slip was made from; or else the median, which a blank gets too."""
        codes, half = np.arange(len(marginal)), np.full(len(x), 0.5)
        found = self.rounded(self.variable.quantile(codes, lifts * marginal, half))
        if (slipped := np.isin(kinds, (DECIMAL, UNIT))).any():
            own, is_unit = x[slipped], kinds[slipped, None] == UNIT
            slips = self._slips(own, np.arange(len(own)), lifts[slipped]) * (is_unit == _IS_UNIT)
            meant = _tidy(own / FACTORS[slips.argmax(axis=1)])
            found[slipped] = np.where(is_unit[:, 0], self.rounded(meant), meant)
        return found

    def rounded(self, x: Float64) -> Float64:
        step = self.variable.grid.step
        return _tidy(np.rint(x / step) * step if step else x)

    def relative_to_swap(self, x: Float64, meant: Float64) -> Float64:
        """For numbers that should be `meant`: P(as written | any error) / P(the same | a swap)."""
        slips = np.isclose(x[:, None], meant[:, None] * FACTORS, rtol=0.002, atol=0) @ _SHARES
        return np.asarray(
            self._replacements(x).sum(axis=1) + slips / self.mass(x) * (not self.is_date)
        )

    def _replacements(self, x: Float64) -> Float64:
        """The ratios of errors that leave no trace of the true number, times the cell's lift."""
        grid, mass, found = self.variable.grid, self.mass(x), np.zeros((len(x), N_KINDS))
        # Half of all stray numbers lie within one range of the middle.
        distance = np.abs(x - grid.edges[grid.starts[len(grid.starts) // 2]]) / self._range
        found[:, SWAP], found[:, STRAY] = (
            1,
            self._step / (2 * self._range * (1 + distance) ** 2) / mass,
        )
        is_placeholder = np.isin(x, _PLACEHOLDERS) | ((x == 0) & (mass < _MOST_ZEROS))
        found[:, PLACEHOLDER] = is_placeholder * (not self.is_date) / (3 * mass)
        return found

    def _slips(self, x: Float64, places: Indices, lifts: Float64) -> Float64:
        """The ratio for each factor (len(places), n_factors), times the cell's own lift."""
        step, meant, size = self.variable.grid.step, x[:, None] / FACTORS, np.abs(FACTORS)
        # A result that was rounded to the step could have come from 1 / size numbers.
        weights = np.broadcast_to(1 / size, meant.shape)
        is_off, extra_digit = is_off_step(x, step)[:, None], self.off_step / 10
        if step:
            exact = np.where(is_off_step(meant, step), extra_digit, 1)
            shrunk = np.where(is_off, exact / extra_digit, (1 + weights) / 2)
            weights = np.where(_IS_UNIT, weights, np.where(size < 1, shrunk, exact))
        nearest = np.rint(meant / step) * step if step else meant
        bins = self.variable.codes(nearest.ravel()).reshape(meant.shape)
        own, masses = self.mass(x)[:, None], self.mass(nearest.ravel()).reshape(meant.shape)
        # With so many units, one often leads to a common number by chance. That is no evidence.
        grid = self.variable.grid
        even = grid.bin_masses * self._step / np.maximum(grid.means_and_widths()[1], self._step)
        even[[0, -1]] = 0
        smooth = np.minimum(masses, even[bins]) / np.maximum(
            own, even[self.variable.codes(x), None]
        )
        weights = weights * _SHARES * np.where(_IS_UNIT, smooth, masses / own)
        weights *= (nearest != x[:, None]) & (x[:, None] != 0)
        return np.asarray(weights[places] * np.take_along_axis(lifts, bins[places], axis=1))

    @property
    def _range(self) -> float:
        return 20 * self.variable.grid.tail_scale

    @property
    def _step(self) -> float:
        return self.variable.grid.step or 1e-6 * self._range


def _tidy(x: Float64) -> Array:
    """Without the last digits' noise, so that 0.1 * 3 is 0.3."""
    return np.array([float(f"{it:.15g}") for it in x.tolist()])
