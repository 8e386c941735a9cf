"""From files and flags to what a model is fitted on. Import this inside a command."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nadekit._cli import progress
from nadekit._cli.overview import Overview
from nadekit._errors import InputError, Setting, shown
from nadekit._files.common.names import column_name, find_column
from nadekit._files.common.request import ReadOptions, Request
from nadekit._files.formats.arrays import SparseRows
from nadekit._files.reading import TRAINING_ARRAYS, VALIDATION_ARRAYS, Scan, scan_file
from nadekit._files.table import FileTable
from nadekit._frames.table import SparseFrame, with_spelling
from nadekit._schema.kinds import kind_names
from nadekit._typing import Array, Float64, TableLike

# What is kept of a validation file that is too large to hold.
_VALIDATION_ROWS, _VALIDATION_CELLS = 100_000, 1 << 24


@dataclass(frozen=True)
class Rows:
    """One file's rows and weights, or a chunk of them, ready for `fit`.

    If `values` is sparse, `table` has every row's line, but only the first row's cells.
    """

    table: FileTable
    values: TableLike
    weights: Float64 | None

    @property
    def every_weight(self) -> Float64:
        return np.ones(len(self.table.lines)) if self.weights is None else self.weights


@dataclass(frozen=True)
class TrainingData:
    """If the scan is neither whole nor sparse, `train` is just its first row."""

    scan: Scan
    train: Rows
    valid: Rows | None
    # Keyed as the model names its columns: by position for an array.
    kinds: dict[str | int, Any]
    # A pass over the training rows, under a title.
    chunks: Callable[[str], Iterator[Rows]]


def declared_kinds(kind_flags: Sequence[str], ignored: Sequence[str]) -> dict[str, str]:
    """The kinds that --kind and --ignore declare."""
    kinds = {}
    for flag in kind_flags:
        column, equals, kind = flag.rpartition("=")
        if not equals or kind not in (*kind_names(), "integer"):
            raise InputError(
                f"--kind {shown(flag)} is not understood. "
                f"Write COL=KIND, where KIND is one of {', '.join(kind_names())}."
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
    in_chunks: bool = False,
    verbose: bool = False,
) -> TrainingData:
    """Read the files. If the model takes no kinds, the ignored columns are taken out for it."""
    most_bytes = None if in_chunks else math.inf
    request = Request(reading, (kinds or {}) | ({weight: "real"} if weight else {}), None)
    with progress.working("Reading", verbose):
        scan = scan_file(path, request, TRAINING_ARRAYS, most_bytes)
    tables = progress.tracked(scan, "Looking over the columns", verbose)
    table = next(tables)
    weight = find_column(weight, table.names, table.origin) if weight else None
    overview = Overview.starting(table, scan.n_rows, with_labels=valid is not None)
    while overview.needs_more and (chunk := next(tables, None)):
        overview.add(chunk)
    tables.close()
    settled = (
        dict.fromkeys(_columns_to_leave_out(table, overview, takes_kinds), "ignore") | table.kinds
    )
    found = None
    if valid is not None:
        known = table.as_known(settled, overview.labels)
        with progress.working("Reading", verbose):
            found = scan_file(valid, Request(reading, None, known), VALIDATION_ARRAYS, most_bytes)
            head = _taken(next(found.tables()), np.arange(1)) if found.sparse else None
            second = found.whole or head or _sample(found, len(table.names))
    if weight:
        settled[weight] = "ignore"
    ignored = [name for name, kind in settled.items() if kind == "ignore"]
    if len(ignored) == len(table.names):
        raise table.origin.error("every column is left out, so there is nothing to model.")
    dropped, spelling = [] if takes_kinds else ignored, table.spelling
    kept = [name for name in table.names if takes_kinds or settled.get(name) != "ignore"]

    def rows_of(table: FileTable) -> Rows:
        values = table.frame.drop(dropped, strict=False) if dropped else table.values
        values = values if isinstance(values, np.ndarray) else with_spelling(values, spelling)
        return Rows(table, values, _weights(table, weight))

    def chunks(doing: str) -> Iterator[Rows]:
        return map(rows_of, progress.tracked(scan, doing, verbose))

    train = rows_of(scan.whole or _taken(table, np.arange(1)))
    is_array = isinstance(train.values, np.ndarray)
    held_out, like = None, train.values

    def named(rows: Rows) -> Rows:
        return rows if is_array else replace(rows, values=SparseFrame(rows.values, like))

    if found is not None:
        held_out = rows_of(replace(second, values=second.for_model(known)))
        if found.sparse:
            in_file = {column_name(name): own for own, name in second.matched.items()}
            held_out = named(_sparse_rows(found.sparse, second, in_file, kept, weight))
    if scan.sparse:
        train = _sparse_rows(scan.sparse, train.table, {it: it for it in table.names}, kept, weight)
        train = named(train)
    keyed = {table.names.index(name) if is_array else name: kind for name, kind in settled.items()}
    return TrainingData(scan, train, held_out, keyed, chunks)


def _sparse_rows(
    found: SparseRows,
    head: FileTable,
    in_file: dict[str, str],
    names: list[str],
    weight: str | None,
) -> Rows:
    """The training file's columns `names`, which in this file are called as `in_file` says."""
    table, weights = replace(head, lines=found.lines), None
    places = {own: place for place, own in enumerate(head.names)}
    if weight:
        column = found.columns([places[in_file[weight]]]).toarray().ravel()
        weights = _weights(replace(table, values=pl.DataFrame({weight: column})), weight)
    # Only an ignored column can be absent, and any other may stand in for that.
    positions = [places[in_file[name]] if name in in_file else 0 for name in names]
    return Rows(table, found.columns(positions), weights)


