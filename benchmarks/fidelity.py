"""How well samples of real tables pass for their training rows, beside TabularARGN's.

The score is min(1, 2 (1 - AUC)), where AUC is the three-fold ROC AUC of default XGBoost at telling
samples from training rows, with labels one-hot. A generator that copied would score 1. So the AUC
against test rows is given too, and the share of samples whose nearest row (L1, with columns scaled
to 0..1) is among m training rows and not among the m test rows.
"""

import numpy as np
import polars as pl
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.model_selection import StratifiedKFold, cross_val_score
from table_trials import read_options, run, summary
from tables import training_and_test
from timing import print_header, print_row
from xgboost import XGBClassifier

METHODS = ["NADE", "TabularARGN"]
# The best published scores: TabPC's (arXiv 2603.23016), and TabDiff's for beijing.
PUBLISHED = {"adult": 0.855, "shoppers": 0.894, "magic": 0.860, "beijing": 0.772}
N_NEAREST = 4000


def matrices(*frames):
    """Each frame as numbers, with the same one-hot columns."""
    joined = pl.concat([it.select(frames[0].columns) for it in frames], how="vertical_relaxed")
    labels = [name for name, dtype in joined.schema.items() if dtype == pl.String]
    matrix = joined.to_dummies(labels).cast(pl.Float32).to_numpy()
    return np.split(matrix, np.cumsum([len(it) for it in frames])[:-1])


def detector_auc(real, drawn):
    """With as many drawn rows as real ones."""
    X, y = np.vstack([real, drawn[: len(real)]]), np.arange(2 * len(real)) >= len(real)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    return cross_val_score(XGBClassifier(), X, y, cv=folds, scoring="roc_auc").mean()


def nearer_to_training(train, test, drawn):
    """A tie counts half."""
    low, span = np.nanmin(train, axis=0), np.nanmax(train, axis=0) - np.nanmin(train, axis=0)
    some = train[np.random.default_rng(0).permutation(len(train))[: len(test)]]
    some, test, drawn = (
        np.nan_to_num((it - low) / (span + (span == 0))) for it in (some, test, drawn)
    )
    to_some, to_test = (
        pairwise_distances_argmin_min(drawn[:N_NEAREST], it, metric="manhattan")[1]
        for it in (some, test)
    )
    return np.mean((to_some < to_test) + (to_some == to_test) / 2)


def figures(train, test, trial):
    train, test, drawn = matrices(train, test, trial.result)
    auc = detector_auc(train, drawn)
    shares = (detector_auc(test, drawn), nearer_to_training(train, test, drawn))
    return min(1, 2 * (1 - auc)), auc, *shares, trial.seconds("fit"), trial.megabytes


if __name__ == "__main__":
    options = read_options(__doc__, METHODS, list(PUBLISHED))
    headings = ("published", "score", "AUC, training", "AUC, test", "nearer to training")
    print_header("table", "method", *headings, "fit, seconds", "peak MB")
    for table in options.tables:
        train, test = training_and_test(table)
        for method in options.methods:
            # TabularARGN takes minutes, so it gets the first seed alone.
            seeds = options.seeds if method == "NADE" else options.seeds[:1]
            trials = [run(options, method, f"fidelity-{table}", seed, train) for seed in seeds]
            *shares, seconds, megabytes = np.transpose([figures(train, test, it) for it in trials])
            found = (*map(summary, shares), summary(seconds, 1), f"{megabytes.max():.0f}")
            print_row(table, method, f"{PUBLISHED[table]:.3f}", *found)
