"""Test whether a batch of rows still follows a model, and find the columns that moved."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from nadekit._frames import containers
from nadekit._inference import reference as summaries
from nadekit._inference.marginalise import cached_per_model
from nadekit._inference.reference import ABOVE, BLANK, LABEL, OTHER_LABEL, Reference
from nadekit._model import FittedModel
from nadekit._rows import NumericVariable, Rows
from nadekit._typing import Float64

_FALSE_ALARM_RATE = 0.01  # Of all the tests together.
_N_DRAWS = 2000
# Bounds the time for a wide table, where each column costs a pass over the rows.
_MOST_EXCHANGES, _FEWEST_ROWS = 200_000, 200


@dataclass(frozen=True)
class _Allowance:
    """Differences from the reference that are put down to the model's own faults."""

    share: float
    surprising_share: float
    dependence: float
    dependence_ratio: float


_FOR_REAL_ROWS = _Allowance(0.0, 0.01, 0.01, 0.0)
_FOR_DRAWS = _Allowance(0.06, 0.25, 0.03, 0.25)


@dataclass(frozen=True)
class Finding:
    """`change` is "values" or "relation". `p_value` is adjusted for the number of tests."""

    column: str | int
    change: str
    measure: str
    expected: float
    observed: float
    p_value: float


def find_drift(
    model: FittedModel, reference: Reference | None, rows: Rows, n_threads: int
) -> list[Finding]:
    """What has moved in `rows`, with the likeliest cause first. Empty if nothing has.

    Without a `reference`, the model's own draws stand in for ordinary rows.
    """
    allowance = _FOR_REAL_ROWS
    if reference is None:
        reference, allowance = _reference_of_draws(model), _FOR_DRAWS
    rows = summaries.random_rows(rows, summaries.MOST_ROWS)
    scored = rows.subset(slice(_most_scored(model)))
    found = _moved_values(model, reference, rows, allowance)
    found += _moved_relations(model, reference, scored, allowance, n_threads)
    # Any change surprises the columns after it in the order too, so this test names less well.
    return found or _surprises(model, reference, scored, allowance)


