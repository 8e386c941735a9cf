"""A table as read from a file."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from nadekit._errors import CellError, InputError
from nadekit._files.common.cells import is_blank, nameless
from nadekit._files.common.names import column_name
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import KnownColumn, KnownTable, Spelling
from nadekit._files.formats.arrays import frame_of
from nadekit._files.types.dtypes import family_of
from nadekit._files.types.spelling import spelled, spelling_of
from nadekit._typing import Array


@dataclass
class FileTable:
    """Typed values, with the original text and line of each row.

    A file of numbers with no names gives an array. `lines` count from 1. `cells` is None unless
    the file was text.
    """

    origin: Origin
    values: pl.DataFrame | Array
    lines: Array
    cells: pl.DataFrame | None = None
    kinds: dict[str, Any] = field(default_factory=dict)  # Declared by the caller or the file.
    matched: dict[str, str | int] = field(default_factory=dict)  # A model's name for each column.
    target: str | None = None  # The column that the format sets apart as the class label.
    # For a chunk of a file, each column's representative values and their text.
    examples: dict[str, tuple[pl.Series, pl.Series]] = field(default_factory=dict)
    dialect: Spelling = field(default_factory=dict)  # All of `spelling` that no cell is needed for.

    @cached_property
    def frame(self) -> pl.DataFrame:
        return frame_of(self.values) if isinstance(self.values, np.ndarray) else self.values

    @cached_property
    def spelling(self) -> Spelling:
        """How the file and its columns are written. It is empty unless the file was text."""
        if self.cells is None:
            return {}
        own = self.examples or {it.name: (self.frame[it.name], it) for it in self.cells}
        found = {name: spelling_of(*example) for name, example in own.items()}
        marks = {it["decimal"] for it in found.values() if "decimal" in it}
        usual = {"decimal": marks.pop()} if len(marks) == 1 else {}
        known = self.dialect.get("columns", {})
        columns = {name: usual | known.get(name, {}) | it for name, it in found.items()}
        return self.dialect | usual | {"columns": columns}

    def filled(self, fills: Mapping[str, pl.Series]) -> "FileTable":
        """`fills` has some columns with their blanks filled. Other cells keep their text."""
        frame = {it.name: it for it in self.frame}
        cells = {it.name: it for it in (() if self.cells is None else self.cells)}
        for name, new in fills.items():
            old, blank = nameless(frame[name]), is_blank(frame[name])
            if new.dtype.is_numeric() and (old.dtype.is_numeric() or old.dtype == pl.Boolean):
                # A model fitted on an array returns integers and booleans as floats.
                is_exact = new.cast(old.dtype, strict=False).cast(new.dtype).equals(new)
                new = new.cast(old.dtype if is_exact else pl.Float64)
            old = old if old.dtype == new.dtype else old.cast(new.dtype, strict=False)
            frame[name] = new.zip_with(blank, old)
            if cells:
                text = spelled(new, self.spelling["columns"][name])
                cells[name] = text.zip_with(blank, nameless(cells[name]))
        text_frame = pl.DataFrame(cells) if cells else None
        return replace(self, values=pl.DataFrame(frame), cells=text_frame)

    @property
    def names(self) -> list[str]:
        if isinstance(self.values, np.ndarray):
            return [column_name(position) for position in range(self.values.shape[1])]
        return self.values.columns

    def slices(self, max_rows: int) -> Iterator["FileTable"]:
        for start in range(0, len(self.lines), max_rows):
            yield self.subset(slice(start, start + max_rows))

    def subset(self, rows: slice | Array) -> "FileTable":
        cells = None if self.cells is None else self.cells[rows]
        return replace(self, values=self.values[rows], lines=self.lines[rows], cells=cells)

    def followed_by(self, other: "FileTable") -> "FileTable":
        """These rows, and then those of a later chunk of the same file."""
        own, lines = self.values, np.append(self.lines, other.lines)
        values = (
            np.vstack([own, other.values])
            if isinstance(own, np.ndarray)
            else own.vstack(other.frame)
        )
        cells = (
            None if self.cells is None or other.cells is None else self.cells.vstack(other.cells)
        )
        return replace(self, values=values, lines=lines, cells=cells)

    def for_model(self, known: KnownTable) -> pl.DataFrame | Array:
        """The matched columns, in the model's order and under its names."""
        in_file = {name: own for own, name in self.matched.items()}
        present = [column.name for column in known.columns if column.name in in_file]
        if not known.by_position:
            return pl.DataFrame([self.frame[in_file[n]].alias(column_name(n)) for n in present])
        if isinstance(self.values, np.ndarray) and self.values.shape[1] == len(known.columns):
            return self.values
        # An array cannot leave a column out, so one that the model ignores is filled in.
        filler = pl.repeat(0, len(self.lines), dtype=pl.UInt8, eager=True)
        columns = [
            (self.frame[in_file[c.name]] if c.name in in_file else filler).alias(str(c.name))
            for c in known.columns
        ]
        if all(c.dtype.is_numeric() or c.dtype == pl.Boolean for c in columns):
            return pl.DataFrame(columns).to_numpy()
        return np.array([column.to_list() for column in columns], dtype=object).T

    def as_known(self, kinds: Mapping[str, Any], labels: Mapping[str, Iterable[str]]) -> KnownTable:
        """This table's columns, for reading a second file to match."""
        columns, is_array = [], isinstance(self.values, np.ndarray)
        for position, (name, dtype) in enumerate(self.frame.schema.items()):
            kind, own = kinds.get(name), tuple(labels.get(name, ()))
            columns.append(KnownColumn(position if is_array else name, kind, family_of(dtype), own))
        return KnownTable(columns, spelling=self.spelling)

    def locate(self, error: CellError) -> InputError:
        """A model's error about a cell, restated with the file's line and column."""
        own_names = {name: own for own, name in self.matched.items()}
        column = own_names.get(error.column, column_name(error.column))
        return self.origin.error(error.details, self.lines[error.row], column)
