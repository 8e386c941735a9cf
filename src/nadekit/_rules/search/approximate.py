"""Find the rules that nearly always hold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nadekit._frames.cells import Name
from nadekit._rules.evaluation import truth
from nadekit._rules.rules import Condition
from nadekit._rules.search.arithmetic import Quantities, find_equations, find_inequalities
from nadekit._rules.search.table import SearchedTable
from nadekit._rules.values import Columns
from nadekit._typing import Array, Indices

_N_SUBSAMPLES, _SUBSAMPLE, _MOST_BROKEN = 8, 60, 0.05
_MOST_ROWS, _MOST_COLUMNS = 20_000, 100
# Rows that share their key with another, and distinct keys among them.
_FEWEST_ROWS, _FEWEST_KEYS = 30, 5
# The share of guesses that a key gets right, for those that would be wrong without it.
_STRICT, _FIRM, _LOOSE = 0.98, 0.85, 0.4
_GIVEN_AWAY = 0.7  # The share of rows in which a disputed attribute's value tells its key.
# In a column of many values, the commonest has at most this share.
_MOST_COMMON = 0.15


@dataclass(frozen=True)
class NearDependency:
    """Column `key` nearly determines column `dependent`, which agrees in this `share` of rows.

    With `is_attribute`, the key identifies a thing, such as a shop, of which the rows are reports.
    """

    key: int
    dependent: int
    share: float
    is_attribute: bool


def find_near_conditions(
    columns: Columns, names: Sequence[Name], likely_right: Indices
) -> list[Condition]:
    """The equations, and the orders of dates, that few rows break.

    They are the exact rules of small subsamples of the rows that are `likely_right`.
    """
    rng, found = np.random.default_rng(0), dict[frozenset[Name], Condition]()
    numbers = [it for it in names if columns[it].kind == "number"][:_MOST_COLUMNS]
    dates = [it for it in names if columns[it].kind == "date"][:_MOST_COLUMNS]
    for own in [it for it in (numbers, dates) if len(it) > 1 and len(likely_right) > 1]:
        for _ in range(_N_SUBSAMPLES):
            rows = rng.permutation(likely_right)[: _SUBSAMPLE + 2 * len(own)]
            searched = Quantities(SearchedTable(columns.take(rows), own))
            rules = find_equations(searched) if own is numbers else find_inequalities(searched, [])
            for rule in [it for it in rules if not any(old <= set(it.columns) for old in found)]:
                holds = truth(rule.node, columns)
                if (holds == 0).sum() <= _MOST_BROKEN * (~np.isnan(holds)).sum():
                    found[frozenset(rule.columns)] = rule
    return list(found.values())


def find_near_dependencies(codes: Array, is_label: Array) -> list[NearDependency]:
    """`codes` (n_columns, n_rows) is as from `codes_of`.

    A key identifies a thing if it firmly determines a column of many values. Its other attributes
    may be disputed, so of those labels it need only guess many, if they give the key away in turn.
    """
    codes = codes[:_MOST_COLUMNS, :: codes.shape[1] // _MOST_ROWS + 1]
    sizes, n_filled = codes.max(axis=1), np.count_nonzero(codes, axis=1)
    keys = [it for it in np.lexsort((sizes, -n_filled)).tolist() if sizes[it] >= _FEWEST_KEYS]
    shares, bases = np.zeros((len(codes),) * 2), np.ones((len(codes),) * 2)
    for key in keys:
        for at in set(range(len(codes))) - {key}:
            shares[key, at], bases[key, at] = _agreement(codes[key], codes[at])
    gains, has_many = (shares - bases) / np.maximum(1 - bases, 1e-9), bases <= _MOST_COMMON
    is_strict = gains >= _STRICT
    # A city does not dispute its shops: they determine it, or something else determines them.
    may_differ = has_many & is_label[: len(codes)] & ~is_strict.T & ~is_strict.any(axis=0)
    may_differ &= shares.T >= _GIVEN_AWAY
    is_firm = (has_many & is_strict) | (may_differ & (gains >= _FIRM))
    is_loose = may_differ & (gains >= _LOOSE)
    is_attribute = (is_firm | is_loose) & is_firm.any(axis=1, keepdims=True)
    found, is_disputed = [], np.zeros(len(codes), bool)
    for key in keys:  # The fullest first.
        own = is_attribute[key] & ~is_disputed[key]
        is_disputed |= own & ~is_strict[key]
        for at in np.flatnonzero(own | is_strict[key]).tolist():
            found.append(NearDependency(key, at, float(shares[key, at]), bool(own[at])))
    return found


def _agreement(keys: Array, values: Array) -> tuple[float, float]:
    """The share of rows that have their key's commonest value, and that of the commonest of all.

    One row of each key is left out of the first, since it would agree with itself.
    """
    keys, values = (it[(keys > 0) & (values > 0)].astype(np.int64) for it in (keys, values))
    sizes = np.bincount(keys)
    if np.count_nonzero(sizes > 1) < _FEWEST_KEYS or sizes[sizes > 1].sum() < _FEWEST_ROWS:
        return 0.0, 1.0
    n_values, most = int(values.max()) + 1, np.zeros(len(sizes), int)
    pairs, counts = np.unique(keys * n_values + values, return_counts=True)
    np.maximum.at(most, pairs // n_values, counts)
    n_keys, repeated = np.count_nonzero(sizes), values[sizes[keys] > 1]
    base = np.bincount(repeated).max() / len(repeated)
    return float((most.sum() - n_keys) / (len(keys) - n_keys)), float(base)
