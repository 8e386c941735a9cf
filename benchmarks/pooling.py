"""How often 95% intervals from multiple imputation and `pool` cover the truth, in a simulation."""

import argparse
import time

import numpy as np
from scipy.special import expit
from timing import print_header, print_row

from nadekit import NADEImputer, pool

TRUTH = {
    "mean of y": 1.25,
    "mean of x": 0.0,
    "slope on x": 0.6,
    "slope on z": 0.4,
    "effect of g": 0.5,
}


def simulate(n_rows, rng):
    """Columns x, z, g and y, complete and with blanks. Whether y is blank depends on z."""
    z, g = rng.normal(size=n_rows), rng.random(n_rows) < 0.5
    x = 0.5 * z + rng.normal(0, 0.75**0.5, n_rows)
    y = 1 + 0.6 * x + 0.4 * z + 0.5 * g + rng.normal(size=n_rows)
    complete = np.column_stack([x, z, g, y])
    holed = complete.copy()
    holed[rng.random(n_rows) < 0.2, 0] = np.nan
    holed[rng.random(n_rows) < expit(z - 1), 3] = np.nan
    return complete, holed


def analyse(table):
    """The estimates of `TRUTH`, by means and least squares, and their variances."""
    design, y, both = np.c_[table[:, :3], np.ones(len(table))], table[:, 3], table[:, [3, 0]]
    slopes, (squares,), *_ = np.linalg.lstsq(design, y)
    variances = np.diag(np.linalg.inv(design.T @ design)) * squares / (len(y) - 4)
    return np.r_[both.mean(axis=0), slopes[:3]], np.r_[
        both.var(axis=0) / (len(y) - 1), variances[:3]
    ]


def trial(n_rows, n_draws, seed):
    """The pooled results of one data set, by method."""
    complete, holed = simulate(n_rows, np.random.default_rng(seed))
    imputer = NADEImputer(random_state=seed)
    tables = {
        "fit_sample": imputer.fit_sample(holed, n_draws=n_draws),
        "nade_.impute": imputer.nade_.impute(holed, n_draws=n_draws, random_state=seed),
        "No blanks": [complete, complete],
    }
    return {name: pool(*zip(*map(analyse, it), strict=True)) for name, it in tables.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=300)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--draws", type=int, default=10)
    options = parser.parse_args()
    found = [trial(options.rows, options.draws, seed) for seed in range(options.sets)]
    truth = np.array(list(TRUTH.values()))
    print_header("Coverage", *TRUTH, "All", "Standard error / actual error")
    for method in found[0]:
        estimates, errors, intervals, _ = map(
            np.array, zip(*(it[method] for it in found), strict=True)
        )
        covered = (intervals[:, 0] <= truth) & (truth <= intervals[:, 1])
        ratio = np.sqrt((errors**2).mean(axis=0) / ((estimates - truth) ** 2).mean(axis=0)).mean()
        shares = (f"{it:.1%}" for it in (*covered.mean(axis=0), covered.mean()))
        print_row(method, *shares, f"{ratio:.2f}")
    print(f"\n{time.process_time() / options.sets:.1f} CPU seconds for each data set.")
