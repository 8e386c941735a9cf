"""What fitting needs to know of a column's cells. The summaries of chunks merge into one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nadekit._errors import InputError, Setting
from nadekit._frames.cells import TEMPORAL, Cells, Name
from nadekit._frames.zones import DAY
from nadekit._schema.sketches import Labels, Numbers
from nadekit._typing import Float64

Declaration = str | Sequence[Any]  # A kind's name, or a categorical column's labels.
# Chunks may differ in family within one of these, and then take the later one.
_WIDENINGS = (("boolean", "integer", "float"), TEMPORAL)


@dataclass(frozen=True)
class ColumnSummary:
    """A column's rows of weight above 0. A date column's numbers are microseconds from 1970."""

    name: Name
    family: str
    dtype: dict[str, Any]
    n_blank: int = 0
    n_filled: int = 0
    declared: Declaration | None = None
    labels: Labels | None = None
    numbers: Numbers | None = None
    large: Labels | None = None  # Its whole numbers from 2**53 on, which `numbers` may round.
    # The next four hold for every row, even if `numbers` is a sample.
    is_binary: bool = True
    decimals: int | None = 0
    step: int = DAY  # The coarsest unit of time in which all dates are whole.
    are_local_midnights: bool = True

    @classmethod
    def of(cls, cells: Cells, weights: Float64, x: Float64 | None = None) -> "ColumnSummary":
        """The counts of blank and filled cells and, given the cells as numbers `x`, those."""
        used = weights > 0
        filled = used & ~cells.blank
        n_filled = int(np.count_nonzero(filled))
        summary = cls(cells.name, cells.family, cells.dtype, int(used.sum()) - n_filled, n_filled)
        if x is None or not (filled := filled & ~np.isnan(x)).any():  # Text may hold "nan".
            return summary
        return replace(summary, numbers=Numbers.of(x[filled], weights[filled]))

    @property
    def is_number(self) -> bool:
        return self.numbers is not None and self.family in _WIDENINGS[0]

    @property
    def rounds_integers(self) -> bool:
        large = self.large or Labels()
        return large.hashes is not None or any(int(float(it)) != it for it in large.seen)

    @property
    def exact_labels(self) -> Labels | None:
        """Its labels; or all its distinct whole numbers, if floats would round some."""
        if not (self.rounds_integers and self.large and self.numbers and self.numbers.share == 1):
            return self.labels
        small = self.numbers.values[np.abs(self.numbers.values) < 2**53]
        return self.large.merged(Labels(small.astype(np.int64).tolist()))

    @property
    def n_labels_text(self) -> str:
        labels = self.labels or Labels()
        return f"{'' if labels.hashes is None else 'about '}{min(labels.count, self.n_filled):,}"

    def numbers_with_ends(self) -> Numbers:
        if self.numbers is None:
            raise self.no_values_error()
        return self.numbers.with_ends()

    def no_values_error(self) -> InputError:
        problem = f"column {self.name!r} is blank throughout. Leave it out with "
        return InputError(problem, Setting("kinds", "ignore", self.name), ".")

    def merged(self, other: "ColumnSummary") -> "ColumnSummary":
        typed = self._wider(other)
        dtype = dict(typed.dtype)
        if "categories" in dtype:
            every = [*self.dtype.get("categories", []), *other.dtype.get("categories", [])]
            dtype["categories"] = list(dict.fromkeys(every))
        if "scale" in dtype:
            dtype["scale"] = max(it.dtype.get("scale", 0) for it in (self, other))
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
            large=_merged(self.large, other.large),
            is_binary=self.is_binary and other.is_binary,
            decimals=max(decimals) if len(decimals) == 2 else None,
            step=min(self.step, other.step),
            are_local_midnights=self.are_local_midnights and other.are_local_midnights,
        )

    def bounded(self, most_numbers: int) -> "ColumnSummary":
        numbers = self.numbers and self.numbers.bounded(most_numbers)
        labels, large = (it and it.bounded() for it in (self.labels, self.large))
        return replace(self, labels=labels, numbers=numbers, large=large)

    def _wider(self, other: "ColumnSummary") -> "ColumnSummary":
        """The summary whose dtype holds both. One of nothing but blanks does not count."""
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
            "values in others. Give it one dtype, or use ",
            Setting("kinds", "categorical", self.name),
            ".",
        )


def _merged(one: Any, other: Any) -> Any:
    return one or other if one is None or other is None else one.merged(other)
