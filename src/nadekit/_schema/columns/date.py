"""Columns of dates and timestamps."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from nadekit._errors import DataWarning, warn
from nadekit._frames import zones
from nadekit._frames.cells import TEMPORAL, Cells, Name, numpy_dtype
from nadekit._frames.containers import python_values
from nadekit._grid import Cycle, GridVariable
from nadekit._rows import NumericVariable
from nadekit._schema import binning
from nadekit._schema.columns.base import Column
from nadekit._schema.columns.numeric import NumericColumn
from nadekit._schema.normalise import quantiles
from nadekit._schema.sketches import Numbers
from nadekit._schema.summaries import ColumnSummary
from nadekit._typing import Array, Float64

# Microseconds in each step that a column may count in, coarsest first.
_STEPS = {
    zones.DAY: "days",
    3_600_000_000: "hours",
    60_000_000: "minutes",
    1_000_000: "seconds",
    1_000: "milliseconds",
    1: "microseconds",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class DateColumn(NumericColumn):
    """Its variable is the number of whole steps since 1970."""

    kind = "date"
    is_integer = True
    step: int  # In microseconds.
    zone: str | None = None  # Set if it counts the days of a zone other than UTC.
    cycle: Cycle | None = None
    # If its variable is the gap since another date: that column's name, and the median gap.
    anchor: tuple[Name, float] | None = None

    @classmethod
    def accepts(cls, cells: Cells) -> bool:
        return cells.family in TEMPORAL

    @classmethod
    def summarise(cls, cells: Cells, weights: Float64) -> ColumnSummary:
        summary = ColumnSummary.of(cells, weights, cls._microseconds(cells))
        if summary.numbers is None:
            return summary
        moments = summary.numbers.values
        step = next(step for step in _STEPS if not (moments % step).any())
        are_midnights = zones.are_midnights(moments, cells.dtype.get("zone"))
        return replace(summary, step=step, are_local_midnights=are_midnights)

    @classmethod
    def detect(cls, summary: ColumnSummary) -> bool:
        return summary.numbers is not None and summary.family in TEMPORAL

    @classmethod
    def fit(cls, summary: ColumnSummary, has_blank: bool) -> Column:
        numbers, step, zone = summary.numbers_with_ends(), summary.step, None
        moments = numbers.values
        if summary.are_local_midnights and step < zones.DAY:
            step, zone = zones.DAY, summary.dtype["zone"]
            moments = zones.to_wall_clock(moments, zone)
        numbers = replace(numbers, values=np.floor(moments / step))
        return cls._fit_numbers(summary, has_blank, numbers, step=step, zone=zone)

    def with_grid(self, summary: ColumnSummary) -> Self:
        numbers = self._usual_numbers(summary)
        if self.kind == "date" and (found := binning.fit_cycle(numbers, zones.DAY // self.step)):
            return replace(self, cycle=found[0], grid=found[1])
        return super().with_grid(summary)

    def after(self, anchor: "DateColumn", gaps: Numbers) -> Self:
        """This column, modelled by its `gaps` since `anchor`, in microseconds."""
        gaps = binning.in_units(gaps, np.rint(gaps.values / self.step))
        grid = binning.fit_grid(gaps, binning.find_step(gaps, whole=True, single=False), whole=True)
        median = float(quantiles(gaps.values, gaps.counts, np.array([0.5]))[0])
        return replace(self, grid=grid, cycle=None, anchor=(anchor.name, median))

    def _new_variable(self) -> NumericVariable:
        variable = super()._new_variable()
        if self.grid is not None and self.anchor is not None:
            return replace(variable, low=self.grid.edges[0] + 0.5, high=self.grid.edges[-1] - 0.5)
        if isinstance(variable, GridVariable) and self.cycle is not None:
            return replace(
                variable, n_labels=variable.n_labels * self.cycle.n_phases, cycle=self.cycle
            )
        return variable

    @property
    def is_quantity(self) -> bool:
        return self.family not in ("integer", "float")  # Dates as 20241231.

    def steps(self, microseconds: Float64) -> Float64:
        """Times in UTC, or durations, in the variable's unit."""
        return (
            zones.to_wall_clock(microseconds, self.zone) if self.zone else microseconds
        ) / self.step

    def describe(self) -> list[str]:
        span, *rest = super().describe()
        cycle, parts = self.cycle, []
        if cycle is not None:
            parts = ["by weekday"] * (cycle.n_weekdays > 1) + ["by hour"] * (cycle.n_hours > 1)
        parts += [f"as a gap since {self.anchor[0]!r}"] if self.anchor else []
        return [span, f"in {_STEPS[self.step]}", *parts, *rest]

    def decode_numbers(self, x: Array) -> Array:
        moments = (x.astype(np.int64) * self.step).astype("M8[us]")
        return moments if self.zone is None else zones.from_wall_clock(moments, self.zone)

    decode_statistic = decode_numbers

    def decode(self, codes: Array, x: Float64 | None) -> Cells:
        cells = super().decode(codes, x)
        if self.family not in ("integer", "float"):
            return cells
        digits = (
            np.char.replace(cells.data.astype("M8[D]").astype(str), "-", "")
            if len(codes)
            else codes
        )
        data = digits.astype(np.int64).astype(numpy_dtype(self.family, self.dtype))
        return Cells(self.name, self.family, data, cells.blank, None, self.dtype)

    def repeated(self, value: Any, drawn: Cells) -> Cells:
        return drawn

    def widened(self, x: Float64) -> Self:
        return self

    def to_dict(self) -> dict[str, Any]:
        parts = {"cycle": self.cycle and asdict(self.cycle), "anchor": self.anchor}
        own = {"step": self.step, "zone": self.zone} | {k: it for k, it in parts.items() if it}
        return super().to_dict() | own

    @classmethod
    def from_dict(cls, stored: dict[str, Any], **fields: Any) -> Self:
        if stored["step"] not in _STEPS:
            raise ValueError(f"column {stored['name']!r} has an impossible step")
        fields["cycle"] = stored.get("cycle") and Cycle(**stored["cycle"])
        fields["anchor"] = stored.get("anchor") and tuple(stored["anchor"])
        return super().from_dict(stored, step=stored["step"], zone=stored.get("zone"), **fields)

    @classmethod
    def _microseconds(cls, cells: Cells) -> Float64:
        return cells.moments()

    def _usual_numbers(self, summary: ColumnSummary) -> Numbers:
        numbers = summary.numbers_with_ends()
        moments = zones.to_wall_clock(numbers.values, self.zone) if self.zone else numbers.values
        steps = binning.in_units(numbers, np.floor(moments / self.step))
        return steps.where((self.low <= steps.values) & (steps.values <= self.high))

    def _numbers(self, cells: Cells) -> Float64:
        return np.floor(self._moments(cells) / self.step)

    def _fault_in_condition(self, cells: Cells) -> str | None:
        if not (is_between := self._moments(cells) % self.step > 0).any():
            return None
        value = python_values(cells.subset(is_between))[0]
        return f"counts whole {_STEPS[self.step]}. Round {value} to one."

    def _moments(self, cells: Cells) -> Float64:
        """Microseconds since 1970: in `zone` if there is one, else in UTC."""
        is_naive = not cells.dtype.get("zone")
        both_known = "zone" in cells.dtype and "zone" in self.dtype and not cells.blank.all()
        if both_known and self.zone is None and is_naive == bool(self.dtype["zone"]):
            has = f"column {self.name!r} has {'no' if is_naive else 'a'} time zone"
            warn(DataWarning(f"{has}, unlike in training. Times without one are taken as UTC."))
        if self.zone is None or (is_naive and not cells.dtype.get("aware")):
            return self._microseconds(cells)
        return zones.to_wall_clock(cells.moments(), self.zone)
