"""Dates that are modelled as the gap since an earlier date of their row, their anchor.

If a row has such a date but not its anchor, the anchor is taken to lie the median gap before it,
and the gap is unobserved. That is close, since a gap varies far less than its anchor does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nadekit._rows import UNOBSERVED, NumericVariable, Rows
from nadekit._schema.columns.base import Column, ModelledColumn
from nadekit._schema.columns.date import DateColumn
from nadekit._schema.normalise import quantiles
from nadekit._schema.sketches import Numbers
from nadekit._schema.summaries import ColumnSummary
from nadekit._typing import Array, Float64, Indices

# A date gets an anchor if its gap varies by less than this share of what the date itself does.
_LARGEST_SPREAD = 0.25


def with_gaps(
    columns: list[Column], summaries: list[ColumnSummary], gaps: dict[tuple[int, int], Numbers]
) -> list[Column]:
    """The columns, with an anchor for each date that closely follows another."""
    columns, candidates = list(columns), []
    for (first, second), numbers in gaps.items():
        numbers = numbers.with_ends()
        back = Numbers(-numbers.values[::-1], numbers.counts[::-1], numbers.masses[::-1], 0, 0)
        for anchor, later, own in (first, second, numbers), (second, first, back):
            low, median, high = quantiles(own.values, own.counts, np.array([0.1, 0.5, 0.9]))
            dates = summaries[later].numbers_with_ends()
            spread = np.ptp(quantiles(dates.values, dates.counts, np.array([0.1, 0.9])))
            if high - low < _LARGEST_SPREAD * spread:
                # The earliest date comes first, as the anchor of all that it can be.
                candidates.append((median < 0, -median, anchor, later, own))
    anchors, followers = set[int](), set[int]()
    for *_, anchor, later, own in sorted(candidates, key=lambda it: it[:4]):
        one, two = columns[anchor], columns[later]
        is_taken = anchor in followers or later in anchors | followers
        if is_taken or not (isinstance(one, DateColumn) and isinstance(two, DateColumn)):
            continue
        if not one.has_blank and (one.step, one.zone) == (two.step, two.zone):
            columns[later] = two.after(one, own)
            anchors, followers = anchors | {anchor}, followers | {later}
    return columns


class Link(NamedTuple):
    """A later date and its anchor: their indices, and their columns of `Rows.values`."""

    later: int
    anchor: int
    later_slot: int
    anchor_slot: int
    median: float


class View(NamedTuple):
    """In these `rows`, a date is `offset` + `sign` * the variable of the index `source`."""

    rows: Indices
    source: int
    sign: int
    offset: Float64
    is_exact: bool


@dataclass(frozen=True)
class Gaps:
    """Converts between dates and gaps. `dates` is `Rows.dates`, the numbers as they were given."""

    columns: Sequence[ModelledColumn]
    links: list[Link]

    @classmethod
    def of(cls, columns: Sequence[ModelledColumn], slots: dict[int, int]) -> "Gaps":
        index_of = {
            it.name: index for index, it in enumerate(columns) if isinstance(it, DateColumn)
        }
        links = []
        for later, column in enumerate(columns):
            if isinstance(column, DateColumn) and column.anchor:
                anchor, median = index_of[column.anchor[0]], column.anchor[1]
                links.append(Link(later, anchor, slots[later], slots[anchor], median))
        return cls(columns, links)

    def from_dates(self, rows: Rows) -> Rows:
        """Rows whose columns were encoded one by one, with each later date as its gap."""
        if not self.links:
            return rows
        (codes, values), dates = rows.take(), rows.values
        for link in self.links:
            stand_in = dates[:, link.later_slot] - link.median
            lacking = np.isnan(values[:, link.anchor_slot]) & ~np.isnan(stand_in)
            self._put(codes, values, link.anchor, link.anchor_slot, stand_in, lacking)
            gaps = dates[:, link.later_slot] - dates[:, link.anchor_slot]
            self._put(codes, values, link.later, link.later_slot, gaps, ~np.isnan(stand_in))
        return replace(rows, codes=codes, values=values, dates=dates)

    def to_dates(self, values: Float64, dates: Float64 | None = None) -> Float64:
        """Complete rows' numbers, with each gap as a date again. Known `dates` are kept."""
        if not self.links:
            return values
        known, found = np.full_like(values, np.nan) if dates is None else dates, values.copy()
        for link in reversed(self.links):
            anchor = known[..., link.later_slot] - values[..., link.later_slot]
            np.copyto(found[..., link.anchor_slot], anchor, where=~np.isnan(anchor))
        np.copyto(found, known, where=~np.isnan(known))
        for link in self.links:
            column, anchor = self.columns[link.later], found[..., link.anchor_slot]
            assert isinstance(column, DateColumn)
            later = anchor + values[..., link.later_slot]
            is_inside = (column.low <= anchor) & (anchor <= column.high)
            found[..., link.later_slot] = np.where(
                is_inside, later.clip(column.low, column.high), later
            )
        return np.where(np.isnan(known), found, known)

    def estimated(self, dates: Float64) -> Array:
        """Which rows have a date but not its anchor."""
        known = ~np.isnan(dates)
        return np.asarray(
            np.any(
                [known[:, it.later_slot] > known[:, it.anchor_slot] for it in self.links], axis=0
            )
        )

    def views(self, index: int, dates: Float64 | None, n_rows: int) -> Iterator[View]:
        """The variables that decide a column in each row, when the other dates are given."""
        left = np.ones(n_rows, bool)
        for link in self.links if dates is not None else ():
            assert dates is not None
            if index == link.later:
                known = ~np.isnan(anchor := dates[:, link.anchor_slot])
                yield View(np.flatnonzero(known), index, 1, anchor[known], True)
                rows = np.flatnonzero(~known)
                yield View(rows, link.anchor, 1, np.full(len(rows), link.median), False)
                return
            if index == link.anchor:
                known = left & ~np.isnan(later := dates[:, link.later_slot])
                yield View(np.flatnonzero(known), link.later, -1, later[known], False)
                left &= ~known
        yield View(np.flatnonzero(left), index, 1, np.zeros(left.sum()), True)

    @property
    def slots(self) -> dict[int, int]:
        """For the index of each later date and of each anchor, its column of `Rows.values`."""
        pairs = [((it.later, it.later_slot), (it.anchor, it.anchor_slot)) for it in self.links]
        return dict(pair for both in pairs for pair in both)

    def _put(
        self, codes: Array, values: Float64, index: int, slot: int, x: Float64, where: Array
    ) -> None:
        variable = self.columns[index].variable
        assert isinstance(variable, NumericVariable)
        codes[where, index] = np.where(np.isnan(x[where]), UNOBSERVED, variable.codes(x[where]))
        values[where, slot] = x[where]
