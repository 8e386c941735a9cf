"""Variables and encoded rows: all that the schema and the networks share."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from nadekit._checks import is_sparse
from nadekit._typing import Array, Float32, Float64, Indices

UNOBSERVED = -1  # The code of a cell whose value is unknown.
_CELLS_OF_A_SLICE = 1 << 22


@dataclass(frozen=True, eq=False)
class Variable:
    """What a network models of one column.

    Its outcomes have codes from 0: first `n_labels` labels, then one outcome for all labels that
    training did not see if `has_unseen`, then blank if `has_blank`.
    """

    n_labels: int
    has_unseen: bool = False
    has_blank: bool = False
    is_numeric: ClassVar[bool] = False

    @property
    def n_discrete(self) -> int:
        return self.n_labels + self.has_unseen + self.has_blank

    @property
    def blank_code(self) -> int:
        return self.n_discrete - 1 if self.has_blank else UNOBSERVED

    @property
    def is_bit(self) -> bool:
        return self.n_labels == self.n_discrete == 2 and not self.is_numeric


@dataclass(frozen=True)
class Normalisation:
    """Maps a number x to u = (asinh((x - shift) / width) - centre) / spread, roughly normal."""

    shift: float
    width: float
    centre: float
    spread: float

    def normalise(self, x: Float64) -> Float64:
        return (np.arcsinh((x - self.shift) / self.width) - self.centre) / self.spread

    def denormalise(self, u: Float64) -> Float64:
        return self.shift + self.width * np.sinh(u * self.spread + self.centre)


@dataclass(frozen=True, eq=False, kw_only=True)
class NumericVariable(Variable):
    """A number. Its labels are the sorted `points`, which have point masses.

    Any other number has the code `n_discrete`. Samples lie between `low` and `high`.
    """

    points: Sequence[float]
    is_integer: bool  # If so, every number has a probability mass and not a density.
    normalisation: Normalisation
    low: float
    high: float
    min_scale: float  # Of a mixture component, in normalised units.
    is_float32: bool = False
    is_numeric: ClassVar[bool] = True

    @property
    def rounding_error(self) -> float:
        """The relative difference within which two of its numbers are the same."""
        return 1e-7 if self.is_float32 else 1e-15

    def codes(self, x: Float64, *, is_float32: bool = False) -> Array:
        """The code of each number."""
        if not self.points:
            return np.full(len(x), self.n_discrete, np.int16)
        # A point mass at 0.1 is the same one in float32 and in float64.
        dtype = "f4" if (is_float32 or self.is_float32) and not self.is_integer else "f8"
        with np.errstate(over="ignore"):
            points, x = (np.asarray(it, dtype) for it in (self.points, x))
        nearest = np.minimum(np.searchsorted(points, x), len(points) - 1)
        return np.where(points[nearest] == x, nearest, self.n_discrete).astype(np.int16)

    def nearest_value(self, x: Float64) -> Float64:
        """The nearest numbers that a sample could have."""
        return (np.rint(x) if self.is_integer else x).clip(self.low, self.high)


@dataclass(frozen=True)
class Rows:
    """Encoded rows: `codes` (n, n_variables), `values` (n, n_numeric) and `weights` (n,).

    `codes` is an integer array, or a CSR matrix that is made dense one slice at a time. If that
    matrix holds the user's numbers, `encode` turns each dense slice into codes and values.
    A model of documents has their word counts there, and reads that matrix itself.
    """

    codes: Any
    values: Float64
    weights: Float64
    encode: Callable[[Array], tuple[Array, Float64]] | None = None
    # If some dates are encoded as gaps since others: `values` as it would be without that.
    dates: Float64 | None = None

    @classmethod
    def of(cls, codes: Any, values: Float64 | None = None) -> "Rows":
        """Rows of equal weight."""
        n_rows = codes.shape[0]
        return cls(codes, np.empty((n_rows, 0)) if values is None else values, np.ones(n_rows))

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.codes)

    @property
    def n_columns(self) -> int:
        return int(self.codes.shape[1] if self.encode is None else self.take(slice(1))[0].shape[1])

    def has_unobserved(self) -> bool:
        if self.encode is not None:
            return any(self.take(part)[0].min() == UNOBSERVED for part in self.slices())
        return bool(self.codes.dtype.kind == "i" and self.codes.min() == UNOBSERVED)

    def subset(self, index: Array | slice) -> "Rows":
        return Rows(self.codes[index], self.values[index], self.weights[index], self.encode)

    def weighted(self, weights: Float64) -> "Rows":
        """The rows whose weight is not zero, with weights scaled to a mean of 1."""
        rows = replace(self, weights=weights)
        rows = rows if weights.all() else rows.subset(np.flatnonzero(weights))
        return replace(rows, weights=rows.weights / rows.weights.mean())

    def take(self, index: Array | slice = slice(None)) -> tuple[Array, Float64]:
        """Copies of some rows' codes (int16) and values (float64), both C-contiguous."""
        codes = self._dense(index)
        if self.encode is not None:
            return self.encode(codes)
        return codes.astype(np.int16, order="C"), self.values[index].copy()

    def bits(self, index: Array | slice = slice(None)) -> Float32:
        """Some binary rows, as a dense matrix for BLAS."""
        return self._dense(index).astype(np.float32, order="C")

    def slices(self, copies: int = 1) -> Iterator[slice]:
        """Slices of the rows, small enough for that many dense copies to be held."""
        size = max(_CELLS_OF_A_SLICE // (copies * self.codes.shape[1]), 16)
        return (slice(start, start + size) for start in range(0, len(self), size))

    def fingerprint(self) -> str:
        """A hash of the rows, their order and their weights."""
        digest = hashlib.sha256(self.weights.tobytes())
        if self.is_sparse:
            for array in (self.codes.indptr, self.codes.indices, self.codes.data, self.values):
                digest.update(array.astype(float).tobytes())
            return digest.hexdigest()
        for part in self.slices():
            for array in self.take(part):
                digest.update(array.tobytes())
        return digest.hexdigest()

    def _dense(self, index: Array | slice) -> Array:
        codes = self.codes[index]
        return np.asarray(codes.toarray() if is_sparse(codes) else codes)


def numeric_variables(variables: Sequence[Variable]) -> dict[int, NumericVariable]:
    """The numeric ones by their index, in the order of the columns of `Rows.values`."""
    return {index: it for index, it in enumerate(variables) if isinstance(it, NumericVariable)}


def code_offsets(variables: Sequence[Variable]) -> tuple[Indices, int]:
    """Where each variable's code 0 lies in a table of all codes, and that table's length.

    A variable has one more entry at each end, for UNOBSERVED and for a number.
    """
    sizes = np.array([variable.n_discrete + 2 for variable in variables])
    return sizes.cumsum() - sizes + 1, int(sizes.sum()) + 1


def by_variable(variables: Sequence[Variable], table: Array) -> list[Array]:
    """Views of a table of all codes: each variable's discrete codes, and its entry for a number."""
    offsets = code_offsets(variables)[0].tolist()
    return [table[at : at + it.n_discrete + 1] for at, it in zip(offsets, variables, strict=True)]


def count_codes(variables: Sequence[Variable], rows: Rows) -> Float64:
    """The total weight of the rows with each code, in the table of `code_offsets`."""
    offsets, size = code_offsets(variables)
    counts, is_binary = np.zeros(size), all(variable.is_bit for variable in variables)
    if is_binary and rows.is_sparse and rows.encode is None:
        counts[offsets + 1] = rows.weights @ rows.codes
        counts[offsets] = np.maximum(rows.weights.sum() - counts[offsets + 1], 0)
        return counts
    for part in rows.slices():
        codes, weights = rows.take(part)[0], rows.weights[part]
        if is_binary and codes.min() >= 0:
            ones = np.einsum("r,rc->c", weights, codes)
            counts[offsets + 1] += ones
            counts[offsets] += np.maximum(weights.sum() - ones, 0)
        else:
            counts += np.bincount((codes + offsets).ravel(), weights.repeat(len(offsets)), size)
    return counts
