"""The one-pass heads that fill blanks agree with the kernels' heads, state by state."""

import numpy as np
import polars as pl
import pytest

from nadekit import NADE
from nadekit._inference.marginalise import inference_of
from nadekit._inference.methods import observed_first
from nadekit._inference.methods.states import hide, with_half_widths
from nadekit._networks.mixture import OrderedNetwork
from nadekit._rows import UNOBSERVED

KINDS = ["binary", "categorical", "real", "spiked", "whole", "date"]


@pytest.fixture(scope="module", params=["value", "unobserved"])
def fitted(request):
    rng = np.random.default_rng(0)
    size = rng.normal(10, 2, 600)
    is_zero = rng.random(600) < 0.4
    cells = [
        size > 10,
        np.array(["x", "y", "z"])[size.astype(int) % 3],
        size,
        rng.lognormal(size / 10, 0.3) * ~is_zero,
        rng.poisson(size * 40) * ~is_zero,
        np.datetime64("2024-01-01") + size.astype(int),
    ]
    X = pl.DataFrame(dict(zip(KINDS, cells, strict=True)))
    X = X.with_columns(pl.when(pl.Series(rng.random(600) > 0.1)).then(it) for it in KINDS[1:])
    model = NADE(n_hidden=16, max_epochs=5, missing=request.param, random_state=0).fit(X)
    assert list(model.kinds_.values()) == KINDS
    return model, X.drop_nulls()


@pytest.mark.parametrize("index", range(len(KINDS)), ids=KINDS)
def test_each_state_has_the_probability_that_the_kernel_gives_it(fitted, index):
    model, X = fitted
    states = [inference_of(model._model).states.of_column(it) for it in range(len(KINDS))]
    own, (codes, values) = states[index], model._encode(X[:1]).take()
    for hidden in (index, index - 1):
        hide(codes, values, hidden, states[hidden].slot[0])
    values = with_half_widths(values)
    found = observed_first.marginals(model._model.mixture, states, codes, values)(
        index, np.arange(1)
    )

    # A chain skips unobserved cells, so with this column last it reads the observed ones first.
    every = np.arange(len(own.code))
    codes, values = codes.repeat(len(every), axis=0), values.repeat(len(every), axis=0)
    own.put(codes, values, every, every)
    assert (codes[:, index - 1] == UNOBSERVED).all()
    chain = OrderedNetwork(
        model._network, np.roll(np.arange(len(KINDS), dtype=np.int32), -index - 1)
    )
    expected = np.exp(chain.score(codes, values, itemise=True)[:, index])
    np.testing.assert_allclose(found[0], expected, rtol=1e-3, atol=1e-6)
    assert found.sum() == pytest.approx(1, abs=1e-6)
