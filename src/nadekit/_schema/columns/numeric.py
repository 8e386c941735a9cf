"""Columns of real numbers and of whole numbers."""

import re
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from nadekit._errors import DataWarning, Setting, counted, warn
from nadekit._frames.cells import TEMPORAL, Cells, cells_from_numbers, label_key, numpy_dtype
from nadekit._frames.containers import python_values
from nadekit._grid import Grid, GridVariable
from nadekit._rows import UNOBSERVED, Normalisation, NumericVariable
from nadekit._schema import binning, normalise
from nadekit._schema.columns.base import Column, ModelledColumn
from nadekit._schema.sketches import Labels, Numbers
from nadekit._schema.summaries import ColumnSummary
from nadekit._typing import Array, Float64

_NORMALISATION_KEYS = ("shift", "width", "centre", "spread")
# Among fewer rows, a run of consecutive numbers may be chance.
SHORTEST_KEY = 20
ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|idx|index|key|uid|row_?(no|num|number)?)$|^id[^a-z])|[a-z](Id|ID)$"
)


@dataclass(frozen=True, eq=False, kw_only=True)
class NumericColumn(ModelledColumn):
    """The base of the types that model a number. `NumericVariable` explains the fields."""

    is_integer: ClassVar[bool] = False
    has_point_masses: ClassVar[bool] = True
    normalisation: Normalisation
    low: float
    high: float
    min_scale: float
    decimals: int | None = None  # To which samples are rounded.
    grid: Grid | None = None  # Without one, its head is a mixture of Gaussians.

    @classmethod
    def summarise(cls, cells: Cells, weights: Float64) -> ColumnSummary:
        summary = ColumnSummary.of(cells, weights, cells.numbers())
        if summary.numbers is None:
            return summary
        values, single = summary.numbers.values, cells.data.dtype == np.float32
        is_binary = len(values) <= 2 and set(values) <= {0, 1}
        decimals = normalise.decimal_places(values, single=single)
        if cells.family == "integer" and max(-values[0], values[-1]) >= 2**53:
            large = cells.data[(weights > 0) & ~cells.blank & (abs(cells.data * 1.0) >= 2**53)]
            summary = replace(summary, large=Labels(np.unique(large).tolist()))
        return replace(summary, is_binary=is_binary, decimals=decimals)

    @classmethod
    def fit(cls, summary: ColumnSummary, has_blank: bool) -> Column:
        return cls._fit_numbers(summary, has_blank, summary.numbers_with_ends())

    @classmethod
    def _fit_numbers(
        cls, summary: ColumnSummary, has_blank: bool, numbers: Numbers, **fields: Any
    ) -> Self:
        values, counts, masses = numbers.values, numbers.counts.astype(float), numbers.masses
        extreme, single = (
            normalise.find_extremes(values, counts),
            summary.dtype.get("numpy") == "float32",
        )
        # Extreme values get point masses. They lie outside the bounds, and so are never drawn.
        fields["labels"] = values[extreme].tolist()
        values, counts, masses = values[~extreme], counts[~extreme], masses[~extreme]
        fields |= {"low": float(values[0]), "high": float(values[-1]), "min_scale": 1e-3}
        decimals = (
            normalise.decimal_places(values, single=single) if extreme.any() else summary.decimals
        )
        if not cls.is_integer and decimals is not None:
            # One chunk may have the large values, and another the many decimals.
            most = normalise.most_places(values, single=single)
            fields["decimals"] = decimals if decimals < most else None
        if cls.has_point_masses:
            # By rows and not by weight: one heavy row is no evidence of a point mass.
            points = normalise.find_point_masses(values, counts, whole=cls.is_integer)
            fields["labels"] = sorted(fields["labels"] + points.tolist())
            if (rest := ~np.isin(values, points)).sum() > 1:
                values, counts, masses = values[rest], counts[rest], masses[rest]
        fitted = normalise.fit_normalisation(values, masses, whole=cls.is_integer)
        if not cls.is_integer:
            fields["min_scale"] = normalise.min_scale(fitted.normalise(values), counts)
        shared = (summary.name, summary.family, summary.dtype, has_blank)
        return cls(*shared, normalisation=fitted, **fields)

    def with_grid(self, summary: ColumnSummary) -> Self:
        numbers, single = self._usual_numbers(summary), self.dtype.get("numpy") == "float32"
        step = binning.find_step(numbers, whole=self.is_integer, single=single)
        # A value that is not rounded can keep its frequency only as a point mass.
        points = bool(step) or self.has_point_masses
        grid = binning.fit_grid(numbers, step, whole=self.is_integer, points=points)
        if step and not self.is_integer:
            return replace(
                self, grid=grid, decimals=normalise.decimal_places(np.array([step]), single=False)
            )
        return replace(self, grid=grid)

    @cached_property
    def variable(self) -> NumericVariable:
        return self._new_variable()

    def _new_variable(self) -> NumericVariable:
        if self.grid is not None:
            return GridVariable(self.grid.n_bins, points=[], grid=self.grid, **self._shared_fields)
        return NumericVariable(len(self.labels), points=self.labels, **self._shared_fields)

    @property
    def _shared_fields(self) -> dict[str, Any]:
        names = ("has_blank", "is_integer", "normalisation", "low", "high", "min_scale")
        fields = {name: getattr(self, name) for name in names}
        return fields | {"is_float32": self.dtype.get("numpy") == "float32"}

    def notes(self, summary: ColumnSummary) -> list[DataWarning]:
        found, column = [], f"column {self.name!r}"
        if extremes := [it for it in self.labels if not self.low <= it <= self.high]:
            far = ", ".join(self._shown(extremes))
            note = (
                f"{column} has {far}, far from its other values ({self.describe()[0]}). They are "
            )
            remedy = "scored, but never drawn. If they stand for no data, make them blank."
            found.append(DataWarning(note, remedy))
        size = max(-self.low, self.high) * 10.0 ** min(self.dtype.get("scale", -300), 300)
        if summary.rounds_integers or (size > 2**53 and self.decimals is None):
            note = f"{column} is rounded to about 15 digits in the model. For codes, use "
            found.append(DataWarning(note, Setting("kinds", "categorical", self.name), "."))
        return found

    def encode_condition(self, cells: Cells) -> tuple[Array, Float64 | None]:
        codes, x = super().encode_condition(cells)
        if x is not None and (is_outside := (x < self.low) | (x > self.high)).any():
            value = python_values(cells.subset(is_outside))[0]
            note = f"given: {value} is outside the training range of column {self.name!r}"
            warn(DataWarning(f"{note} ({self.describe()[0]}), so the other cells are guesses."))
        return codes, x

    def repeated(self, value: Any, drawn: Cells) -> Cells:
        if drawn.family == "integer" and isinstance(value, int | np.integer):
            with suppress(OverflowError):  # A float may have rounded it.
                return replace(drawn, data=np.full_like(drawn.data, int(value)))
        return drawn

    def describe(self) -> list[str]:
        shown, count = self._shown([self.low, self.high]), len(self.labels)
        if self.grid is not None:
            return [" to ".join(shown), counted(len(self.grid.starts), "bin"), *super().describe()]
        masses = [f"{count} point mass{'' if count == 1 else 'es'}"] * (count > 0)
        return [" to ".join(shown), *masses, *super().describe()]

    def encode(self, cells: Cells) -> tuple[Array, Float64]:
        x, is_float32 = self._numbers(cells), cells.data.dtype == np.float32
        x = self.grid.from_float32(x) if self.grid and is_float32 else x
        codes = self.variable.codes(x, is_float32=is_float32)
        codes[np.isnan(x)] = self.variable.blank_code
        return codes, x

    def decode(self, codes: Array, x: Float64 | None) -> Cells:
        blank = (codes == UNOBSERVED) | (codes == self.variable.blank_code)
        data = self.decode_numbers(np.where(blank, 0, codes if x is None else x))
        return cells_from_numbers(self.name, data, blank, self.family, self.dtype)

    def decode_numbers(self, x: Array) -> Array:
        """Numbers of the variable, in the column's own dtype and precision."""
        if self.decimals is not None:
            x = x.round(self.decimals) + 0.0  # Adding zero turns -0.0 into 0.0.
        is_float = self.family == "string" and not self.is_integer
        dtype = numpy_dtype("float" if is_float else self.family, self.dtype)
        if dtype.kind in "iu" and x.dtype.kind == "f":
            # The nearest float64 to the largest integer would overflow.
            x = np.minimum(x, np.nextafter(np.iinfo(dtype).max + 1.0, 0))
        return x.astype(dtype)

    def decode_statistic(self, x: Float64) -> Array:
        """A mean or quantile of the variable, in the column's units but not rounded."""
        return x

    def widened(self, x: Float64) -> Self:
        """This column, with a wider dtype if its own cannot hold these numbers."""
        x = x[~np.isnan(x)]
        with np.errstate(invalid="ignore"):
            if self.family in (*TEMPORAL, "float") or (self.decode_numbers(x) == x).all():
                return self
        is_float = (x % 1).any() or (abs(x) >= 2**63).any()
        return replace(self, family="float" if is_float else "integer", dtype={})

    def to_dict(self) -> dict[str, Any]:
        shape = {"low": self.low, "high": self.high, "floor": self.min_scale}
        shape |= {key: getattr(self.normalisation, key) for key in _NORMALISATION_KEYS}
        grid = {} if self.grid is None else {"grid": asdict(self.grid)}
        return super().to_dict() | {"shape": shape, "decimals": self.decimals} | grid

    @classmethod
    def from_dict(cls, stored: dict[str, Any], **fields: Any) -> Self:
        shape, points = stored["shape"], np.array(stored["labels"], float)
        is_positive = min(shape["width"], shape["spread"], shape["floor"]) > 0
        is_ordered = shape["low"] <= shape["high"] and (np.diff(points) > 0).all()
        are_finite = np.isfinite([*shape.values(), *points]).all()
        if not (
            is_positive and is_ordered and are_finite and stored["decimals"] in (None, *range(17))
        ):
            raise ValueError(f"column {stored['name']!r} has an impossible scale or range")
        fields |= {"low": shape["low"], "high": shape["high"], "min_scale": shape["floor"]}
        fields["normalisation"] = Normalisation(*(shape[key] for key in _NORMALISATION_KEYS))
        if grid := stored.get("grid"):
            fields["grid"] = Grid(**grid | {it: grid[it].astype(int) for it in ("starts", "heaps")})
        return super().from_dict(stored, decimals=stored["decimals"], **fields)

    def _usual_numbers(self, summary: ColumnSummary) -> Numbers:
        """The variable's training numbers, without any extreme ones."""
        numbers = summary.numbers_with_ends()
        return numbers.where((self.low <= numbers.values) & (numbers.values <= self.high))

    def _encode_number(self, value: float) -> tuple[int, float]:
        if self.grid is not None:
            return int(self.variable.codes(np.array([value], float))[0]), value
        is_point = value in self.labels
        return self.labels.index(value) if is_point else self.variable.n_discrete, value

    def _shown(self, numbers: list[float]) -> list[str]:
        decoded = self.decode_numbers(np.array(numbers)).tolist()
        return [f"{x:g}" if isinstance(x, float) else label_key(x) for x in decoded]

    def _numbers(self, cells: Cells) -> Float64:
        """The variable's number for each cell, or NaN for a blank."""
        if cells.family in TEMPORAL:
            problem = f"is a date, and the column is {self.kind}."
            raise cells.error(~cells.blank, problem, kind="date")
        x = cells.numbers()
        if self.is_integer and cells.family != "integer" and (faulty := x % 1 > 0).any():
            raise cells.error(faulty, "is not a whole number.", kind="real")
        return x


