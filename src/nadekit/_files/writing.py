"""Write a table atomically, as CSV or Parquet."""

import gzip
import io
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, Literal

import polars as pl
from polars.io.plugins import register_io_source

from nadekit._atomic import check_writable, naming_output, replacing, temporary_file
from nadekit._errors import InputError
from nadekit._files.common.cells import BLANKS, FORMULA, nameless
from nadekit._files.common.chunks import with_last
from nadekit._files.common.request import Spelling
from nadekit._files.types.numbers import looks_numeric
from nadekit._files.types.spelling import spelled
from nadekit._frames import zones

_UNWRITTEN_SUFFIXES = (
    *(".xlsx", ".xls", ".ods", ".npy", ".npz", ".arff", ".amat", ".libsvm", ".svm"),
    *(".json", ".jsonl", ".feather", ".arrow", ".pkl", ".zip", ".bz2", ".xz", ".zst"),
)
_CELLS_PER_CHUNK = 2_000_000


def is_parquet(path: str | os.PathLike[str] | None) -> bool:
    return path is not None and Path(path).suffix.lower() in (".parquet", ".pq")


def check_table_path(path: str | os.PathLike[str]) -> None:
    """Raise now, before long work, if a table cannot be written under this name."""
    if (suffix := Path(path).suffix.lower()) in _UNWRITTEN_SUFFIXES:
        remedy = "End the name in .csv, .tsv, .csv.gz or .parquet."
        raise InputError(f"cannot write {path}: tables are not written as {suffix}. {remedy}")
    check_writable(path)


def write_table(
    table: pl.DataFrame | Iterable[pl.DataFrame],
    path: str | os.PathLike[str] | None,
    *,
    formula_guard: bool = True,
    spelling: Spelling = {},  # noqa: B006
) -> None:
    """Write a frame, or the chunks of one, as the suffix says, or as CSV to standard output.

    CSV gets the separator, line ends, quotes and byte-order mark of `spelling`.
    """
    frames = [table] if isinstance(table, pl.DataFrame) else table
    as_csv = (_for_csv(frame, formula_guard) for frame in frames)
    name, separator = Path(path or "").name.lower(), spelling.get("separator", ",")
    is_tsv = name.removesuffix(".gz").endswith(".tsv")
    separator = "\t" if is_tsv else separator if separator > " " else ","
    spelling = spelling | {"separator": separator}
    if path is None:
        with naming_output("standard output"):
            _write_csv(as_csv, sys.stdout.buffer, spelling)
            sys.stdout.buffer.flush()
        return
    check_table_path(path)
    with replacing(path) as scratch, scratch.open("wb") as file:
        if is_parquet(path):
            _write_parquet(frames, file, path)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                _write_csv(as_csv, packed, spelling)
        else:
            _write_csv(as_csv, file, spelling)


def _guard(text: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if (risky := text.str.contains(FORMULA).fill_null(False)).any():
        risky &= ~looks_numeric(text.str.strip_chars(" "))
    return ("'" + text).zip_with(risky, text) if risky.any() else text


def _for_csv(frame: pl.DataFrame, formula_guard: bool) -> pl.DataFrame:
    columns = [_as_cells(nameless(column)) for column in frame.iter_columns()]
    names = pl.Series(frame.columns, dtype=pl.String)
    if formula_guard:
        names = _guard(names)
        columns = [_guard(column) if column.dtype == pl.String else column for column in columns]
    # A row with nothing in it would be skipped as a blank line when read back.
    if columns and all(column.has_nulls() for column in columns):
        empty = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
        columns[0] = columns[0].cast(pl.String).set(empty, "NA") if empty.any() else columns[0]
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _as_cells(column: pl.Series) -> pl.Series:
    """CSV has no categories, durations, bytes or lists, so they are written as text."""
    if column.dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if offset := zones.offset_seconds(zone := getattr(column.dtype, "time_zone", None) or ""):
        local = column.dt.epoch("us") + offset * 10**6  # Polars cannot write such a zone.
        return local.cast(pl.Datetime("us")).dt.strftime(f"%FT%T%.6f{zone}")
    if column.dtype == pl.Duration:
        return spelled(column, {})
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        text = [None if cell is None else str(cell) for cell in column.to_list()]
        return pl.Series(column.name, text, pl.String)
    return column


def _write_csv(
    frames: Iterable[pl.DataFrame], file: IO[bytes] | gzip.GzipFile, spelling: Spelling
) -> None:
    separator, quoted = spelling["separator"], set(spelling.get("quoted", ()))
    style = {"separator": separator, "line_terminator": spelling.get("line_end", "\n")}
    # Python does the writing, so that a full disk or a closed pipe raises the usual OSError.
    for number, frame in enumerate(frames):
        if number == 0:
            quotes: Any = "always" if spelling.get("quoted_header") else "necessary"
            header = frame.clear().write_csv(quote_style=quotes, **style)
            file.write(header.encode("utf-8-sig" if spelling.get("bom") else "utf-8"))
        if quoted:  # Polars cannot quote just some columns.
            frame = pl.DataFrame(_quoted(it, separator, it.name in quoted) for it in frame)
        quotes = "never" if quoted else "necessary"
        for part in frame.iter_slices(max(1, _CELLS_PER_CHUNK // max(1, frame.width))):
            file.write(part.write_csv(include_header=False, quote_style=quotes, **style).encode())


def _quoted(column: pl.Series, separator: str, always: bool) -> pl.Series:
    text = nameless(column).cast(pl.String)
    wanted = text.str.contains_any([separator, *'"\r\n']) | (always & ~text.is_in(BLANKS[1:]))
    inner = text.str.replace_all('"', '""')
    return ('"' + inner + '"').zip_with(wanted.fill_null(False), text).alias(column.name)


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes], path: object) -> None:
    """Spool the chunks to a temporary file, since a later one may widen a dtype."""
    sizes, empties = list[int](), list[pl.DataFrame]()
    with ExitStack() as stack:
        for frame, is_last in with_last(frames):
            if is_last and not sizes:
                file.write(_as_parquet(frame))
                return
            if not sizes:
                spool = stack.enter_context(temporary_file())
            with naming_output(f"{path}: its rows do not fit in {tempfile.gettempdir()} (TMPDIR)"):
                sizes.append(spool.write(_as_parquet(frame, "lz4")))
                spool.flush()
            empties = [pl.concat([*empties, frame.clear()], how="vertical_relaxed")]

        def read_back(*query: object) -> Iterator[pl.DataFrame]:
            spool.seek(0)
            for size in sizes:
                frame = pl.read_parquet(spool.read(size))
                yield pl.concat([*empties, frame], how="vertical_relaxed")

        rows = max(_CELLS_PER_CHUNK // empties[0].width, 1)
        try:
            whole = register_io_source(read_back, schema=empties[0].schema)
            whole.sink_parquet(file, row_group_size=rows)
        except pl.exceptions.PolarsError as error:  # Polars wraps what Python raised.
            raise OSError(str(error).partition("\n")[0]) from error


def _as_parquet(frame: pl.DataFrame, compression: Literal["zstd", "lz4"] = "zstd") -> memoryview:
    buffer = io.BytesIO()
    frame.write_parquet(buffer, compression=compression)
    return buffer.getbuffer()
