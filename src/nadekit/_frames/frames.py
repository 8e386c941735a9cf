"""Columns out of pandas, Polars and Arrow frames, through Narwhals."""

from typing import Any

import narwhals as nw
import numpy as np

from nadekit._forks import uses_polars
from nadekit._frames import zones
from nadekit._frames.cells import (
    Cells,
    Name,
    cells_from_array,
    cells_from_labels,
    cells_from_list,
    label_key,
)

# Below this many rows, a Python loop beats the frame libraries' set-up.
_FEW_ROWS = 200


def library_of(frame: "nw.DataFrame[Any]") -> str:
    implementation = frame.implementation
    if implementation.is_pandas_like():
        return "pandas"
    return "pyarrow" if implementation.is_pyarrow() else "polars"


@uses_polars
def cells_from_series(name: Name, series: "nw.Series[Any]") -> Cells:
    if series.implementation.is_polars():
        series = series.alias("")  # Polars takes a name such as "^a.*$" for a pattern.
    dtype, native = series.dtype, series.to_native()
    is_pandas = series.implementation.is_pandas_like()
    if is_pandas and hasattr(native.dtype, "pyarrow_dtype"):
        import pyarrow as pa

        column = pa.table([native.array], [""])[0]
        cells = cells_from_series(name, nw.from_native(column, series_only=True))
        cells.dtype["arrow"] = cells.dtype["native"]
    elif is_pandas and (zone := getattr(native.dtype, "tz", None)):
        data = native.dt.tz_convert(None).to_numpy("M8[us]")
        stored: dict[str, Any] = {"zone": zones.name_of(zone), "unit": native.dtype.unit}
        stored |= {"dateutil": True} if type(zone).__module__.startswith("dateutil") else {}
        cells = Cells(name, "datetime", data, np.isnat(data), dtype=stored)
    elif dtype.is_numeric() or dtype == nw.Boolean:
        cells = _numeric_cells(name, series)
    elif dtype in (nw.Date, nw.Datetime):
        cells = _temporal_cells(name, series)
    elif dtype in (nw.Categorical, nw.Enum):
        cells = _label_cells(name, series, parse=False)
        cells.dtype = {"categorical": True}
        if series.implementation.is_pyarrow():
            if native.type.ordered:
                declared = native.combine_chunks().dictionary.to_pylist()
                cells.dtype |= {"ordered": True, "categories": list(map(plain_label, declared))}
        elif is_pandas or dtype == nw.Enum:
            cells.dtype["ordered"] = dtype == nw.Enum
            declared = native.cat.categories if hasattr(native, "iloc") else native.dtype.categories
            cells.dtype["categories"] = [plain_label(label) for label in declared.to_list()]
    elif dtype in (nw.String, nw.Object):
        cells = _label_cells(name, series, parse=True)
    else:
        cells = cells_from_list(name, series.to_list())
        cells.dtype |= {"unit": dtype.time_unit} if isinstance(dtype, nw.Duration) else {}
    cells.dtype["native"] = str(native.type if series.implementation.is_pyarrow() else native.dtype)
    return cells


def plain_label(label: Any) -> str | bool | int | float:
    """A label as JSON can hold it."""
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, float) and not np.isfinite(label):
        return str(label)
    return label if isinstance(label, str | int | float) else label_key(label)


def _numeric_cells(name: Name, series: "nw.Series[Any]") -> Cells:
    if isinstance(dtype := series.dtype, nw.Decimal | nw.Int128 | nw.UInt128):
        text = series.cast(nw.String)  # Arrow's own cast to floats does not round well.
        cells = _numeric_cells(name, text.cast(nw.Float64))
        scale = getattr(dtype, "scale", 0)
        if scale == 0 and (np.abs(cells.data[~cells.blank]) < 2**63).all():
            cells = _numeric_cells(name, text.cast(nw.Int64))
        if dtype == nw.Decimal:
            cells.dtype |= {"scale": scale, "precision": getattr(dtype, "precision", None)}
        return cells
    data = series.to_numpy()
    if data.dtype.kind in "biu" or (data.dtype.kind == "f" and series.dtype.is_float()):
        return cells_from_array(name, data)
    # Nulls have turned the column into floats or objects.
    filled = series.fill_null(False if series.dtype == nw.Boolean else 0)
    cells = cells_from_array(name, filled.to_numpy())
    cells.blank = cells.blank | series.is_null().to_numpy()
    return cells


def _temporal_cells(name: Name, series: "nw.Series[Any]") -> Cells:
    zone, unit = (getattr(series.dtype, part, None) for part in ("time_zone", "time_unit"))
    if zone is not None:  # Through the stored integers, which need no knowledge of the zone.
        data = series.cast(nw.Int64).fill_null(-(2**63)).to_numpy().view(f"M8[{unit}]")
    else:
        data = series.cast(nw.Datetime("us")).to_numpy()
    data = data.astype("M8[us]", copy=False)
    family = "date" if unit is None else "datetime"
    return Cells(name, family, data, np.isnat(data), dtype={"zone": zone, "unit": unit})


def _label_cells(name: Name, series: "nw.Series[Any]", *, parse: bool) -> Cells:
    native = series.to_native()
    # In a list, pandas turns the bounds of intervals into floats if the column has a blank.
    are_intervals = hasattr(getattr(getattr(native, "dtype", None), "categories", None), "closed")
    if (len(series) < _FEW_ROWS and not are_intervals) or series.dtype == nw.Object:
        cells = cells_from_list(name, series.to_list())
        if parse or cells.index is not None:
            return cells
        return cells_from_labels(name, *cells.factorize(), parse=False)
    if series.implementation.is_pandas_like():
        index, distinct = native.factorize()
        return cells_from_labels(name, distinct.tolist(), index, parse=parse)
    if series.implementation.is_pyarrow():
        plain = native if parse else native.cast(native.type.value_type)
        encoded = plain.dictionary_encode().combine_chunks()
        labels, places = encoded.dictionary.to_pylist(), encoded.indices
    else:
        import polars as pl

        text = native.cast(pl.String)
        labels = [it for it in text.unique(maintain_order=True).to_list() if it is not None]
        places = text.cast(pl.Enum(labels)).to_physical()
    index = np.asarray(places)
    if index.dtype.kind == "f":  # Nulls have become NaN.
        index = np.nan_to_num(index, nan=-1)
    return cells_from_labels(name, labels, index.astype(np.int64), parse=parse)