class RealColumn(NumericColumn):
    """Real numbers with a density."""

    kind = "real"
    has_point_masses = False

    @classmethod
    def accepts(cls, cells: Cells) -> bool:
        return cells.family in ("boolean", "integer", "float")

    def encode_value(self, value: Any) -> tuple[int, float] | None:
        is_plain = type(value) in (int, float, bool) and abs(value) < 2**53 and not self.labels
        return self._encode_number(value) if is_plain else None


class SpikedColumn(NumericColumn):
    """Real numbers with point masses on the commonest. Without any, it is a `RealColumn`."""

    kind = "spiked"

    @classmethod
    def detect(cls, summary: ColumnSummary) -> bool:
        return summary.is_number and summary.family != "integer"

    @classmethod
    def fit(cls, summary: ColumnSummary, has_blank: bool) -> Column:
        column = super().fit(summary, has_blank)
        return column if column.labels else RealColumn.from_dict(column.to_dict())


class IntegerColumn(NumericColumn):
    """Whole numbers, each with a probability mass."""

    kind = "whole"
    is_integer = True

    @classmethod
    def detect(cls, summary: ColumnSummary) -> bool:
        return summary.is_number

    def notes(self, summary: ColumnSummary) -> list[DataWarning]:
        numbers, n_rows = summary.numbers_with_ends(), summary.n_filled
        is_run = numbers.counts.max() == 1 and self.high - self.low + 1 == n_rows >= SHORTEST_KEY
        if summary.declared is not None or not is_run or not isinstance(self.name, str):
            return super().notes(summary)
        keep, ignore = (Setting("kinds", kind, self.name) for kind in ("whole", "ignore"))
        note = f"column {self.name!r} has each number from {self.describe()[0]} once, like a key, "
        return [
            DataWarning(
                note,
                "but is modelled as a quantity. To leave it out, use ",
                ignore,
                "; to silence this, ",
                keep,
                ".",
            )
        ]

    def encode_value(self, value: Any) -> tuple[int, float] | None:
        if type(value) not in (int, float, bool) or not abs(value) < 2**53 or value % 1:
            return None
        return self._encode_number(value)
