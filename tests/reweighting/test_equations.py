"""Each scheme against Wang and Wu's equations, written out for one row in float64."""

import functools

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.frozen import FrozenEstimator

from nadekit import NADE, NADEClassifier, ReweightedFeatures
from nadekit._kernels.reference import recurrence
from nadekit._tasks.classifier.pretraining import initial_layers

D, H = 19, 70  # Neither fills its last vector.
ROWS = np.r_[np.random.default_rng(0).random((37, D)) < 0.4, np.zeros((1, D)), np.ones((1, D))]
SETTINGS = {"eps_upper": 0.4, "eps_lower": 1.7, "tau_upper": 0.6, "tau_lower": 0.3}
VARIANTS = {
    "plain": {},
    "shuffled and tied": {"order": list(np.random.default_rng(1).permutation(D)), "tied": True},
    "relu": {"activation": "relu"},
    "rescaled": {"rescale": True},
}


class Paper:
    """A NADE with large random weights, and the paper's formulae on the same weights."""

    def __init__(self, **options):
        self.nade = NADE(n_hidden=H, direct=False, max_epochs=1, random_state=0, **options).fit(
            ROWS
        )
        network, rng = self.nade._network, np.random.default_rng(2)
        network.set_weights(
            **{it: rng.normal(0, 0.5, shape) for it, shape in network.shapes.items()}
        )
        if options.get("rescale"):
            network.set_weights(alpha=rng.uniform(0.5, 2, D))
        weights = {name: array.astype(float) for name, array in network.weights().items()}
        self.W, self.c, self.b = weights["W"].T, weights["c"], weights["b"]
        self.V = weights["W" if options.get("tied") else "V"].T
        self.alpha, self.order = weights.get("alpha", np.ones(D)), options.get("order", range(D))
        self.g = (lambda a: np.maximum(a, 0)) if options.get("activation") else expit

    def features(self, **settings):
        return ReweightedFeatures(FrozenEstimator(self.nade), **settings).fit(ROWS).transform

    def layers(self, v):
        """Equation 6: h_i, by column."""
        h = np.empty((D, H))
        for position, i in enumerate(self.order):
            before = list(self.order[:position])
            h[i] = self.g(self.alpha[position] * (self.c + self.W[:, before] @ v[before]))
        return h

    def conditionals(self, v):
        return expit(self.b + (self.V.T * self.layers(v)).sum(axis=1))

    def exact_conditionals(self, v):
        """Equation 7, from two joint probabilities for each column."""

        def log_joint(i, bit):
            changed = np.where(np.arange(D) == i, bit, v)
            p = self.conditionals(changed)
            return np.log(np.where(changed == 1, p, 1 - p)).sum()

        return expit([log_joint(i, 1) - log_joint(i, 0) for i in range(D)])

    def by_input(self, v, p, tau):
        omega = np.abs(p - (1 - p))  # 8
        omega = np.where(omega < tau, omega, tau)  # 9
        omega = D * omega / omega.sum()  # 10 and 11
        return self.g(self.c + sum(omega[i] * self.W[:, i] * v[i] for i in range(D)))  # 12

    def unit_weights(self, v, eps_upper, eps_lower, tau_upper, tau_lower):
        mean = self.layers(v).sum(axis=0) / D  # 13
        omega = np.select([mean > tau_upper, mean < tau_lower], [eps_upper, eps_lower], 1.0)  # 14
        return H * omega / omega.sum()  # 15 and 16

    def by_unit(self, v, **settings):
        omega = self.unit_weights(v, **settings)
        return self.g(self.c * omega + (omega[:, None] * self.W) @ v)  # 17 to 19


@functools.cache
def paper_for(name):
    return Paper(**VARIANTS[name])


@pytest.fixture(params=VARIANTS)
def paper(request):
    return paper_for(request.param)


