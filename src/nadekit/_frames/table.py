"""The one way in: any array, sparse matrix or data frame, checked and seen as columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import narwhals as nw
import numpy as np

from nadekit._checks import is_sparse
from nadekit._errors import InputError
from nadekit._frames.cells import Cells, Name, cells_from_array
from nadekit._frames.frames import cells_from_series, library_of
from nadekit._typing import Array, TableLike

T = TypeVar("T")

MAX_COLUMNS = 100_000
_CELLS_AT_A_TIME = 1 << 17
_FEW_ROWS = 8
_SPELLING = "_nadekit_spelling"


@dataclass(frozen=True)
class SparseFrame:
    """A sparse matrix of numbers that stands for a frame, with the names and dtypes of `like`."""

    matrix: Any
    like: Any

    @property
    def columns(self) -> list[str]:
        return list(self.like.columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape  # type: ignore[no-any-return]


class Table:
    """The user's data. `container` says what to give back: see `containers.build`."""

    def __init__(self, X: TableLike, *, any_width: bool = False) -> None:
        self.frame: Any = None
        self.matrix: Any = None
        self.container: dict[str, Any]
        self._like = Table(X.like) if isinstance(X, SparseFrame) else None
        X = X.matrix if self._like else X
        frame = nw.from_native(X, pass_through=True) if _may_be_frame(X) else None
        if isinstance(frame, nw.LazyFrame):
            raise InputError("X is a lazy frame. Collect it first.")
        if isinstance(frame, nw.DataFrame):
            self.frame, self.container = frame, {"library": library_of(frame)}
            self.n_rows, width = frame.shape
            if spelling := getattr(X, "__dict__", {}).get(_SPELLING):
                self.container["spelling"] = spelling
        else:
            self.matrix = _as_matrix(X)
            self.n_rows, width = self.matrix.shape
            library = type(self.matrix).__name__ if is_sparse(X) else "numpy"
            self.container = {"library": library, "dtype": self.matrix.dtype.str}
        shape = f"(shape=({self.n_rows}, {width})) while a minimum of 1 is required"
        if self.n_rows == 0:
            raise InputError(f"X has no rows: found 0 sample(s) {shape}.")
        if width == 0:
            raise InputError(f"X has no columns: found 0 feature(s) {shape}.")
        if width > MAX_COLUMNS and not any_width:
            raise InputError(
                f"X has {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
                "If its rows and columns are swapped, transpose it."
            )
        self._labels = list(range(width)) if self.frame is None else self.frame.columns
        self.names: list[Name] = [it if isinstance(it, Name) else str(it) for it in self._labels]
        if self._like:
            self.names, self.container = self._like.names, self._like.container

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.matrix)

    def few_rows(self) -> list[Any]:
        """The rows as Python values, if there are so few that this beats reading columns."""
        if self.n_rows > _FEW_ROWS or self.is_sparse:
            return []
        if self.frame is None:
            return list(self.matrix.tolist()) if self.matrix.dtype.kind in "biufO" else []
        native = self.frame.to_native()
        is_pandas = self.container["library"] == "pandas"
        return list(native.to_numpy(object).tolist() if is_pandas else self.frame.rows())

    def column(self, position: int) -> Cells:
        name = self.names[position]
        if self.frame is not None:
            return cells_from_series(name, self.frame.get_column(self._labels[position]))
        if self.is_sparse:
            numbers = self._by_column[:, [position]].toarray().ravel()
            if self._like is None:
                return cells_from_array(name, numbers)
            like = self._like.frame.get_column(name)
            series = nw.new_series("", numbers, backend=like.implementation)
            return cells_from_series(name, series.cast(like.dtype))
        return cells_from_array(name, self.matrix[:, position])

    def example(self, position: int) -> Cells:
        """A cell with the family and dtype of a matrix's column."""
        if self._like:
            return self._like.column(position)
        return cells_from_array(self.names[position], np.zeros(1, self.matrix.dtype))

    def bits_in(self, positions: Sequence[int]) -> Any:
        """As `bits`, for some columns. Only a sparse matrix is searched for them."""
        if len(positions) == len(self.names):
            return self.bits
        return Table(self.matrix[:, positions]).bits if self.is_sparse and positions else None

    @cached_property
    def bits(self) -> Any:
        """A matrix of nothing but 0 and 1 as uint8, still sparse if it was; else None."""
        if self.matrix is None or self.matrix.dtype.kind not in "biuf":
            return None
        if not self.is_sparse:
            return _as_bits(self.matrix)
        ones = _as_bits(self.matrix.data[:, None])
        if ones is None:
            return None
        from scipy import sparse

        parts = (ones.ravel(), self.matrix.indices, self.matrix.indptr)
        return sparse.csr_array(parts, shape=self.matrix.shape)

    @cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc()


def with_spelling(frame: T, spelling: dict[str, Any]) -> T:
    """The frame, marked with its file's spelling. A model that is fitted on it stores that."""
    setattr(frame, _SPELLING, spelling)
    return frame


def _may_be_frame(X: TableLike) -> bool:
    if isinstance(X, np.ndarray) or is_sparse(X):
        return False
    names = getattr(X, "column_names", None) if nw.dependencies.is_pyarrow_table(X) else None
    names = X.columns if nw.dependencies.is_pandas_like_dataframe(X) else names
    if names is not None and len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise InputError(f"X has more than one column named {twice!r}. Rename one.")
    return True


def _has_text(X: TableLike) -> bool:
    """NumPy would turn the numbers beside text into text, each as long as the longest."""
    if not isinstance(X, list | tuple) or not all(isinstance(row, list | tuple) for row in X):
        return False
    is_even = len(set(map(len, X))) == 1
    return is_even and any(isinstance(cell, str) for row in X for cell in row)


def _as_matrix(X: TableLike) -> Any:
    if np.ma.isMaskedArray(X):
        X = np.where(np.ma.getmaskarray(X), np.array(None), X.data) if X.mask.any() else X.data
    if is_sparse(X):
        matrix = X
    else:
        try:
            matrix = np.asarray(X, object if _has_text(X) else None)
        except ValueError:
            raise InputError("the rows of X differ in length. Give each the same cells.") from None
    if matrix.ndim > 2:
        raise InputError(
            f"X must be a table of rows and columns, not of shape {matrix.shape}. Reshape your "
            "data with X.reshape(len(X), -1), which makes each image one row."
        )
    if matrix.ndim != 2:
        raise InputError(
            f"X must be a table of rows and columns, not a {type(X).__name__} of shape "
            f"{matrix.shape}. Reshape your data with X.reshape(-1, 1) for one column or "
            "X.reshape(1, -1) for one row; read a file with nadekit.read_table."
        )
    if matrix.dtype.kind == "c":
        raise InputError("Complex data not supported. Split X into real and imaginary columns.")
    if is_sparse(matrix):
        matrix = matrix.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
    return matrix


def _as_bits(matrix: Array) -> Array | None:
    if matrix.itemsize == 1:
        view = matrix.view(np.uint8)
        return view if view.max(initial=0) <= 1 else None
    bits = np.empty(matrix.shape, np.uint8)
    stride = max(_CELLS_AT_A_TIME // matrix.shape[1], 1)
    for start in range(0, len(matrix), stride):
        part = matrix[start : start + stride]
        bits[start : start + stride] = ones = part == 1
        if np.count_nonzero(ones) != np.count_nonzero(part != 0):
            return None
    return bits
