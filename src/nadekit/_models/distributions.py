"""Summaries of one column's distribution, given as probabilities of its states for each row."""

import numpy as np

from nadekit._models.states import States
from nadekit._tables.columns import Column
from nadekit._typing import Array, Float64

# Scores are float32 sums, so outcomes this close in probability are tied.
_TIE = 1 + 1e-5


def typical(column: Column, own: States, p: Float64) -> tuple[Array, Float64 | None]:
    """The code of the likeliest label; or the code and value of the median number."""
    if not column.is_numeric:
        return own.code[p.argmax(axis=1)], None
    x = quantile(column, own, p, np.full(len(p), 0.5))
    return column.number_codes(x), x


def quantile(column: Column, own: States, p: Float64, shares: Float64) -> Float64:
    """For each row, the number below which its share lies. `own` must have no blank."""
    below, rows = p.cumsum(axis=1), np.arange(len(p))
    wanted = shares * below[:, -1]
    place = (below < wanted[:, None]).sum(axis=1)
    within = 1 - (below[rows, place] - wanted) / np.maximum(p[rows, place], 1e-300)
    x = own.low[place] + within.clip(1e-6, 1 - 1e-6) * (own.high[place] - own.low[place])
    return column.nearest_value(x)


def tail_probability(own: States, p: Float64, cell: Float64, is_spread: Array) -> Float64:
    """The probability of an outcome that is no more likely than a cell's.

    `cell` is its probability for each unit if it `is_spread`, among the numbers that intervals
    hold; else it is a mass. A density cannot be set against a mass, so those numbers count as
    one outcome beside the labels, blanks and real point masses.
    """
    spread = own.high > own.low
    numbers, others = p[:, spread], p[:, ~spread]
    density = numbers / (own.high - own.low)[spread]
    rarer, every = (numbers * (density <= _TIE * cell[:, None])).sum(axis=1), numbers.sum(axis=1)
    level = _TIE * np.where(is_spread, rarer, cell)
    tail = np.where(is_spread, rarer, every * (every <= level))
    return np.minimum(tail + (others * (others <= level[:, None])).sum(axis=1), 1)  # type: ignore[no-any-return]
