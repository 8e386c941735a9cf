"""The values of a column or an expression, in the form that rules compute with."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nadekit._errors import InputError, shown
from nadekit._frames import zones
from nadekit._frames.cells import SPANS, TEMPORAL, Cells, Name, label_key, microseconds
from nadekit._typing import Array, Float64

# Numbers that were computed and then written with a dozen digits still count as equal.
_FLOAT64_ERROR, _FLOAT32_ERROR = 1e-12, 2.4e-7
_WORDS = {"true": 1, "yes": 1, "y": 1, "t": 1, "false": 0, "no": 0, "n": 0, "f": 0}
_EXAMPLES = {"date": "'2024-12-31'", "duration": "INTERVAL 30 MINUTE or '09:30'"}


@dataclass(frozen=True)
class Values:
    """`x` has a number for each row, or one for all of them, and NaN for a blank.

    `kind` is "number" or "boolean"; "date" or "duration", in microseconds; "text", where `x` is a
    place in `labels`; or "null". `error` bounds the rounding error of `x`.
    """

    kind: str
    x: Float64
    error: Any = 0.0
    labels: Any = None
    zone: str | None = None

    @classmethod
    def of_cells(cls, cells: Cells) -> "Values":
        if cells.family in SPANS:
            return cls("duration", cells.numbers(microseconds))
        if cells.family in TEMPORAL and cells.index is None:
            return cls("date", cells.numbers(), zone=cells.dtype.get("zone"))
        if cells.family in ("boolean", "integer", "float"):
            x = cells.numbers()
            if cells.family == "float":
                error = _FLOAT32_ERROR if cells.data.dtype == np.float32 else _FLOAT64_ERROR
                return cls("number", x, error * np.abs(x))
            if not (np.abs(x) >= 2**53).any():  # Longer codes keep their digits as text.
                return cls("boolean" if cells.family == "boolean" else "number", x)
        labels, index = cells.factorize()
        text = np.array([*map(label_key, labels), ""], object)
        return cls("text", np.where(index < 0, np.nan, index), labels=text)

    @classmethod
    def of_constant(cls, value: Any) -> "Values":
        if value is None:
            return cls("null", np.full(1, np.nan))
        if isinstance(value, dt.timedelta):
            return cls("duration", np.full(1, float(microseconds(value))))
        labels = np.array([label_key(value)], object)
        if isinstance(value, str):
            return cls("text", np.zeros(1), labels=labels)
        kind = "boolean" if isinstance(value, bool) else "number"
        return cls(kind, np.full(1, float(value)), abs(value) * 2e-16 * (value % 1 > 0), labels)

    @classmethod
    def of_truth(cls, holds: Array, blank: Array) -> "Values":
        return cls("boolean", np.where(blank, np.nan, holds))

    @property
    def blank(self) -> Array:
        return np.isnan(self.x)

    @property
    def wall_clock(self) -> Float64:
        return zones.to_wall_clock(self.x, self.zone) if self.zone else self.x

    def by_row(self, by_label: Any) -> Float64:
        """For text: each row's entry of a list that has one for each label."""
        found = np.asarray(by_label, float)[np.nan_to_num(self.x).astype(np.intp)]
        return np.where(self.blank, np.nan, found)

    def take(self, rows: Array) -> "Values":
        error = self.error[rows] if np.ndim(self.error) else self.error
        return replace(self, x=self.x[rows], error=error)

    def like(self, other: "Values") -> "Values":
        """A constant in the other's kind, if it can stand for that: '2024-12-31' for a date."""
        is_constant = self.labels is not None and len(self.labels) == 1
        if self.kind == "null":
            return replace(other, x=self.x, error=0.0)
        if not is_constant or other.kind in (self.kind, "null"):
            return self
        if other.kind == "text":
            is_column = len(other.labels) > 1
            return replace(self, kind="text", x=np.zeros(1), error=0.0) if is_column else self
        if self.kind != "text":
            return self
        text = self.labels[0].strip()
        try:
            if other.kind == "date":
                return replace(other, x=_moment(text, other.zone), error=0.0)
            if other.kind == "duration":
                return Values("duration", np.full(1, float(microseconds(text))))
            return Values.of_constant(_WORDS[text.lower()] if text.isalpha() else float(text))
        except (KeyError, ValueError, OverflowError):
            example = (
                f" Write one such as {_EXAMPLES[other.kind]}." if other.kind in _EXAMPLES else ""
            )
            raise InputError(f"{shown(text)} is not a {other.kind}.{example}") from None


class Columns(dict[Name, Values]):
    """A table's columns by name. Each is converted when it is first needed."""

    def __init__(self, n_rows: int, values_of: Callable[[Name], Values]) -> None:
        self.n_rows, self._values_of = n_rows, values_of

    @classmethod
    def of_cells(cls, n_rows: int, cells_of: Callable[[Name], Cells]) -> "Columns":
        return cls(n_rows, lambda name: Values.of_cells(cells_of(name)))

    def __missing__(self, name: Name) -> Values:
        return self.setdefault(name, self._values_of(name))

    def take(self, rows: Array) -> "Columns":
        return Columns(len(rows), lambda name: self[name].take(rows))

    def replacing(self, name: Name, values: Values) -> "Columns":
        return Columns(self.n_rows, lambda it: values if it == name else self[it])


def _moment(text: str, zone: str | None) -> Float64:
    """Text with no offset is in the column's own zone."""
    moment = dt.datetime.fromisoformat(text)
    found = np.array([moment.replace(tzinfo=None)], "M8[us]")
    if offset := moment.utcoffset():
        found -= np.timedelta64(offset)
    elif zone and moment.tzinfo is None:
        found = zones.from_wall_clock(found, zone)
    return found.astype(np.int64).astype(float)
