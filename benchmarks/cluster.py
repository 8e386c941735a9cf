"""Two Dask workers beside one process: test NLL, a killed worker, and the traffic of a round.

Traffic is all that crosses the loopback device during a round, so run it on a quiet machine.

    python benchmarks/cluster.py [--rows 1000000] [--seeds 3]
"""

import argparse
import os
import signal
import time
from contextlib import contextmanager
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import psutil
from distributed import Client, LocalCluster
from streaming import census_model
from tables import census
from timing import print_header, print_row

import nadekit.dask
from nadekit import NADE
from nadekit.dask._rounds import _Rounds


def loopback_bytes():
    devices = psutil.net_io_counters(pernic=True)
    return sum(it.bytes_sent for name, it in devices.items() if name.startswith("lo"))


@contextmanager
def watching(client, deadly_round=None):
    """Yields a list of each round's bytes and seconds. A worker may be killed in one."""
    rounds, advance, start_round = [], _Rounds.advance, _Rounds._round
    victims = [] if deadly_round is None else [min(client.run(os.getpid).values())]

    def measured(*arguments):
        sent, started = loopback_bytes(), time.perf_counter()
        loss = advance(*arguments)
        rounds.append((loopback_bytes() - sent, time.perf_counter() - started))
        return loss

    def deadly(*arguments):
        future = start_round(*arguments)
        if len(rounds) == deadly_round and victims:
            os.kill(victims.pop(), signal.SIGKILL)
        return future

    with patch.object(_Rounds, "advance", measured), patch.object(_Rounds, "_round", deadly):
        yield rounds
    assert not victims


def timed(fit, *arguments):
    started = time.perf_counter()
    return fit(*arguments), time.perf_counter() - started


def compare(name, train, test, n_seeds, client):
    # Sorted, so that no partition is like another.
    parts = dd.from_pandas(train.sort("education").to_pandas(), npartitions=8)
    found = []
    for seed in range(n_seeds):
        alone, seconds = timed(NADE(random_state=seed, n_jobs=1).fit, train)
        with watching(client) as rounds:
            spread, on_cluster = timed(nadekit.dask.fit, NADE(random_state=seed), parts, client)
        found.append((-alone.score(test), -spread.score(test), seconds, on_cluster))
    one, two, seconds, on_cluster = np.mean(found, axis=0)
    worst = max(it[1] / it[0] - 1 for it in found)
    lazy = nadekit.dask.score_samples(spread, dd.from_pandas(test.to_pandas(), npartitions=4))
    are_same_scores = np.array_equal(lazy.compute(), spread.score_samples(test))
    with watching(client, deadly_round=3):
        survivor = nadekit.dask.fit(NADE(random_state=seed), parts, client)
    client.wait_for_workers(2)
    is_same_model = np.array_equal(survivor._network.parameters, spread._network.parameters)
    state, (sent, round_seconds) = 4 * spread._network.parameters.nbytes, np.median(rounds, axis=0)
    print_row(
        name,
        *(f"{one:.3f}", f"{two:.3f}", f"{worst:+.2%}", f"{seconds:.0f}", f"{on_cluster:.0f}"),
        *(f"{state / 1e6:.2f}", f"{sent / 1e6:.1f}", f"{round_seconds:.2f}"),
        *(are_same_scores, is_same_model),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="0 for the census alone")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    )
    with cluster, Client(cluster) as client:
        print_header(
            *("Table", "NLL, one process", "NLL, two workers", "Worst seed", "s, one", "s, two"),
            *("State MB", "MB a round", "s a round", "Same scores", "Same after a kill"),
        )
        compare("Census", *census(), options.seeds, client)
        if options.rows:
            source = census_model()
            train, test = (source.sample(n, random_state=n) for n in (options.rows, 100_001))
            compare(f"{options.rows:,} census-like rows", train, test, 1, client)


if __name__ == "__main__":
    main()
