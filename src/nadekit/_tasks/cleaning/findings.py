"""Suspects in the user's terms: a frame of findings, and new cells for the table."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from nadekit._errors import shown
from nadekit._frames import containers, zones
from nadekit._frames.cells import Cells, Name, cells_from_array, cells_from_list, label_key
from nadekit._frames.patching import Patches
from nadekit._tasks.cleaning.columns import CheckedColumn
from nadekit._tasks.cleaning.suspects import Suspect
from nadekit._typing import Float64, Indices, TableLike


@dataclass(frozen=True)
class Findings:
    """The columns of the frame that `NADECleaner.find` gives."""

    row: Indices
    column: list[Name]
    value: list[str | None]
    suggestion: list[str | None]
    probability: Float64
    reason: list[str]

    @classmethod
    def of(
        cls, columns: Sequence[CheckedColumn], cells: Sequence[Cells], suspects: Sequence[Suspect]
    ) -> "Findings":
        rows = np.array([it.row for it in suspects], np.int64)
        values = [containers.python_values(it.subset(rows)) for it in cells]

        def cited(column: int, at: int) -> str:
            text = _text(values[column][at], cells[column])
            text = shown(text) if columns[column].kind == "label" else text
            return f"{cells[column].name} = {text}"

        found = cls(rows, [], [], [], np.array([it.odds / (1 + it.odds) for it in suspects]), [])
        for at, it in enumerate(suspects):
            own, against = cells[it.column], ", ".join(cited(other, at) for other in it.opponents)
            found.column.append(own.name)
            found.value.append(_text(values[it.column][at], own))
            found.suggestion.append(_text(columns[it.column].value(it.suggestion), own))
            joint = "" if not against else " " if it.is_vote else ", given "
            found.reason.append(it.problem + joint + against)
        return found

    def frame(self, container: dict[str, Any]) -> TableLike:
        def as_text(title: str, items: Sequence[Any]) -> Cells:
            blank, data = np.array([it is None for it in items], bool), np.array(items, object)
            return Cells(title, "string", data, blank, np.where(blank, -1, np.arange(len(data))))

        library = container["library"]
        is_named = library in containers.FRAME_LIBRARIES
        names = self.column if library == "pandas" else list(map(str, self.column))
        parts = [
            cells_from_array("row", self.row),
            as_text("column", names)
            if is_named
            else cells_from_array("column", np.array(self.column, int)),
            as_text("value", self.value),
            as_text("suggestion", self.suggestion),
            cells_from_array("probability", self.probability),
            as_text("reason", self.reason),
        ]
        return containers.build({"library": library if is_named else "polars"}, parts)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def patches_of(
    columns: Sequence[CheckedColumn], cells: Sequence[Cells], suspects: Sequence[Suspect]
) -> Patches:
    """The suggestions, by the place of their column among the checked ones."""
    by_column: dict[int, list[Suspect]] = {}
    for it in sorted(it for it in suspects if not np.isnan(it.suggestion)):
        by_column.setdefault(it.column, []).append(it)
    patches = {}
    for at, own in by_column.items():
        # The cells of this table may be of another type than those of the training table.
        column, family = columns[at], cells[at].family
        if column.kind == "date":
            pattern = column.pattern or ("%Y-%m-%d" + " %H:%M:%S" * (column.family != "date"))
            column = replace(column, pattern=pattern * (family == "string"))
        elif column.kind == "number" or family == "string":
            column = replace(column, family=family)
        new = cells_from_list(column.name, [column.value(float(it.suggestion)) for it in own])
        if new.family == family == "datetime" or "scale" in cells[at].dtype:
            new.dtype = cells[at].dtype
        patches[at] = np.array([it.row for it in own]), new
    return patches


def _text(value: Any, cells: Cells) -> str | None:
    """A time is shown in its column's zone."""
    if not isinstance(value, dt.datetime):
        return None if value is None else label_key(value)
    if zone := cells.dtype.get("zone"):
        moment = np.array([value], "M8[us]").astype(np.int64).astype(float)
        value = zones.to_wall_clock(moment, zone).astype(np.int64).astype("M8[us]").item()
    return str(value)
