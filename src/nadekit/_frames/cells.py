"""One column of the user's data, whatever container it came in."""

import datetime as dt
import numbers
import re
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np

from nadekit._errors import CellError, Part, Setting
from nadekit._frames import zones
from nadekit._typing import Array, Float64, Indices

Name = str | int
TEMPORAL = ("date", "datetime")
SPANS = ("time", "duration")  # A time of day is the span since midnight.


@dataclass
class Cells:
    """A column's values, or, with `index`, its distinct labels and each row's place among them.

    `family` is "boolean", "integer", "float", "string", "date", "datetime", "time", "duration"
    or "other". Dates are datetime64, in UTC, and times and durations are labels. `dtype` is
    what the container needs to rebuild the column.
    """

    name: Name
    family: str
    data: Array
    blank: Array
    index: Indices | None = None
    dtype: dict[str, Any] = field(default_factory=dict)

    def subset(self, rows: Array | slice) -> "Cells":
        if self.index is None:
            return replace(self, data=self.data[rows], blank=self.blank[rows])
        return replace(self, blank=self.blank[rows], index=self.index[rows])

    def without(self, rows: Array) -> "Cells":
        """With blanks where the mask `rows` holds."""
        index = None if self.index is None else np.where(rows, -1, self.index)
        return replace(self, blank=self.blank | rows, index=index)

    def factorize(self) -> tuple[list[Any], Indices]:
        """The labels, and each row's place among them, which is -1 for a blank."""
        if self.index is not None:
            return self.data.tolist(), self.index
        seen = self.data[~self.blank]
        index = np.full(len(self.data), -1)
        if self.family == "integer" and len(seen) and 0 <= seen.min() <= seen.max() < 4096:
            present = np.bincount(seen.astype(np.intp)) > 0  # Far quicker than a sort.
            labels, index[~self.blank] = np.flatnonzero(present), (present.cumsum() - 1)[seen]
        else:
            labels, index[~self.blank] = np.unique(seen, return_inverse=True)
        if self.family in TEMPORAL:
            labels = labels.astype("M8[D]" if self.family == "date" else "M8[us]")
        elif labels.dtype.kind == "f" and labels.itemsize < 8:
            labels = labels.astype(str).astype(float)  # So that 0.1 is 0.1 in any width.
        return labels.tolist(), index

    def numbers(self, parse: Any = float, wanted: str = "a number") -> Float64:
        """The cells as float64, with NaN for a blank. `parse` reads a label, which is `wanted`.

        Dates count microseconds from 1970.
        """
        if self.index is not None:
            x = np.append(self._parsed_labels(parse, wanted).astype(float), np.nan)[self.index]
        elif self.family in TEMPORAL:
            x = self.data.astype("M8[us]").astype(np.int64).astype(float)
        else:
            x = self.data.astype(float)
        x[self.blank] = np.nan
        if (huge := np.abs(x) > 1e150).any():
            raise self.error(huge, "is infinite or too large. Correct it, or leave the cell blank.")
        return x

    def moments(self) -> Float64:
        """The cells as microseconds from 1970. Text is ISO 8601, and numbers are YYYYMMDD."""
        if self.family in TEMPORAL or self.blank.all():
            return self.numbers()
        if self.index is None:
            labels, index = self.factorize()
            text = np.array(list(map(label_key, labels)), object)
            return Cells(self.name, "string", text, self.blank, index).moments()
        moments = self._parsed_labels(_as_moment, "a date such as 2024-12-31").astype("M8[us]")
        return np.append(moments.astype(np.int64).astype(float), np.nan)[self.index]

    def error(self, faulty: Array, problem: str, *remedy: Part, kind: str = "") -> CellError:
        """An error that quotes the first faulty cell. `kind` is one that would accept the cell."""
        if kind:
            remedy = ("Correct it, or fit with ", Setting("kinds", kind, self.name), ".")
        row = int(np.argmax(faulty))
        value = self.data[row if self.index is None else self.index[row]]
        shown = repr(str(value)) if isinstance(value, str) else str(value)
        error = CellError(row, self.name, f"{shown} {problem}", remedy)
        error.unseen = faulty if kind else None
        return error

    def _parsed_labels(self, parse: Any, wanted: str) -> Array:
        parsed, failed = np.full(len(self.data), None), np.zeros(len(self.data) + 1, bool)
        for place, label in enumerate(self.data):
            try:
                parsed[place] = parse(label)
            except (TypeError, ValueError):
                failed[place] = True
        if (faulty := failed[self.index]).any():
            raise self.error(faulty, f"is not {wanted}.", kind="categorical")
        return parsed


def label_key(label: Any) -> str:
    """What makes two labels the same: 7, 7.0 and "7" are one category, and "07" another."""
    if isinstance(label, str):
        return label
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    if isinstance(label, dt.date):
        return label.isoformat().removesuffix("T00:00:00")
    return str(label)


def microseconds(label: Any) -> int:
    """The length of a timedelta, or of a time or text such as 9:30:15."""
    if isinstance(label, dt.timedelta):
        return label // dt.timedelta(microseconds=1)
    if not (found := re.fullmatch(r"(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", str(label))):
        raise ValueError(label)
    seconds = 3600 * int(found[2]) + 60 * int(found[3]) + float(found[4] or 0)
    return round(seconds * (-1e6 if found[1] else 1e6))


