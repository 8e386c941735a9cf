"""With tied="all", a number's Gaussians read the rows of W that the number enters by."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import nadekit
from nadekit import NADE
from nadekit._errors import InputError

X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 1500)
SETTINGS = {"tied": "all", "order": "natural", "n_hidden": 16, "random_state": 0}


def test_one_gaussian_has_the_mean_of_a_gaussian_rbm():
    model = NADE(n_components=1, activation="sigmoid", max_epochs=5, **SETTINGS).fit(X)
    network = model._network
    W, c, V, b = (network.weights()[name].astype(float) for name in "WcVb")
    assert (W.shape, V.shape) == ((4, 16), (2, 16))  # V has only the two scales.
    first, second = (it.normalisation for it in network.variables)
    u, target = first.normalise(X[:20, 0]), second.normalise(X[:20, 1])
    h = expit(c + np.outer(u, W[0]) + W[1])
    scale = network.variables[1].min_scale + np.exp(b[5] + h @ V[1])
    slope = (second.normalise(X[:20, 1] + 1e-6) - target) / 1e-6
    truth = stats.norm.logpdf(target, b[4] + h @ W[2], scale) + np.log(slope)
    np.testing.assert_allclose(model.score_columns(X[:20])[:, 1], truth, atol=1e-4)


def test_a_tied_mixture_learns_a_density_and_is_saved(tmp_path):
    model = NADE(n_components=3, **SETTINGS).fit(X)
    entropy = stats.multivariate_normal(cov=[[1, 0.9], [0.9, 1]]).entropy()
    assert -model.score(X) == pytest.approx(entropy, abs=0.1)
    line = np.arange(-8, 8, 0.1)
    plane = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    assert np.exp(model.score_samples(plane)).sum() * 0.1**2 == pytest.approx(1, abs=5e-3)
    model.save(tmp_path / "model")
    loaded = nadekit.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.score_samples(X), model.score_samples(X))


def test_a_grid_cannot_be_tied():
    with pytest.raises(InputError, match="numbers='mixture'"):
        NADE(numbers="grid", **SETTINGS).fit(X)
