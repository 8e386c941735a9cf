"""How time and memory grow with ten times the rows, columns or hidden units.

The data is random bits, a fifth of them 1. A fit is three epochs, without direct weights and with
them, as by default. Memory is the peak that a call allocates, as tracemalloc sees it.
"""

import tracemalloc

import numpy as np
from timing import best_seconds, print_header, print_row

from nadekit import NADE

BASE = {"rows": 10_000, "columns": 100, "hidden units": 256}


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def costs(n_rows, n_columns, n_hidden, direct):
    X = np.random.default_rng(0).random((n_rows, n_columns)) < 0.2
    model = NADE(n_hidden=n_hidden, direct=direct, max_epochs=3, patience=None, random_state=0)
    calls = (lambda: model.fit(X), lambda: model.score_samples(X), lambda: model.sample(n_rows))
    return np.array([(best_seconds(call, 2, 0.5), peak_bytes(call)) for call in calls]).T.ravel()


def main():
    titles = [
        f"{task} {cost}" for cost in ("time", "memory") for task in ("Fit", "Score", "Sample")
    ]
    print_header("Ten times the", "Direct weights", *titles)
    for direct in (False, True):
        base = costs(*BASE.values(), direct)
        for name, size in BASE.items():
            ratios = costs(*(BASE | {name: 10 * size}).values(), direct) / base
            print_row(name, "yes" if direct else "no", *(f"{ratio:.1f}" for ratio in ratios))


if __name__ == "__main__":
    main()
