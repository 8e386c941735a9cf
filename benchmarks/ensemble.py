"""Test NLL and fit time of NADEEnsemble with its defaults, beside the best published figures."""

import argparse
import time

from likelihood import splits, with_error
from timing import print_header, print_row

from nadekit import NADE, NADEEnsemble

# The best that we found; docs/results/likelihood.md credits each.
PUBLISHED = {
    "adult": 13.12,
    "connect4": 11.68,
    "dna": 79.66,
    "mushrooms": 9.40,
    "nips": 271.11,
    "ocr_letters": 26.43,
    "web": 27.87,
    "nltcs": 5.99,
    "msnbc": 6.04,
    "kdd": 2.11,
    "plants": 11.99,
    "baudio": 39.02,
    "jester": 51.29,
    "accidents": 26.32,
    "tretail": 10.72,
    "dna_twenty": 79.05,
    "msweb": 9.62,
    "book": 33.46,
    "cwebkb": 147.70,
    "c20ng": 148.17,
    "bbc": 237.42,
    "ad": 13.45,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*PUBLISHED, "mnist", "census"])
    parser.add_argument("--effort", type=float, default=1.0)
    options = parser.parse_args()

    for order in ("natural", "any"):  # Compiling is not fitting.
        NADE(order=order, max_epochs=1).fit([[0], [1]] * 50)
    print_header("Data set", "Test NLL", "Best found", "Members", "CPU seconds")
    for name in options.sets:
        train, valid, test, settings = splits(name)
        started = time.process_time()
        model = NADEEnsemble(effort=options.effort, random_state=0, **settings)
        model.fit(train, X_val=valid)
        seconds = time.process_time() - started
        published = f"{PUBLISHED[name]:.2f}" if name in PUBLISHED else ""
        nll = with_error(model.score_samples(test))
        print_row(name, nll, published, len(model.weights_), f"{seconds:.0f}")


if __name__ == "__main__":
    main()
