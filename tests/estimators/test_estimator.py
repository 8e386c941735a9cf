"""NADE as a scikit-learn estimator: its options, its inputs and its place among other code."""

import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from networks import every_row
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import nadekit
from nadekit import NADE
from nadekit._errors import DivergenceError, InputError
from nadekit._networks.objective import Likelihood

_rng = np.random.default_rng(0)
X = ((_rng.random((601, 1)) < 0.4) ^ (_rng.random((601, 6)) < 0.1)).astype(np.uint8)
INDEPENDENT = -6 * 0.68  # The log-likelihood of the marginals alone.


@pytest.fixture(scope="module")
def model():
    return NADE(n_hidden=70, max_epochs=5, random_state=0).fit(X)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tied": True, "direct": False},
        {"rescale": True, "activation": "relu", "direct": False},
        {"rescale": "1/i", "order": "random", "direct": False},
        {"order": [5, 3, 1, 0, 2, 4], "n_hidden": 0, "direct": True},
        {"order": "any", "n_orders": 3},
        {"solver": "sgd", "learning_rate": 0.05, "decrease_constant": 1e-6, "n_hidden": 21},
        {"direct": True, "prune": 0.05},
        {"prune": 0.05, "prune_hidden": True},
        {"prune": 0.05, "prune_hidden": True, "direct": False, "order": "any", "n_orders": 2},
    ],
    ids=str,
)
def test_every_option_learns_a_distribution_and_is_saved(options, tmp_path):
    fitted = NADE(max_epochs=30, random_state=0, **options).fit(X)
    scores = fitted.score_samples(every_row(6))
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-5)
    assert fitted.score(X) > INDEPENDENT + 1.2
    np.testing.assert_allclose(fitted.score_columns(every_row(6)).sum(axis=1), scores, atol=1e-9)
    fitted.save(tmp_path / "model")
    for copy in (nadekit.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert copy.get_params() == fitted.get_params()
        assert copy.history_ == fitted.history_
        np.testing.assert_array_equal(copy.score_samples(every_row(6)), scores)
        np.testing.assert_array_equal(*(it.sample(9, random_state=0) for it in (copy, fitted)))


def test_the_best_weights_are_kept():
    noise = np.random.default_rng(0).random((120, 40)) < 0.5
    fitted = NADE(l1=0, patience=5, random_state=0).fit(noise[:60], X_val=noise[60:])
    losses = [epoch["validation_nll"] for epoch in fitted.history_]
    assert -fitted.score(noise[60:]) == pytest.approx(min(losses))
    assert min(losses) < losses[-1]


def test_partial_fit_carries_on():
    fitted = NADE(random_state=0)
    scores = [fitted.partial_fit(X[start : start + 200]).score(X) for start in [0, 200, 400] * 5]
    assert scores[-1] > max(scores[0], INDEPENDENT + 1.2)
    assert [epoch["epoch"] for epoch in fitted.history_] == list(range(1, 16))


def test_transform_is_the_last_hidden_layer(model):
    expected = expit(model.intercept_hidden_ + X @ model.components_.T)
    np.testing.assert_allclose(model.transform(X), expected, atol=1e-6)
    frame = pickle.loads(pickle.dumps(model)).set_output(transform="pandas").transform(X)
    assert list(frame) == [f"nade{unit}" for unit in range(70)]


@pytest.mark.parametrize(
    "convert",
    [
        *(lambda X, dtype=dtype: X.astype(dtype) for dtype in (bool, "i8", "f2", ">f8", object)),
        np.asfortranarray,
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: np.broadcast_to(X, X.shape),
        np.ndarray.tolist,
        sparse.csr_matrix,
        sparse.coo_array,
        pd.DataFrame,
        pl.DataFrame,
        lambda X: pl.DataFrame(X).to_arrow(),
    ],
)
def test_every_container_gives_the_same_model(model, convert):
    other = NADE(**model.get_params()).fit(convert(X))
    np.testing.assert_array_equal(other.score_samples(convert(X)), model.score_samples(X))
    np.testing.assert_array_equal(model.score_samples(convert(X)), model.score_samples(X))


def test_a_sparse_matrix_is_never_dense_whole():
    wide = sparse.random_array((60_000, 2000), density=0.002, random_state=0, format="csr") > 0
    NADE(n_hidden=1, max_epochs=1).fit(wide[:50])  # The compiler's memory is not ours.
    tracemalloc.start()
    NADE(n_hidden=1, direct=False, max_epochs=1).fit(wide).score_samples(wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < wide.shape[0] * wide.shape[1] / 2


def test_pipeline_and_grid_search():
    pipeline = make_pipeline(NADE(max_epochs=3, random_state=0), LogisticRegression())
    assert pipeline.fit(X[:, 1:], X[:, 0]).score(X[:, 1:], X[:, 0]) > 0.85
    grid = {"learning_rate": [1e-6, 0.02]}
    search = GridSearchCV(NADE(max_epochs=5, random_state=0), grid, cv=2).fit(X)
    assert search.best_params_ == {"learning_rate": 0.02}


def test_results_depend_on_neither_batch_nor_threads(model):
    alone = NADE(**model.get_params() | {"n_jobs": 1}).fit(X)
    many = np.tile(X, (30, 1))
    np.testing.assert_array_equal(alone.score_samples(many), model.score_samples(many))
    np.testing.assert_array_equal(model.score_samples(X[17:18]), model.score_samples(X)[17:18])
    np.testing.assert_array_equal(*(it.sample(9000, random_state=0) for it in (alone, model)))


def _score_and_refit(model):
    rows = np.tile(X, (30, 1))
    return model.score_samples(rows), NADE(**model.get_params()).fit(X).score_samples(rows)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_forks_and_joblib(model):
    expected = _score_and_refit(model)[0]
    with ThreadPoolExecutor(4) as pool:
        found = [it for pair in pool.map(_score_and_refit, [model] * 8) for it in pair]
    found += joblib.Parallel(2)(
        joblib.delayed(model.score_samples)(np.tile(X, (30, 1))) for _ in "ab"
    )
    if "fork" in multiprocessing.get_all_start_methods():
        context = multiprocessing.get_context("fork")
        queue = context.Queue()
        child = context.Process(target=lambda: queue.put(_score_and_refit(model)))
        child.start()
        found += queue.get(timeout=60)
        child.join()
    for scores in found:
        np.testing.assert_array_equal(scores, expected)


def test_ctrl_c_keeps_the_best_model(monkeypatch):
    train_steps, calls = Likelihood.train_steps, iter(range(3))

    def interrupted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return train_steps(*arguments)

    monkeypatch.setattr(Likelihood, "train_steps", interrupted)
    fitted = NADE(random_state=0)
    with pytest.raises(KeyboardInterrupt):
        fitted.fit(X, X_val=X)
    assert len(fitted.history_) == 3
    assert -fitted.score(X) == pytest.approx(min(it["validation_nll"] for it in fitted.history_))


def test_divergence_raises_and_leaves_no_model():
    wild = NADE(solver="sgd", activation="relu", learning_rate=1e6, random_state=0)
    with pytest.raises(DivergenceError, match="learning_rate"):
        wild.fit(X)
    assert not hasattr(wild, "history_")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[0, 1, 0, 0, 0, 0], [0, 0, 0, 2, 0, 0]], "row 1, column 3: 2 is not 0 or 1"),
        (X[:, :5], "5 features, but NADE is expecting 6"),
        (X[:0], "no rows"),
        (X[0], "Reshape your data"),
        ("rows.csv", "read_table"),
    ],
)
def test_bad_rows_get_a_clear_error(model, rows, message):
    with pytest.raises(InputError, match=message):
        model.score_samples(rows)


@pytest.mark.parametrize(
    "setting",
    [
        {"n_hidden": -1},
        {"n_hidden": 10**9},
        {"activation": "tanh"},
        {"order": [0, 0]},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_a_bad_setting_gets_a_clear_error(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))}|hidden units"):
        NADE(**setting).fit(X)


_NOT_REPEATS = "Weights scale each row's loss, so batches differ from those of repeated rows."
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": _NOT_REPEATS,
    "check_sample_weight_equivalence_on_sparse_data": _NOT_REPEATS,
}


@pytest.mark.filterwarnings("ignore::nadekit._errors.DataWarning")
@parametrize_with_checks(
    [NADE(n_hidden=8, max_epochs=2, random_state=0)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
