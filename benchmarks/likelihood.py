"""Test NLL and fit time of NADE with its defaults, beside the published figures."""

import argparse
import time

import numpy as np
from tables import binned_census
from timing import best_seconds, print_header, print_row

from nadekit import NADE, datasets

# Larochelle and Murray (2011). Their mnist is another draw of the binarisation.
PUBLISHED = {
    "adult": 13.19,
    "connect4": 11.99,
    "dna": 84.81,
    "mushrooms": 9.81,
    "nips": 273.08,
    "ocr_letters": 27.22,
    "web": 28.39,
    "mnist": 88.86,
}


def splits(name):
    """Training, validation and test rows, and the settings that say what the columns are."""
    if name == "census":
        train, test = binned_census()
        return train, None, test, {"kinds": "categorical"}
    data = datasets.load(name)
    return data.train, data.valid, data.test, {}


def with_error(scores):
    return f"{-scores.mean():.3f} ± {scores.std(ddof=1) / np.sqrt(len(scores)):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*PUBLISHED, "census"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    NADE(max_epochs=1).fit([[0], [1]])  # Compiling is not fitting.
    print_header("Data set", "Test NLL", "2011 paper", "Fit, seconds", "Rows scored a second")
    for name in options.sets:
        train, valid, test, settings = splits(name)
        started = time.perf_counter()
        model = NADE(random_state=options.seed, **settings).fit(train, X_val=valid)
        seconds = time.perf_counter() - started
        rate = len(test) / best_seconds(lambda: model.score_samples(test), seconds=0.3)  # noqa: B023
        nll = with_error(model.score_samples(test))
        print_row(name, nll, PUBLISHED.get(name, ""), f"{seconds:.1f}", f"{rate:,.0f}")


if __name__ == "__main__":
    main()
