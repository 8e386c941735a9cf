"""`read_table`, which may read a file to match a fitted estimator."""

import os
from collections.abc import Sequence
from typing import Any

import polars as pl

from nadekit._errors import InputError
from nadekit._estimators.internal import schema_of
from nadekit._files.common.names import column_name
from nadekit._files.common.request import KnownColumn, KnownTable, ReadOptions
from nadekit._files.reading import TEST_ARRAYS, read_file
from nadekit._forks import uses_polars
from nadekit._frames.table import with_spelling
from nadekit._schema.columns.numeric import NumericColumn
from nadekit._schema.kinds import Kinds


@uses_polars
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
    blanks: Sequence[str] | None = None,
    unreadable: str = "error",
    footer: bool | None = None,
    like: Any = None,
) -> pl.DataFrame:
    """Read a data file as a Polars frame, inferring each column's dtype from all of its rows.

    Whatever is skipped or assumed is reported in a `DataWarning`. Where the file is ambiguous,
    the message names the line, the value and the argument that resolves it.

    Parameters
    ----------
    path : str or path
        A CSV, TSV, Parquet, xlsx, .npy, .npz, LIBSVM, .amat or ARFF file, gzipped or not.
        ``"-"`` is standard input. ``"data.npz:test"`` and ``"book.xlsx:Sheet2"`` pick an array
        or a sheet. A folder of CSV or Parquet files is read as one table.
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
    blanks : list of str, optional
        Further cells that stand for a blank in any column, such as ``["-999", "withheld"]``.
    unreadable : {"error", "blank"}
        What becomes of any other text in a column of numbers or dates.
    footer : bool, optional
        Whether last rows that look like totals or notes are skipped. By default they are
        skipped only on evidence, such as figures that add up.
    like : a fitted estimator, optional
        Read the file for this model: with its columns and dtypes, and with the decimal marks,
        date orders, units and blanks of its training file. The model knows those if it was
        fitted by the command, or on the very frame that this function returned.

    Returns
    -------
    polars.DataFrame
        Text files and sheets give Boolean, Int64, Float64, Date, Datetime and String columns,
        with blanks as nulls. Sheets may also give Time and Duration.
        Parquet and NumPy files keep their own dtypes.

    Raises
    ------
    ValueError
        If the file cannot be read, or could be read in two ways.
    """
    if like is not None and kinds is not None:
        raise InputError("like and kinds both say what the columns are. Give one of them.")
    settings = (
        format,
        separator,
        decimal,
        header,
        encoding,
        date_order,
        blanks,
        unreadable,
        footer,
    )
    if like is None:
        table = read_file(path, ReadOptions(*settings), kinds=kinds)
        return with_spelling(table.frame, table.spelling)
    known = known_table(like)
    table = read_file(path, ReadOptions(*settings), known=known, preferred_arrays=TEST_ARRAYS)
    # The model's columns come first, in its order and under its names.
    in_file = {name: own for own, name in table.matched.items()}
    names = {in_file[it.name]: column_name(it.name) for it in known.columns if it.name in in_file}
    names |= {own: own for own in table.names if own not in names and not known.by_position}
    return pl.DataFrame([table.frame[own].alias(name) for own, name in names.items()])


def known_table(model: Any) -> KnownTable:
    """What the reader needs to know of a fitted estimator's columns."""
    if not hasattr(model, "_check_fitted"):
        raise InputError(f"like must be a fitted nadekit estimator, not a {type(model).__name__}.")
    inner: Any = getattr(model, "nade_", model)
    schema, columns = schema_of(inner), []
    for column in schema.columns:
        bounds = (column.low, column.high) if isinstance(column, NumericColumn) else None
        is_lenient = hasattr(model, "classes_") and column.kind == "binary"
        described = (column.name, column.kind, column.family, tuple(column.labels))
        columns.append(KnownColumn(*described, bounds, is_lenient))
    # A model that takes no kinds never saw the columns that `fit` left out.
    is_whole = hasattr(inner, "kinds") or hasattr(inner, "roles")
    return KnownTable(columns, is_whole, schema.container.get("spelling", {}))
