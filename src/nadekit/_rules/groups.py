"""Rows that agree in some columns."""

from collections.abc import Iterable

import numpy as np

from nadekit._rules.values import Values
from nadekit._typing import Array, Indices


def codes_of(values: Values) -> Array:
    """A number for each distinct value, counted from 1, and 0 for a blank."""
    codes, filled = np.zeros(len(values.x), np.int32), ~values.blank
    codes[filled] = np.unique(values.x[filled], return_inverse=True)[1] + 1
    return codes


def first_of_group(columns: Iterable[Array]) -> Indices:
    """For each row, the first row that has the same code in every one of these columns."""
    key, size = np.zeros(1, np.int64), 1
    for codes in columns:
        n_codes = int(codes.max(initial=0)) + 1
        key, size = key * n_codes + codes, size * n_codes
        if size > 16 * len(key):
            key, size = np.unique(key, return_inverse=True)[1], len(key)
    first = np.full(size, len(key))
    np.minimum.at(first, key, np.arange(len(key)))
    return first[key]
