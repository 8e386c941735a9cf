"""What every density model promises, whichever family it belongs to."""

import functools
import itertools
import pickle
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import nadekit
from nadekit import (
    FVSBN,
    NADE,
    RBM,
    BengioNet,
    BernoulliMixture,
    ConvNADE,
    IterativeNADE,
    MultinomialRBM,
    RBForest,
)
from nadekit._errors import InputError
from nadekit._estimators.autograd import AutogradModel
from nadekit._loading import DENSITY_MODELS
from nadekit._training.loop import train as shared_loop

QUICK = {"max_epochs": 12, "random_state": 0}
GRADIENT = {**QUICK, "learning_rate": 0.05, "batch_size": 32}
AUTOGRAD = {**QUICK, "learning_rate": 0.02, "batch_size": 64}
SMALL_CONV = {"image_shape": (2, 3), "n_channels": 8, "n_layers": 2, "n_hidden": 4, **AUTOGRAD}
MODELS = {
    "nade": NADE(n_hidden=8, **GRADIENT),
    "nade-tied": NADE(n_hidden=8, tied=True, direct=False, order="random", **GRADIENT),
    "nade-any-order": NADE(n_hidden=8, order="any", n_orders=3, **GRADIENT),
    "iterative": IterativeNADE(n_steps=3, n_hidden=16, n_layers=2, n_orders=2, **AUTOGRAD),
    "conv": ConvNADE(**SMALL_CONV),
    "conv-any-order": ConvNADE(order="any", n_orders=2, **SMALL_CONV),
    "fvsbn": FVSBN(order="random", **GRADIENT),
    "mixture": BernoulliMixture(n_components=4, **QUICK),
    "bengio-net": BengioNet(n_hidden=2, **GRADIENT),
    "bengio-net-pruned": BengioNet(n_hidden=2, prune=0.2, **GRADIENT),
    "rbm": RBM(n_hidden=4, n_gibbs_steps=3, **GRADIENT),
    "rbm-wide": RBM(n_hidden=40, n_gibbs_steps=3, persistent=False, **GRADIENT),
    "multinomial-rbm": MultinomialRBM(n_groups=2, group_size=3, n_gibbs_steps=3, **GRADIENT),
    "rbforest": RBForest(n_trees=2, n_levels=2, n_gibbs_steps=3, **GRADIENT),
    "rbforest-wide": RBForest(n_trees=9, n_levels=3, n_gibbs_steps=3, **GRADIENT),
}
needs_torch = pytest.mark.skipif(find_spec("torch") is None, reason="needs PyTorch")
NAMES = [
    pytest.param(name, marks=[needs_torch] * isinstance(model, AutogradModel))
    for name, model in MODELS.items()
]
N_COLUMNS = 6
EVERY_ROW = np.array(list(itertools.product((0, 1), repeat=N_COLUMNS)), np.uint8)


def noisy_prototypes(n, seed):
    rng = np.random.default_rng(seed)
    prototypes = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 0]], np.uint8)
    return prototypes[rng.integers(2, size=n)] ^ (rng.random((n, N_COLUMNS)) < 0.1)


TRAIN, TEST = noisy_prototypes(400, 0), noisy_prototypes(400, 1)


@functools.cache
def fitted(name):
    return clone(MODELS[name]).fit(TRAIN)


@pytest.fixture(params=NAMES)
def model(request):
    return fitted(request.param)


@pytest.fixture(params=NAMES)
def fresh(request):
    return clone(MODELS[request.param])


def test_every_model_of_the_command_line_is_covered():
    covered = {type(model).__name__ for model in MODELS.values()}
    assert covered >= set(DENSITY_MODELS.values()) - {"NADEEnsemble"}


def test_probabilities_sum_to_one(model):
    scores = model.score_samples(EVERY_ROW)
    assert model.score_is_exact_
    assert scores.dtype == np.float64
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-5)


def test_samples_match_scores(model):
    n = 40_000
    rows = model.sample(n, random_state=0)
    counts = np.bincount(rows @ 2 ** np.arange(N_COLUMNS)[::-1], minlength=len(EVERY_ROW))
    expected = n * np.exp(model.score_samples(EVERY_ROW))
    cells = np.where(expected < 10, expected.argmin(), np.arange(len(expected)))
    counts, expected = (np.bincount(cells, it)[np.unique(cells)] for it in (counts, expected))
    assert stats.chisquare(counts, expected * n / expected.sum()).pvalue > 1e-3


def test_it_learns_what_independent_columns_cannot(model):
    independent = stats.bernoulli(TRAIN.mean(axis=0)).logpmf(TEST).sum(axis=1).mean()
    assert model.score(TEST) > independent + 0.7


def test_rows_do_not_affect_one_another(model):
    together = model.score_samples(TEST[:40])
    alone = [model.score_samples(TEST[[row]])[0] for row in (0, 17, 39)]
    np.testing.assert_allclose(alone, together[[0, 17, 39]], atol=1e-5)
    assert model.score(TEST[:40]) == pytest.approx(together.mean())


def test_sampling_is_seeded_by_the_call(model):
    first = model.sample(50, random_state=1)
    assert (first.shape, first.dtype) == ((50, N_COLUMNS), TRAIN.dtype)
    np.testing.assert_array_equal(model.sample(50, random_state=1), first)
    assert not np.array_equal(model.sample(50), model.sample(50))
    assert model.sample(0).shape == (0, N_COLUMNS)


