"""What a data frame's dtypes say about a model's answers, before any is computed."""

import warnings
from contextlib import suppress
from typing import Any

import pandas as pd
from dask.dataframe.utils import clear_known_categories

from nadekit._errors import DataWarning, listing
from nadekit._estimators import internal
from nadekit._frames.cells import SPANS, TEMPORAL, label_key
from nadekit._schema.columns.base import Column


def warn_of_lost_spellings(model: Any, meta: Any) -> None:
    """Dask reads the label 007 as 7. The workers' warnings about that would reach nobody."""
    dtypes = meta.dtypes
    for column in internal.schema_of(model).modelled:
        dtype = dtypes.get(column.name)
        dtype = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
        lost = [text for text, number in _numerals(column).items() if label_key(number) != text]
        if lost and pd.api.types.is_numeric_dtype(dtype):
            warnings.warn(
                f"column {column.name!r} holds numbers here, which cannot match the model's labels "
                f"{listing(lost)}. Read it as text, or fit the model with nadekit.dask.fit.",
                DataWarning,
                stacklevel=3,
            )


def filled_meta(model: Any, meta: Any) -> Any:
    """A fill may be a category that the frame lacks, or text or a date in a column of NaN."""
    meta = clear_known_categories(meta)
    dtypes = meta.dtypes
    blank = [
        column.name
        for column in internal.schema_of(model).modelled
        if column.family in ("string", *TEMPORAL, *SPANS)
        and pd.api.types.is_float_dtype(dtypes.get(column.name))
        and not _numerals(column)
    ]
    if not blank:
        return meta
    with warnings.catch_warnings(action="ignore"):
        return meta.astype(model.impute(meta.reindex([0])).dtypes[blank].to_dict())


def without_objects(rows: Any, model: Any) -> Any:
    """Drawn rows with Arrow dtypes for their objects, whose type no empty frame could show."""
    import pyarrow as pa

    types = {"boolean": pa.bool_(), "integer": pa.int64(), "float": pa.float64()}
    types |= {"date": pa.date32(), "datetime": pa.timestamp("us"), "time": pa.time64("us")}
    types |= {"duration": pa.duration("us")}
    for column in internal.schema_of(model).modelled:
        if (cells := rows[column.name]).dtype == object:
            wanted = types.get(column.kind if column.kind in SPANS else column.family)
            wanted = pa.decimal128(38, column.dtype["scale"]) if "scale" in column.dtype else wanted
            cells = cells if wanted else cells.astype("string")
            rows[column.name] = cells.astype(pd.ArrowDtype(wanted or pa.string()))
    return rows


def _numerals(column: Column) -> dict[str, float]:
    """The text labels that could be read as numbers."""
    found = {}
    for label in column.labels:
        if isinstance(label, str):
            with suppress(ValueError):
                found[label] = float(label)
    return found
