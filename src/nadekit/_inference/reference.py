"""Summaries of ordinary rows, with which a new batch is compared. They hold no row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nadekit._model import FittedModel
from nadekit._rows import UNOBSERVED, NumericVariable, Rows, Variable
from nadekit._typing import Array, Float64

# The kinds of event. An event's `value` is a label's code, or a threshold.
BLANK, LABEL, OTHER_LABEL, BELOW, ABOVE = range(5)

MOST_ROWS = 10_000
_FEWEST_SCORED, _MOST_SCORED = 50, 2000
_SCORINGS_PER_ROW_SEEN = 0.1  # About 3% of the fit's arithmetic.
_MOST_CELLS = 1 << 22
_LOWER_SHARES = np.array([0.01, 0.05, 0.1, 0.2, 0.35, 0.5])
# Rarer labels are counted together with unseen ones, of which new rows have more.
_COMMON_SHARE, _COMMON_COUNT = 0.01, 10
# A cell is surprising if its chain-rule term is this many nats below this quantile.
_SURPRISE_MARGIN, _SURPRISE_SHARE = 1.0, 0.05


@dataclass(frozen=True)
class Reference:
    """How often each event occurs in `n_rows` rows, and how a model scores `n_scored` rows."""

    n_rows: int
    columns: Array  # This and the next three have an entry for each event.
    kinds: Array
    values: Float64
    counts: Float64
    n_scored: int
    n_pairs: Float64  # This and the rest have an entry for each variable.
    dependence: Float64
    dependence_variance: Float64
    surprising_below: Float64
    n_surprising: Float64

    @classmethod
    def measure(cls, model: FittedModel, rows: Rows, unseen: Rows, n_threads: int) -> "Reference":
        """`unseen` are shuffled rows that the model did not train on."""
        rows = random_rows(rows, MOST_ROWS)
        found = [
            (index, *event)
            for index, (variable, codes, x) in enumerate(_columns(model, rows))
            for event in _events(variable, codes, x)
        ]
        columns, kinds, values = map(np.array, zip(*found, strict=True))
        counts = count_events(model, rows, columns, kinds, values)
        pairs = dependence(exchange_losses(model, unseen, n_threads))
        terms = chain_terms(model, unseen)
        limits = np.quantile(terms, _SURPRISE_SHARE, axis=0) - _SURPRISE_MARGIN
        scored = (*pairs, limits, (terms < limits).sum(0))
        return cls(len(rows), columns, kinds, values, counts, len(unseen), *scored)

    @classmethod
    def from_dict(cls, model: FittedModel, tree: dict[str, Any]) -> "Reference":
        found, variables = cls(**tree), model.schema.variables
        by_event = [found.columns, found.kinds, found.values, found.counts]
        by_variable = [found.n_pairs, found.dependence, found.dependence_variance]
        by_variable += [found.surprising_below, found.n_surprising]
        shapes = [(len(found.counts),)] * 4 + [(len(variables),)] * 5
        if (
            [*map(np.shape, by_event + by_variable)] != shapes
            or not all(np.isfinite(it).all() for it in by_event + by_variable)
            or not np.isin(found.columns, range(len(variables))).all()
            or not (found.counts.max() <= found.n_rows and found.n_scored >= 2)
        ):
            raise ValueError("its summary of held-out rows does not match its columns")
        return found


def reference_after_fit(
    model: FittedModel, train: Rows, held_out: Rows, n_rows_seen: float, n_threads: int
) -> Reference | None:
    """None if the rows have weights, too few were held out, or it would slow a short fit."""
    passes = len(model.schema.variables) * len(model.mixture.components)
    n_rows = min(len(held_out), _MOST_SCORED, int(_SCORINGS_PER_ROW_SEEN * n_rows_seen / passes))
    if n_rows < _FEWEST_SCORED or np.ptp(train.weights) or np.ptp(held_out.weights):
        return None
    return Reference.measure(model, train, random_rows(held_out, n_rows), n_threads)


def random_rows(rows: Rows, most: int) -> Rows:
    """Up to `most` rows, or fewer if they are very wide, in a random order that is repeatable."""
    size = min(len(rows), most, max(_MOST_CELLS // rows.n_columns, 200))
    return Rows.of(*rows.take(np.random.default_rng(0).choice(len(rows), size, replace=False)))


def count_events(
    model: FittedModel, rows: Rows, columns: Array, kinds: Array, values: Float64
) -> Float64:
    """The number of rows in which each event occurs. `columns` must be sorted."""
    counts, starts = np.zeros(len(kinds)), np.searchsorted(columns, np.arange(rows.n_columns + 1))
    for index, (variable, codes, x) in enumerate(_columns(model, rows)):
        own, blank = slice(*starts[index : index + 2]), _is_blank(variable, codes)
        common = values[own][kinds[own] == LABEL]
        rounding = variable.rounding_error if isinstance(variable, NumericVariable) else 0
        for at in range(own.start, own.stop):
            if kinds[at] in (BELOW, ABOVE):
                beyond = (x - values[at]) * (1 if kinds[at] == ABOVE else -1)
                occurs = beyond > rounding * abs(values[at])
            elif kinds[at] == OTHER_LABEL:
                occurs = ~blank & ~np.isin(codes, common)
            else:
                occurs = blank if kinds[at] == BLANK else codes == values[at]
            counts[at] = np.count_nonzero(occurs)
    return counts


def exchange_losses(model: FittedModel, rows: Rows, n_threads: int) -> Float64:
    """The nats that a pair of rows loses by exchanging one cell, as (n // 2, n_variables).

    If a column is independent of the others, its losses are symmetric about 0 under any model.
    """
    half, slots = len(rows) // 2, model.schema.slots
    codes, values = rows.take(slice(2 * half))

    def pair_scores(codes: Array, values: Float64) -> Float64:
        scores = model.mixture.score(Rows.of(codes, values), n_threads)
        return scores[:half] + scores[half:]

    losses = np.repeat(pair_scores(codes, values)[:, None], rows.n_columns, axis=1)
    for index in range(rows.n_columns):
        new_codes, new_values = codes.copy(), values.copy()
        new_codes[:, index] = np.roll(codes[:, index], half)
        if index in slots:
            new_values[:, slots[index]] = np.roll(values[:, slots[index]], half)
        losses[:, index] -= pair_scores(new_codes, new_values)
    return losses


def dependence(losses: Float64) -> tuple[Float64, Float64, Float64]:
    """For each column: how many pairs differ in it, and the mean and variance of their dependence.

    A pair's dependence is 2p - 1, where p is the model's probability that its two cells are in
    the right rows. The mean is 0 for an independent column, and 1 for one that the others settle.
    """
    pairs = np.ma.masked_inside(np.tanh(losses / 2), -1e-4, 1e-4)
    counts = pairs.count(axis=0).astype(float)
    # The added 1 keeps a few pairs that agree by chance from looking certain.
    variances = (pairs.var(axis=0).filled(0) * counts + 1) / np.maximum(counts, 1)
    return counts, pairs.mean(axis=0).filled(0), variances


def chain_terms(model: FittedModel, rows: Rows) -> Float64:
    """log p(cell | the cells before it) in the model's first order. A grid's is for its bin."""
    return model.mixture.components[0].score(*rows.take(), itemise=True).astype(float)


def _columns(model: FittedModel, rows: Rows) -> list[tuple[Variable, Array, Float64]]:
    """Each variable, with its codes and its numbers. A label's numbers are NaN."""
    (codes, values), slots, nothing = rows.take(), model.schema.slots, np.full(len(rows), np.nan)
    return [
        (variable, codes[:, index], values[:, slots[index]] if index in slots else nothing)
        for index, variable in enumerate(model.schema.variables)
    ]


def _events(variable: Variable, codes: Array, x: Float64) -> list[tuple[int, float]]:
    """The kind and value of each event that is worth counting in this column."""
    events = [(BLANK, 0.0)]
    if not variable.is_numeric:
        labels, counts = np.unique(codes[~_is_blank(variable, codes)], return_counts=True)
        is_common = counts >= max(_COMMON_SHARE * len(codes), _COMMON_COUNT)
        return [*events, *((LABEL, float(it)) for it in labels[is_common]), (OTHER_LABEL, 0.0)]
    if len(x := x[~np.isnan(x)]):
        for kind, shares in (BELOW, _LOWER_SHARES), (ABOVE, 1 - _LOWER_SHARES):
            events += [(kind, it) for it in np.unique(np.quantile(x, shares, method="nearest"))]
    return events


def _is_blank(variable: Variable, codes: Array) -> Array:
    return np.asarray((codes == UNOBSERVED) | (codes == variable.blank_code))
