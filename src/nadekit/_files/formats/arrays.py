"""Read the formats that hold numbers alone: .npy, .npz, .amat and LIBSVM."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nadekit._errors import counted, listing, shown
from nadekit._files.common.names import column_name
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import KnownTable
from nadekit._files.common.source import LIBSVM_LINE, Source, damaged
from nadekit._typing import Array

LIBSVM_LABEL = "label"
_LOAD_ERRORS = (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class SparseRows:
    """A file's CSR matrix, and each row's line. LIBSVM also has labels and feature indices."""

    matrix: Any
    lines: Array
    labels: Array | None = None
    indices: range = range(0)

    def dense(self, rows: slice) -> pl.DataFrame | Array:
        if self.labels is None:
            return self.matrix[rows].toarray()  # type: ignore[no-any-return]
        features = zip(self.indices, self.matrix[rows].toarray(order="F").T, strict=True)
        columns = [pl.Series(f"feature_{index}", cells) for index, cells in features]
        return pl.DataFrame([pl.Series(LIBSVM_LABEL, self.labels[rows]), *columns])

    def columns(self, positions: Sequence[int]) -> Any:
        """These columns of `dense`, as a CSR matrix."""
        from scipy import sparse

        if self.labels is None:
            return self.matrix[:, positions]
        labels = sparse.csr_array(_compact(self.labels)[:, None])
        return sparse.hstack([labels, self.matrix], "csr")[:, positions]


def read_numpy(source: Source, preferred: Sequence[str], origin: Origin) -> Array | SparseRows:
    """The file's array, or the archive's chosen one, with one row for each observation."""
    if not source.content.startswith((b"\x93NUMPY", b"PK")):
        raise damaged(origin, "NumPy", ValueError("it does not start as one"))
    stored = _loaded(lambda: np.load(io.BytesIO(source.content), allow_pickle=False), origin)
    if isinstance(stored, np.ndarray):
        array = stored
    elif {"format", "shape", "data"} <= set(stored.files):
        return _sparse_npz(source, origin)
    else:
        key = _choose_array(stored.files, source, preferred, origin)
        array = _loaded(lambda: np.asarray(stored[key]), origin)
    if array.ndim == 0 or array.size == 0:
        raise origin.error(f"the array has shape {array.shape}, so it holds no rows of cells.")
    if array.dtype.kind in "cm" or (array.dtype.kind == "V" and not array.dtype.names):
        raise origin.error(f"cannot read an array of {array.dtype}. Save real numbers or text.")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names:
        return array.ravel()
    if array.ndim > 2:
        origin.warn(f"each item of shape {array.shape[1:]} is flattened into one row.")
    array = array.reshape(len(array), -1)
    origin.check_size(*array.shape)
    return array.astype(np.float64) if array.dtype in (np.float16, np.longdouble) else array


def _sparse_npz(source: Source, origin: Origin) -> SparseRows:
    from scipy.sparse import csr_array, load_npz

    matrix = _loaded(lambda: load_npz(io.BytesIO(source.content)), origin)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise origin.error(f"the matrix has shape {matrix.shape}, so it holds no rows of cells.")
    if matrix.dtype.kind == "c":
        raise origin.error(f"cannot read a matrix of {matrix.dtype}. Save real numbers.")
    origin.check_size(matrix.shape[0], matrix.shape[1], is_sparse=True)
    if hasattr(matrix, "check_format"):  # Loading does not check that the indices are in range.
        _loaded(matrix.check_format, origin)
    matrix = csr_array(matrix, dtype=float if matrix.dtype == np.longdouble else None)
    matrix.sum_duplicates()
    return SparseRows(_compact(matrix), np.arange(1, matrix.shape[0] + 1))


def frame_of(array: Array) -> pl.DataFrame:
    if array.dtype.names:
        return pl.DataFrame([_series(name, array[name]) for name in array.dtype.names])
    columns = np.asfortranarray(array).T
    return pl.DataFrame([_series(column_name(i), column) for i, column in enumerate(columns)])


def read_amat(text: str) -> tuple[Array, Array] | None:
    """The numbers and their lines, or None if the text is not a plain matrix."""
    numbered = _data_lines(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            array = np.loadtxt(list(numbered.values()), ndmin=2)
    except ValueError:
        return None
    return (_compact(array), np.array(list(numbered))) if array.size else None


def read_libsvm(text: str, known: KnownTable | None, origin: Origin) -> SparseRows:
    from scipy.sparse import csr_array
    from sklearn.datasets import load_svmlight_file

    numbered = _data_lines(text)
    try:
        matrix, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        line = next((n for n, line in numbered.items() if not _is_libsvm(line)), None)
        if line is None:
            raise damaged(origin, "LIBSVM", error) from None
        remedy = "Write a label, then INDEX:VALUE pairs with rising indices."
        raise origin.error(f"{shown(numbered[line])} is not a LIBSVM row. {remedy}", line) from None
    if not len(labels):
        raise origin.error("the file has no rows.")
    first = 0 if (matrix.indices == 0).any() else 1
    indices = range(first, matrix.shape[1])
    if known:
        indices = _known_indices(known, indices, origin)
    origin.check_size(len(labels), len(indices), is_sparse=True)
    matrix.resize(len(labels), indices.stop)
    features, labels = csr_array(_compact(matrix)[:, indices.start :]), _compact(labels)
    labels = labels.astype(np.int64) if labels.dtype == np.uint8 else labels
    return SparseRows(features, np.array(list(numbered)), labels, indices)


def _known_indices(known: KnownTable, used: range, origin: Origin) -> range:
    """A LIBSVM file does not state its width, so use the model's."""
    names = [str(column.name) for column in known.columns]
    named = [int(name[8:]) for name in names if re.fullmatch(r"feature_\d+", name)]
    wanted = range(used.start, used.start + len(names))
    if named:
        wanted = range(min(used.start, *named), max(named) + 1)
        if used.start == 0 and 0 not in named:
            origin.warn(
                "feature 0 plays no part, since the model has none. If its training file counted "
                "the same features from 1, count them from 1 here too."
            )
    elif used.stop < wanted.stop:
        _note_assumed_width(known, wanted, origin)
    if used.stop <= wanted.stop:
        return wanted
    problem = f"features go up to {used.stop - 1:,}, but the model's stop at {wanted.stop - 1:,}"
    if not named:
        raise origin.error(f"{problem}. Use a model that was fitted on these features.")
    origin.warn(f"{problem}. The later ones play no part.")
    return range(wanted.start, used.stop)


