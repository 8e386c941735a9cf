"""Other ways through columns whose natural order means something, such as an image's pixels."""

import numpy as np

from nadekit._rows import Rows
from nadekit._typing import Array


def period_of(rows: Rows) -> int:
    """The distance at which binary columns go together again, such as an image's width."""
    n_columns, power = rows.n_columns, np.zeros(1)
    sample = rows.subset(slice(None, None, len(rows) // 1000 + 1))
    for part in sample.slices():
        ones = sample.take(part)[0] == 1
        spectra = np.fft.rfft(ones - ones.mean(axis=0), 2 * n_columns)
        power = power + (np.abs(spectra) ** 2).sum(axis=0)
    covariances = np.fft.irfft(power)[1 : n_columns // 2 + 2]
    # Near neighbours go together most, so look for the largest rise after a fall.
    return int((covariances - np.minimum.accumulate(covariances)).argmax()) + 1


def scan(n_columns: int, period: int, rng: np.random.Generator, *, across: bool) -> Array:
    """Fold the columns into lines of `period`, and read along or across those.

    The direction on each axis is random, and so is the place to start.
    """
    line, place = rng.choice([1, -1], (2, 1)) * np.divmod(np.arange(n_columns), period)
    order = np.lexsort((line, place) if across else (place, line))
    return np.roll(order, rng.integers(n_columns)).astype(np.int32)
