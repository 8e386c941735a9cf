"""Read a file as a typed table, whole or in chunks."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from nadekit._files.common import chunks
from nadekit._files.common.chunks import Chunk, Passes
from nadekit._files.common.names import column_name, kinds_by_name, match_columns
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import BINARY_FORMATS, KnownTable, ReadOptions, Request
from nadekit._files.common.source import Source, binary_format, open_source, text_format
from nadekit._files.common.text import Text
from nadekit._files.folders import Folder
from nadekit._files.formats import arrays
from nadekit._files.formats.arff import read_arff
from nadekit._files.formats.arrays import SparseRows
from nadekit._files.formats.delimited import DelimitedText
from nadekit._files.formats.parquet import ParquetFile
from nadekit._files.formats.workbook import Sheet
from nadekit._files.header.rows import TableLocator
from nadekit._files.members import is_folder
from nadekit._files.table import FileTable
from nadekit._files.type_inference import TypeInferrer
from nadekit._schema.kinds import Kinds
from nadekit._typing import Array

# The arrays to look for in an .npz archive, in order of preference.
TRAINING_ARRAYS = ("train", "x_train", "train_x", "train_data", "x", "data")
VALIDATION_ARRAYS = ("valid", "val", "x_valid", "x_val", "valid_x", "valid_data", "x", "data")
TEST_ARRAYS = ("test", "x_test", "test_x", "test_data", *TRAINING_ARRAYS)
# A sparse file with more non-zero cells than this share would not be much smaller than dense.
_SPARSE_SHARE = 1 / 8


@dataclass(frozen=True)
class Scan:
    """A file's table. Each call of `tables` is a pass over its chunks. A small one is `whole`.

    A large sparse one also has all of its cells in `sparse`.
    """

    origin: Origin
    n_rows: int
    tables: Callable[[], Iterator[FileTable]]
    whole: FileTable | None = None
    sparse: SparseRows | None = None

    @classmethod
    def of(cls, table: FileTable) -> "Scan":
        return cls(table.origin, len(table.lines), lambda: iter([table]), table)


def read_file(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    *,
    kinds: Kinds = None,
    known: KnownTable | None = None,
    preferred_arrays: Sequence[str] = TRAINING_ARRAYS,
) -> FileTable:
    """Read a whole file, with any declared `kinds`, or to match a model's `known` columns."""
    request = Request(options or ReadOptions(), kinds, known)
    return next(scan_file(path, request, preferred_arrays, math.inf).tables())


def scan_file(
    path: str | os.PathLike[str],
    request: Request,
    preferred_arrays: Sequence[str] = TRAINING_ARRAYS,
    max_bytes: float | None = None,
) -> Scan:
    """As `read_file`, but CSV, Parquet or sparse data of over `max_bytes` comes in chunks.

    The chunks have the values that the whole table would, and all the notes come before them.
    """
    found: FileTable | SparseRows | Passes
    if request.known and (blanks := request.known.spelling.get("blanks")):
        options = replace(request.options, blanks=sorted({*blanks, *request.options.blanks}))
        request = replace(request, options=options)
    if is_folder(path):
        folder = Folder(Path(path).expanduser(), request, _open_member)
        origin, found = folder.origin, folder.read_chunks
    else:
        origin, found = _open(open_source(path), request, preferred_arrays)
    if isinstance(found, FileTable):
        return Scan.of(found)
    if isinstance(found, SparseRows):
        return _scan_sparse(found, request, origin, max_bytes or chunks.WHOLE_BYTES / 4)
    held, size, rest = [], 0, found()
    for chunk in rest:
        held.append(chunk)
        if (size := size + chunk.size) > (max_bytes or chunks.WHOLE_BYTES):
            break
    else:
        origin.check_size(sum(len(chunk.lines) for chunk in held), held[0].cells.width)
        return Scan.of(_typed(chunks.joined(held), request, origin))
    inferrer = TypeInferrer(held[0], request, origin)
    n_rows = inferrer.fit(chunks.rebatched(chunks.chained(held, rest)))
    return Scan(origin, n_rows, lambda: map(inferrer.table, chunks.rebatched(found())))


