"""With `prune_hidden`, each conditional reads only the parents that the pairwise test keeps."""

import numpy as np
import pytest
from networks import assert_frequencies, every_row, pruned_chain
from scipy.special import expit
from sklearn.frozen import FrozenEstimator

import nadekit
from nadekit import NADE, ReweightedFeatures
from nadekit._errors import InputError

# Column 2 mostly copies column 0, and column 3 column 1. Column 4 is alone.
_RNG = np.random.default_rng(0)
X = _RNG.integers(2, size=(600, 3))[:, [0, 1, 0, 1, 2]] ^ (_RNG.random((600, 5)) < 0.1)
EVERY = every_row(5)
SETTINGS = {"prune": 0.05, "n_hidden": 8, "l1": 0.0, "max_epochs": 10, "random_state": 0}


def parents_of(model):
    """Each (earlier, later) pair in which flipping the first changes the second's conditional."""
    terms = model.score_columns(EVERY)
    return {
        (flipped, int(column))
        for flipped in range(5)
        for column in np.flatnonzero((terms[np.arange(32) ^ (16 >> flipped)] != terms).any(axis=0))
        if column != flipped
    }


@pytest.mark.parametrize("direct", [False, True])
def test_a_conditional_does_not_depend_on_a_pruned_parent(direct, tmp_path):
    model = NADE(prune_hidden=True, direct=direct, **SETTINGS).fit(X)
    model.save(tmp_path / "model")
    for each in (model, nadekit.load(tmp_path / "model").partial_fit(X)):
        assert parents_of(each) == {(0, 2), (1, 3)}
        assert np.exp(each.score_samples(EVERY)).sum() == pytest.approx(1, abs=1e-5)


def test_prune_alone_leaves_the_hidden_layer_whole():
    assert len(parents_of(NADE(**SETTINGS).fit(X))) == 10


@pytest.mark.parametrize("options", [{}, {"direct": True, "rescale": True, "sees_zeros": True}])
def test_samples_follow_the_scores(options):
    chain, _ = pruned_chain(EVERY, size=1.5, **options)
    support = np.ones(len(chain.network.layout.input_row), bool)
    codes, values = chain.network.sample(chain.order, np.arange(20_000, dtype=np.uint64), support)
    counts = np.bincount(codes @ (16 >> np.arange(5)), minlength=32)
    assert_frequencies(counts, np.exp(chain.score(EVERY, values[:32])))


def test_outputs_given_the_observed_cells_read_only_parents():
    chain, rows = pruned_chain(EVERY, direct=True, sees_zeros=True)
    codes, values = rows.take()
    last = chain.order[-1]
    truth = np.exp(chain.score(codes, values, itemise=True)[:, last])
    hidden = np.where(np.arange(5) == last, -1, codes).astype(np.int16)
    logits = chain.network.outputs_given_observed(hidden, values, [last])[0][:, 0]
    np.testing.assert_allclose(expit(logits * (2 * codes[:, last] - 1)), truth, rtol=1e-4)


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({"prune": None}, X, "needs a p-value"),
        ({"n_layers": 2}, X, "one layer"),
        ({}, X * 1.5 + _RNG.random(X.shape), "binary data"),
    ],
)
def test_settings_that_cannot_be_pruned_are_refused(settings, rows, message):
    with pytest.raises(InputError, match=message):
        NADE(prune_hidden=True, **SETTINGS | settings).fit(rows)


def test_reweighting_refuses_it():
    model = NADE(prune_hidden=True, **SETTINGS).fit(X)
    with pytest.raises(InputError, match="without prune_hidden"):
        ReweightedFeatures(FrozenEstimator(model)).fit(X)
