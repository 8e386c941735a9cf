"""The hidden features of a model whose networks run on the kernels."""

from typing import cast

import numpy as np

from nadekit._model import FittedModel
from nadekit._networks.base import KernelNetwork
from nadekit._rows import Rows
from nadekit._typing import Float64


def count_features(model: FittedModel) -> int:
    return sum(network.n_features for network in _networks(model))


def hidden_features(model: FittedModel, rows: Rows, n_threads: int) -> Float64:
    """Each network's features in turn, as (n_rows, n_features)."""
    mixture, features = model.mixture, np.empty((len(rows), count_features(model)))

    def work(part: slice) -> None:
        cells, start = rows.take(part), 0
        for network in _networks(model):
            order, stop = mixture.orders[mixture.places(network)[0]], start + network.n_features
            features[part, start:stop], start = network.features(order, *cells), stop

    mixture.in_slices(work, len(rows), n_threads, 1 / len(mixture.components))
    return features


def _networks(model: FittedModel) -> list[KernelNetwork]:
    return cast(list[KernelNetwork], model.mixture.networks)
