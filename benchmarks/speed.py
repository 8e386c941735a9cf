"""Rows a second of nadekit, PyTorch and JAX, on one model, one data set and every core.

nadekit is timed through its public calls, input checks and all. A peer scores and samples in
whichever chunk size suits it best, and is timed on a few chunks or batches, since its cost does
not depend on the rows.
"""

import argparse
import math
from statistics import geometric_mean

import numpy as np
import table_speed
from floor import Floor
from peers import JaxPeer, TorchPeer
from timing import best_seconds, print_header, print_row

from nadekit import NADE, datasets
from nadekit._rows import Rows

BATCH, RATE = 128, 0.005
CHUNKS = (64, 256, 1024)
N_ROWS = 10_000  # Scored and sampled by nadekit.
FORMATS = ("{:.1f}", "{:.2f}", "{:.2f}")


def check_agreement(model, peer, rows):
    """The same scores, the same gradient, and samples from the same distribution."""
    np.testing.assert_allclose(peer.score(rows), model.score_samples(rows), rtol=2e-5)
    chain = model._model.mixture.components[0]
    ours = chain.network.weights(chain.network.gradient(chain.order, Rows.of(rows)))
    for name, theirs in zip("WcVb", peer.gradient(rows), strict=True):
        np.testing.assert_allclose(ours[name], theirs, atol=1e-4 * np.abs(theirs).max())
    own, drawn = model.sample(N_ROWS, random_state=0), peer.sample(CHUNKS[-1], 0)
    for statistic in (model.score_samples, lambda bits: bits.sum(axis=1, dtype=float)):
        expected, seen = statistic(own), statistic(drawn)
        assert abs(seen.mean() - expected.mean()) < 5 * expected.std() / math.sqrt(len(seen))


def peer_rates(peer, rows):
    def rate(work, size):
        return size / best_seconds(lambda: work(size), repeats=2, seconds=0.4)

    return {
        "scoring": max(rate(lambda size: peer.score(rows[:size]), size) for size in CHUNKS),
        "sampling": max(rate(lambda size: peer.sample(size, 0), size) for size in CHUNKS),
        "training": BATCH / best_seconds(lambda: peer.step(rows[:BATCH]), repeats=4),
    }


def own_rates(model, train, rows):
    scoring = len(rows) / best_seconds(lambda: model.score_samples(rows))
    sampling = N_ROWS / best_seconds(lambda: model.sample(N_ROWS, random_state=0))
    # An epoch is the time between two records: shuffling, steps, averaging and book-keeping.
    epochs = (
        NADE(**model.get_params() | {"max_epochs": 3 + 20_000 // len(train), "patience": None})
        .fit(train, X_val=train[:1])
        .history_
    )
    training = len(train) / np.diff([epoch["seconds"] for epoch in epochs]).min()
    return {"scoring": scoring, "sampling": sampling, "training": training}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--tables", action="store_true", help="time the default table model")
    parser.add_argument("--hidden", type=int, default=500)
    options = parser.parse_args()

    ratios = {"training": [], "scoring": [], "sampling": []}
    floor = Floor()
    print(
        f"SGEMM: {floor.multiply_adds / 1e9:.0f} billion multiply-adds a second. "
        f"Sigmoid: {floor.activations / 1e9:.1f} billion a second.\n"
    )
    if options.tables:
        table_speed.run(options.sets, floor)
        return
    columns = ("Ratio to the faster", "Time over the floor", "Gain over one thread")
    print_header("Rows a second", "nadekit", "PyTorch", "JAX", *columns)
    for name in options.sets or ("mnist", "web", "ocr_letters", "nips"):
        data = datasets.load(name)
        rows = np.resize(data.test, (N_ROWS, data.test.shape[1]))
        model = NADE(
            n_hidden=options.hidden,
            direct=False,
            activation="sigmoid",
            batch_size=BATCH,
            learning_rate=RATE,
        )
        model.set_params(max_epochs=3, random_state=0).fit(data.train[:5000], X_val=rows[:1])
        alone = own_rates(model.set_params(n_jobs=1), data.train, rows)
        rates = [own_rates(model.set_params(n_jobs=None), data.train, rows)]
        for kind in (TorchPeer, JaxPeer):
            peer = kind(model._network.weights(), RATE)
            check_agreement(model, peer, rows[:BATCH])
            rates.append(peer_rates(peer, rows))
        for task, found in ratios.items():
            own, *peers = (each[task] for each in rates)
            least = floor.seconds(task, data.train if task == "training" else rows, options.hidden)
            found.append((own / max(peers), 1 / (own * least), own / alone[task]))
            figures = (f"{rate:,.0f}" for rate in (own, *peers))
            print_row(f"{name}, {task}", *figures, *map(str.format, FORMATS, found[-1]))
    for task, found in ratios.items():
        means = map(str.format, FORMATS, map(geometric_mean, zip(*found, strict=True)))
        print_row(f"**Geometric mean, {task}**", "", "", "", *(f"**{mean}**" for mean in means))


if __name__ == "__main__":
    main()
