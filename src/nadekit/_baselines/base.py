"""Helpers of the baselines."""

from collections.abc import Callable

import numpy as np

from nadekit._rows import Rows
from nadekit._typing import Array, Float64


def smoothed_frequencies(rows: Rows) -> Float64:
    """Each column's frequency of 1, with a pseudo-count of 1/2 for each outcome."""
    ones = sum(rows.weights[part] @ rows.bits(part) for part in rows.slices())
    return np.asarray((ones + 0.5) / (rows.weights.sum() + 1))


def batches(n_rows: int, size: int = 512) -> list[slice]:
    """Consecutive slices of the rows. The default size keeps a batch in the CPU's cache."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def map_batches(compute: Callable[[Array], Array], rows: Rows, width: int = 0) -> Float64:
    """Apply `compute` to dense batches, sized for it to hold `width` numbers for each row."""
    parts = batches(len(rows), max((1 << 20) // max(width, rows.n_columns), 16))
    return np.concatenate([compute(rows.bits(part)) for part in parts], dtype=np.float64)
