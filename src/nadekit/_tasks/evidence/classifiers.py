"""What gradient-boosted trees make of the synthetic rows: a detector, and train-on-synthetic."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

from nadekit._rules.rules import Rule
from nadekit._tasks.evidence.features import Feature, Subsample
from nadekit._tasks.evidence.measure import FEWEST_ROWS, Measure, auc_error, is_large
from nadekit._tasks.evidence.tables import Split
from nadekit._typing import Array, Float64, Indices

DETECTOR, ACCURACY = "detector AUC", "train-on-synthetic accuracy"
_MOST_ROWS, _MOST_CELLS, _MOST_LABELS, _N_TARGETS = 5000, 250_000, 50, 3
_AUC_TOLERANCE = 0.1


def detector(sample: Subsample) -> Measure:
    """The three-fold ROC AUC at telling synthetic rows, or training rows, from held-out ones."""
    rows = _rows(sample)
    if min(map(len, rows)) < FEWEST_ROWS:
        return Measure(DETECTOR)

    def auc(own: Indices) -> float:
        both = np.concatenate([own, rows.test])
        y, found = np.arange(len(both)) < len(own), []
        for known, new in StratifiedKFold(3).split(both, y):
            scores = _predict(sample.varied, both[known], y[known], both[new])
            found.append(roc_auc_score(y[new], scores))
        return float(np.mean(found))

    value, reference = auc(rows.synthetic), auc(rows.train)
    # The folds share their training rows, which about doubles the variance.
    error = auc_error(len(rows.train), len(rows.test)) * np.sqrt(2)
    fails = is_large(value - max(reference, 0.5), error, _AUC_TOLERANCE)
    return Measure.judged(DETECTOR, value, reference, fails)


def accuracy(sample: Subsample, rules: Sequence[Rule]) -> Measure:
    """The accuracy on held-out rows of classifiers trained on synthetic rows, or on training rows.

    Each predicts which half of one column a row is in. The last column is one of the targets.
    Columns that share a rule with the target are left out, as they would give it away.
    """
    rows, parts = _rows(sample), []
    columns = [it for it in sample.varied if not it.is_derived]
    targets = [(it, _halves(it, sample.rows.train)) for it in reversed(columns)]
    targets = [it for it in targets if 0.1 <= it[1][rows.train].mean() <= 0.9] or targets
    if min(map(len, rows)) < FEWEST_ROWS:
        return Measure(ACCURACY)
    for place in np.unique(np.linspace(0, len(targets) - 1, _N_TARGETS).astype(int)):
        target, y = targets[place]
        tied = {name for it in rules if target.sources[0] in it.columns for name in it.columns}
        others = [it for it in sample.varied if target.sources[0] not in it.sources]
        others = [it for it in others if tied.isdisjoint(it.sources)] or others
        own, real = (
            (_predict(others, it, y[it], rows.test) > 0.5) == y[rows.test]
            for it in (rows.synthetic, rows.train)
        )
        error = np.sqrt((own != real).mean() / len(own))
        fails = is_large(real.mean() - own.mean(), error)
        parts.append(Measure.judged(target.name, own.mean(), real.mean(), fails))
    means = np.mean([(it.value, it.reference) for it in parts], axis=0)
    return Measure.of_parts(ACCURACY, means[0], means[1], parts)


def _rows(sample: Subsample) -> Split:
    return sample.first(min(_MOST_ROWS, _MOST_CELLS // len(sample.varied)))


def _halves(feature: Feature, real: Indices) -> Array:
    """The cut of the column's groups that divides the real rows most evenly."""
    groups = feature.groups(real, _MOST_LABELS)
    shares = np.bincount(groups[real]).cumsum() / len(real)
    return np.asarray(groups > np.abs(shares - 0.5).argmin())


def _predict(features: Sequence[Feature], known: Indices, y: Array, new: Indices) -> Float64:
    """Train on the `known` rows, and give each `new` row's probability that y is true."""
    if y.all() or not y.any():
        return np.full(len(new), y.mean())
    both, is_text = np.concatenate([known, new]), np.array([it.kind == "text" for it in features])
    X = np.column_stack([it.x[both] for it in features])
    X[:, is_text] = np.nan_to_num(np.minimum(X[:, is_text], _MOST_LABELS) + 1)
    X = np.nan_to_num(X, nan=-1e200)  # Below every number, and fine for a column of only blanks.
    trees = HistGradientBoostingClassifier(
        learning_rate=0.25,
        max_iter=40,
        max_leaf_nodes=16,
        min_samples_leaf=min(20, len(known) // 10),
        categorical_features=is_text,
        early_stopping=False,
        random_state=0,
    )
    # On so few rows, further threads cost more than they save.
    with threadpool_limits(1, "openmp"):
        return np.asarray(trees.fit(X[: len(known)], y).predict_proba(X[len(known) :])[:, 1])
