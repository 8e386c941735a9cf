"""Format new values like the other cells of their column."""

import numpy as np
import polars as pl

from nadekit._files.common.cells import TextColumn, nameless, tidy, without
from nadekit._files.common.origin import Origin
from nadekit._files.types import numbers
from nadekit._files.types.dates import SERIAL_OF_1970

_N_EXAMPLES = 200
_BOOLEANS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"))
_DAYS = (
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%-d/%-m/%Y", "%-m/%-d/%Y", "%d.%m.%Y", "%d-%m-%Y"),
    *("%Y/%m/%d", "%Y%m%d", "%-d %b %Y", "%d %b %Y", "%d-%b-%Y", "%B %-d, %Y", "%b %-d, %Y"),
)
_TIMES = ("", " %H:%M", " %-H:%M", " %H:%M:%S", "T%H:%M:%S")


def spelled(new: pl.Series, values: pl.Series, cells: pl.Series, decimal: str) -> pl.Series:
    """`new` as text. The column has the text `cells`, which was read as `values`."""
    new, (values, cells) = nameless(new), _examples(nameless(values), nameless(cells))
    if new.dtype == pl.Boolean:
        return _booleans(new, cells)
    if new.dtype.is_temporal():
        return _datetimes(new, values, cells)
    if new.dtype.is_numeric():
        return _numbers(new, cells, decimal)
    return new.cast(pl.String)


def decimal_mark(values: pl.Series, cells: pl.Series) -> str | None:
    """The mark with which a column was read, if its cells show that."""
    if not values.dtype.is_numeric():
        return None
    cells = nameless(cells)
    values, cells = _examples(nameless(values), without(cells, ~cells.str.contains("[.,]")))
    column = TextColumn("", cells, np.empty(0), Origin(""))
    marks = [it for it in ".," if numbers.read_numbers(column, it).eq_missing(values).all()]
    return marks[0] if len(marks) == 1 else None


def _examples(values: pl.Series, cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    rows = (values.is_not_null() & cells.is_not_null()).arg_true().head(_N_EXAMPLES)
    return values.gather(rows), tidy(cells.gather(rows))


def _booleans(new: pl.Series, cells: pl.Series) -> pl.Series:
    example = cells[0] if len(cells) else "true"
    words = next((pair for pair in _BOOLEANS if example.lower() in pair), _BOOLEANS[-1])
    case = str.upper if example.isupper() else str.title if example.istitle() else str.lower
    return pl.Series(list(map(case, words))).gather(new.cast(pl.UInt8))


def _numbers(new: pl.Series, cells: pl.Series, decimal: str) -> pl.Series:
    if len(cells) and cells.str.contains("^(?i:true|false|yes|no|[tfyn])$").all():
        return _booleans(new.cast(pl.Boolean), cells)
    text = new.cast(pl.String).str.strip_suffix(".0").str.replace(".", decimal, literal=True)
    if len(before := cells.str.extract(f"^[-+]?({numbers.UNIT} ?)").drop_nulls()):
        return text.str.replace("^-?", "${0}" + before[0].replace("$", "$$"))
    after = cells.str.extract(f"( ?{numbers.UNIT})$").drop_nulls()
    return text + after[0] if len(after) else text


def _datetimes(new: pl.Series, values: pl.Series, cells: pl.Series) -> pl.Series:
    """In the column's own pattern, if that loses nothing; else in ISO 8601."""
    if len(cells) and values.dtype == new.dtype and not getattr(new.dtype, "time_zone", None):
        new, values = new.cast(pl.Datetime("us")), values.cast(pl.Datetime("us"))
        if cells.str.contains(r"^[0-9]{5}(\.[0-9]+)?$").all():
            return _numbers(new.dt.epoch("s") / 86_400 + SERIAL_OF_1970, cells, ".")
        for pattern in (day + time for day in _DAYS for time in _TIMES):
            step = "1s" if "%S" in pattern else "1m" if "%M" in pattern else "1d"
            if values.dt.strftime(pattern).equals(cells) and new.dt.truncate(step).equals(new):
                return new.dt.strftime(pattern)
        new = new.dt.date() if new.dt.truncate("1d").equals(new) else new
    return new.cast(pl.String).str.replace(r"\.0+(\+|$)", "$1")
