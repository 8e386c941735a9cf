"""The real-valued tables of Uria, Murray and Larochelle (2013), from the user's data folder."""

import numpy as np
from sklearn.utils import Bunch

from nadekit._errors import InputError
from nadekit._reading import read_table
from nadekit._typing import Float64
from nadekit.datasets._fetching import UnavailableError, data_folder

# Each table's file, and its discrete columns.
_FILES = {
    "red_wine": ("winequality-red.csv", ["quality"]),
    "white_wine": ("winequality-white.csv", ["quality"]),
    "parkinsons": ("parkinsons_updrs.data", ["subject#", "age", "sex"]),
}
NAMES = tuple(_FILES)
_MOST_CORRELATION = 0.98


def read(name: str) -> Float64:
    """The columns that the paper keeps: continuous, and not nearly copies of another."""
    if name not in _FILES:
        raise InputError(f"no real-valued table is called {name!r}. Use one of {', '.join(NAMES)}.")
    (file, discrete), folder = _FILES[name], data_folder()
    if folder is None or not (path := folder / "tables" / file).is_file():
        raise UnavailableError(
            f"{name} is not on disk. Fetch {file} from the UCI repository by hand, and put it in "
            "a folder called tables inside the one that NADEKIT_DATA names."
        )
    X: Float64 = read_table(path).drop(discrete).to_numpy()
    # Dropping the column with the most near copies first leaves the paper's 15 of parkinsons.
    while (n_alike := (np.abs(np.corrcoef(X.T)) > _MOST_CORRELATION).sum(axis=0)).max() > 1:
        X = np.delete(X, np.flatnonzero(n_alike == n_alike.max())[-1], axis=1)
    return X


def load(name: str, *, download: bool = False) -> Bunch:
    """As `datasets.load`, but never downloaded: a random 70%, 10% and 20%, standardised."""
    X = np.random.default_rng(0).permutation(read(name))
    parts = np.split(X, [len(X) * 7 // 10, len(X) * 8 // 10])
    data, mean, deviation = Bunch(name=name), parts[0].mean(axis=0), parts[0].std(axis=0)
    for split, part in zip(("train", "valid", "test"), parts, strict=True):
        data[split], data[f"{split}_y"] = (part - mean) / deviation, None
    data.published_split = False
    return data
