"""Put new values in a table's blanks, and leave every other cell as it was."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from nadekit._files.common.cells import nameless
from nadekit._files.table import FileTable
from nadekit._files.types.spelling import decimal_mark, spelled


def blank_rows(column: pl.Series) -> pl.Series:
    """The indices of the nulls and NaNs."""
    column = nameless(column)
    return (column.fill_nan(None) if column.dtype.is_float() else column).is_null().arg_true()


def filled(table: FileTable, fills: Mapping[str, pl.Series], decimal: str | None) -> FileTable:
    """`fills` has, for some columns, a nameless series of the values for their `blank_rows`."""
    frame, cells = table.frame.clone(), None if table.cells is None else table.cells.clone()
    own = {it.name: (frame[it.name], it) for it in (() if cells is None else cells)}
    examples = table.examples or own
    marks = {name: decimal_mark(*example) for name, example in examples.items()}
    decimal = decimal or next(filter(None, marks.values()), ".")
    for name, new in fills.items():
        old, position = nameless(frame[name]), frame.get_column_index(name)
        rows, dtype = blank_rows(old), _common_dtype(old, new)
        new = new.cast(dtype)
        values = _scattered(old.cast(dtype, strict=False), rows, new)
        frame.replace_column(position, values.alias(name))
        if cells is not None:
            text = spelled(new, *examples[name], marks[name] or decimal)
            text = _scattered(nameless(cells[name]), rows, text)
            cells.replace_column(position, text.alias(name))
    return replace(table, values=frame, cells=cells)


def _common_dtype(old: pl.Series, new: pl.Series) -> pl.DataType:
    """The dtype for both. A model fitted on an array returns integers and booleans as floats."""
    if new.dtype.is_numeric() and (old.dtype.is_numeric() or old.dtype == pl.Boolean):
        is_exact = new.cast(old.dtype, strict=False).cast(new.dtype).equals(new)
        return old.dtype if is_exact else pl.Float64()
    return new.dtype


def _scattered(old: pl.Series, rows: pl.Series, new: pl.Series) -> pl.Series:
    """`old` with `new` at `rows`. Polars' own `scatter` does not take every dtype."""
    sources = pl.int_range(len(old), eager=True).scatter(rows, range(len(old), len(old) + len(new)))
    return pl.concat([old, new]).gather(sources)