def _columns_to_leave_out(table: FileTable, overview: Overview, takes_kinds: bool) -> list[str]:
    left_out = []
    for name in table.names if len(table.names) > 1 else ():
        if name == table.target and name not in table.kinds:
            reason, kind = "it is the class label", "categorical"
        elif name in overview.row_ids:
            reason, kind = "it looks like a row ID", "whole"
        else:
            continue
        remedy = (" To keep it, give ", Setting("kinds", kind, name), ".") if takes_kinds else ()
        table.origin.warn((f"left out, as {reason}.", *remedy), None, name)
        left_out.append(name)
    return left_out


def _sample(scan: Scan, width: int) -> FileTable:
    """The same random rows every time."""
    n_kept = min(_VALIDATION_ROWS, _VALIDATION_CELLS // width, scan.n_rows)
    if n_kept < scan.n_rows:
        scan.origin.warn(f"validating on a sample of {n_kept:,} of its {scan.n_rows:,} rows.")
    kept = np.sort(np.random.default_rng(0).choice(scan.n_rows, n_kept, replace=False))
    parts, start = [], 0
    for table in scan.tables():
        own = kept[(start <= kept) & (kept < start + len(table.lines))]
        parts.append(_taken(table, own - start))
        start += len(table.lines)
    lines = np.concatenate([part.lines for part in parts])
    return replace(parts[0], values=pl.concat([part.frame for part in parts]), lines=lines)


def _taken(table: FileTable, rows: Array) -> FileTable:
    """A copy, since Polars' own selection would keep all the chunk's text in memory."""
    if isinstance(table.values, np.ndarray):
        return table.subset(rows)
    packed = table.frame[rows].write_ipc(None, compat_level=pl.CompatLevel.oldest())
    frame = pl.read_ipc(packed.getvalue())
    return replace(table, values=frame, lines=table.lines[rows], cells=None)


def _weights(table: FileTable, name: str | None) -> Float64 | None:
    if name is None:
        return None
    column = table.frame[name]
    weights = column.cast(pl.Float64, strict=False).to_numpy()
    unusable = ~(np.isfinite(weights) & (weights >= 0))
    if unusable.any():
        row = int(unusable.argmax())
        value = "a blank" if column[row] is None else shown(column[row])
        problem = f"{value} cannot be a weight. Give each row a number, 0 or more."
        raise table.origin.error(problem, table.lines[row], name)
    return weights
