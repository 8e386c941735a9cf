"""A fitted column: how its cells become codes and numbers, and back.

Codes count from 0. A binary column's are 0 and 1; a categorical one's are its labels and then
the outcome reserved for unseen labels; a numeric one's are its point masses. If blank is an
outcome, it comes next. The code after that, `n_discrete`, means a plain number.
"""

import datetime as dt
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nadekit._errors import CellError, DataWarning, InputError
from nadekit._frames import zones
from nadekit._frames.cells import (
    TEMPORAL,
    Cells,
    Name,
    cells_from_list,
    declaration,
    label_key,
)
from nadekit._rows import UNOBSERVED, Normalisation, NumericVariable, Variable
from nadekit._schema.kinds import NUMERIC_KINDS, listing, near_matches
from nadekit._typing import Array, Float64

# Microseconds in the steps that a date column may count in, coarsest first.
STEPS = {
    86_400_000_000: "days",
    3_600_000_000: "hours",
    60_000_000: "minutes",
    1_000_000: "seconds",
    1_000: "milliseconds",
    1: "microseconds",
}


@dataclass(eq=False)
class Column:
    name: Name
    kind: str
    family: str
    dtype: dict[str, Any] = field(default_factory=dict)
    has_blank: bool = False  # Whether blank is one of its outcomes.
    labels: list[Any] = field(default_factory=list)  # Categories, or the values of point masses.
    # For numeric columns: the fields of the kernels' COLUMN that depend on the data.
    shape: dict[str, float] = field(default_factory=dict)
    step: int = 1  # Microseconds in one unit of a date column.
    decimals: int | None = None
    zone: str | None = None  # Set if a date column counts the days of a zone other than UTC.

    @property
    def is_numeric(self) -> bool:
        return self.kind in NUMERIC_KINDS

    @property
    def is_counted(self) -> bool:
        """Whether every number has a mass, not a density."""
        return self.kind in ("whole", "date")

    @property
    def is_bit(self) -> bool:
        return self.kind == "binary" and not self.has_blank

    @property
    def n_discrete(self) -> int:
        return len(self.labels) + (self.kind == "categorical") + self.has_blank

    @property
    def blank_code(self) -> int:
        return self.n_discrete - 1 if self.has_blank else UNOBSERVED

    @cached_property
    def variable(self) -> Variable:
        """What a network models of this column."""
        if not self.is_numeric:
            return Variable(len(self.labels), self.kind == "categorical", self.has_blank)
        shape = self.shape
        return NumericVariable(
            len(self.labels),
            has_blank=self.has_blank,
            points=self.labels,
            is_integer=self.is_counted,
            normalisation=Normalisation(
                *(shape[it] for it in ("shift", "width", "centre", "spread"))
            ),
            low=shape["low"],
            high=shape["high"],
            min_scale=shape["floor"],
            is_float32=self.dtype.get("numpy") == "float32",
        )

    def describe(self) -> str:
        parts = []
        if self.kind == "ignore":
            return "left out of the model"
        if self.kind == "categorical":
            parts.append(f"{len(self.labels):,} categor{'y' if len(self.labels) == 1 else 'ies'}")
        if self.is_numeric:
            ends = self.decode_numbers(np.array([self.shape["low"], self.shape["high"]])).tolist()
            parts.append(
                " to ".join(f"{x:g}" if isinstance(x, float) else label_key(x) for x in ends)
            )
            if self.kind == "date":
                parts.append(f"in {STEPS[self.step]}")
            if self.labels:
                parts.append(
                    f"{len(self.labels)} point mass{'' if len(self.labels) == 1 else 'es'}"
                )
        return ", ".join(parts + ["blanks"] * self.has_blank)

    def encode(self, cells: Cells) -> tuple[Array, Float64 | None]:
        """Each cell's code and, for a numeric column, its number."""
        x = None
        if self.kind == "categorical":
            codes, blank = self._label_codes(cells), cells.blank
        elif self.kind == "binary":
            bits = _as_bits(cells)
            codes, blank = (bits == 1).astype(np.int16), np.isnan(bits)
        else:
            x = _as_numbers(cells, self)
            codes, blank = self.number_codes(x, single=cells.data.dtype == np.float32), np.isnan(x)
        codes[blank] = self.blank_code
        return codes, x

    def encode_plain(self, cell: Any) -> tuple[int, float] | None:
        """What `encode` gives one cell, without its set-up; or None if there is any doubt."""
        kind = type(cell)
        if cell is None or (kind is float and cell != cell):
            return self.blank_code, np.nan
        if self.kind == "categorical":
            code = self.code_of.get(str(cell)) if kind in (str, int) else None
            return None if code is None else (code, np.nan)
        if kind not in (int, float, bool) or not abs(cell) < 2**53:
            return None
        if self.kind == "binary":
            return (int(cell), np.nan) if cell in (0, 1) else None
        if self.kind == "real" or (self.kind == "whole" and cell % 1 == 0):
            return self.labels.index(cell) if cell in self.labels else self.n_discrete, cell
        return None

    def encode_given(self, value: Any) -> tuple[Array, Float64 | None]:
        """As `encode`, for one value of a condition, where no policy may stand in for an error."""
        cells, place = cells_from_list(self.name, [value]), f"given: column {self.name!r}"
        if cells.family == "other":
            raise InputError(f"{place} needs one value, not {value!r}.")
        if cells.blank[0] and not self.has_blank:
            raise InputError(
                f"{place} is never blank in this model. Leave it out of the condition."
            )
        if self.kind == "categorical" and not cells.blank[0]:
            label = cells.factorize()[0][0]
            if label_key(label) not in self.code_of:
                hint = near_matches(label, self.labels)
                raise InputError(f"{place} has no category {label!r}. {hint}")
        try:
            if self.kind == "date" and self.moments(cells)[0] % self.step > 0:
                raise InputError(f"{place} counts whole {STEPS[self.step]}. Round {value} to one.")
            return self.encode(cells)
        except CellError as error:
            raise InputError(f"{place}: {error.problem}") from None

    def moments(self, cells: Cells) -> Float64:
        """Microseconds from 1970, on the clock that the column counts by."""
        is_naive = not cells.dtype.get("zone")
        both_known = "zone" in cells.dtype and "zone" in self.dtype and not cells.blank.all()
        if both_known and self.zone is None and is_naive == bool(self.dtype["zone"]):
            warnings.warn(
                f"column {self.name!r} has {'no' if is_naive else 'a'} time zone, unlike in "
                "training. Times without one are taken as UTC.",
                DataWarning,
                stacklevel=2,
            )
        if self.zone is None or not (cells.dtype.get("zone") or cells.dtype.get("aware")):
            return cells.moments()
        return zones.to_wall_clock(cells.moments(), self.zone)

    def number_codes(self, x: Float64, *, single: bool = False) -> Array:
        if not self.labels:
            return np.full(len(x), self.n_discrete, np.int16)
        # A spike at 0.1 is the same spike in float32 and in float64.
        single = self.kind == "spiked" and (single or self.dtype.get("numpy") == "float32")
        with np.errstate(over="ignore"):
            points, x = (np.asarray(it, "f4" if single else "f8") for it in (self.labels, x))
        nearest = np.minimum(np.searchsorted(points, x), len(points) - 1)
        return np.where(points[nearest] == x, nearest, self.n_discrete).astype(np.int16)

    def decode(self, codes: Array, x: Float64 | None) -> Cells:
        blank = (codes == UNOBSERVED) | (codes == self.blank_code)
        if self.kind == "categorical":
            labels, blank = self._typed_labels(), blank | (codes == len(self.labels))
            if labels.dtype == object:
                index = np.where(blank, -1, codes).astype(np.int64)
                if "numpy" in self.dtype:  # Which cannot hold these labels.
                    family = "string" if any(isinstance(it, str) for it in labels) else "float"
                    labels = labels if family == "string" else labels.astype(float).astype(object)
                    return Cells(self.name, family, labels, blank, index)
                return Cells(self.name, self.family, labels, blank, index, self.dtype)
            return Cells(self.name, self.family, labels[codes * ~blank], blank, None, self.dtype)
        data = self.decode_numbers(np.where(blank, 0, codes if x is None else x))
        if data.dtype.kind == "M":
            family = self.family if self.family in TEMPORAL else "datetime"
        else:
            family = {"b": "boolean", "f": "float"}.get(data.dtype.kind, "integer")
        return Cells(
            self.name, family, data, blank, None, self.dtype if family == self.family else {}
        )

    def holding(self, x: Float64) -> "Column":
        """This column, with a wider dtype if its own cannot hold these numbers."""
        x = x[~np.isnan(x)]
        with np.errstate(invalid="ignore"):
            if (
                self.family in (*TEMPORAL, "float")
                or self.kind == "date"
                or (self.decode_numbers(x) == x).all()
            ):
                return self
        return replace(
            self,
            family="float" if (x % 1).any() or (abs(x) >= 2**63).any() else "integer",
            dtype={},
        )

    def nearest_value(self, x: Float64) -> Float64:
        """The nearest numbers that a sample could have."""
        return (np.rint(x) if self.is_counted else x).clip(self.shape["low"], self.shape["high"])

    def decode_numbers(self, x: Array) -> Array:
        """Numbers in the column's own dtype and precision."""
        if self.kind == "date":
            moments = (x.astype(np.int64) * self.step).astype("M8[us]")
            return moments if self.zone is None else zones.from_wall_clock(moments, self.zone)
        if self.decimals is not None:
            x = x.round(self.decimals) + 0.0  # Adding zero turns -0.0 into 0.0.
        fallback = {"boolean": "bool", "float": "float64"}.get(self.family, "int64")
        if self.family == "string" and self.kind in ("real", "spiked"):
            fallback = "float64"
        dtype = np.dtype(self.dtype.get("numpy", fallback))
        if dtype.kind in "iu" and x.dtype.kind == "f":
            # The nearest float64 to the largest integer would overflow.
            x = np.minimum(x, np.nextafter(np.iinfo(dtype).max + 1.0, 0))
        return x.astype(dtype)

    @cached_property
    def code_of(self) -> dict[str, int]:
        """Each category's code, by `label_key`."""
        return {label_key(label): code for code, label in enumerate(self.labels)}

    def _typed_labels(self) -> Array:
        if self.family in TEMPORAL and not self.dtype.get("categorical"):
            return np.array([dt.datetime.fromisoformat(label) for label in self.labels], "M8[us]")
        with suppress(ValueError, OverflowError):  # A declared label may not fit the dtype.
            labels = np.array(self.labels, self.dtype.get("numpy", object))
            if labels.dtype.kind == "f" or [*map(label_key, labels.tolist())] == [*self.code_of]:
                return labels
        return np.array(self.labels, object)

    def _label_codes(self, cells: Cells) -> Array:
        labels, index = cells.factorize()
        unseen = len(self.labels)
        known = [self.code_of.get(label_key(label), unseen) for label in labels]
        codes = np.array([*known, UNOBSERVED], np.int16)[index]
        if unseen in known and (strangers := index[codes == unseen]).size:
            warnings.warn(
                f"column {self.name!r} has values that were not seen in training, in "
                f"{len(strangers):,} of {len(index):,} rows: "
                f"{listing(labels[place] for place in np.unique(strangers))}. They get the low "
                f"probability that is reserved for unseen values. It knows {listing(self.labels)}.",
                DataWarning,
                stacklevel=2,
            )
        return codes


def _as_bits(cells: Cells) -> Float64:
    x = cells.numbers()
    if (faulty := (x != 0) & (x != 1) & ~np.isnan(x)).any():
        raise cells.error(
            faulty, "is not 0 or 1, and the column is binary. " + _remedy(cells, "whole")
        )
    return x


def _as_numbers(cells: Cells, column: Column) -> Float64:
    if (kind := column.kind) == "date":
        return np.floor(column.moments(cells) / column.step)
    if cells.family in TEMPORAL:
        raise cells.error(
            ~cells.blank, f"is a date, and the column is {kind}. " + _remedy(cells, "date")
        )
    x = cells.numbers()
    if kind == "whole" and cells.family != "integer" and (faulty := x % 1 > 0).any():
        raise cells.error(faulty, "is not a whole number. " + _remedy(cells, "real"))
    return x


def _remedy(cells: Cells, kind: str) -> str:
    return f"Correct it, or fit with {declaration(cells.name, kind)}."
