"""The way out: columns back into the kind of container, and the dtypes, that they came in."""

from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse

from nadekit._forks import uses_polars
from nadekit._frames.cells import TEMPORAL, Cells
from nadekit._typing import Array, TableLike

FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")


@uses_polars
def build(container: dict[str, str], columns: list[Cells]) -> TableLike:
    """A frame or a matrix. Where the frame's library is not installed, Polars stands in."""
    library = container["library"]
    if library not in FRAME_LIBRARIES:
        return build_matrix(container, _stacked(columns, np.dtype(container["dtype"])))
    if library == "pandas" and find_spec("pandas"):
        import pandas as pd

        return pd.DataFrame({cells.name: pandas_series(cells) for cells in columns})
    if library == "pyarrow" and find_spec("pyarrow"):
        import pyarrow as pa

        return pa.table({str(cells.name): arrow_array(cells) for cells in columns})

    import polars as pl

    return pl.DataFrame([polars_series(cells).alias(str(cells.name)) for cells in columns])


def build_matrix(container: dict[str, str], matrix: Array) -> TableLike:
    if container["library"] == "numpy":
        return matrix
    return (sparse.csr_matrix if container["library"] == "csr_matrix" else sparse.csr_array)(matrix)


def plain_values(cells: Cells) -> Array:
    """The cells as one NumPy array, with NaN, NaT or None for a blank."""
    if cells.index is not None:
        return np.append(cells.data, np.array(None))[cells.index]
    if not cells.blank.any():
        return cells.data
    if cells.family in TEMPORAL:
        return np.where(cells.blank, np.datetime64("NaT"), cells.data)
    if cells.family == "float":
        return np.where(cells.blank, np.nan, cells.data)
    return np.where(cells.blank, np.array(None), cells.data)


def python_values(cells: Cells) -> Array:
    """The cells as Python objects, with None for a blank."""
    labels, index = cells.factorize()
    return np.array([*labels, None], object)[index]


def _stacked(columns: list[Cells], dtype: np.dtype[Any]) -> Array:
    has_blanks = any(cells.blank.any() for cells in columns)
    has_fractions = any(cells.family == "float" for cells in columns)
    if dtype.kind in "biu" and (has_blanks or has_fractions):
        dtype = np.dtype(float)
    text = dtype.kind in "US"
    matrix = np.empty((len(columns[0].blank), len(columns)), object if text else dtype)
    for position, cells in enumerate(columns):
        matrix[:, position] = plain_values(cells)
    return matrix.astype(dtype.kind) if text and not has_blanks else matrix


def pandas_series(cells: Cells) -> Any:
    import pandas as pd

    series, dtype = pd.Series(plain_values(cells)), cells.dtype
    if "categories" in dtype:
        known = set(dtype["categories"])
        further = [label for label in series.dropna().unique() if label not in known]
        return series.astype(pd.CategoricalDtype(dtype["categories"] + further, dtype["ordered"]))
    if cells.family == "date":
        series = series.dt.date
    if dtype.get("zone"):
        series = series.dt.tz_localize("UTC").dt.tz_convert(dtype["zone"])
    native = dtype.get("native")
    # NumPy's integers and booleans would turn a blank into a value.
    if native is not None and not (native == dtype.get("numpy") and series.dtype == object):
        with suppress(TypeError, ValueError, ImportError, NotImplementedError):
            return series.astype(native)  # Fails for a dtype that this pandas does not know.
    return series


def polars_series(cells: Cells) -> Any:
    """The series has no name yet, since Polars would take one such as "^a.*$" for a pattern."""
    import polars as pl

    dtype = cells.dtype
    if cells.index is not None:
        labels, as_text = [*cells.data, None], pl.String if cells.family == "string" else None
        series = pl.Series("", labels, as_text, strict=False).gather(cells.index % len(labels))
    else:
        data = cells.data.astype("M8[us]") if cells.family in TEMPORAL else cells.data
        series = pl.Series(data).scatter(np.flatnonzero(cells.blank), None)
    if cells.family == "date":
        return series.cast(pl.Date)
    if cells.family == "datetime":
        unit: Any = dtype.get("unit") or "us"
        series = series.cast(pl.Datetime("ms" if unit == "s" else unit))
        if dtype.get("zone"):
            return series.dt.replace_time_zone("UTC").dt.convert_time_zone(dtype["zone"])
    if dtype.get("categorical") and cells.family == "string":
        fixed = dtype.get("ordered") and set(cells.data) <= set(dtype["categories"])
        return series.cast(pl.Enum(dtype["categories"]) if fixed else pl.Categorical)
    return series


def arrow_array(cells: Cells) -> Any:
    import pyarrow as pa

    array = polars_series(cells).to_arrow()
    if cells.dtype.get("categorical"):
        return (array.cast(pa.string()) if cells.family == "string" else array).dictionary_encode()
    with suppress(ValueError, NotImplementedError):  # Types with parameters have no alias.
        return array.cast(pa.type_for_alias(cells.dtype.get("native", "")))
    return array
