"""How often `evaluate` fails real rows, and how often it catches rows copied with slight noise.

Each trial splits a table into training, held-out and further real rows, as 4:1:4. The noise is 2%
of each real-valued column's standard deviation. The rules are found anew in each trial.

--taxi-samples judges another generator's file. Fit that generator on the training rows of
`taxi_split`.
"""

import argparse
import time
import warnings
from collections import Counter

import numpy as np
import polars as pl
from tables import real_table
from timing import print_header, print_row

from nadekit import NADE, NADESynthesizer, read_table

# Each table's name, and the most rows that a trial takes of it.
TABLES = [
    *(("penguins", 200), ("penguins", None), ("titanic", None), ("taxis", 500)),
    *(("taxis", 3000), ("hotel_bookings", 1000), ("diamonds", 3000)),
]
COPYING = ["near copies", "nearest-row share", "membership AUC"]


def with_noise(rows, rng):
    real = (it for it in rows if it.dtype.is_float())
    return rows.with_columns(it + rng.normal(0, 0.02 * it.std(), len(it)) for it in real)


def taxi_split():
    table = real_table("taxis")
    rows = table[np.random.default_rng(0).permutation(len(table))]
    return rows[len(rows) // 5 :], rows[: len(rows) // 5]


def judge(train):
    """Only its roles and rules matter here."""
    return NADESynthesizer(NADE(n_hidden=8, max_epochs=1, n_jobs=1)).fit(train)


def failures(model, train, test, synthetic):
    found = model.evaluate(train, test, synthetic=synthetic)
    return found.filter(pl.col("verdict") == "fail")["measure"].to_list()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--taxi-samples", metavar="FILE")
    options = parser.parse_args()
    n_trials, alarms = options.trials, Counter()
    if options.taxi_samples:
        train, test = taxi_split()
        found = judge(train).evaluate(train, test, synthetic=read_table(options.taxi_samples))
        print_header(*found.columns)
        for name, value, reference, verdict in found.rows():
            print_row(name, f"{value:.3f}", f"{reference:.3f}", verdict)
        print()
    print_header("table", "rows", "real rows fail", "copies are caught", "CPU seconds to evaluate")
    for name, most in TABLES:
        table, n_failed, n_caught, seconds = real_table(name), 0, 0, []
        for seed in range(n_trials):
            rng = np.random.default_rng(seed)
            rows = table[rng.permutation(len(table))[:most]]
            n = 4 * len(rows) // 9
            train, other, test = rows[:n], rows[n : 2 * n], rows[2 * n :]
            model = judge(train)
            started = time.process_time()
            found = failures(model, train, test, other)
            seconds.append(time.process_time() - started)
            alarms.update(f"{name}: {it}" for it in found)
            n_failed += bool(found)
            n_caught += bool({*COPYING} & {*failures(model, train, test, with_noise(train, rng))})
        counts = (f"{it} of {n_trials}" for it in (n_failed, n_caught))
        print_row(name, f"{len(rows):,}", *counts, f"{np.median(seconds):.1f}")
    print("\nFalse alarms:", dict(alarms))
