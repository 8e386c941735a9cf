"""From files and flags to what a model is fitted on. Import this inside a command."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nadekit._errors import InputError
from nadekit._files import FileTable, ReadOptions, read_file
from nadekit._files.names import find_column
from nadekit._files.origin import shown
from nadekit._files.reading import VALIDATION_ARRAYS
from nadekit._tables.cells import declaration
from nadekit._tables.kinds import KINDS
from nadekit._typing import Float64, TableLike

_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|idx|index|key|uid|row_?(no|num|number)?)$|^id[^a-z]|^unnamed: 0$|^__index)"
    r"|[a-z](Id|ID)$"
)
# Among fewer rows, a run of consecutive numbers may be chance.
_SHORTEST_ID_RUN = 20


@dataclass(frozen=True)
class Rows:
    """One file's rows and weights, ready for `fit`."""

    table: FileTable
    values: TableLike
    weights: Float64 | None


@dataclass(frozen=True)
class TrainingData:
    train: Rows
    valid: Rows | None
    # Keyed as the model names its columns: by position for an array.
    kinds: dict[str | int, Any]


def declared_kinds(kind_flags: Sequence[str], ignored: Sequence[str]) -> dict[str, str]:
    """The kinds that --kind and --ignore declare."""
    kinds = {}
    for flag in kind_flags:
        column, equals, kind = flag.rpartition("=")
        if not equals or kind not in (*KINDS, "integer"):
            raise InputError(
                f"--kind {shown(flag)} is not understood. "
                f"Write COL=KIND, where KIND is one of {', '.join(KINDS)}."
            )
        kinds[column] = kind
    return kinds | dict.fromkeys(ignored, "ignore")


def read_training_data(
    path: str,
    reading: ReadOptions,
    *,
    valid: str | None = None,
    kinds: dict[str, str] | None = None,
    weight: str | None = None,
    takes_kinds: bool = True,
) -> TrainingData:
    """Read the files. If the model takes no kinds, the ignored columns are taken out for it."""
    table = read_file(path, reading, kinds=(kinds or {}) | ({weight: "real"} if weight else {}))
    weight = find_column(weight, table.names, table.origin) if weight else None
    settled = dict.fromkeys(_columns_to_leave_out(table), "ignore") | table.kinds
    tables = [table]
    if valid is not None:
        known = table.as_known(settled)
        second = read_file(valid, reading, known=known, preferred_arrays=VALIDATION_ARRAYS)
        tables.append(replace(second, values=second.for_model(known)))
    if weight:
        settled[weight] = "ignore"
    ignored = [name for name, kind in settled.items() if kind == "ignore"]
    if len(ignored) == len(table.names):
        raise table.origin.error("every column is left out, so there is nothing to model.")
    dropped = [] if takes_kinds else ignored
    rows = [
        Rows(t, t.frame.drop(dropped, strict=False) if dropped else t.values, _weights(t, weight))
        for t in tables
    ]
    is_array = isinstance(rows[0].values, np.ndarray)
    keyed = {table.names.index(name) if is_array else name: kind for name, kind in settled.items()}
    return TrainingData(rows[0], rows[1] if valid is not None else None, keyed)


def _columns_to_leave_out(table: FileTable) -> list[str]:
    if not isinstance(table.values, pl.DataFrame) or table.values.width == 1:
        return []
    left_out = []
    for column in table.values.iter_columns():
        if column.name in table.kinds:
            continue
        if column.name == table.target:
            reason, kind = "it is the class label", "categorical"
        elif _is_row_id(column):
            reason, kind = "it looks like a row ID", "whole"
        else:
            continue
        remedy = declaration(column.name, kind)
        table.origin.tell(f"left out, as {reason}. To keep it, give {remedy}.", None, column.name)
        left_out.append(column.name)
    return left_out


def _is_row_id(column: pl.Series) -> bool:
    if not column.dtype.is_integer() or column.has_nulls() or len(column) < 3:
        return False
    values = column.to_numpy()
    is_run = int(values.max()) - int(values.min()) + 1 == len(values) >= _SHORTEST_ID_RUN
    return bool(is_run or _ID_NAME.search(column.name)) and column.n_unique() == len(column)


def _weights(table: FileTable, name: str | None) -> Float64 | None:
    if name is None:
        return None
    column = table.frame[name]
    weights = column.cast(pl.Float64, strict=False).to_numpy()
    unusable = ~(np.isfinite(weights) & (weights >= 0))
    if unusable.any():
        row = int(unusable.argmax())
        value = "a blank" if column[row] is None else shown(column[row])
        raise table.origin.error(
            f"{value} cannot be a weight. Give each row a number, 0 or more.",
            table.lines[row],
            name,
        )
    return weights
