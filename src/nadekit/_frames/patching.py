"""Write new values into a copy of the user's table, leaving all else as it is."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from nadekit._checks import is_sparse
from nadekit._forks import uses_polars
from nadekit._frames import containers
from nadekit._frames.cells import TEMPORAL, Cells, label_key
from nadekit._frames.table import Table
from nadekit._typing import Array, Indices, TableLike

# For a column's position: the rows, in rising order, and their new cells.
Patches = Mapping[int, tuple[Indices, Cells]]


@uses_polars
def patched(X: TableLike, table: Table, patches: Patches) -> TableLike:
    """A column changes dtype only if it cannot hold its new values, as an empty one may not."""
    library = table.container["library"]
    if table.frame is None:
        matrix = _patched_matrix(table.matrix, patches)
        return matrix.asformat(X.format) if is_sparse(X) else matrix
    frame = table.frame.to_native()
    if library == "pandas":
        import pandas as pd

        # From version 3, pandas copies a column when it is written to, and no sooner.
        is_eager = int(pd.__version__.partition(".")[0]) < 3
        frame, dtypes = frame.copy(deep=is_eager), frame.dtypes.tolist()
        for position, (rows, cells) in patches.items():
            if len(rows) == 1 and _fits_as_it_is(dtypes[position], cells):  # Far quicker.
                frame.iat[int(rows[0]), position] = containers.plain_values(cells).item()
            else:
                frame.isetitem(position, _patched_pandas(frame.iloc[:, position], rows, cells))
    elif library == "pyarrow":
        for position, patch in patches.items():
            column = _patched_arrow(frame.column(position), *patch)
            frame = frame.set_column(position, frame.field(position).with_type(column.type), column)
    else:
        frame = frame.clone()
        for position, patch in patches.items():
            series = frame.to_series(position)
            new = _patched_polars(series.alias(""), *patch)
            frame.replace_column(position, new.alias(series.name))
    return frame


def _patched_matrix(matrix: Any, patches: Patches) -> Any:
    matrix = matrix.copy()
    if matrix.dtype != object and any(cells.index is not None for _, cells in patches.values()):
        matrix = matrix.astype(object)
    for position, (rows, cells) in patches.items():
        is_object = matrix.dtype == object
        new = containers.python_values(cells) if is_object else containers.plain_values(cells)
        matrix[rows, np.full(len(rows), position)] = new
    return matrix


def _fits_as_it_is(dtype: Any, cells: Cells) -> bool:
    if dtype.name == "float64":
        return cells.family in ("integer", "float")
    return dtype.name in ("str", "string") and type(containers.plain_values(cells).item()) is str


def _patched_pandas(series: Any, rows: Indices, cells: Cells) -> Any:
    import pandas as pd

    if isinstance(series.dtype, pd.ArrowDtype):
        import pyarrow as pa

        column = _patched_arrow(pa.table([series.array], [""])[0], rows, cells)
        return pd.Series(pd.arrays.ArrowExtensionArray(column), series.index)
    new = _pandas_values(series, cells)
    # A column of nothing but blanks is float or datetime, whatever it was meant to be.
    holds = {"f": "fiu", "M": "M"}.get(series.dtype.kind, new.dtype.kind)
    if isinstance(series.dtype, pd.CategoricalDtype):
        further = [it for it in pd.unique(new) if it not in series.cat.categories]
        dtype, series = series.cat.categories.dtype, series.cat.add_categories(further)
        if isinstance(dtype, pd.StringDtype):  # Parts of one table must agree on it to be joined.
            series = series.cat.rename_categories(series.cat.categories.astype(dtype))
    elif len(rows) == len(series) and new.dtype.kind not in holds:
        return containers.pandas_series(cells).set_axis(series.index)
    elif isinstance(series.dtype, pd.SparseDtype):
        return _patched_pandas(series.sparse.to_dense(), rows, cells).astype(series.dtype)
    is_number = series.dtype.kind in "iu" and new.dtype.kind in "iuf"
    for dtype in (series.dtype, *["Float64"] * is_number):
        with suppress(TypeError, ValueError):
            array = series.array.astype(dtype, copy=True)
            array[rows] = pd.array(new, dtype=dtype)
            return pd.Series(array, series.index, dtype, copy=False)
    objects = series.to_numpy(object, copy=True)
    objects[rows] = containers.python_values(cells)
    return pd.Series(objects, series.index, object)


def _pandas_values(series: Any, cells: Cells) -> Any:
    """New cells as the column spells them: in its time zone, or as its own labels."""
    import pandas as pd

    if series.dtype == object or isinstance(series.dtype, pd.CategoricalDtype):
        labels = series.dropna() if series.dtype == object else series.cat.categories
        if cells.index is not None or series.dtype != object:
            own = {label_key(label): label for label in pd.unique(labels.astype(object))}
            new = np.empty(len(cells.blank), object)
            new[:] = [own.get(label_key(it), it) for it in containers.python_values(cells)]
            return new
    if "scale" in cells.dtype and series.dtype == object:
        return containers.decimals(cells)
    if cells.index is not None or cells.family not in TEMPORAL:
        return containers.plain_values(cells)
    if cells.family == "date" or series.dtype.kind != "M":
        return containers.pandas_series(cells).array
    zone = getattr(series.dt, "tz", None)
    return pd.DatetimeIndex(cells.data).tz_localize("UTC").tz_convert(zone).array


def _patched_polars(series: Any, rows: Indices, cells: Cells) -> Any:
    import polars as pl

    is_text = series.dtype == pl.String and cells.family == "string"
    if is_text or (cells.index is None and str(series.dtype).lower() == cells.data.dtype.name):
        fills = pl.Series(containers.plain_values(cells).tolist(), dtype=series.dtype, strict=False)
        return fills if len(rows) == len(series) else series.clone().scatter(rows, fills)
    new = containers.polars_series(cells)
    if series.dtype == pl.Time and new.dtype == pl.String:
        new = new.str.to_time("%H:%M:%S%.f")
    if len(rows) == len(series) and not (series.dtype.is_numeric() and new.dtype.is_numeric()):
        return new  # A column of nothing but blanks says little of its dtype.
    if series.dtype.is_integer() and new.dtype.is_float() and (new != new.floor()).any():
        series = series.cast(new.dtype)
    try:
        # Older Polars can hold a zone such as +05:30, but cannot cast to it.
        new = new if new.dtype == series.dtype else new.cast(series.dtype)
    except pl.exceptions.PolarsError:
        both = pl.Float64 if series.dtype.is_numeric() and new.dtype.is_numeric() else pl.String
        series, new = series.cast(both), new.cast(both)
    return pl.concat([series, new]).gather(_sources(len(series), rows))


def _patched_arrow(column: Any, rows: Indices, cells: Cells) -> Any:
    import polars as pl
    import pyarrow as pa

    if pa.types.is_string_view(column.type):  # Arrow cannot take rows of this type.
        plain = pa.chunked_array([column.to_pylist()], pa.large_string())
        return pa.array(_patched_arrow(plain, rows, cells).to_pylist(), column.type)
    is_untyped = pa.types.is_null(column.type) or pa.types.is_floating(column.type)
    if len(rows) == len(column) and is_untyped and cells.family not in ("integer", "float"):
        return containers.arrow_array(cells)
    if pa.types.is_decimal(column.type) and cells.family in ("integer", "float"):
        cells = replace(cells, dtype={"scale": column.type.scale})
    new, old = containers.arrow_array(cells, column.type), column.combine_chunks()
    if new.type == column.type:
        sources = _sources(len(column), rows)
        if not pa.types.is_dictionary(new.type):
            return pa.chunked_array([old, new]).take(sources)
        both = pa.concat_arrays([old.dictionary_decode(), new.dictionary_decode()]).take(sources)
        return containers.as_dictionary(both, new.type, old.dictionary.to_pylist())
    if pa.types.is_decimal(column.type):  # Polars cannot take every such type.
        column = column.cast(pa.string()).cast(pa.float64())
    array = _patched_polars(pl.Series(column), rows, cells).to_arrow()
    with suppress(pa.ArrowException):
        return array.cast(column.type)
    return array


def _sources(n_rows: int, rows: Indices) -> Array:
    """Where each row is in a column that is followed by its new cells."""
    sources = np.arange(n_rows)
    sources[rows] = n_rows + np.arange(len(rows))
    return sources
