"""The default table model against the same network in PyTorch and JAX. `speed.py` runs it.

All three score, draw and train on encoded rows. nadekit's public calls, which also encode and
decode, are timed beside them. Training takes a new order of the columns for each batch.
"""

import math
import warnings

import numpy as np
from table_peers import JaxTablePeer, TorchTablePeer
from tables import real_table, training_and_test
from timing import best_seconds, print_header, print_row

from nadekit import NADE
from nadekit._fitting.config import resolve

TABLES = ("adult", "shoppers", "hotel_bookings")
CHUNKS = (256, 2048)
N_TRAINED, N_ROWS, N_QUERIED = 30_000, 10_000, 200


def check_agreement(model, peer, rows, batch_size):
    """The same scores, the same gradient, and samples from the same distribution."""
    network, stored = model._network, model._model.mixture.orders[0]
    order = np.random.default_rng(0).permutation(stored)
    codes, values = rows.take(slice(CHUNKS[0]))
    np.testing.assert_allclose(
        peer.score(codes, order), network.log_prob(order, codes, values), 1e-4
    )
    batch = type(rows).of(*rows.take(slice(batch_size)))
    ours, theirs = (
        network.weights(network.gradient(order, batch)),
        peer.gradient(batch.codes, order),
    )
    for name in "cMp":  # By the norm, since rounding can put one unit on either side of a ReLU.
        assert np.linalg.norm(theirs[name] - ours[name]) < 2e-3 * np.linalg.norm(ours[name]), name
    drawn = np.ascontiguousarray(peer.sample(CHUNKS[-1], tuple(stored.tolist())), np.int16)
    own = np.full_like(drawn, -1)
    values, seeds = np.zeros((len(own), network.n_numeric)), np.arange(len(own), dtype=np.uint64)
    network.complete(stored, own, values, seeds, None)
    expected, seen = (network.log_prob(stored, it, values) for it in (own, drawn))
    assert abs(seen.mean() - expected.mean()) < 6 * expected.std() / math.sqrt(len(seen))


def peer_rates(peer, codes, stored, batch_size):
    def rate(work, size):
        return size / best_seconds(lambda: work(size), repeats=2, seconds=0.3)

    rng, order = np.random.default_rng(0), tuple(stored.tolist())
    return {
        "scoring": max(rate(lambda size: peer.score(codes[:size], stored), it) for it in CHUNKS),
        "sampling": max(rate(lambda size: peer.sample(size, order), it) for it in CHUNKS),
        "training": rate(lambda size: peer.step(codes[:size], rng.permutation(stored)), batch_size),
    }


def own_rates(model, rows):
    """On encoded rows, without the numbers' places in their bins, as the peers are."""
    mixture, (codes, values), n_threads = model._model.mixture, rows.take(), model._n_threads
    (component,), seeds = mixture.components, np.arange(len(rows), dtype=np.uint64)

    def rate(work):
        return len(rows) / best_seconds(lambda: mixture.in_slices(work, len(rows), n_threads))

    support = model._model.support
    return {
        "scoring": rate(lambda part: component.score(codes[part], values[part])),
        "sampling": rate(
            lambda part: component.network.sample(component.order, seeds[part], support)
        ),
    }


def training_rate(X):
    """An epoch is the time between two records: shuffling, steps, averaging and book-keeping."""
    model = NADE(order="any", n_orders=1, max_epochs=4, patience=None).fit(X, X_val=X[:1])
    return len(X) / np.diff([epoch["seconds"] for epoch in model.history_]).min()


def public_rates(model, X):
    rng, few = np.random.default_rng(0), X[:N_QUERIED]
    blanked = few.with_columns(
        it.scatter(np.flatnonzero(rng.random(len(it)) < 0.1), None) for it in few.clone()
    )
    calls = (
        (len(X), lambda: model.score_samples(X)),
        (len(X), lambda: model.sample(len(X), random_state=0)),
        (len(few), lambda: model.impute(blanked)),
        (len(few), lambda: model.score_cells(few)),
    )
    with warnings.catch_warnings(action="ignore"):  # About estimates.
        return [n_rows / best_seconds(call, repeats=2, seconds=0.3) for n_rows, call in calls]


def run(names, floor):
    print_header(
        "Rows a second", "nadekit", "PyTorch", "JAX", "Ratio to the faster", "Time over the floor"
    )
    public = {}
    for name in names or TABLES:
        X = real_table(name) if name == "hotel_bookings" else next(training_and_test(name))
        X = X.sample(min(N_TRAINED, len(X)), shuffle=True, seed=0)
        model = NADE(max_epochs=10, random_state=0).fit(X)
        rows, stored = model._encode(X[:N_ROWS]), model._model.mixture.orders[0]
        config = resolve(model, model._schema, len(X))
        rates = [own_rates(model, rows) | {"training": training_rate(X)}]
        for kind in (TorchTablePeer, JaxTablePeer):
            peer = kind(model._network, config.learning_rate)
            check_agreement(model, peer, rows, config.schedule.batch_size)
            rates.append(peer_rates(peer, rows.take()[0], stored, config.schedule.batch_size))
        for task in ("training", "scoring", "sampling"):
            own, *peers = (each[task] for each in rates)
            ratios = own / max(peers), 1 / (own * floor.table_seconds(task, model._network.layout))
            figures = (f"{rate:,.0f}" for rate in (own, *peers))
            print_row(f"{name}, {task}", *figures, f"{ratios[0]:.1f}", f"{ratios[1]:.2f}")
        public[name] = public_rates(model, X[:N_ROWS])
    print()
    print_header(
        "Rows a second", "`score_samples`", "`sample`", "`impute`, 10% blank", "`score_cells`"
    )
    for name, rates in public.items():
        print_row(name, *(f"{rate:,.0f}" for rate in rates))
