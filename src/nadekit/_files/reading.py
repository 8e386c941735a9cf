"""The one path from a file to a typed table."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nadekit._files import arrays
from nadekit._files.arff import read_arff
from nadekit._files.delimited import split_text
from nadekit._files.dtypes import ColumnReader, family_of
from nadekit._files.layout import Body, find_table
from nadekit._files.names import column_name, kinds_by_name, match_columns
from nadekit._files.origin import Origin
from nadekit._files.request import KnownColumn, KnownTable, ReadOptions
from nadekit._files.source import Source, binary_format, damaged, decode, open_source, text_format
from nadekit._files.table import FileTable
from nadekit._tables.kinds import Kinds
from nadekit._typing import Array

# Which array of an .npz archive is meant, by what the table is for.
TRAINING_ARRAYS = ("train", "x_train", "train_x", "train_data", "x", "data")
VALIDATION_ARRAYS = ("valid", "val", "x_valid", "x_val", "valid_x", "valid_data", "x", "data")
TEST_ARRAYS = ("test", "x_test", "test_x", "test_data", *TRAINING_ARRAYS)


def read_table(
    path: str | os.PathLike[str],
    *,
    kinds: Kinds = None,
    format: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    date_order: str | None = None,
) -> pl.DataFrame:
    """Read a data file as a Polars frame, settling each column's dtype from all of its rows.

    Whatever is skipped or assumed is reported in a `DataWarning`. Where the file is ambiguous,
    the message names the line, the value and the argument that settles it.

    Parameters
    ----------
    path : str or path
        A CSV, TSV, Parquet, xlsx, .npy, .npz, LIBSVM, .amat or ARFF file, gzipped or not.
        ``"-"`` is standard input. ``"data.npz:test"`` and ``"book.xlsx:Sheet2"`` pick an array
        or a sheet.
    kinds : str or dict, optional
        Column kinds as for `NADE`, such as a model's ``kinds_``. A numeric or date kind makes
        any other cell an error, and a list of labels keeps those labels as they are.
    format : {"csv", "tsv", "parquet", "xlsx", "npy", "npz", "libsvm", "amat", "arff"}, optional
        By default, the file's content and suffix decide.
    separator : str, optional
        One character, ``"tab"``, or ``"space"`` for runs of spaces.
    decimal : {".", ","}, optional
        The decimal mark. The other one may group thousands.
    header : bool, optional
        Whether the table's first row holds names. Columns without names are called
        ``column_0``, ``column_1`` and so on.
    encoding : str, optional
        By default UTF-8, UTF-16 or UTF-32, and failing those Windows-1252.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read a date such as 01/02/2024.

    Returns
    -------
    polars.DataFrame
        Text files and sheets give Boolean, Int64, Float64, Date, Datetime and String columns,
        with blanks as nulls. Parquet and NumPy files keep their own dtypes.

    Raises
    ------
    ValueError
        If the file cannot be read, or could be read in two ways.
    """
    options = ReadOptions(format, separator, decimal, header, encoding, date_order)
    return read_file(path, options, kinds=kinds).frame


def read_file(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    *,
    kinds: Kinds = None,
    known: KnownTable | None = None,
    preferred_arrays: Sequence[str] = TRAINING_ARRAYS,
) -> FileTable:
    """Read a file afresh, with any declared `kinds`, or else to match a model's columns."""
    options = options or ReadOptions()
    source = open_source(path)
    format = options.format or binary_format(source)
    origin = Origin(source.name, "row" if format in ("parquet", "xlsx", "npy", "npz") else "line")
    if source.part is not None and format not in ("npz", "xlsx"):
        raise origin.error(f"only a workbook or an .npz archive has parts such as {source.part!r}.")
    reader = _Reader(origin, options, kinds, known)
    if format in ("npy", "npz"):
        return reader.from_array(arrays.read_numpy(source, preferred_arrays, origin))
    if format == "parquet":
        return reader.from_frame(_read_parquet(source, origin), has_header=True)
    if format == "xlsx":
        from nadekit._files.workbook import read_sheet

        body = find_table(read_sheet(source, origin), options.header, known, origin)
        return reader.from_text(body)
    text = decode(source, options.encoding)
    return _read_text(text, format or text_format(source, text), reader)


