"""FVSBN, the mixture and the 2000 network, each against an independent truth."""

import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from nadekit import FVSBN, BengioNet, BernoulliMixture
from nadekit._baselines import bengio_net
from nadekit._rows import Rows


def chained_bits(n, seed=0):
    """Column 1 copies column 0 and column 3 copies column 2, each nine times in ten."""
    rng = np.random.default_rng(seed)
    return (
        rng.integers(2, size=(n, 2)).repeat(2, axis=1) ^ (rng.random((n, 4)) < [0, 0.1] * 2)
    ) > 0


@pytest.mark.parametrize(("l1", "l2"), [(20.0, 0.0), (0.0, 20.0)])
def test_fvsbn_is_a_penalised_logistic_regression_for_each_column(l1, l2):
    rows = chained_bits(500)
    model = FVSBN(
        l1=l1,
        l2=l2,
        learning_rate=0.1,
        batch_size=500,
        max_epochs=600,
        patience=None,
        random_state=0,
    )
    model.fit(rows, X_val=rows)
    assert not np.triu(model.coef_).any()
    for column in (1, 2, 3):
        # liblinear penalises the intercept too, but the scaling makes that negligible.
        peer = LogisticRegression(
            C=1 / 20, l1_ratio=l1 / 20, solver="liblinear", intercept_scaling=1000, tol=1e-7
        ).set_params(random_state=0)
        if peer.get_params().get("penalty") == "l2":  # Before 1.8, l1_ratio alone has no effect.
            peer.set_params(penalty="l1" if l1 else "l2", l1_ratio=None)
        peer.fit(rows[:, :column].astype(float), rows[:, column])
        np.testing.assert_allclose(model.coef_[column, :column], peer.coef_[0], atol=0.005)
        assert model.intercept_[column] == pytest.approx(peer.intercept_[0], abs=0.005)


def test_mixture_recovers_its_components_and_never_loses_training_likelihood():
    rng = np.random.default_rng(0)
    means = np.array([[0.9] * 5 + [0.2] * 5, [0.1] * 5 + [0.6] * 5])
    rows = rng.random((4000, 10)) < means[(rng.random(4000) < 0.75).astype(int)]
    model = BernoulliMixture(n_components=2, smoothing=1e-3, random_state=0).fit(rows)
    ranked = np.argsort(model.weights_)
    np.testing.assert_allclose(model.weights_[ranked], [0.25, 0.75], atol=0.03)
    np.testing.assert_allclose(model.means_[ranked], means, atol=0.05)
    assert np.diff([record["train_nll"] for record in model.history_]).max() < 1e-5
    by_component = stats.bernoulli(model.means_).pmf(rows[:9, None]).prod(axis=2)
    np.testing.assert_allclose(model.score_samples(rows[:9]), np.log(by_component @ model.weights_))


def test_bengio_net_gradient_matches_finite_differences():
    rng, bits = np.random.default_rng(0), chained_bits(20).astype(float)
    rows, layout = Rows.of(bits).weighted(rng.random(20)), bengio_net._layout(4, 2)
    objective = bengio_net._Objective(layout, np.tri(4, k=-1, dtype=bool), rows, rows, l2=0.5)
    parameters = (rng.normal(size=layout.size) * objective.mask).astype(np.float32)

    def loss(flat):
        U, c, V, b = layout.views(flat).values()
        logits = np.tanh(bits @ U.T + c) @ V.T + b
        nll = (np.logaddexp(0, logits) - bits * logits).sum(axis=1) @ rows.weights
        fan_in = [np.count_nonzero(it, axis=1) for it in (U, V)]
        return (nll + 0.25 * (fan_in[0] @ (U**2).sum(1) + fan_in[1] @ (V**2).sum(1))) / 20

    found, free = np.zeros_like(parameters), np.flatnonzero(objective.mask)
    objective.gradient(np.arange(20), parameters, found)
    steps = 1e-6 * np.eye(layout.size)[free]
    expected = [(loss(parameters + step) - loss(parameters - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(found[free], expected, atol=1e-5)


def test_pruning_cuts_the_links_between_independent_columns():
    rows, every = chained_bits(1000), list(itertools.product((0, 1), repeat=4))
    full, pruned = (
        BengioNet(n_hidden=3, prune=p, max_epochs=5, random_state=0).fit(rows) for p in (None, 0.05)
    )
    # U, c, V and b. Each surviving link has one input weight and one output weight a unit.
    assert full.n_parameters_ == 3 * (6 + 3 + 6) + 4
    assert pruned.n_parameters_ == 3 * (2 + 2 + 2) + 4
    joint = np.exp(pruned.score_samples(every)).reshape(4, 4)
    np.testing.assert_allclose(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0)), atol=1e-6)
