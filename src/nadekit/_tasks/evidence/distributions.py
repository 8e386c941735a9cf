"""Total variation distances to the held-out rows: of each column, and of each pair."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import chi2

from nadekit._tasks.evidence.features import Subsample
from nadekit._tasks.evidence.measure import LEVEL, TOLERANCE, Measure
from nadekit._typing import Array, Float64

SHAPES, PAIRS = "column shapes", "pairs of columns"
_GROUPS_OF_A_COLUMN, _GROUPS_IN_A_PAIR, _WORST_PAIRS = 24, 6, 6
_MOST_ROWS, _MOST_CELLS, _ROWS_PER_BATCH = 20_000, 2_000_000, 2048


class Dependence(NamedTuple):
    """Each pair's name, and its Cramér's V in as many training rows as synthetic ones."""

    names: list[str]
    real: Float64
    synthetic: Float64


def column_shapes(sample: Subsample) -> Measure:
    """Its parts are in the order of the features."""
    rows, parts = sample.first(), []
    for feature in sample.features:
        groups = feature.groups(sample.rows.train, _GROUPS_OF_A_COLUMN)
        train, test, own = (np.bincount(groups[it], minlength=groups.max() + 1) for it in rows)
        value, reference = (
            _differences(it, test, len(rows.train), len(rows.test)).sum() for it in (own, train)
        )
        p = _p_value(*(it.sum() for it in _chi_squared_terms(own, train)))
        fails = value - reference > TOLERANCE and p < LEVEL / len(sample.features)
        parts.append(Measure.judged(feature.name, value, reference, fails))
    means = np.mean([(it.value, it.reference) for it in parts], axis=0)
    return Measure.of_parts(SHAPES, means[0], means[1], parts)


def pairs(sample: Subsample) -> tuple[Measure, Dependence]:
    """Its parts are the worst few pairs. What two columns' own shapes explain is not held against
    their pair."""
    features = sample.varied
    rows = sample.first(min(_MOST_ROWS, _MOST_CELLS // len(features)))
    groups = np.column_stack([it.groups(sample.rows.train, _GROUPS_IN_A_PAIR) for it in features])
    sizes = groups.max(axis=0).astype(int) + 1
    train, test, own = (cross_tables(groups[it], sizes) for it in rows)
    value, reference = (
        _by_pair(_differences(it, test, len(rows.train), len(rows.test)), sizes)
        for it in (own, train)
    )
    p = _p_value(*(_by_pair(it, sizes) for it in _chi_squared_terms(own, train)))
    # A column's table with itself has its own shares.
    alone = (value - reference).diagonal().clip(min=0)
    each = np.triu_indices(len(features), 1)
    excess = (value - reference - alone - alone[:, None])[each]
    value, reference = value[each], reference[each]
    fails = (excess > TOLERANCE) & (p[each] < LEVEL / len(excess))
    names = [f"{features[a].name} with {features[b].name}" for a, b in zip(*each, strict=True)]
    parts = [
        Measure.judged(names[it], value[it], reference[it], fails[it])
        for it in np.lexsort((-excess, ~fails))[:_WORST_PAIRS]
    ]
    dependence = Dependence(names, cramers_v(train, sizes)[each], cramers_v(own, sizes)[each])
    return Measure.of_parts(PAIRS, value.mean(), reference.mean(), parts), dependence


def cross_tables(groups: Array, sizes: Array) -> Float64:
    """Every pair of columns' table of counts, as the blocks of one matrix."""
    owner = np.arange(len(sizes)).repeat(sizes)
    place, counts = np.arange(len(owner)) - _starts(sizes)[owner], np.zeros((len(owner),) * 2)
    for start in range(0, len(groups), _ROWS_PER_BATCH):
        one_hot = (groups[start : start + _ROWS_PER_BATCH, owner] == place).astype(np.float32)
        counts += one_hot.T @ one_hot
    return counts


def cramers_v(counts: Float64, sizes: Array) -> Float64:
    margins = counts.diagonal()
    phi_squared = _by_pair(counts**2 / np.maximum(np.outer(margins, margins), 1), sizes) - 1
    n_used = np.add.reduceat(margins > 0, _starts(sizes), dtype=int)
    freedom = np.maximum(np.minimum.outer(n_used, n_used) - 1, 1)
    return np.asarray(np.sqrt(phi_squared.clip(min=0) / freedom))


def _starts(sizes: Array) -> Array:
    return np.asarray(sizes.cumsum() - sizes)


def _by_pair(cells: Array, sizes: Array) -> Float64:
    starts = _starts(sizes)
    return np.add.reduceat(np.add.reduceat(cells, starts, axis=0, dtype=float), starts, axis=1)


def _differences(first: Array, second: Array, n_first: int, n_second: int) -> Float64:
    """These add up to the total variation distance."""
    return np.asarray(np.abs(first / n_first - second / n_second) / 2)


def _chi_squared_terms(first: Array, second: Array) -> Sequence[Array]:
    """For counts of equally many rows: each cell's chi-squared term, and whether it has any."""
    both = first + second
    return (first - second) ** 2 / np.maximum(both, 1), both > 0


def _p_value(statistic: Array, n_cells: Array) -> Array:
    return np.asarray(chi2.sf(statistic, np.maximum(n_cells - 1, 1)))
