"""Tables in and out, for commands that use a fitted model. Import this inside a command."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from nadekit._atomic import check_writable
from nadekit._cli import progress
from nadekit._errors import CellError, DataWarning, InputError
from nadekit._estimators import internal
from nadekit._estimators.stored import StoredModel
from nadekit._files.common.names import column_name, free_name
from nadekit._files.common.request import KnownColumn, ReadOptions, Request
from nadekit._files.common.source import split_part
from nadekit._files.members import is_table_name
from nadekit._files.reading import TEST_ARRAYS, Scan, read_file, scan_file
from nadekit._files.table import FileTable
from nadekit._files.types.spelling import spelled
from nadekit._files.writing import check_table_path, is_parquet, write_table
from nadekit._frames import zones
from nadekit._loading import load, load_for_queries
from nadekit._reading import known_table
from nadekit._typing import Array, TableLike

_TABLE_SUFFIXES = (".csv", ".tsv", ".gz", ".parquet", ".xlsx", ".npy", ".npz", ".arff", ".amat")


def load_for(path: Path, method: str, job: str, *, estimator: bool = False) -> Any:
    """The model in a file, or the one inside an imputer or detector, if it has this method.

    Without `estimator`, it may be a `StoredModel`.
    """
    return model_for((load if estimator else load_for_queries)(path), path, method, job)


def model_for(saved: Any, path: Path, method: str, job: str) -> Any:
    """As `load_for`, given what the file holds."""
    if isinstance(saved, StoredModel) and hasattr(saved, method):
        return saved
    from nadekit._tasks.base import DensityTask

    model = saved.nade_ if isinstance(saved, DensityTask) else saved
    if not hasattr(model, method):
        raise InputError(
            f"the model in {path} is of the class {internal.name_of(model)}, which cannot {job}. "
            "Fit one that can with: nadekit fit DATA -o MODEL --model nade"
        )
    return model


def read_for_model(
    path: str, reading: ReadOptions, model: Any, arrays: Sequence[str] = TEST_ARRAYS
) -> tuple[FileTable, TableLike]:
    """A file read with the model's columns, and the rows to hand to the model."""
    known = known_table(model)
    with progress.working("Reading"):
        table = read_file(path, reading, known=known, preferred_arrays=arrays)
    return table, table.for_model(known)


def scan_for_model(path: str, reading: ReadOptions, model: Any) -> Scan:
    """As `read_for_model`, but a large file comes in chunks."""
    with progress.working("Reading"):
        return scan_file(path, Request(reading, None, known_table(model)), TEST_ARRAYS)


@contextmanager
def locating(table: FileTable) -> Iterator[None]:
    """Restate a model's complaint about a cell with the file's name and line."""
    try:
        yield
    except CellError as error:
        raise table.locate(error) from None


def refuse_overwriting(output: Path, *inputs: str | Path | None, flag: str = "-o") -> None:
    for given in filter(None, inputs):
        file = split_part(given)[0]
        is_same = False
        with suppress(OSError):
            is_same = output.is_file() and output.samefile(file)
        if is_same:
            raise InputError(
                f"{flag} {output} would overwrite the input {file}. Choose another name."
            )
        if is_table_name(output) and file.resolve() in output.resolve().parents:
            raise InputError(f"{flag} {output} would join the input {file}. Choose another folder.")


def check_table_output(output: Path | None, *inputs: str | Path | None) -> Path | None:
    """Refuse an output before long work. Return its path, or None for standard output."""
    if output is None or str(output) == "-":
        return None
    refuse_overwriting(output, *inputs)
    check_table_path(output)
    return output


def check_model_output(output: Path, *inputs: str | Path | None, flag: str = "-o") -> None:
    refuse_overwriting(output, *inputs, flag=flag)
    if str(output) == "-" or output.suffix.lower() in _TABLE_SUFFIXES:
        raise InputError(
            f"{flag} {output} is no name for a model file. Use one such as model.nade."
        )
    check_writable(output)


def write_samples(parts: Iterable[TableLike], model: Any, output: Path | None, guard: bool) -> None:
    """Write rows that a model drew, spelled as its training file was."""
    known = known_table(model)
    spellings = {} if is_parquet(output) else known.spelling.get("columns", {})

    def as_cells(column: pl.Series) -> pl.Series:
        spelling = spellings.get(column.name, {})
        # The writer is far quicker with plain whole numbers.
        is_plain = column.dtype.is_integer() and spelling.keys() <= {"unit", "decimal", "order"}
        return spelled(column, spelling) if spelling and not is_plain else column

    frames = (
        pl.DataFrame({it.name: as_cells(it) for it in as_polars(rows, model)}) for rows in parts
    )
    write_table(frames, output, formula_guard=guard, spelling=known.spelling)


def write_beside(
    table: FileTable, added: Mapping[str, Array | pl.Series], output: Path | None, guard: bool
) -> None:
    """Write the file's rows with new columns."""
    write_table(beside(outgoing(table, output), added), output, formula_guard=guard)


def outgoing(table: FileTable, output: Path | None) -> pl.DataFrame:
    """CSV gets the user's cells just as they were, and Parquet gets typed values."""
    return table.frame if table.cells is None or is_parquet(output) else table.cells


def beside(rows: pl.DataFrame, added: Mapping[str, Array | pl.Series]) -> pl.DataFrame:
    taken, columns = set(rows.columns), []
    for wanted, values in added.items():
        name = free_name(wanted, taken)
        if name != wanted:
            news = f"the file has a column {wanted!r} already, so the new one is {name!r}."
            warnings.warn(news, DataWarning, stacklevel=2)
        taken.add(name)
        columns.append(pl.Series(name, values))
    return rows.hstack(columns)


def explained(found: pl.DataFrame, table: FileTable) -> pl.DataFrame:
    """What `explain` found, with the file's names for the columns, and values as text."""
    own_names = {str(name): own for own, name in table.matched.items()}
    names = found["column"].cast(pl.String).replace_strict(own_names, return_dtype=pl.String)
    text = pl.col("value", "expected").cast(pl.String)
    return pl.DataFrame(found.with_columns(text, column=names))


def as_polars(rows: TableLike, model: Any) -> pl.DataFrame:
    """Rows that a model drew, whatever container it was fitted on."""
    if isinstance(rows, pl.DataFrame):
        return rows
    known = known_table(model)
    rows = rows.toarray() if hasattr(rows, "toarray") else rows
    if not isinstance(rows, np.ndarray):
        try:
            zones.allow_in_polars(str([it.dtype for it in internal.schema_of(model).columns]))
            return pl.DataFrame(nw.from_native(rows, eager_only=True).to_polars())
        except ImportError:  # pandas without pyarrow
            rows = rows.astype(object).where(rows.notna(), None).to_numpy()
    columns = rows.T.tolist() if rows.dtype == object else np.asfortranarray(rows).T
    # An array keeps a blank place for each ignored column, and a frame does not.
    pairs = zip(known.lined_up(len(columns)) or (), columns, strict=True)
    kept = (pair for pair in pairs if pair[0].kind != "ignore" or hasattr(model, "roles_"))
    return pl.DataFrame([_drawn_column(*pair) for pair in kept])


def _drawn_column(column: KnownColumn, cells: Any) -> pl.Series:
    series = pl.Series(column_name(column.name), cells, strict=False, nan_to_null=True)
    is_whole = column.kind in ("binary", "whole") and series.dtype.is_float()
    return series.cast(pl.Int64) if is_whole else series
