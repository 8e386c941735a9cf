"""Small numerical helpers."""

import numpy as np

from nadekit._typing import Float64


def log_sum_exp(terms: Float64, axis: int = 0) -> Float64:
    """As SciPy's `logsumexp`, without the checks that cost 100 microseconds a call."""
    if terms.shape[axis] == 1:
        return terms.squeeze(axis)
    peak = terms.max(axis, keepdims=True)
    return np.log(np.exp(terms - peak).sum(axis)) + peak.squeeze(axis)  # type: ignore[no-any-return]
