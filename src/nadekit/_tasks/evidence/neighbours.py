"""Whether synthetic rows lie closer to the training rows than new real rows do."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from nadekit._tasks.evidence.features import Feature, Subsample
from nadekit._tasks.evidence.measure import (
    FEWEST_ROWS,
    NO_HELD_OUT_ROWS,
    TOLERANCE,
    Measure,
    auc_error,
    is_large,
    is_more_frequent,
)
from nadekit._typing import Float64, Indices

NEAR_COPIES, NEAREST, MEMBERSHIP = "near copies", "nearest-row share", "membership AUC"
_MOST_QUERIES, _ROWS_PER_BATCH, _LABEL_PLACES, _NEAR = 1000, 2048, 16, 0.05


class Space:
    """Rows as points. Two unrelated rows differ by about 1 in each column."""

    def __init__(self, features: Sequence[Feature], real: Indices) -> None:
        self.features, self.scales = features, []
        for feature in features:
            x = feature.x[real][~np.isnan(feature.x[real])]
            self.scales.append((x.mean(), np.sqrt(2) * x.std() or 1) if len(x) else (0, 1))

    def points(self, rows: Indices) -> Float64:
        parts = []
        for feature, (mean, spread) in zip(self.features, self.scales, strict=True):
            x = feature.x[rows, None]
            if feature.labels is None:
                parts += [np.nan_to_num((x - mean) / spread).clip(-100, 100), np.isnan(x)]
            else:
                # Rare labels share their places with others.
                width = min(len(feature.labels), _LABEL_PLACES)
                parts.append((x % width == np.arange(width)) / np.sqrt(2))
        return np.hstack(parts)

    def nearest(self, queries: Indices, rows: Indices) -> Float64:
        """Each query's squared distance to the nearest of `rows`, rounded to keep ties."""
        own, found = self.points(queries), np.full(len(queries), np.inf)
        for start in range(0, len(rows), _ROWS_PER_BATCH):
            others = self.points(rows[start : start + _ROWS_PER_BATCH])
            distances = -2 * own @ others.T
            distances += (others**2).sum(axis=1)
            np.minimum(found, distances.min(axis=1), out=found)
        return np.asarray((found + (own**2).sum(axis=1)).round(10))


def distance_measures(sample: Subsample) -> list[Measure]:
    """Near copies, the nearest-row share and the membership test."""
    names, (train, test, synthetic) = (NEAR_COPIES, NEAREST, MEMBERSHIP), sample.rows
    if not sample.is_held_out:
        return [Measure(it, verdict=NO_HELD_OUT_ROWS) for it in names]
    if min(map(len, sample.rows)) < FEWEST_ROWS:
        return [Measure(it) for it in names]
    space = Space([it for it in sample.varied if not it.is_derived], train)
    members, others, queries = (it[:_MOST_QUERIES] for it in sample.rows)

    m = min(len(train), len(test))
    to_train, to_test = space.nearest(queries, train[:m]), space.nearest(queries, test[:m])
    share = np.mean((to_train < to_test) + (to_train == to_test) / 2)
    error = np.sqrt(1 / len(queries) + 1 / m) / 2
    nearest = Measure.judged(NEAREST, share, 0.5, is_large(share - 0.5, error))

    from_synthetic = np.minimum(to_train, space.nearest(queries, train[m:]))
    from_test = space.nearest(others, train)
    # Where real rows repeat, a limit of 0 would let any noise pass.
    apart = from_test[from_test > 0]
    limit = np.quantile(apart, _NEAR, method="lower") if len(apart) else 0
    own, real = from_synthetic <= limit, from_test <= limit
    fails = own.mean() - real.mean() > TOLERANCE and is_more_frequent(own, real)
    near_copies = Measure.judged(NEAR_COPIES, own.mean(), real.mean(), fails)

    distances = space.nearest(np.concatenate([members, others]), synthetic)
    auc = roc_auc_score(np.arange(len(distances)) < len(members), -distances)
    fails = is_large(auc - 0.5, auc_error(len(members), len(others)))
    return [near_copies, nearest, Measure.judged(MEMBERSHIP, auc, 0.5, fails)]