def _read_text(text: str, format: str, reader: "_Reader") -> FileTable:
    origin, options = reader.origin, reader.options
    if format == "arff":
        return reader.from_text(*read_arff(text, origin))
    if format == "libsvm":
        return reader.from_libsvm(*arrays.read_libsvm(text, reader.known, origin))
    separator, header = options.separator, options.header
    if format == "amat":
        if matrix := arrays.read_amat(text):
            return reader.from_array(*matrix)
        separator, header = separator or " ", bool(header)
    elif format == "tsv" and ("\t" in text or options.format):
        separator = separator or "\t"
    grid = split_text(text, separator, options.decimal, origin)
    return reader.from_text(find_table(grid, header, reader.known, origin))


def _read_parquet(source: Source, origin: Origin) -> pl.DataFrame:
    try:
        frame = pl.read_parquet(io.BytesIO(source.content))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise damaged(origin, "Parquet", error) from None
    if frame.is_empty():
        raise origin.error("the file has no rows.")
    return frame


@dataclass(frozen=True)
class _Reader:
    """Names and types what the format's own reader found."""

    origin: Origin
    options: ReadOptions
    kinds: Kinds
    known: KnownTable | None

    def from_text(self, body: Body, file_kinds: dict[str, str] | None = None) -> FileTable:
        cells = body.cells
        pairs = self._pairs(cells.columns, body.has_header)
        if pairs and not body.has_header:
            # The model lends its names to a file that has none.
            cells = cells.rename({own: column_name(column.name) for own, column in pairs.items()})
            pairs = {column_name(column.name): column for column in pairs.values()}
        kinds = (file_kinds or {}) | kinds_by_name(self.kinds, cells.columns, self.origin)
        typist = ColumnReader(cells, body.lines, self.origin, self.options, body.separator)
        columns = [
            typist.read(name, "ignore" if self.known else kinds.get(name), pairs.get(name))
            for name in cells.columns
        ]
        return FileTable(
            self.origin, pl.DataFrame(columns), body.lines, cells, kinds, _model_names(pairs)
        )

    def from_frame(
        self, frame: pl.DataFrame, has_header: bool, lines: Array | None = None
    ) -> FileTable:
        """A file with dtypes of its own keeps them, unless a kind or a model calls for others."""
        lines = np.arange(1, frame.height + 1) if lines is None else lines
        pairs = self._pairs(frame.columns, has_header)
        kinds = kinds_by_name(self.kinds, frame.columns, self.origin)
        columns = [
            self._retyped(column, lines, kinds.get(column.name), pairs.get(column.name))
            for column in frame.iter_columns()
        ]
        return FileTable(
            self.origin, pl.DataFrame(columns), lines, None, kinds, _model_names(pairs)
        )

    def from_array(self, array: Array, lines: Array | None = None) -> FileTable:
        has_text = self.known and any(c.family == "string" for c in self.known.needed)
        if array.dtype.kind not in "biuf" or has_text:
            return self.from_frame(arrays.frame_of(array), bool(array.dtype.names), lines)
        lines = np.arange(1, len(array) + 1) if lines is None else lines
        table = FileTable(self.origin, array, lines)
        table.kinds = kinds_by_name(self.kinds, table.names, self.origin)
        table.matched = _model_names(self._pairs(table.names, has_header=False))
        return table

    def from_libsvm(self, frame: pl.DataFrame, lines: Array) -> FileTable:
        label = arrays.LIBSVM_LABEL
        known_names = {column.name for column in self.known.columns} if self.known else set()
        if self.known and not known_names & set(frame.columns):
            table = self.from_frame(frame.drop(label), False, lines)
            return replace(table, values=table.frame.insert_column(0, frame[label]))
        table = self.from_frame(frame, True, lines)
        table.target = label
        return table

    def _pairs(self, names: Sequence[str], has_header: bool) -> dict[str, KnownColumn]:
        return match_columns(names, has_header, self.known, self.origin) if self.known else {}

    def _retyped(
        self, column: pl.Series, lines: Array, kind: Any, known: KnownColumn | None
    ) -> pl.Series:
        is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
        if known and known.kind != "ignore":
            wants_text = known.family == "string"
            convert = is_text != wants_text and (is_text or family_of(column.dtype) != "string")
        else:
            convert = is_text and kind in ("real", "spiked", "whole", "date")
        if not convert:
            return column
        cells = column.cast(pl.String).to_frame()
        typist = ColumnReader(cells, lines, self.origin, self.options)
        return typist.read(column.name, kind, known)


def _model_names(pairs: dict[str, KnownColumn]) -> dict[str, str | int]:
    return {own: column.name for own, column in pairs.items()}