def _note_assumed_width(known: KnownTable, wanted: range, origin: Origin) -> None:
    """Columns match by position, so say what was assumed if the file could line up another way."""
    ignored = [column_name(it.name) for it in known.columns if it.kind == "ignore"]
    # A model that takes no kinds has only the names of its columns to show that some were left out.
    numbered = [it.name for it in known.columns if re.fullmatch(r"column_\d+", str(it.name))]
    has_gaps = numbered != [column_name(position) for position in range(len(numbered))]
    doubts = ["If it counts features from 0, add 0:0 to a row."] * (wanted.start == 1)
    if ignored or has_gaps:
        held = f"also hold {listing(ignored)}" if ignored else "hold no column that was left out"
        doubts.append(f"They must {held}. If not, use a format with names.")
    if doubts:
        origin.warn(
            f"LIBSVM does not state its width, so features {wanted.start} to {wanted.stop - 1:,} "
            f"are taken as the model's {counted(len(wanted), 'column')}. {' '.join(doubts[::-1])}"
        )


def _is_libsvm(line: str) -> bool:
    indices = [int(index) for index in re.findall(r"\s(\d+):", line.partition("#")[0])]
    return bool(LIBSVM_LINE.fullmatch(line)) and indices == sorted(set(indices))


def _data_lines(text: str) -> dict[int, str]:
    lines = enumerate(text.split("\n"), 1)
    return {number: line for number, line in lines if line.lstrip()[:1] not in ("", "#")}


def _series(name: str, values: Array) -> pl.Series:
    if values.dtype.kind == "S":
        values = np.char.decode(values, errors="replace")
    if values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] not in ("D", "ms", "ns"):
        values = values.astype("datetime64[us]")
    return pl.Series(name, values, nan_to_null=True)


def _compact(matrix: Any) -> Any:
    """A dense or sparse matrix as bytes if it is binary, and as integers if it has no fractions."""
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    if ((values == 0) | (values == 1)).all():
        return matrix.astype(np.uint8)
    is_whole = (values == np.floor(values)) & (np.abs(values) <= 2**53)
    return matrix.astype(np.int64) if is_whole.all() else matrix


def _loaded(load: Callable[[], Any], origin: Origin) -> Any:
    try:
        return load()
    except _LOAD_ERRORS as error:
        if "pickle" in str(error):
            problem = "the array holds Python objects, and loading them could run code."
            raise origin.error(f"{problem} Save numbers or text, or a Parquet file.") from None
        raise damaged(origin, "NumPy", error) from None


def _choose_array(keys: list[str], source: Source, preferred: Sequence[str], origin: Origin) -> str:
    if source.part in keys or (source.part is None and len(keys) == 1):
        return source.part or keys[0]
    if not keys:
        raise origin.error("the archive holds no arrays.")
    by_lower = {key.lower(): key for key in keys}
    choice = next((by_lower[key] for key in preferred if key in by_lower), None)
    held = f"{counted(len(keys), 'array')} ({listing(keys)})"
    if source.part is not None or choice is None:
        problem = "there are" if source.part is None else f"there is no {source.part!r} among"
        raise origin.error(f"{problem} {held}. Pick one, as in {source.name}:{keys[0]}")
    other = next(key for key in keys if key != choice)
    origin.warn(f"reading {choice!r} of {held}. Pick another as in {source.name}:{other}")
    return choice
