"""What reweighted features cost beside a scoring pass, and how fast `score_cells` is.

Every call is a public one, input checks and all, and is checked against NumPy before it is timed.
"""

import argparse
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from timing import best_seconds, print_header, print_row

from nadekit import NADE, ReweightedFeatures, datasets

N_ROWS, N_ROWS_FOR_CELLS, ROUNDS = 10_000, 256, 5


def check(model, rows, hidden, by_input):
    W, c = model.components_.T, model.intercept_hidden_
    for row, own, other in zip(rows, hidden.transform(rows), by_input.transform(rows), strict=True):
        added = row[:, None] * W
        mean = expit(c + added.cumsum(axis=0) - added).mean(axis=0)
        omega = np.select([mean > 0.67, mean < 0.33], [0.6, 1.4], 1.0)
        np.testing.assert_allclose(own, expit(omega / omega.mean() * (c + row @ W)), atol=1e-3)
        omega = np.minimum(np.abs(2 * np.exp(model.score_columns([row])[0]) - 1), 0.8)
        np.testing.assert_allclose(other, expit(c + (omega / omega.mean() * row) @ W), atol=1e-3)
        gaps = model.score_samples([row]) - model.score_samples(row ^ np.eye(len(row), dtype="u1"))
        np.testing.assert_allclose(np.exp(model.score_cells([row])[0]), expit(gaps), atol=1e-3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["mnist", "web", "ocr_letters", "connect4"])
    parser.add_argument("--hidden", type=int, default=500)
    parser.add_argument("--no-download", dest="download", action="store_false")
    options = parser.parse_args()

    print_header("data", "scoring, rows/s", "`hidden`", "`input`", "`score_cells`, rows/s")
    for name in options.sets:
        data = datasets.load(name, download=options.download)
        model = NADE(n_hidden=options.hidden, direct=False, max_epochs=1, random_state=0)
        model.fit(data.train[:N_ROWS], X_val=data.valid[:100])
        rows = data.test[:N_ROWS]
        schemes = [
            ReweightedFeatures(FrozenEstimator(model), scheme=scheme).fit(rows)
            for scheme in ("hidden", "input")
        ]
        check(model, rows[:2], *schemes)
        calls = [partial(it, rows) for it in (model.score_samples, *(s.transform for s in schemes))]
        # In turns, so that a slow spell of the machine falls on all alike.
        rounds = [[best_seconds(call, repeats=1) for call in calls] for _ in range(ROUNDS)]
        scoring, *others = np.min(rounds, axis=0)
        cells = best_seconds(partial(model.score_cells, rows[:N_ROWS_FOR_CELLS]), repeats=1)
        ratios = (f"{seconds / scoring:.2f}" for seconds in others)
        print_row(name, f"{len(rows) / scoring:,.0f}", *ratios, f"{N_ROWS_FOR_CELLS / cells:,.0f}")


if __name__ == "__main__":
    main()