def cells_from_array(name: Name, data: Array) -> Cells:
    kind = data.dtype.kind
    if kind in "biuf":
        family = {"b": "boolean", "f": "float"}.get(kind, "integer")
        blank = np.isnan(data) if kind == "f" else np.zeros(len(data), bool)
        return Cells(name, family, data, blank, dtype={"numpy": data.dtype.name})
    if kind == "M":
        family = "date" if data.dtype == "M8[D]" else "datetime"
        return Cells(name, family, data, np.isnat(data))
    data = data.astype("m8[us]") if kind == "m" else data
    return cells_from_list(
        name, (np.char.decode(data, "utf-8", "backslashreplace") if kind == "S" else data).tolist()
    )


def numpy_dtype(family: str, dtype: dict[str, Any]) -> np.dtype[Any]:
    """The NumPy dtype for the numbers of a column with this `Cells.family` and `Cells.dtype`."""
    name: str = dtype.get("numpy", {"boolean": "bool", "float": "f8"}.get(family, "i8"))
    return np.dtype(name)


def cells_from_numbers(
    name: Name, data: Array, blank: Array, family: str, dtype: dict[str, Any]
) -> Cells:
    """Numbers or dates for a column that had `family` and `dtype`, which they keep if they can."""
    of_dates = family if family in TEMPORAL else "datetime"
    own = {"b": "boolean", "f": "float", "M": of_dates}.get(data.dtype.kind, "integer")
    return Cells(name, own, data, blank, None, dtype if own == family else {})


def cells_from_list(name: Name, items: list[Any]) -> Cells:
    places: dict[Any, int] = {}
    try:
        index = np.array([places.setdefault(item, len(places)) for item in items], np.int64)
    except TypeError:  # Lists and the like cannot be hashed.
        labels = np.array([str(item) for item in items], object)
        return Cells(name, "other", labels, np.zeros(len(items), bool), np.arange(len(items)))
    if (0 in places or 1 in places) and {bool, str} <= set(map(type, items)):
        # As keys, True and 1 are one; as labels among text, they are two.
        return cells_from_list(name, [str(it) if type(it) is bool else it for it in items])
    return cells_from_labels(name, list(places), index)


def cells_from_labels(
    name: Name, labels: list[Any], index: Indices, *, parse: bool = True
) -> Cells:
    """Python objects, which become typed values if `parse` finds them all of one family."""
    absent = np.array([*map(is_blank, labels), True])
    blank = absent[index]
    family = _family_of([label for label, gone in zip(labels, absent, strict=False) if not gone])
    dtype = {"boolean": "?", "integer": "i8", "float": "f8"}.get(family, "M8[us]")
    if parse and family not in ("string", "other", *SPANS):
        convert = _as_moment if family in TEMPORAL else _within_float
        values = [0 if is_blank(it) else convert(it) for it in [*labels, None]]
        stored: dict[str, Any] = {}
        if found := {zones.name_of(it.tzinfo) for it in labels if getattr(it, "tzinfo", None)}:
            stored = {"aware": True, "zone": found.pop() if len(found) == 1 else "UTC"}
        if family == "float" and all(isinstance(it, Decimal) or is_blank(it) for it in labels):
            known = (it for it in labels if not is_blank(it) and it.is_finite())
            stored = {"scale": max([0, *(-it.as_tuple().exponent for it in known)])}
        return Cells(name, family, np.array(values, dtype)[index], blank, None, stored)
    data = np.empty(len(labels), object)
    data[:] = [label.item() if isinstance(label, np.generic) else label for label in labels]
    return Cells(name, family, data, blank, np.where(blank, -1, index))


def is_blank(label: Any) -> bool:
    # pandas' NA refuses comparison, and importing pandas to recognise it would be wrong.
    return label is None or type(label).__name__ == "NAType" or bool(label != label)


def _family_of(labels: list[Any]) -> str:
    types = set(map(type, labels))
    if types <= {str}:
        return "string"
    if types == {dt.date}:
        return "date"
    if types == {dt.time} and not any(label.tzinfo for label in labels):
        return "time"
    for family, members in (
        ("duration", dt.timedelta),
        ("boolean", (bool, np.bool_)),
        ("integer", numbers.Integral),
        ("float", (numbers.Real, Decimal)),
        ("datetime", (dt.date, np.datetime64)),
        ("string", (str, numbers.Real, np.bool_, dt.date, dt.time)),
    ):
        if all(issubclass(each, members) for each in types):
            too_long = family == "integer" and max(map(abs, labels)) >= 2**63
            return "float" if too_long else family
    return "other"


def _within_float(number: Any) -> Any:
    """Python's integers have no limit. One this large gets its error from `Cells.numbers`."""
    return min(max(number, -(10**200)), 10**200) if isinstance(number, int) else number


def _as_moment(label: Any) -> np.datetime64:
    moment = dt.datetime.fromisoformat(label) if isinstance(label, str) else label
    if isinstance(moment, dt.datetime) and moment.tzinfo is not None:
        moment = moment.astimezone(dt.UTC).replace(tzinfo=None)
    return np.datetime64(moment, "us")
