"""The rates of the kinds of error, and the odds that each cell is wrong."""

import numpy as np

from nadekit._tasks.cleaning.errors import N_KINDS, SWAP, TYPO
from nadekit._tasks.cleaning.inspection import Inspection
from nadekit._typing import Array, Float64, Indices

_N_STEPS, _PRIOR_CELLS, _MOST_ROWS, _MOST_RATE = 25, 1000, 20_000, 0.05
# Every column is expected to have at least this many errors of each kind, so a lone one shows.
_LEAST_COUNT, _FEW_CELLS = 0.1, 100
_LEAST_ODDS, _MOST_ERRORS_IN_A_ROW = 0.1, 5
_FIRST_SWAPS, _FIRST_OTHERS = 0.01, 0.003


def first_rates(n_columns: int) -> Float64:
    """High rates (D, N_KINDS). A network that learnt from wrong cells finds them fairly likely."""
    rates = np.full((n_columns, N_KINDS), _FIRST_OTHERS)
    rates[:, SWAP], rates[:, TYPO] = _FIRST_SWAPS, 1
    return rates


def fit_rates(inspection: Inspection) -> Float64:
    """Each column's rates by EM, shrunk towards the table's. A row's cells share one error."""
    rows = np.arange(0, len(inspection.x), len(inspection.x) // _MOST_ROWS + 1)
    ratios = inspection.ratios(rows, inspection.is_suspect[rows])
    n_cells = (~np.isnan(inspection.x[rows])).sum(axis=0)[:, None]
    rates, applies = first_rates(ratios.shape[1]), ratios.any(axis=0)
    for _ in range(_N_STEPS):
        weights = (rates / (1 - rates[:, TYPO + 1 :].sum(axis=1, keepdims=True))).astype("f4")
        shares = 1 / (1 + np.einsum("ndk,dk->n", ratios, weights))
        counts = np.einsum("ndk,n->dk", ratios, shares) * weights
        usual = (counts.sum(axis=0) + 0.1) / ((n_cells * applies).sum(axis=0) + _PRIOR_CELLS)
        rates = (counts + _PRIOR_CELLS * usual) / (n_cells + _PRIOR_CELLS)
        rates = np.minimum(rates + _LEAST_COUNT / (n_cells + _FEW_CELLS), _MOST_RATE)
        rates[:, TYPO] = 1
    return np.asarray(rates, float)


def cell_odds(inspection: Inspection, rates: Float64) -> tuple[Float64, Array]:
    """The odds that each cell is wrong, and its likeliest kind of error, both (n, D)."""
    odds, kinds = np.empty(inspection.x.shape), np.empty(inspection.x.shape, np.int8)
    for start in range(0, len(odds), _MOST_ROWS):
        rows = np.arange(start, min(start + _MOST_ROWS, len(odds)))
        by_kind = inspection.ratios(rows, inspection.is_suspect[rows])
        by_kind *= rates
        kinds[rows] = by_kind.argmax(axis=2)
        odds[rows] = _shared(inspection, rows, by_kind.sum(axis=2, dtype=float), rates)
    return odds, kinds


def _shared(inspection: Inspection, rows: Indices, odds: Float64, rates: Float64) -> Float64:
    """One wrong cell makes others look wrong. So the likeliest is hidden, and the row judged again.

    The cells that this clears were its rivals, and they share the probability with it.
    """
    hidden, as_rival, left = inspection.is_suspect[rows], np.zeros(odds.shape), np.arange(len(rows))
    for _ in range(_MOST_ERRORS_IN_A_ROW):
        left = left[(odds[left] * ~hidden[left]).max(axis=1) > _LEAST_ODDS]
        if not len(left):
            break
        before = odds[left]
        first = (before * ~hidden[left]).argmax(axis=1)
        hidden[left, first] = True
        after = np.einsum("ndk,dk->nd", inspection.ratios(rows[left], hidden[left]), rates)
        after, own = np.where(hidden[left], before, after), odds[left, first]
        rivals = np.maximum((1 + before) / (1 + after) - 1, 0)
        total = 1 + rivals.sum(axis=1)
        shared = rivals / ((total + own)[:, None] - rivals).clip(min=1)
        as_rival[left], odds[left] = np.maximum(as_rival[left], shared), after
        odds[left, first] = own / total
    return odds + as_rival
