"""The summaries of all of a table's columns."""

from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np

from nadekit._errors import InputError, Setting
from nadekit._frames.cells import TEMPORAL, Cells
from nadekit._frames.table import Table
from nadekit._schema.columns import COLUMN_TYPES
from nadekit._schema.kinds import Kinds, column_type, declared_kinds
from nadekit._schema.sketches import Numbers
from nadekit._schema.summaries import ColumnSummary, Declaration
from nadekit._typing import Float64

# The distinct numbers that a bounded summary keeps: in all, and for one column.
_NUMBERS_OF_A_TABLE, _FEWEST_OF_A_COLUMN, _MOST_OF_A_COLUMN = 1 << 22, 1 << 11, 1 << 16
_MOST_DATES = 8  # Whose pairs are compared.


@dataclass(frozen=True)
class TableSummary:
    columns: list[ColumnSummary]
    container: dict[str, Any]
    n_rows: int  # Of weight above 0.
    # For the positions of two date columns, the second's microseconds after the first's.
    gaps: dict[tuple[int, int], Numbers] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, kinds: Kinds, weights: Float64) -> "TableSummary":
        declared = declared_kinds(kinds, table.names)
        columns = [
            _summarise(table.column(position), declared.get(position), weights)
            for position in range(len(table.names))
        ]
        dates = [at for at, it in enumerate(columns) if it.family in TEMPORAL and it.numbers]
        gaps = _gaps({at: table.column(at).moments() for at in dates[:_MOST_DATES]}, weights)
        return cls(columns, table.container, int(np.count_nonzero(weights)), gaps)

    def merged(self, other: "TableSummary") -> "TableSummary":
        """The bounded summary of both sets of rows."""
        if [it.name for it in self.columns] != [it.name for it in other.columns]:
            raise InputError("the parts of X differ in their columns. Give each the same ones.")
        columns = [one.merged(two) for one, two in zip(self.columns, other.columns, strict=True)]
        gaps = self.gaps | other.gaps
        gaps |= {
            pair: it.merged(other.gaps[pair])
            for pair, it in self.gaps.items()
            if pair in other.gaps
        }
        return TableSummary(columns, self.container, self.n_rows + other.n_rows, gaps).bounded()

    def bounded(self) -> "TableSummary":
        """A summary whose size does not grow with the rows."""
        share = _NUMBERS_OF_A_TABLE // len(self.columns)
        most = min(max(share, _FEWEST_OF_A_COLUMN), _MOST_OF_A_COLUMN)
        gaps = {pair: it.bounded(_FEWEST_OF_A_COLUMN) for pair, it in self.gaps.items()}
        return replace(self, columns=[column.bounded(most) for column in self.columns], gaps=gaps)


def _gaps(moments: dict[int, Float64], weights: Float64) -> dict[tuple[int, int], Numbers]:
    found = {}
    for first, second in combinations(moments, 2):
        gaps = moments[second] - moments[first]
        if (known := (weights > 0) & ~np.isnan(gaps)).any():
            found[first, second] = Numbers.of(gaps[known], weights[known])
    return found


def _summarise(cells: Cells, declared: Declaration | None, weights: Float64) -> ColumnSummary:
    if not (filled := (weights > 0) & ~cells.blank).any():
        return replace(ColumnSummary.of(cells, weights), declared=declared)
    if declared is not None:
        return replace(column_type(declared).summarise(cells, weights), declared=declared)
    if cells.family == "other" and not cells.dtype.get("categorical"):
        problem = "is in a column that is not numbers, text or dates."
        ignore = Setting("kinds", "ignore", cells.name)
        raise cells.error(filled, problem, "Convert the column, or leave it out with ", ignore, ".")
    return next(each for each in COLUMN_TYPES if each.accepts(cells)).summarise(cells, weights)
