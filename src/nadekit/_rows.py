"""Encoded rows, handed to the kernels a slice at a time."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nadekit._errors import InputError
from nadekit._kernels.core.layout import UNOBSERVED
from nadekit._typing import Array, Float32, Float64

_CELLS_OF_A_SLICE = 1 << 22
_MOST_HELD_OUT = 20_000
_FEWEST_TO_SPLIT = 20


@dataclass(frozen=True)
class Rows:
    """Codes and numbers as `_kernels.layout` describes them, with a weight for each row.

    `codes` is any integer array, or a CSR matrix, which is only ever made dense in slices.
    If the matrix holds the user's numbers and not codes, `encode` turns a dense slice into both.
    """

    codes: Any
    values: Float64
    weights: Float64
    encode: Callable[[Array], tuple[Array, Float64]] | None = None

    @classmethod
    def of(cls, codes: Any, values: Float64 | None = None) -> "Rows":
        """Rows of equal weight."""
        n_rows = codes.shape[0]
        return cls(codes, np.empty((n_rows, 0)) if values is None else values, np.ones(n_rows))

    def __len__(self) -> int:
        return len(self.weights)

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
        """Fresh codes and values of some rows, in the kernels' dtypes and layout."""
        codes = self._dense(index)
        if self.encode is not None:
            return self.encode(codes)
        return codes.astype(np.int16, order="C"), self.values[index].copy()

    def bits(self, index: Array | slice = slice(None)) -> Float32:
        """Some binary rows, as a dense matrix for BLAS."""
        return self._dense(index).astype(np.float32, order="C")

    def slices(self, copies: int = 1) -> Iterator[slice]:
        """Slices that are small enough to make dense, that many times over."""
        size = max(_CELLS_OF_A_SLICE // (copies * self.codes.shape[1]), 16)
        return (slice(start, start + size) for start in range(0, len(self), size))

    def fingerprint(self) -> str:
        """The same for the same rows, in the same order and with the same weights."""
        digest = hashlib.sha256(self.weights.tobytes())
        for part in self.slices():
            for array in self.take(part):
                digest.update(array.tobytes())
        return digest.hexdigest()

    def _dense(self, index: Array | slice) -> Array:
        codes = self.codes[index]
        return np.asarray(codes.toarray() if sparse.issparse(codes) else codes)


def n_to_hold_out(n_rows: int, fraction: float) -> int:
    return 0 if n_rows < _FEWEST_TO_SPLIT else min(math.ceil(fraction * n_rows), _MOST_HELD_OUT)


def checked_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> Float64:
    """The user's row weights, scaled so that those above zero have a mean of 1."""
    if weights is None:
        return np.ones(n_rows)
    try:
        checked = np.array(weights, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}.") from error
    if checked.shape != (n_rows,):
        raise InputError(
            f"{name} has shape {checked.shape}. Give one for each of the {n_rows} rows."
        )
    if (faulty := ~np.isfinite(checked) | (checked < 0)).any():
        row = int(faulty.argmax())
        raise InputError(
            f"{name} is {checked[row]} in row {row}. Weights must be finite and not negative."
        )
    if not checked.any():
        raise InputError(f"{name} is zero in every row. At least one weight must be above zero.")
    checked /= checked.max()
    return checked / checked[checked > 0].mean()  # type: ignore[no-any-return]
