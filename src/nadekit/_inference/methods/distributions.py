"""Summaries of one column's distribution, given as probabilities of its states for each row."""

from collections.abc import Callable

import numpy as np

from nadekit._grid import GridVariable
from nadekit._heads.states import States
from nadekit._numerics import log_sum_exp
from nadekit._rows import NumericVariable, Variable
from nadekit._typing import Array, Float64, Indices

# (column, rows) to the rows' probabilities of that column's states, not normalised.
Marginals = Callable[[int, Indices], Float64]

# Scores are float32 sums, so outcomes this close in log probability are tied.
_TIE = 1e-5
_NEVER = -1e300


def typical(variable: Variable, own: States, p: Float64) -> tuple[Array, Float64 | None]:
    """The code of the likeliest label; or the code and value of the median number."""
    if not isinstance(variable, NumericVariable):
        return own.code[p.argmax(axis=1)], None
    x = quantile(variable, own, p, np.full(len(p), 0.5))
    return variable.codes(x), x


def quantile(variable: NumericVariable, own: States, p: Float64, shares: Float64) -> Float64:
    """For each row, the number below which its share lies. `own` must have no blank."""
    if isinstance(variable, GridVariable):
        return variable.quantile(own.code, p, shares)
    below, rows = p.cumsum(axis=1), np.arange(len(p))
    wanted = shares * below[:, -1]
    place = (below < wanted[:, None]).sum(axis=1)
    within = 1 - (below[rows, place] - wanted) / np.maximum(p[rows, place], 1e-300)
    x = own.low[place] + within.clip(1e-6, 1 - 1e-6) * (own.high[place] - own.low[place])
    return variable.nearest_value(x)


def log_tail(own: States, log_p: Float64, cell: Float64, is_spread: Array) -> Float64:
    """The log probability of an outcome that is no more likely than a cell's.

    `cell` is its log probability for each unit if it `is_spread`, among the numbers that
    intervals hold; else it is a log mass. A density cannot be set against a mass, so those
    numbers count as one outcome beside the labels, blanks and real point masses.
    """

    def total(terms: Float64, counted: Array) -> Float64:
        terms = np.where(counted, terms, _NEVER)
        return log_sum_exp(terms, axis=1) if terms.shape[1] else np.full(len(terms), _NEVER)

    numbers, others = log_p[:, own.is_spread], log_p[:, ~own.is_spread]
    log_widths = np.log(own.widths[own.is_spread])
    rarer = total(numbers, numbers - log_widths <= cell[:, None] + _TIE)
    # Far out, no whole interval is rarer than the cell, and its own density must rank it.
    rarer = np.maximum(rarer, cell + log_widths.min() if len(log_widths) else _NEVER)
    every, level = total(numbers, np.array(True)), np.where(is_spread, rarer, cell) + _TIE
    tail = np.where(is_spread, rarer, np.where(every <= level, every, _NEVER))
    return np.minimum(np.logaddexp(tail, total(others, others <= level[:, None])), 0.0, dtype=float)
