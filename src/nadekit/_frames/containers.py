"""The way out: columns back into the kind of container, and the dtypes, that they came in."""

import re
from contextlib import suppress
from dataclasses import replace
from decimal import Context, Decimal
from importlib.util import find_spec
from typing import Any

import numpy as np

from nadekit._forks import uses_polars
from nadekit._frames import zones
from nadekit._frames.cells import TEMPORAL, Cells
from nadekit._frames.table import Table
from nadekit._typing import Array, TableLike

FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")


@uses_polars
def build(container: dict[str, Any], columns: list[Cells]) -> TableLike:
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


def converted(table: Table, library: str) -> TableLike:
    """A frame in another library, with the nearest dtypes."""
    columns = [table.column(position) for position in range(len(table.names))]
    for cells in columns:
        numpy = cells.dtype.get("numpy", "")
        cells.dtype = {key: it for key, it in cells.dtype.items() if key not in ("native", "arrow")}
        if cells.blank.any() and numpy and cells.family != "float" and "scale" not in cells.dtype:
            cells.dtype["native"] = (
                "boolean" if numpy == "bool" else numpy.title().replace("Ui", "UI")
            )
    return build({"library": library}, columns)


def build_matrix(container: dict[str, Any], matrix: Array) -> TableLike:
    if container["library"] == "numpy":
        return matrix
    from scipy import sparse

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

    dtype = cells.dtype
    if "arrow" in dtype and find_spec("pyarrow"):
        return pd.Series(pd.arrays.ArrowExtensionArray(arrow_array(cells)))
    series = pd.Series(decimals(cells) if "scale" in dtype else plain_values(cells))
    if "categories" in dtype:
        known = set(dtype["categories"])
        further = [label for label in series.dropna().unique() if label not in known]
        return series.astype(pd.CategoricalDtype(dtype["categories"] + further, dtype["ordered"]))
    if cells.family == "date":
        series = series.dt.date
    if zone := dtype.get("zone"):
        if dtype.get("dateutil"):
            from dateutil import tz

            offset = zones.offset_seconds(zone)
            zone = f"dateutil/{zone}" if offset is None else tz.tzoffset(None, offset)
        series = series.dt.as_unit(dtype.get("unit") or "us")
        series = series.dt.tz_localize("UTC").dt.tz_convert(zone)
        return series.astype(object) if dtype.get("native") == "object" else series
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
    if "scale" in dtype and (precision := dtype.get("precision") or 38) <= 38:
        return pl.Series("", decimals(cells).tolist(), pl.Decimal(precision, dtype["scale"]))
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
        unit = "ms" if unit == "s" else unit
        series = series.cast(pl.Datetime(unit))
        if zone := dtype.get("zone"):
            zones.allow_in_polars(zone)
            zone = zone if zones.offset_seconds(zone) is None else zone.removeprefix("UTC")
            return series.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    if cells.family == "duration":
        return series.cast(
            pl.Duration(dtype["unit"] if dtype.get("unit") in ("ms", "ns") else "us")
        )
    if dtype.get("categorical") and cells.family == "string":
        fixed = dtype.get("ordered") and set(cells.data) <= set(dtype["categories"])
        return series.cast(pl.Enum(dtype["categories"]) if fixed else pl.Categorical)
    return series


def arrow_array(cells: Cells, wanted: Any = None) -> Any:
    """In the `wanted` type, or else in the column's own, if that can hold the cells."""
    import pyarrow as pa

    dtype, bare = cells.dtype, replace(cells, dtype={})
    array = pa.array(decimals(cells)) if "scale" in dtype else polars_series(bare).to_arrow()
    with suppress(ValueError, NotImplementedError):  # Another library's dtype, or too narrow.
        wanted = wanted or _arrow_type(dtype.get("arrow", dtype.get("native", "")))
        if pa.types.is_dictionary(wanted):
            return as_dictionary(array, wanted, dtype.get("categories", []))
        return array.cast(wanted)
    return array.dictionary_encode() if dtype.get("categorical") else array


def as_dictionary(array: Any, wanted: Any, categories: list[Any]) -> Any:
    """An Arrow dictionary of the `wanted` type, whose labels start with `categories`."""
    import pyarrow as pa

    first = pa.array(categories).cast(wanted.value_type)
    both = pa.concat_arrays([first, array.cast(wanted.value_type)]).dictionary_encode()
    indices = both.indices[len(first) :].cast(wanted.index_type)
    return pa.DictionaryArray.from_arrays(indices, both.dictionary, ordered=wanted.ordered)


def decimals(cells: Cells) -> Array:
    """The cells as Decimals of the column's scale, with None for a blank."""
    step, context = Decimal(1).scaleb(-cells.dtype["scale"]), Context(prec=400)
    labels, index = cells.factorize()
    return np.array([*(context.quantize(Decimal(str(it)), step) for it in labels), None])[index]


def _arrow_type(name: str) -> Any:
    """The type that Arrow prints as `name`. Its own parser knows only those with no parameters."""
    import pyarrow as pa

    if found := re.fullmatch(r"dictionary<values=(.+), indices=(\w+), ordered=(\d)>", name):
        return pa.dictionary(_arrow_type(found[2]), _arrow_type(found[1]), found[3] == "1")
    if found := re.fullmatch(r"timestamp\[(\w+), tz=(.+)\]", name):
        return pa.timestamp(*found.groups())
    if found := re.fullmatch(r"(decimal(?:32|64|128|256))\((\d+), (-?\d+)\)", name):
        return getattr(pa, found[1], pa.decimal128)(int(found[2]), int(found[3]))
    return pa.type_for_alias(name)