def hidden_input(nade, X):
    """c + Wx, from the float64 twin."""
    (chain, *_), cells = nade._model.mixture.components, nade._encode(X).take()
    steps = recurrence(chain.network.layout, chain.network.weights(), chain.order, *cells)
    return list(steps)[-1][2]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)


def test_algorithm_1(paper):
    expected = np.array([paper.by_unit(v, **SETTINGS) for v in ROWS])
    assert np.abs(expected - paper.nade.transform(ROWS)).max() > 0.1
    assert_close(paper.features(**SETTINGS)(ROWS), expected)
    assert_close(paper.features(**SETTINGS)(sparse.csr_array(ROWS)), expected)


@pytest.mark.parametrize("tau", [0.3, 1.0])
def test_the_per_input_scheme(paper, tau):
    expected = [paper.by_input(v, paper.conditionals(v), tau) for v in ROWS]
    assert_close(paper.features(scheme="input", tau=tau)(ROWS), expected)


def test_the_exact_scheme(paper):
    expected = [paper.by_input(v, paper.exact_conditionals(v), 0.9) for v in ROWS[-5:]]
    assert_close(paper.features(scheme="exact", tau=0.9)(ROWS[-5:]), expected)


def test_algorithm_2(paper):
    weights = np.arange(1.0, len(ROWS) + 1)
    omega = np.average([paper.unit_weights(v, **SETTINGS) for v in ROWS], 0, weights)  # 20
    classifier = NADEClassifier(init=FrozenEstimator(paper.nade), reweight=SETTINGS)
    layers = initial_layers(classifier, ROWS, None, None, weights, np.random.default_rng(0))[2]
    plain, reweighted = layers.values()
    assert_close(plain.W.T, paper.W)
    assert_close(reweighted.c, paper.c * omega)  # 21
    assert_close(reweighted.W.T, omega[:, None] * paper.W)  # 22


@pytest.mark.parametrize(
    "settings",
    [
        {"eps_upper": 1, "eps_lower": 1},
        {"scheme": "input", "tau": 1e-9},
        {"scheme": "input", "tau": 0},  # Equation 11 is 0 / 0 here.
        {"scheme": "exact", "tau": 0},
    ],
    ids=str,
)
def test_weights_of_1_give_the_plain_features(paper, settings):
    assert_close(paper.features(**settings)(ROWS), paper.g(paper.c + ROWS @ paper.W.T))


def test_reweighting_leaves_the_density_alone(paper):
    before = paper.nade.score_samples(ROWS)
    for scheme in ("hidden", "input", "exact"):
        paper.features(scheme=scheme)(ROWS)
    once = {"n_members": 1, "max_epochs": 1, "generative": False, "input_dropout": 0}
    NADEClassifier(init=FrozenEstimator(paper.nade), reweight=True, **once).fit(ROWS, ROWS[:, 0])
    np.testing.assert_array_equal(paper.nade.score_samples(ROWS), before)


def test_algorithm_1_on_a_mixed_table(parcels):
    """Hiding the columns from position i on leaves h_i as the features of the row."""
    frame = parcels[0][:200]
    nade = NADE(n_hidden=H, activation="sigmoid", order="natural", missing="unobserved")
    nade.set_params(max_epochs=5, random_state=0)
    nade.fit(frame)
    hidden = [frame.with_columns(frame[:, i:].clear(200)) for i in range(frame.width)]
    mean = np.mean([nade.transform(it) for it in hidden], axis=0)
    lower, upper = np.quantile(mean, [0.301, 0.701])
    omega = np.select([mean > upper, mean < lower], [0.6, 1.4], 1.0)
    a = hidden_input(nade, frame) * omega / omega.mean(axis=1, keepdims=True)
    model = ReweightedFeatures(FrozenEstimator(nade), tau_upper=upper, tau_lower=lower)
    is_clear = (np.minimum(abs(mean - upper), abs(mean - lower)) > 1e-5).all(axis=1)
    assert is_clear.mean() > 0.5
    assert_close(model.fit_transform(frame)[is_clear], expit(a)[is_clear])
