"""NADE with each head on three real-valued tables, in the RNADE paper's ten folds.

The measurements are rounded, and a density could win by piling up on the rounded values. So each
test fold is scored again with its cells moved at random within their rounding, which would
cost such a density dearly and leaves a smooth one as it is.
"""

import argparse
import itertools

import numpy as np
from sklearn.model_selection import KFold
from timing import print_header, print_row

from nadekit import NADE
from nadekit._studies.papers import real_tables

# Uria, Murray and Larochelle (2013), with mixtures of Gaussians.
PUBLISHED = {"red_wine": 9.36, "white_wine": 10.23, "parkinsons": 0.90}


def rounding_steps(X):
    """For each cell, the coarsest power of ten that 90% of its column, and it, are multiples of."""
    steps = np.zeros(X.shape)
    for column, x in enumerate(X.T):
        for step in 10.0 ** np.arange(-8, 2):
            is_multiple = np.abs(x / step - np.rint(x / step)) < 1e-6
            if is_multiple.mean() >= 0.9:
                steps[is_multiple, column] = step
    return steps


def fold_losses(X, jittered, train, test, seed, numbers):
    mean, deviation = X[train].mean(axis=0), X[train].std(axis=0)
    X, jittered = (X - mean) / deviation, (jittered - mean) / deviation
    settings = {"kinds": "real", "validation_fraction": 1 / 9, "random_state": seed}
    model = NADE(numbers=numbers, **settings).fit(X[train])
    return -model.score(X[test]), -model.score(jittered[test])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(PUBLISHED))
    options = parser.parse_args()

    print_header("Table", "Numbers", "Test NLL", "With the rounding undone", "RNADE, published")
    for name, numbers in itertools.product(options.sets, ("mixture", "grid")):
        X = real_tables.read(name)
        jittered = X + rounding_steps(X) * np.random.default_rng(0).uniform(-0.5, 0.5, X.shape)
        folds = enumerate(KFold(10, shuffle=True, random_state=0).split(X))
        losses = np.array([fold_losses(X, jittered, *fold, seed, numbers) for seed, fold in folds])
        errors = losses.std(axis=0, ddof=1) / np.sqrt(len(losses))
        figures = (
            f"{mean:.2f} ± {error:.2f}"
            for mean, error in zip(losses.mean(axis=0), errors, strict=True)
        )
        print_row(name, numbers, *figures, f"{PUBLISHED[name]:.2f}")


if __name__ == "__main__":
    main()
