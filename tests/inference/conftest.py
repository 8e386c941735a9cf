import itertools

import numpy as np
import polars as pl
import pytest

from nadekit import NADE
from nadekit._inference.marginalise import inference_of

LABELS = {"a": [0, 1], "b": ["x", "y", "z"], "c": [0, 1], "d": ["p", "q"], "e": [0, 1]}


@pytest.fixture(scope="session")
def labels():
    """Five columns of labels, each a noisy function of the one before."""
    rng = np.random.default_rng(0)
    columns, last = {}, rng.integers(0, 6, 3000)
    for name, known in LABELS.items():
        last = np.where(rng.random(len(last)) < 0.7, last, rng.integers(0, 6, len(last)))
        columns[name] = np.array(known)[last % len(known)]
    return pl.DataFrame(columns)


@pytest.fixture(scope="session", params=["natural", "any"])
def label_model(request, labels):
    return NADE(order=request.param, missing="unobserved", random_state=0).fit(labels)


@pytest.fixture(scope="session")
def truth(label_model):
    """Every row with its probability `p`. "?" stands for any unseen label."""
    outcomes = [known + ["?"] * isinstance(known[0], str) for known in LABELS.values()]
    every = pl.DataFrame(list(itertools.product(*outcomes)), list(LABELS), orient="row")
    with pytest.warns(UserWarning, match="not seen in training"):
        return every.with_columns(p=np.exp(label_model.score_samples(every)))


@pytest.fixture(params=["exact", "estimate"])
def method(request, label_model, monkeypatch):
    """With "estimate", the model enumerates no more than one cell."""
    if request.param == "exact":
        return "exact"
    monkeypatch.setattr(inference_of(label_model._model), "most_states_to_score", 1)
    monkeypatch.setattr(inference_of(label_model._model), "most_states_to_fill", 1)
    return "observed first" if label_model.order == "any" else "importance"


@pytest.fixture(scope="session")
def numbers():
    rng = np.random.default_rng(0)
    group, n = rng.integers(0, 2, 3000), 3000
    size = rng.normal(10 + 4 * group, 1.5)
    return pl.DataFrame(
        {
            "size": size,
            "count": rng.poisson(size * 3),
            "group": np.array(["small", "large"])[group],
            "bonus": rng.lognormal(size / 10, 0.3) * (rng.random(n) < 0.3 + 0.4 * group),
        }
    )


@pytest.fixture(
    scope="session", params=["natural grid", "any grid", "natural mixture", "any mixture"]
)
def number_model(request, numbers):
    settings = {"n_hidden": 64, "n_components": 3, "max_epochs": 30}
    if "grid" in request.param:  # Its weights are more, and take longer to learn.
        settings |= {"n_layers": 2, "max_epochs": 100}
    settings |= zip(("order", "numbers"), request.param.split(), strict=True)
    return NADE(missing="unobserved", random_state=0, **settings).fit(numbers)
