"""Test errors of NADEClassifier and of scikit-learn's boosting on mixed tables, with defaults.

Boosting gets the label columns as categories. Errors are in percent.
"""

import argparse
import json

import numpy as np
import polars as pl
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from table_trials import summary
from tables import data_path, real_table, training_and_test
from timing import print_header, print_row

from nadekit import NADEClassifier

TABLES = ["diamonds", "adult", "shoppers", "magic"]


def splits(name):
    """The target, the training rows and the test rows: for diamonds, a random fifth."""
    if name != "diamonds":
        target = json.loads(data_path(f"synthetic/{name}/info.json").read_text())["target"]
        return target, *training_and_test(name)
    frame = real_table(name)
    frame = frame[np.random.default_rng(0).permutation(len(frame))]
    return "cut", frame[len(frame) // 5 :], frame[: len(frame) // 5]


def results(model, target, train, test):
    """Which test rows it gets wrong, and its log loss."""
    X, X_test = (
        it.drop(target).cast({pl.String: pl.Categorical}).to_pandas() for it in (train, test)
    )
    y, y_test = train[target].to_numpy(), test[target].to_numpy()
    probabilities = model.fit(X, y).predict_proba(X_test)
    wrong = model.classes_[probabilities.argmax(axis=1)] != y_test
    return 100.0 * wrong, log_loss(y_test, probabilities)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    options = parser.parse_args()
    errors = ("`NADEClassifier()`", "Boosting", "Difference")
    print_header("Table", "Test rows", "Majority", *errors, "Log loss", "Boosting's")
    for name in options.tables:
        target, train, test = splits(name)
        ours, theirs = (
            [results(make(random_state=seed), target, train, test) for seed in options.seeds]
            for make in (NADEClassifier, HistGradientBoostingClassifier)
        )
        wrong = np.array([[it[0] for it in runs] for runs in (ours, theirs)])
        gaps = (wrong[0] - wrong[1]).mean(axis=0)
        print_row(
            name,
            f"{len(test):,}",
            f"{100 * (test[target] != train[target].mode()[0]).mean():.2f}",
            *(summary(it.mean(axis=1), 2) for it in wrong),
            f"{gaps.mean():+.2f} ± {1.96 * stats.sem(gaps):.2f}",
            *(f"{np.mean([it[1] for it in runs]):.3f}" for runs in (ours, theirs)),
        )


if __name__ == "__main__":
    main()
