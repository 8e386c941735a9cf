"""NADE's samples of the raw census table beside TabularARGN's and arfpy's, against test rows.

Total variation is a mean over columns, or pairs, with numbers cut at their training sixteenths.
The AUC is that of boosted trees that tell samples from test rows, so 0.5 is best. The distance
to the nearest training row is Gower's: a differing label counts 1, and a number its share of
the column's range.
"""

import itertools

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score
from table_trials import read_options, run, summary
from tables import census
from timing import print_header, print_row

METHODS = ["NADE", "TabularARGN", "arfpy"]
TABLES = {"census": 32_561, "census-3000": 3000}  # Training rows.
N_DISTANCES = 4000


def numbers(frame, train):
    """Labels become their places among the training labels, and any other label the next."""

    def coded(column):
        labels = train[column.name].unique().sort()
        return column.replace_strict(labels, range(len(labels)), default=len(labels))

    columns = [coded(frame[it.name]) if it.dtype == pl.String else frame[it.name] for it in train]
    return np.column_stack([column.cast(pl.Float64).to_numpy() for column in columns])


def binned(X, train, is_label):
    codes = X.astype(int)
    for index in np.flatnonzero(~is_label):
        values = train[:, index]
        edges = np.unique([0, *np.quantile(values[values > 0], np.arange(1, 16) / 16)])
        codes[:, index] = np.searchsorted(edges, X[:, index])
    return codes


def total_variation(first, second, n_ways):
    distances, size = [], max(first.max(), second.max()) + 1
    for columns in itertools.combinations(range(first.shape[1]), n_ways):
        cells = (codes[:, columns] @ size ** np.arange(n_ways) for codes in (first, second))
        p, q = (np.bincount(each, minlength=size**n_ways) / len(each) for each in cells)
        distances.append(np.abs(p - q).sum() / 2)
    return np.mean(distances)


def real_or_fake(drawn, test, is_label, rng):
    X = np.vstack([test, rng.permutation(drawn)[: len(test)]])
    is_fake, is_judged = np.arange(len(X)) >= len(test), rng.random(len(X)) < 0.3
    judge = HistGradientBoostingClassifier(categorical_features=is_label, random_state=0)
    judge.fit(X[~is_judged], is_fake[~is_judged])
    return roc_auc_score(is_fake[is_judged], judge.decision_function(X[is_judged]))


def nearest_distances(X, train, is_label, rng):
    def spread_out(rows):
        parts = [rows[:, ~is_label] / np.ptp(train[:, ~is_label], axis=0)]
        for index in np.flatnonzero(is_label):
            parts.append((rows[:, [index]] == np.arange(train[:, index].max() + 2)) / 2)
        return np.hstack(parts)

    rows, known = spread_out(rng.permutation(X)[:N_DISTANCES]), spread_out(train)
    return pairwise_distances_argmin_min(rows, known, metric="manhattan")[1]


def likeness(drawn, train, test, is_label, rng):
    codes = [binned(rows, train, is_label) for rows in (drawn, test)]
    variations = [total_variation(*codes, n_ways) for n_ways in (1, 2)]
    return [*variations, real_or_fake(drawn, test, is_label, rng)]


def closeness(rows, train, is_label, rng):
    known = set(map(bytes, np.ascontiguousarray(train)))
    copies = 100 * np.mean([bytes(row) in known for row in np.ascontiguousarray(rows)])
    return [copies, *np.quantile(nearest_distances(rows, train, is_label, rng), [0.05, 0.5])]


def figures(name, by_seed, digits):
    print_row(name, *map(summary, np.transpose(by_seed), digits))


def compare(options, table):
    frame, held_out = census()
    frame = frame.head(TABLES[table])
    trials = {
        method: [run(options, method, table, seed, frame) for seed in options.seeds]
        for method in options.methods
    }
    print_header(f"{table}, seconds", "fit", "fit, CPU", "sample")
    stages = [("fit", "wall"), ("fit", "cpu"), ("sample", "wall")]
    for method, each in trials.items():
        figures(method, [[trial.seconds(*stage) for stage in stages] for trial in each], [2] * 3)

    train, test = (numbers(split, frame) for split in (frame, held_out))
    is_label, rng = np.array([it == pl.String for it in frame.dtypes]), np.random.default_rng(0)
    samples = {name: [numbers(it.result, frame) for it in each] for name, each in trials.items()}
    print()
    print_header("against test rows", "one-way TV", "two-way TV", "real-or-fake AUC")
    for name, each in (samples | {"training rows": [train] * len(options.seeds)}).items():
        figures(name, [likeness(rows, train, test, is_label, rng) for rows in each], [4, 4, 3])
    print()
    print_header("against training rows", "copies, %", "distance, 5th percentile", "median")
    for name, each in (samples | {"test rows": [test] * len(options.seeds)}).items():
        figures(name, [closeness(rows, train, is_label, rng) for rows in each], [3] * 3)
    print()


if __name__ == "__main__":
    options = read_options(__doc__, METHODS, list(TABLES))
    for table in options.tables:
        compare(options, table)
