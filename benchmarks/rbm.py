"""The RBM's exact partition function, AIS against it, and training beside scikit-learn's RBM.

Both libraries run persistent CD-1 with plain SGD on float32 mnist rows. nadekit is timed through
`fit`, so its time includes input checks, weight averaging and a validation after each epoch.
"""

import time

import numpy as np
from scipy.special import expit
from sklearn.neural_network import BernoulliRBM
from timing import best_seconds, print_header, print_row

from nadekit import RBM, datasets

N_ROWS, N_EPOCHS, RATE = 3000, 2, 0.05
SIZES = [(23, 10), (23, 100), (256, 10), (256, 100), (500, 100)]  # Hidden units, batch size.


def reconstruction_error(model, rows):
    hidden = model.transform(rows)
    return np.abs(expit(hidden @ model.components_ + model.intercept_visible_) - rows).mean()


def training(data):
    rows, held_out = data.train[:N_ROWS].astype(np.float32), data.valid[:300].astype(np.float32)
    print_header("hidden", "batch", "nadekit rows/s", "scikit-learn", "ratio", "pixel errors")
    for n_hidden, batch_size in SIZES:
        shared = {"learning_rate": RATE, "batch_size": batch_size, "random_state": 0}
        ours = RBM(
            n_hidden=n_hidden,
            n_gibbs_steps=1,
            solver="sgd",
            max_epochs=N_EPOCHS,
            patience=None,
            **shared,
        )
        theirs = BernoulliRBM(n_hidden, n_iter=N_EPOCHS, **shared)
        own = best_seconds(lambda model=ours: model.fit(rows, X_val=held_out), repeats=2)
        peer = best_seconds(lambda model=theirs: model.fit(rows), repeats=2)
        rates = (f"{N_ROWS * N_EPOCHS / seconds:,.0f}" for seconds in (own, peer))
        errors = " / ".join(f"{reconstruction_error(it, held_out):.3f}" for it in (ours, theirs))
        print_row(n_hidden, batch_size, *rates, f"{peer / own:.1f}", errors)


def partition_function(data):
    print_header("hidden", "exact log Z", "seconds", "AIS", "its 95% interval", "seconds")
    RBM(n_hidden=2, max_epochs=1).fit(data.train[:100]).log_partition()  # Compile first.
    for n_hidden in (20, 25):
        model = RBM(n_hidden=n_hidden, n_gibbs_steps=3, max_epochs=3, patience=None, random_state=0)
        model.fit(data.train, X_val=data.valid[:1000])
        times = [time.perf_counter()]
        exact = model.log_partition()
        times.append(time.perf_counter())
        estimate = model.log_partition(ais=True)
        first, second = (f"{seconds:.1f}" for seconds in np.diff([*times, time.perf_counter()]))
        interval = f"{estimate.low:.3f} to {estimate.high:.3f}"
        print_row(n_hidden, f"{exact.value:.3f}", first, f"{estimate.value:.3f}", interval, second)


if __name__ == "__main__":
    mnist = datasets.load("mnist")
    training(mnist)
    print()
    partition_function(mnist)
