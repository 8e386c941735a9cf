import numpy as np
import pytest

from nadekit.datasets import _fetching
from nadekit.datasets._catalogue import CATALOGUE, Entry
from nadekit.datasets._parsing import Shape


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """A benchmark called toy, in which each odd column mostly copies the one before it."""
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(160, 2)).repeat(2, axis=1) ^ (rng.random((160, 4)) < 0.05)
    splits = dict(zip(("train", "valid", "test"), np.split(rows, [100, 130]), strict=True))
    (tmp_path / "data").mkdir()
    np.savez(tmp_path / "data" / "toy.npz", **splits)
    monkeypatch.setenv("NADEKIT_DATA", str(tmp_path / "data"))
    monkeypatch.setitem(CATALOGUE, "toy", Entry(Shape(4, 100, 30, 30), ()))
    monkeypatch.setattr(_fetching, "cache_folder", lambda name: tmp_path / "downloads" / name)
    return splits
