import numpy as np
import polars as pl
import pytest

from nadekit._data import shards as supply
from nadekit._files.common import chunks


@pytest.fixture
def shrink(monkeypatch):
    """After a call, a file of a few kilobytes is read as one of many gigabytes would be."""

    def shrink(block=2000):
        sizes = {"BLOCK_BYTES": block, "CHUNK_BYTES": block, "WHOLE_BYTES": 1, "FEWEST_ROWS": 50}
        for name, size in sizes.items():
            monkeypatch.setattr(chunks, name, size)
        monkeypatch.setattr(supply, "SHARD_BYTES", 5 * block)

    return shrink


@pytest.fixture(scope="session")
def people():
    """Draws a table whose columns depend on one another."""

    def people(n, seed=0):
        rng = np.random.default_rng(seed)
        job = rng.integers(6, size=n)
        town = np.where(rng.random(n) < 0.7, job % 4, rng.integers(4, size=n))
        hours = np.where(rng.random(n) < 0.4, 40, rng.poisson(20 + 5 * job))
        return pl.DataFrame(
            {
                "job": np.array(["baker", "clerk", "cook", "miner", "nurse", "vet"])[job],
                "town": np.array(["Bergen", "Bodø", "Oslo", "Tromsø"])[town],
                "hours": hours,
                "pay": (np.exp(rng.normal(job / 3, 0.3)) * (hours + 1)).round(2),
                "union": rng.random(n) < 0.1 + 0.15 * job,
            }
        )

    return people
