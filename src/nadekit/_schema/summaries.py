"""All that fitting a schema needs to know of some rows. Summaries of parts merge into one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nadekit._errors import InputError
from nadekit._frames import zones
from nadekit._frames.cells import TEMPORAL, Cells, Name, declaration
from nadekit._frames.table import Table
from nadekit._schema import normalise as numbers
from nadekit._schema.columns import STEPS
from nadekit._schema.kinds import Declaration, Kinds, declared_kinds
from nadekit._schema.sketches import Labels, Numbers
from nadekit._typing import Float64

# The distinct numbers that a bounded summary keeps: in all, and for one column.
_NUMBERS_OF_A_TABLE, _FEWEST_OF_A_COLUMN, _MOST_OF_A_COLUMN = 1 << 22, 1 << 11, 1 << 16
# Parts may differ in family within one of these, and then take the later one.
_WIDENINGS = (("boolean", "integer", "float"), TEMPORAL)


@dataclass(frozen=True)
class ColumnSummary:
    """A column's rows of weight above 0. A date column's numbers are microseconds from 1970."""

    name: Name
    declared: Declaration | None
    family: str
    dtype: dict[str, Any]
    n_blank: int = 0
    n_filled: int = 0
    labels: Labels | None = None
    numbers: Numbers | None = None
    # The next four hold for every row, even if `numbers` is a sample.
    is_binary: bool = True
    decimals: int | None = 0
    step: int = max(STEPS)
    are_local_midnights: bool = True

    @classmethod
    def of(cls, cells: Cells, declared: Declaration | None, weights: Float64) -> "ColumnSummary":
        summary = cls(cells.name, declared, cells.family, cells.dtype)
        if declared == "ignore":
            return summary
        used = weights > 0
        filled = used & ~cells.blank
        n_filled = int(np.count_nonzero(filled))
        summary = replace(summary, n_blank=int(used.sum()) - n_filled, n_filled=n_filled)
        if not n_filled or declared == "binary":
            return summary
        if declared is None and cells.family == "other" and not cells.dtype.get("categorical"):
            raise cells.error(
                filled,
                "is in a column that is not numbers, text or dates. Convert the column, "
                f"or leave it out with {declaration(cells.name, 'ignore')}.",
            )
        is_labelled = declared == "categorical" or not isinstance(declared, str | None)
        if is_labelled or (declared is None and cells.index is not None):
            labels, index = cells.factorize()
            seen = np.flatnonzero(np.bincount(index[filled]))
            return replace(summary, labels=Labels([labels[place] for place in seen]))
        is_date = declared == "date" or (declared is None and cells.family in TEMPORAL)
        x = cells.moments() if is_date else cells.numbers()
        filled &= ~np.isnan(x)  # Text such as "nan".
        if not filled.any():
            return summary
        summary = replace(summary, numbers=(tally := Numbers.of(x[filled], weights[filled])))
        if is_date:
            return replace(
                summary,
                step=next(step for step in STEPS if not (tally.values % step).any()),
                are_local_midnights=zones.are_midnights(tally.values, cells.dtype.get("zone")),
            )
        return replace(
            summary,
            is_binary=len(tally.values) <= 2 and set(tally.values) <= {0, 1},
            decimals=numbers.decimal_places(tally.values, single=cells.data.dtype == np.float32),
        )

    def merged(self, other: "ColumnSummary") -> "ColumnSummary":
        typed = self._wider(other)
        dtype = dict(typed.dtype)
        if "categories" in dtype:
            every = [*self.dtype.get("categories", []), *other.dtype.get("categories", [])]
            dtype["categories"] = list(dict.fromkeys(every))
        widths = {it.dtype.get("numpy") for it in (self, other) if it.n_filled}
        if self.family == other.family and len(widths - {None}) == 2:
            dtype = {"numpy": np.result_type(*widths).name}
        decimals = [it for it in (self.decimals, other.decimals) if it is not None]
        return replace(
            typed,
            dtype=dtype,
            n_blank=self.n_blank + other.n_blank,
            n_filled=self.n_filled + other.n_filled,
            labels=_merged(self.labels, other.labels),
            numbers=_merged(self.numbers, other.numbers),
            is_binary=self.is_binary and other.is_binary,
            decimals=max(decimals) if len(decimals) == 2 else None,
            step=min(self.step, other.step),
            are_local_midnights=self.are_local_midnights and other.are_local_midnights,
        )

    def bounded(self, most_numbers: int) -> "ColumnSummary":
        return replace(
            self,
            labels=self.labels and self.labels.bounded(),
            numbers=self.numbers and self.numbers.bounded(most_numbers),
        )

    def _wider(self, other: "ColumnSummary") -> "ColumnSummary":
        """The part whose dtype holds both. A part of nothing but blanks has no say."""
        if not (self.n_filled and other.n_filled):
            return other if other.n_filled else self
        families = {self.family, other.family}
        if (self.labels is None) == (other.labels is None):
            if len(families) == 1:
                return self
            for ranks in _WIDENINGS:
                if families <= set(ranks):
                    return max(self, other, key=lambda it: ranks.index(it.family))
            if self.labels is not None or self.declared is not None:
                return other if other.family == "string" else self
        raise InputError(
            f"column {self.name!r} holds {self.family} values in some rows and {other.family} "
            f"values in others. Give it one dtype, or use {declaration(self.name, 'categorical')}."
        )


@dataclass(frozen=True)
class TableSummary:
    columns: list[ColumnSummary]
    container: dict[str, str]
    n_rows: int  # Of weight above 0.

    @classmethod
    def of(cls, table: Table, kinds: Kinds, weights: Float64) -> "TableSummary":
        declared = declared_kinds(kinds, table.names)
        columns = [
            ColumnSummary.of(table.column(position), declared.get(position), weights)
            for position in range(len(table.names))
        ]
        return cls(columns, table.container, int(np.count_nonzero(weights)))

    def merged(self, other: "TableSummary") -> "TableSummary":
        """The bounded summary of both sets of rows."""
        if [it.name for it in self.columns] != [it.name for it in other.columns]:
            raise InputError("the parts of X differ in their columns. Give each the same ones.")
        columns = [one.merged(two) for one, two in zip(self.columns, other.columns, strict=True)]
        return TableSummary(columns, self.container, self.n_rows + other.n_rows).bounded()

    def bounded(self) -> "TableSummary":
        """A summary whose size does not grow with the rows."""
        share = _NUMBERS_OF_A_TABLE // len(self.columns)
        most = min(max(share, _FEWEST_OF_A_COLUMN), _MOST_OF_A_COLUMN)
        return replace(self, columns=[column.bounded(most) for column in self.columns])


def _merged(one: Any, other: Any) -> Any:
    return one or other if one is None or other is None else one.merged(other)