def _most_scored(model: FittedModel) -> int:
    return max(_MOST_EXCHANGES // len(model.schema.variables), _FEWEST_ROWS)


@cached_per_model
def _reference_of_draws(model: FittedModel) -> Reference:
    drawn = model.mixture.sample(_N_DRAWS, np.random.default_rng(0), model.support, 1)
    return Reference.measure(model, drawn, summaries.random_rows(drawn, _most_scored(model)), 1)


def _moved_values(
    model: FittedModel, reference: Reference, rows: Rows, allowance: _Allowance
) -> list[Finding]:
    """For each column whose own distribution has moved, the event that shows it best."""
    counts = summaries.count_events(
        model, rows, reference.columns, reference.kinds, reference.values
    )
    expected, observed = reference.counts / reference.n_rows, counts / len(rows)
    log_p = _log_p_of_counts(counts, len(rows), reference.counts, reference.n_rows, allowance.share)
    p_values, found = _adjusted(log_p), dict[int, list[Finding]]()
    anchors = {link.later: model.schema.modelled[link.anchor] for link in model.schema.gaps.links}
    for at in np.lexsort((-abs(observed - expected), log_p)):
        index, kind = reference.columns[at], reference.kinds[at]
        if p_values[at] > _FALSE_ALARM_RATE or index in found:
            continue
        name, figures = (
            model.schema.modelled[index].name,
            (expected[at], observed[at], p_values[at]),
        )
        if index in anchors and kind != BLANK:
            pair, length = (anchors[index].name, name), "long" if kind == ABOVE else "short"
            measure = f"share with a {length} gap from {pair[0]!r} to {pair[1]!r}"
            found[index] = [Finding(it, "relation", measure, *figures) for it in pair[::-1]]
        else:
            measure = _describe(model, index, kind, reference.values[at])
            found[index] = [Finding(name, "values", measure, *figures)]
    return [finding for each in found.values() for finding in each]


def _moved_relations(
    model: FittedModel, reference: Reference, rows: Rows, allowance: _Allowance, n_threads: int
) -> list[Finding]:
    """The columns that depend on the others less than they did."""
    if len(rows) < 2:
        return []
    losses = summaries.exchange_losses(model, rows, n_threads)
    (n_new, observed, variance), expected = summaries.dependence(losses), reference.dependence
    n_new, n_old = np.maximum(n_new, 1), np.maximum(reference.n_pairs, 1)
    # The variances are averaged, since either sample may lack the rare pairs that vary.
    error = np.sqrt((variance + reference.dependence_variance) / 2 * (1 / n_new + 1 / n_old))
    fall = expected * (1 - allowance.dependence_ratio) - allowance.dependence - observed
    p_values = _adjusted(stats.t.logsf(fall / error, np.maximum(n_new + n_old - 2, 1)))
    # A column's partners lose some dependence too, but exchanging its own cells repairs the most.
    repairs = np.maximum(-losses, 0).clip(max=100).mean(axis=0)
    names, measure = [it.name for it in model.schema.modelled], "dependence on the other columns"
    return [
        Finding(names[at], "relation", measure, expected[at], observed[at], p_values[at])
        for at in np.argsort(-repairs, kind="stable")
        if p_values[at] <= _FALSE_ALARM_RATE
    ]


def _surprises(
    model: FittedModel, reference: Reference, rows: Rows, allowance: _Allowance
) -> list[Finding]:
    """The columns with too many cells that the model finds very unlikely."""
    counts = (summaries.chain_terms(model, rows) < reference.surprising_below).sum(axis=0)
    usual = (reference.n_surprising, reference.n_scored)
    log_p = _log_p_of_counts(counts, len(rows), *usual, allowance.surprising_share)
    expected, observed, p_values = usual[0] / usual[1], counts / len(rows), _adjusted(log_p)
    names, measure = [it.name for it in model.schema.modelled], "share of unexpected cells"
    return [
        Finding(names[at], "relation", measure, expected[at], observed[at], p_values[at])
        for at in np.argsort(log_p, kind="stable")
        if p_values[at] <= _FALSE_ALARM_RATE and observed[at] > expected[at]
    ]


def _log_p_of_counts(new: Float64, n_new: int, old: Float64, n_old: int, slack: float) -> Float64:
    """Two-sided G-tests of equal shares, after moving each old share up to `slack` closer."""
    old = old + n_old * np.clip(new / n_new - old / n_old, -slack, slack)
    # Yates's correction keeps the test cautious where counts are small.
    shift = np.clip(new - n_new * (new + old) / (n_new + n_old), -0.5, 0.5)
    new, old, share = new - shift, old + shift, (new + old) / (n_new + n_old)
    cells = [(new, n_new * share), (n_new - new, n_new * (1 - share))]
    cells += [(old, n_old * share), (n_old - old, n_old * (1 - share))]
    g = 2 * sum(special.kl_div(np.maximum(seen, 0), np.maximum(due, 1e-9)) for seen, due in cells)
    return np.asarray(np.log(2) + stats.norm.logsf(np.sqrt(np.maximum(g, 0))))


def _adjusted(log_p: Float64) -> Float64:
    """Bonferroni's p-values for one of the three families of tests."""
    return np.asarray(np.minimum(np.exp(log_p) * 3 * len(log_p), 1))


def _describe(model: FittedModel, index: int, kind: int, value: float) -> str:
    if kind in (BLANK, OTHER_LABEL):
        return "share of blanks" if kind == BLANK else "share of rare or new labels"
    column, x = model.schema.modelled[index], np.array([value])
    if kind == LABEL:
        return f"share of {containers.python_values(column.decode(x.astype(np.int16), None))[0]!r}"
    assert isinstance(column.variable, NumericVariable)
    shown = containers.python_values(column.decode(column.variable.codes(x), x))[0]
    text = f"{shown:.6g}" if isinstance(shown, float) else str(shown)
    return f"share {'above' if kind == ABOVE else 'below'} {text}"
