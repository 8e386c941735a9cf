"""The uncertainty of a mean score."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


def mean_and_margin(values: ArrayLike) -> tuple[float, float]:
    """The mean of independent values, and the half-width of its 95% t interval."""
    sample = np.asarray(values, dtype=np.float64)
    if len(sample) < 2:
        return float(sample.mean()), float("nan")
    return float(sample.mean()), float(stats.t.ppf(0.975, len(sample) - 1) * stats.sem(sample))
