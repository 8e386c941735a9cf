"""A variable's outcomes as a finite list of states, so that a query can sum over them.

A label, a blank, a point mass and a grid's bin are each a state. A bin's `low` and `high` give
only its mean and its effective width. Under a mixture, other numbers are cut into intervals.
An interval's own probability is exact; later columns are conditioned on its midpoint.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from nadekit._typing import Array, Float64, Indices


@dataclass(frozen=True, eq=False)
class States:
    """The states of one or more columns. A column's numbers are sorted, and its blank is last."""

    column: Indices
    code: Array
    slot: Indices  # The column's place in `values`, or -1.
    value: Float64  # NaN for a label, a bin or a blank.
    half_width: Float64  # In u, for an interval.
    low: Float64  # A whole number spans 1; a point mass of a real number has no width.
    high: Float64
    in_support: Array  # Whether `sample` may give it.
    is_blank: Array

    def where(self, chosen: Array | slice) -> "States":
        return States(*(getattr(self, it.name)[chosen] for it in fields(self)))

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.column)

    @cached_property
    def starts(self) -> Indices:
        return np.asarray(self.sizes.cumsum() - self.sizes)

    @cached_property
    def is_spread(self) -> Array:
        return self.high > self.low

    @cached_property
    def widths(self) -> Float64:
        """For one column, the divisor that turns each mass into a density. An unbounded interval
        has most of its mass near its finite edge, so it gets the width of its neighbour."""
        widths = np.where(self.is_spread, self.high - self.low, 1)
        spread = np.flatnonzero(self.is_spread)
        if len(spread) > 2:
            widths[spread[[0, -1]]] = widths[spread[[1, -2]]]
        return widths

    def of_column(self, index: int) -> "States":
        return self.where(slice(self.starts[index], self.starts[index] + self.sizes[index]))

    def count_joint(self, unknown: Array) -> Float64:
        """How many joint states each row's `unknown` cells have, up to 1e18."""
        log_count = np.einsum("nd,d->n", unknown, np.log(self.sizes))
        return np.exp(np.minimum(log_count, 41)).round()  # type: ignore[no-any-return]

    def put(self, codes: Array, values: Float64, rows: Indices, chosen: Indices) -> None:
        """Set a cell of each of `rows` to a state. `values` must have room for half-widths."""
        codes[rows, self.column[chosen]] = self.code[chosen]
        if values.shape[1]:
            numeric = self.slot[chosen] >= 0
            rows, chosen = rows[numeric], chosen[numeric]
            values[rows, self.slot[chosen]] = self.value[chosen]
            values[rows, self.slot[chosen] + values.shape[1] // 2] = self.half_width[chosen]

    def enumerate(self, unknown: Array) -> tuple[Indices, Indices, Indices]:
        """Every joint state of each row's `unknown` cells.

        Returns each joint state's row; then, for each cell of a joint state, that joint state
        and the cell's own.
        """
        counts = self.count_joint(unknown).astype(np.int64)
        owner = np.arange(len(counts)).repeat(counts)
        rest = np.arange(len(owner)) - (counts.cumsum() - counts)[owner]
        columns, n_cells = np.nonzero(unknown)[1], unknown.sum(axis=1)
        firsts = n_cells.cumsum() - n_cells
        joints, chosen = [owner[:0]], [owner[:0]]
        for rank in range(n_cells.max(initial=0)):  # The digits of a mixed-radix number.
            joint = np.flatnonzero(n_cells[owner] > rank)
            column = columns[firsts[owner[joint]] + rank]
            rest[joint], digit = np.divmod(rest[joint], self.sizes[column])
            joints.append(joint)
            chosen.append(self.starts[column] + digit)
        return owner, np.concatenate(joints), np.concatenate(chosen)

    def holding(self, codes: Array, x: Float64 | None) -> Indices:
        """Among the states of one column, those that hold these cells."""
        is_spread, spread = self.is_spread, np.flatnonzero(self.is_spread)
        by_code = np.full(max(self.code.max(), codes.max(initial=0)) + 1, -1)
        is_coded = ~is_spread | np.isnan(self.value)
        by_code[self.code[is_coded]] = np.flatnonzero(is_coded)
        if x is None or not len(spread):
            return by_code[codes].clip(min=0)
        around = spread[np.searchsorted(self.high[spread], x).clip(max=len(spread) - 1)]
        return np.where(by_code[codes] < 0, around, by_code[codes])

    @cached_property
    def edges(self) -> tuple[Float64, Indices, Indices]:
        """One column's distinct edges, and each state's two. A blank has the same one twice."""
        edges, places = np.unique(np.nan_to_num([self.low, self.high]), return_inverse=True)
        return edges, places[0], places[1]
