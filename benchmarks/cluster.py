"""Two Dask workers beside one process: test NLL, a killed worker, and the traffic of a round.

Traffic is all that crosses the loopback device during a round, so run it on a quiet machine.

    python benchmarks/cluster.py [--rows 1000000] [--seeds 3] [--only quality|speed]
"""

import argparse
import os
import signal
from contextlib import contextmanager
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import polars as pl
import psutil
from distributed import Client, LocalCluster
from streaming import census_model
from tables import census
from timing import print_header, print_row

import nadekit.dask
from nadekit import NADE
from nadekit._training.optimizer import LASTING
from nadekit.dask._rounds import _Rounds


def loopback_bytes():
    devices = psutil.net_io_counters(pernic=True)
    return sum(it.bytes_sent for name, it in devices.items() if name.startswith("lo"))


@contextmanager
def watching(client, deadly_round=None):
    """Yields a list of each round's bytes. A worker may be killed in one."""
    rounds, advance, start_round = [], _Rounds.advance, _Rounds._round
    victims = [] if deadly_round is None else [min(client.run(os.getpid).values())]

    def measured(*arguments):
        sent = loopback_bytes()
        loss = advance(*arguments)
        rounds.append(loopback_bytes() - sent)
        return loss

    def deadly(*arguments):
        future = start_round(*arguments)
        if len(rounds) == deadly_round and victims:
            os.kill(victims.pop(), signal.SIGKILL)
        return future

    with patch.object(_Rounds, "advance", measured), patch.object(_Rounds, "_round", deadly):
        yield rounds
    assert not victims


@contextmanager
def two_workers():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def compare(name, train, test, n_seeds, client):
    # Sorted, so that no partition is like another.
    parts = dd.from_pandas(train.sort("education").to_pandas(), npartitions=8)
    losses = []
    for seed in range(n_seeds):
        alone = NADE(random_state=seed).fit(train)
        with watching(client) as traffic:
            spread = nadekit.dask.fit(NADE(random_state=seed), parts, client)
        losses.append((-alone.score(test), -spread.score(test)))
    lazy = nadekit.dask.score_samples(spread, dd.from_pandas(test.to_pandas(), npartitions=4))
    are_same_scores = np.array_equal(lazy.compute(), spread.score_samples(test))
    with watching(client, deadly_round=3):
        survivor = nadekit.dask.fit(NADE(random_state=seed), parts, client)
    parameters = spread._network.parameters
    print_row(
        name,
        *(f"{loss:.3f}" for loss in np.mean(losses, axis=0)),
        f"{max(two / one - 1 for one, two in losses):+.2%}",
        *(f"{it.history_[-1]['epoch']:g}" for it in (alone, spread)),
        f"{len(LASTING) * parameters.nbytes / 1e6:.2f}",
        f"{np.median(traffic) / 1e6:.1f}",
        are_same_scores,
        np.array_equal(survivor._network.parameters, parameters),
    )


def quality(n_rows, n_seeds):
    print_header(
        *("Table", "NLL, one process", "NLL, two workers", "Worst seed", "Epochs, one"),
        *("Epochs, two", "State MB", "MB a round", "Same scores", "Same after a kill"),
    )
    with two_workers() as client:
        compare("Census", *census(), n_seeds, client)
    source = census_model()
    train, test = (source.sample(n, random_state=n) for n in (n_rows, 100_001))
    with two_workers() as client:
        compare(f"{n_rows:,} census-like rows", train, test, 1, client)


def speed():
    """Of the second epoch, with its validation, on the census rows twenty times over."""
    train = pl.concat([census()[0]] * 20)
    settings = {"max_epochs": 2, "random_state": 0}
    models = {f"One process, n_jobs={n}": NADE(n_jobs=n, **settings).fit(train) for n in (1, 2)}
    with two_workers() as client:
        parts = dd.from_pandas(train.to_pandas(), npartitions=8)
        models["Two workers"] = nadekit.dask.fit(NADE(**settings), parts, client)
    print_header("Training", "Rows a second")
    for name, model in models.items():
        first, second = (record["seconds"] for record in model.history_)
        print_row(name, f"{round(len(train) / (second - first), -3):,.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=["quality", "speed"])
    options = parser.parse_args()
    if options.only != "speed":
        quality(options.rows, options.seeds)
    if options.only != "quality":
        speed()


if __name__ == "__main__":
    main()
