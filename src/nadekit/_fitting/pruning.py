"""The pairwise dependency test that Bengio and Bengio (2000) prune by."""

import numpy as np
from scipy.special import kolmogi

from nadekit._rows import Rows
from nadekit._typing import Array


def dependent_pairs(rows: Rows, p_value: float) -> Array:
    """Which pairs of binary columns a Kolmogorov-Smirnov test finds dependent, as (D, D).

    For two bits the statistic is sqrt(N) |covariance|. Its spread under independence is at
    most 1/4, so the test is far stricter than `p_value` suggests.
    """
    together = np.zeros((rows.n_columns, rows.n_columns))
    for part in rows.slices():
        bits = np.maximum(rows.bits(part), 0)  # An unobserved cell counts as 0.
        together += (bits.T * rows.weights[part].astype(np.float32)) @ bits
    together /= rows.weights.sum()
    means = together.diagonal()
    statistic = np.sqrt(len(rows)) * np.abs(together - np.outer(means, means))
    return np.asarray((statistic > kolmogi(p_value)) & ~np.eye(len(means), dtype=bool))