def test_a_saved_or_pickled_model_is_the_same(model, tmp_path):
    model.save(tmp_path / "model.nade")
    for copy in (nadekit.load(tmp_path / "model.nade"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model)
        assert copy.get_params() == model.get_params()
        assert (copy.n_parameters_, copy.history_) == (model.n_parameters_, model.history_)
        np.testing.assert_array_equal(copy.score_samples(TEST), model.score_samples(TEST))
        np.testing.assert_array_equal(*(it.sample(9, random_state=0) for it in (copy, model)))


@pytest.mark.parametrize("name", NAMES)
def test_the_fit_depends_on_the_seed_and_not_on_the_container(name):
    expected = fitted(name).score_samples(TEST)
    again = clone(MODELS[name]).fit(sparse.csr_array(TRAIN))
    np.testing.assert_allclose(again.score_samples(sparse.csr_array(TEST)), expected, atol=1e-5)
    frame = pl.DataFrame(TRAIN.astype(bool), schema=list("abcdef"))
    again.fit(frame)
    shuffled = pl.DataFrame(TEST.astype(bool), schema=list("abcdef")).select(list("fedcba"))
    np.testing.assert_allclose(again.score_samples(shuffled), expected, atol=1e-5)
    assert again.sample(3).schema == frame.schema


@pytest.mark.parametrize("name", [it for it in NAMES if hasattr(MODELS[it.values[0]], "impute")])
def test_no_conditional_depends_on_a_later_column(name):
    for component in fitted(name)._model.mixture.components:
        terms = component.score(EVERY_ROW.astype(np.int16), np.empty((64, 0)), itemise=True)
        by_position = terms[:, component.order].reshape(*[2] * N_COLUMNS, N_COLUMNS)
        by_position = by_position.transpose(*component.order, N_COLUMNS)
        for position in range(N_COLUMNS):
            own = by_position[..., position].reshape(2 ** (position + 1), -1)
            assert np.ptp(own, axis=1).max() < 1e-5
        assert np.ptp(by_position[..., 1, -1]) > 0.1  # It does depend on the earlier ones.


def test_the_kept_model_is_the_best_on_the_validation_rows(fresh):
    fresh.fit(TRAIN, X_val=TEST)
    best = min(record["validation_nll"] for record in fresh.history_)
    # An orderless network in PyTorch validates on an estimate of the mean over all orders.
    is_estimate = isinstance(fresh, AutogradModel) and fresh._model.any_order
    assert -fresh.score(TEST) == pytest.approx(best, abs=0.15 if is_estimate else 1e-4)
    assert 0 < fresh.history_[-1]["epoch"] <= fresh.max_epochs


def test_weights_shift_the_distribution(fresh):
    weights = np.where(TRAIN[:, 0] == 1, 9.0, 1.0)
    share = (
        np.exp(fresh.fit(TRAIN, sample_weight=weights).score_samples(EVERY_ROW)) @ EVERY_ROW[:, 0]
    )
    assert share == pytest.approx(np.average(TRAIN[:, 0], weights=weights), abs=0.08)


@pytest.mark.parametrize("rows", [np.zeros((30, 3)), np.ones((1, 3)), np.eye(2)[:, :1]])
def test_degenerate_data_gives_a_proper_distribution(fresh, rows):
    every = np.array(list(itertools.product((0, 1), repeat=rows.shape[1])))
    if isinstance(fresh, ConvNADE):
        fresh.set_params(image_shape=(1, rows.shape[1]))
    scores = fresh.set_params(max_epochs=2).fit(rows.astype(bool)).score_samples(every)
    assert np.isfinite(scores).all()
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-5)


def test_bad_rows_are_named(model):
    rows = TEST.copy()
    rows[7, 2] = 3
    with pytest.raises(InputError, match=r"row 7, column 2: .*3"):
        model.score_samples(rows)
    with pytest.raises(InputError, match="5 features"):
        model.score_samples(TEST[:, 1:])


def test_bad_settings_leave_the_model_unfitted(fresh):
    with pytest.raises(InputError, match="max_epochs"):
        fresh.set_params(max_epochs=0).fit(TRAIN)
    for use in (fresh.sample, lambda: fresh.score_samples(TEST), lambda: fresh.score_is_exact_):
        with pytest.raises(NotFittedError):
            use()


@pytest.mark.parametrize("name", [name for name in MODELS if "nade" not in name])
def test_binary_models_refuse_other_data(name):
    for value in (0.5, np.nan):
        rows = TRAIN.astype(float)
        rows[3, 1] = value
        with pytest.raises(InputError, match=r"row 3, column 1.*NADE"):
            clone(MODELS[name]).fit(rows)


@pytest.mark.parametrize("name", ["fvsbn", "bengio-net", "rbm"])
def test_ctrl_c_leaves_a_usable_model(name, monkeypatch):
    def interrupted(*args, **kwargs):
        shared_loop(*args, **kwargs)
        raise KeyboardInterrupt

    expected, model = fitted(name).score_samples(TEST), clone(MODELS[name])
    monkeypatch.setattr("nadekit._estimators.epochs.train", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(TRAIN)
    np.testing.assert_array_equal(model.score_samples(TEST), expected)


def test_scikit_learn_can_tune_it(fresh):
    search = GridSearchCV(fresh, {"max_epochs": [1, 12]}, cv=2, refit=False).fit(TRAIN)
    assert search.best_params_ == {"max_epochs": 12}
