"""A table as read from a file."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from nadekit._errors import CellError, InputError
from nadekit._files.common.names import column_name
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import KnownColumn, KnownTable
from nadekit._files.formats.arrays import frame_of
from nadekit._files.types.dtypes import family_of
from nadekit._typing import Array


@dataclass
class FileTable:
    """Typed values, with the original text and line of each row.

    Attributes
    ----------
    values : polars.DataFrame or ndarray
        Every column of the file, typed. A file of numbers with no names gives an array.
    lines : ndarray of shape (n_rows,)
        Where each row starts in the file, counted from 1.
    cells : polars.DataFrame or None
        The text of `values` as the file had it, if the file was text.
    kinds : dict
        Kinds that the caller or the file itself declared, by column name.
    matched : dict
        For a file that was read to match a model, the model's name for each of its columns.
    target : str or None
        The column that the format sets apart as the class label.
    examples : dict
        For a chunk of a file, each column's representative values and their text.
    """

    origin: Origin
    values: pl.DataFrame | Array
    lines: Array
    cells: pl.DataFrame | None = None
    kinds: dict[str, Any] = field(default_factory=dict)
    matched: dict[str, str | int] = field(default_factory=dict)
    target: str | None = None
    examples: dict[str, tuple[pl.Series, pl.Series]] = field(default_factory=dict)

    @cached_property
    def frame(self) -> pl.DataFrame:
        return frame_of(self.values) if isinstance(self.values, np.ndarray) else self.values

    @property
    def names(self) -> list[str]:
        if isinstance(self.values, np.ndarray):
            return [column_name(position) for position in range(self.values.shape[1])]
        return self.values.columns

    def slices(self, max_rows: int) -> Iterator["FileTable"]:
        for start in range(0, len(self.lines), max_rows):
            rows = slice(start, start + max_rows)
            cells = None if self.cells is None else self.cells[rows]
            yield replace(self, values=self.values[rows], lines=self.lines[rows], cells=cells)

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
        return KnownTable(columns)

    def locate(self, error: CellError) -> InputError:
        """A model's error about a cell, restated with the file's line and column."""
        own_names = {name: own for own, name in self.matched.items()}
        column = own_names.get(error.column, column_name(error.column))
        return self.origin.error(error.details, self.lines[error.row], column)
