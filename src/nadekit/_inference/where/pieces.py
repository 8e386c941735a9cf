"""A column's outcomes in pieces, cut at the constants that a condition compares it with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nadekit._grid import GridVariable
from nadekit._schema.columns.base import ModelledColumn
from nadekit._schema.columns.numeric import NumericColumn
from nadekit._typing import Array, Float64, Indices

_FEW_VALUES, _N_QUANTILES = 2048, 65


@dataclass(frozen=True)
class Pieces:
    """A piece is a label or a blank, with its `code`, or the numbers from `low` to `high`.

    Those are multiples of `unit`, unless that is 0. `mass` is about the piece's share of the rows.
    A piece that `is_spare` is one that a free sample never has, such as beyond the training range.
    """

    column: ModelledColumn
    unit: float
    code: Array
    low: Float64
    high: Float64
    mass: Float64
    is_spare: Array

    @classmethod
    def of(
        cls,
        column: ModelledColumn,
        support: Array,
        sample: tuple[Array, Float64 | None],
        constants: Sequence[float],
    ) -> "Pieces":
        """`support` has the codes that may be drawn, and `sample` the codes and numbers of some."""
        variable, (codes, x) = column.variable, sample
        labels = np.flatnonzero(support[:-1] | variable.is_bit)
        labels = labels[labels == variable.blank_code] if variable.is_numeric else labels
        mass = (np.bincount(codes, minlength=variable.n_discrete)[labels] + 1) / len(codes)
        if not isinstance(column, NumericColumn) or x is None:
            return cls(column, 0, labels, mass * np.nan, mass * np.nan, mass, labels < 0)
        unit, low, high, is_spare = _intervals(column, x[~np.isnan(x)], np.array(constants, float))
        numbers = cls(column, unit, np.zeros(len(low), np.int16), low, high, low * 0, is_spare)
        low, high = (np.append(it, mass * np.nan) for it in (low, high))
        mass = np.append(numbers._masses(x[~np.isnan(x)]) * (1 - mass.sum()).clip(1e-3), mass)
        code = np.append(numbers.code, labels).astype(np.int16)
        return cls(column, unit, code, low, high, mass, np.append(is_spare, labels < 0))

    def __len__(self) -> int:
        return len(self.low)

    @property
    def is_single(self) -> Array:
        return ~(self.high > self.low)

    def where(self, chosen: Array) -> "Pieces":
        names = ("code", "low", "high", "mass", "is_spare")
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})

    def middles(self) -> tuple[Array, Float64, Float64]:
        return self.at(np.arange(len(self)), np.full(len(self), 0.5))

    def at(self, chosen: Indices, shares: Float64) -> tuple[Array, Float64, Float64]:
        """The codes and numbers that lie these shares of the way through the chosen pieces.

        Also the log of the factor that turns a network's probability of such a cell into that of
        its piece: exactly in a grid, and else on average over uniform shares.
        """
        column, unit, low = self.column, self.unit, self.low[chosen]
        if not isinstance(column, NumericColumn):
            return self.code[chosen], low, np.zeros(len(low))
        variable, size, is_number = column.variable, self.high[chosen] - low, ~np.isnan(low)
        if unit:
            count = np.rint(size / unit) + 1
            x, size = (
                low + np.floor(shares * count) * unit,
                count * (1 if column.is_integer else unit),
            )
        else:
            x = low + shares * size
        x = x if column.decimals is None or not unit else x.round(column.decimals)
        codes = np.where(is_number, variable.codes(np.nan_to_num(x)), self.code[chosen])
        if not isinstance(variable, GridVariable):
            is_number &= codes == variable.n_discrete  # Not a point mass.
            return codes, x, np.log(np.where(is_number & (size > 0), size, 1))
        # A sample is never off the step, where the scores keep some mass.
        off = variable.cycle.off_stride if variable.cycle else variable.grid.off_step
        log_factors = np.log(np.where(size > 0, size, 1) / (1 - off)) + variable.log_within(x)
        return codes, x, np.where(is_number, log_factors, 0)

    def _masses(self, x: Float64) -> Float64:
        variable = self.column.variable
        if isinstance(variable, GridVariable) and variable.cycle is None:
            codes, _, log_factors = self.middles()
            return np.asarray(np.exp(log_factors) * variable.grid.bin_masses[codes] + 1e-100)
        assert isinstance(self.column, NumericColumn)
        knots = np.sort(np.r_[self.column.low, x, self.column.high])
        shares = np.linspace(0, 1, _N_QUANTILES)
        knots, margin = np.quantile(knots, shares), self.unit / 2 or 1e-9 * np.ptp(knots)
        ends = np.interp([self.low - margin, self.high + margin], knots, shares)
        return np.asarray(ends[1] - ends[0] + 1e-12)


def _intervals(
    column: NumericColumn, sample: Float64, constants: Float64
) -> tuple[float, Float64, Float64, Array]:
    """The unit of a column's samples, its pieces' two ends, and which pieces are spare."""
    variable, low, high = column.variable, column.low, column.high
    unit = 1.0 if column.is_integer else 0.0 if column.decimals is None else 0.1**column.decimals
    unit, points = round(unit, 17), np.array(variable.points)
    edges = np.quantile(np.r_[low, sample, high], np.linspace(0, 1, _N_QUANTILES))
    if isinstance(variable, GridVariable) and variable.cycle:
        unit = variable.cycle.stride
    elif isinstance(variable, GridVariable):
        unit, edges = variable.grid.step, variable.grid.edges
        points = edges[1:][np.diff(edges) == 0]
    constants = constants[abs(constants) < 1e100]
    # Beyond the range, pieces reach a little past the furthest constant.
    reach = max((high - low) / 20, 2 * unit) or 1
    ends = [constants.min(initial=low) - reach, constants.max(initial=high) + reach]
    if not unit:
        cuts = np.unique(np.r_[edges, constants, low, high, ends])
        singles = np.union1d(points, constants)
        lows, highs = np.r_[cuts[:-1], singles], np.r_[cuts[1:], singles]
        has_no_mass = np.r_[cuts[1:] < cuts[:-1], ~np.isin(singles, points)]
        return 0, lows, highs, (lows < low) | (highs > high) | has_no_mass
    first, last = np.ceil(low / unit - 1e-6), np.floor(high / unit + 1e-6)
    near = np.floor(np.r_[constants, points] / unit)[:, None] + np.arange(-1, 3)
    every = np.arange(first, last + 1 if last - first < _FEW_VALUES else first)
    starts = np.unique(
        np.r_[np.ceil(np.r_[edges, ends] / unit), near.ravel(), every, first, last + 1]
    )
    # A whole number between two steps, as 150 is among hundreds.
    between = constants[(constants % unit > 0) & (constants % 1 == 0) & column.is_integer]
    is_spare = np.r_[(starts[:-1] < first) | (starts[:-1] > last), np.ones(len(between), bool)]
    lows, highs = (np.r_[it * unit, between] for it in (starts[:-1], starts[1:] - 1))
    return unit, lows, highs, is_spare