def _open(
    source: Source, request: Request, preferred_arrays: Sequence[str]
) -> tuple[Origin, FileTable | SparseRows | Passes]:
    """The table, if its format can only be read whole; else a function that yields its chunks."""
    options = request.options
    format = options.format or binary_format(source)
    origin = Origin(source.name, "row" if format in BINARY_FORMATS else "line")
    if source.part is not None and format not in ("npz", "xlsx"):
        raise origin.error(f"only a workbook or an .npz archive has parts such as {source.part!r}.")
    if format in ("npy", "npz"):
        array = arrays.read_numpy(source, preferred_arrays, origin)
        if isinstance(array, SparseRows):
            return origin, array
        return origin, _from_array(array, np.arange(1, len(array) + 1), request, origin)
    if format == "parquet":
        return origin, ParquetFile(source, origin).read_chunks
    if format == "xlsx":
        sheet = Sheet(source, origin)
        locator = TableLocator(sheet.grids, request, origin)
        chunk, kinds = sheet.typed(chunks.joined(list(locator.read_chunks())), locator.kept)
        return origin, TypeInferrer(chunk, request, origin, kinds).table(chunk)
    text = Text(source, options.encoding)
    return origin, _open_text(text, format or text_format(source, text.head), request)


def _open_text(text: Text, format: str, request: Request) -> FileTable | SparseRows | Passes:
    origin, options = text.origin, request.options
    if format == "arff":
        chunk, cells, file_kinds = read_arff(text.whole(), origin)
        return replace(TypeInferrer(chunk, request, origin, file_kinds).table(chunk), cells=cells)
    if format == "libsvm":
        return arrays.read_libsvm(text.whole(), request.known, origin)
    separator, header = options.separator, options.header
    if format == "amat":
        if matrix := arrays.read_amat(text.whole()):
            return _from_array(*matrix, request, origin)
        separator, header = separator or " ", bool(header)
    elif format == "tsv" and ("\t" in text.head or options.format):
        separator = separator or "\t"
    decimal = options.decimal or (request.known.spelling.get("decimal") if request.known else None)
    grids = DelimitedText(text, separator, decimal).grids
    text.head = ""  # A folder keeps this for each of its files.
    request = replace(request, options=replace(options, header=header))
    return TableLocator(grids, request, origin).read_chunks


def _open_member(source: Source, request: Request) -> Passes:
    origin, found = _open(source, request, TRAINING_ARRAYS)
    if isinstance(found, FileTable | SparseRows):
        raise origin.error("only CSV and Parquet files can be read as a folder. Name one file.")
    return found


def _typed(chunk: Chunk, request: Request, origin: Origin) -> FileTable:
    return TypeInferrer(chunk, request, origin).table(chunk)


def _from_array(array: Array, lines: Array, request: Request, origin: Origin) -> FileTable:
    known = request.known
    if array.dtype.kind not in "biuf" or _changes_numbers(request):
        chunk = Chunk(arrays.frame_of(array), lines, bool(array.dtype.names), is_text=False)
        return _typed(chunk, request, origin)
    names = list(map(column_name, range(array.shape[1])))
    kinds = kinds_by_name(request.kinds, names, origin)
    matched = {own: it.name for own, it in match_columns(names, False, known, origin).items()}
    return FileTable(origin, array, lines, None, kinds, matched)


def _changes_numbers(request: Request) -> bool:
    """Whether some of a file's numbers are to be read as text or as blanks."""
    needed = request.known.needed if request.known else ()
    return bool(request.options.blanks) or any(column.family == "string" for column in needed)


def _scan_sparse(found: SparseRows, request: Request, origin: Origin, max_bytes: float) -> Scan:
    """Its tables are dense, and none is over `max_bytes`, unless the file is not very sparse."""
    n_rows, width = found.matrix.shape
    step = max_bytes / (max(width, 1) * found.matrix.dtype.itemsize)

    def table(rows: slice, origin: Origin) -> FileTable:
        cells, lines = found.dense(rows), found.lines[rows]
        if isinstance(cells, np.ndarray):
            return _from_array(cells, lines, request, origin)
        return _from_libsvm(cells, lines, request, origin)

    is_sparse = found.matrix.nnz < _SPARSE_SHARE * n_rows * width
    if n_rows <= step or not is_sparse or _changes_numbers(request):
        origin.check_size(n_rows, width)
        return Scan.of(table(slice(None), origin))
    table(slice(1), origin)  # This issues the notes, so the chunks need not.
    size, muted = math.ceil(step), replace(origin, muted=True)

    def tables() -> Iterator[FileTable]:
        for start in range(0, n_rows, size):
            yield replace(table(slice(start, start + size), muted), origin=origin)

    return Scan(origin, n_rows, tables, sparse=found)


def _from_libsvm(frame: pl.DataFrame, lines: Array, request: Request, origin: Origin) -> FileTable:
    label, known = arrays.LIBSVM_LABEL, request.known
    if known and not {column.name for column in known.columns} & set(frame.columns):
        table = _typed(Chunk(frame.drop(label), lines, False, is_text=False), request, origin)
        return replace(table, values=table.frame.insert_column(0, frame[label]))
    return replace(_typed(Chunk(frame, lines, True, is_text=False), request, origin), target=label)
