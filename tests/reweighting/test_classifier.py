"""NADEClassifier and its parts."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit, log_softmax
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.estimator_checks import parametrize_with_checks

import nadekit
from nadekit import NADE, RBM, NADEClassifier
from nadekit._errors import DataWarning, InputError
from nadekit._tasks.classifier.generative import GenerativeVote
from nadekit._tasks.classifier.labels import held_out
from nadekit._tasks.classifier.perceptron import CrossEntropy, Examples, Layer, Perceptron, Trainer
from nadekit._tasks.classifier.pretraining import first_layer


def small(**options):
    quick = {"n_hidden": 16, "n_members": 1, "max_epochs": 6, "input_dropout": 0, "random_state": 0}
    return NADEClassifier(**quick | {"learning_rate": 0.03} | options)


def expected_failures(estimator):
    reason = "repeating a row changes the batches, and weighting it does not"
    return {f"check_sample_weight_equivalence_on_{it}_data": reason for it in ("dense", "sparse")}


@parametrize_with_checks([small(max_epochs=3)], expected_failed_checks=expected_failures)
@pytest.mark.filterwarnings("ignore::nadekit._errors.DataWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_defaults_learn_an_interaction_in_a_mixed_table(parcels, tmp_path):
    frame, labels = parcels
    model = NADEClassifier(n_hidden=64, random_state=0).fit(frame[:450], labels[:450])
    assert model.score(frame[450:], labels[450:]) > 0.9
    assert model.input_dropout_ == 0  # Two columns decide, so neither can be spared.
    expected = model.predict_proba(frame)
    np.testing.assert_allclose(expected.sum(axis=1), 1)
    np.testing.assert_allclose(model.predict_proba(frame[:, ::-1].to_pandas()), expected, atol=1e-6)
    model.save(tmp_path / "model")
    for copy in (nadekit.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        np.testing.assert_array_equal(copy.predict_proba(frame), expected)
        np.testing.assert_array_equal(copy.predict(frame), model.predict(frame))


@pytest.mark.parametrize(
    "init",
    ["nade", "rbm", "random", NADE(n_hidden=9, max_epochs=3), RBM(n_hidden=9, max_epochs=3)],
    ids=str,
)
def test_each_start_learns_whatever_the_container(bits, init):
    X, y = bits
    model = small(init=init).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.9
    again = small(init=init, n_jobs=1).fit(sparse.csr_array(X[:300]), y[:300])
    np.testing.assert_allclose(again.predict_proba(X), model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("missing", ["value", "unobserved"])
@pytest.mark.parametrize("order", ["natural", "any"])
def test_the_hidden_layer_starts_as_the_nades(parcels, order, missing):
    frame, labels = parcels
    nade = NADE(n_hidden=20, order=order, missing=missing, max_epochs=2, random_state=0).fit(frame)
    model = small(init=FrozenEstimator(nade), learning_rate=1e-12, max_epochs=1).fit(frame, labels)
    inputs = model._inputs.matrix(model._inputs.rows(frame, ""))
    np.testing.assert_allclose(model._members[0].hidden(inputs), nade.transform(frame), atol=1e-5)


def test_the_hidden_layer_starts_as_the_rbms(bits):
    rbm = RBM(n_hidden=5, max_epochs=2, random_state=0).fit(bits[0])
    hidden = Perceptron(first_layer(rbm)[1]._asdict(), relu=False).hidden(bits[0].astype("f4"))
    np.testing.assert_allclose(hidden, rbm.transform(bits[0]), atol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("relu", [False, True])
def test_the_gradient_matches_finite_differences(container, relu):
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=(9, 5)) * (rng.random((9, 5)) < 0.7)).astype("f4"), np.arange(9) % 3
    examples = Examples(container(x), y, rng.random(9))
    trainer = Trainer(relu=relu, learning_rate=1, max_epochs=1, patience=1)
    objective = CrossEntropy(trainer, Layer.random(5, 4, rng), 3, examples, examples, rng)
    point = rng.normal(size=objective.layout.size).astype("f4")

    def loss(flat):
        W, c, V, b = objective.layout.views(flat).values()
        hidden = np.maximum(c + x @ W, 0) if relu else 1 / (1 + np.exp(-c - x @ W))
        return -np.average(
            log_softmax(b + hidden @ V, 1)[np.arange(9), y], weights=examples.weights
        )

    slopes = np.zeros_like(point)
    assert objective.gradient(np.arange(9), point, slopes) == pytest.approx(loss(point), rel=1e-5)
    steps = 1e-6 * np.eye(len(point))
    expected = [(loss(point + step) - loss(point - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(slopes, expected, atol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_generative_vote_is_bayes_rule(bits, container):
    X, y = np.c_[bits[0][:, :4], bits[1] + np.random.default_rng(0).normal(size=400)], bits[1]
    first = NADE(n_hidden=1, max_epochs=1).fit(X)
    rows, rng = first._encode(container(X)), np.random.default_rng(0)
    classifier = NADEClassifier(n_hidden=8, max_epochs=10)
    classifier.classes_ = np.arange(3)
    vote = GenerativeVote.fit(classifier, first._schema, (rows, y), (rows, y), rng)
    joint = [vote.nade.score_samples(np.c_[np.full(400, it), X]) for it in range(3)]
    log_p = vote.log_probabilities(rows)
    np.testing.assert_allclose(log_p, log_softmax(np.transpose(joint), 1), atol=1e-5)
    assert (log_p.argmax(axis=1) == y).mean() > 0.7
    guesses, answers = np.full((400, 3), np.log(1 / 3)), np.log(np.eye(3)[y] + 1e-9)
    assert vote.with_best_share(guesses, rows, y).share == 0.5
    assert vote.with_best_share(answers, rows, y).share == 0


def test_odd_cells_still_give_probabilities(parcels):
    frame, labels = parcels
    model = small(learning_rate=1e-6).fit(frame, labels)
    assert model.generative_share_ > 0
    odd = frame[:3].with_columns(
        weight=pl.Series([1e30, -1e30, None]), route=pl.lit("drone"), items=pl.lit(10**15)
    )
    with pytest.warns(DataWarning) as notes:
        np.testing.assert_allclose(model.predict_proba(odd).sum(axis=1), 1)
    assert any("'weight' had no blanks" in str(note.message) for note in notes)


@pytest.mark.filterwarnings("ignore::nadekit._errors.DataWarning")
@pytest.mark.parametrize("init", ["nade", "random"])
def test_an_unseen_label_adds_no_input(parcels, init):
    model = small(init=init, generative=False, max_epochs=1).fit(*parcels)
    unseen, blank = (parcels[0].with_columns(route=pl.lit(it, pl.String)) for it in ("drone", None))
    np.testing.assert_array_equal(model.predict_proba(unseen), model.predict_proba(blank))


def test_reweighting_is_chosen_on_validation_rows(bits):
    X, y = bits
    model = small(reweight={"eps_upper": [0.2, 0.6]}, max_epochs=1, learning_rate=0.002)
    model.fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
    assert [it["settings"].get("eps_upper") for it in model.selection_] == [None, 0.2, 0.6]
    best = min(model.selection_, key=lambda it: it["validation_error"])
    assert (model.reweighting_, model.validation_error_) == tuple(best.values())


def test_forced_reweighting_starts_from_the_layer_of_algorithm_2(bits):
    X, y = bits
    nade = NADE(n_hidden=16, activation="sigmoid", direct=False, random_state=0).fit(X)
    settings = {"eps_upper": 0.3, "eps_lower": 1.7, "tau_upper": 0.55, "tau_lower": 0.45}
    still = {"learning_rate": 1e-9, "max_epochs": 1, "generative": False}
    model = small(init=FrozenEstimator(nade), reweight=settings, force_reweight=True, **still)
    assert model.fit(X, y).reweighting_ == settings

    W, c = nade.components_.T, nade.intercept_hidden_
    added = X[:, :, None] * W
    mean = expit(c + added.cumsum(axis=1) - added).mean(axis=1)
    omega = np.select([mean > 0.55, mean < 0.45], [0.3, 1.7], 1)
    omega = (omega / omega.mean(axis=1, keepdims=True)).mean(axis=0)
    assert np.ptp(omega) > 0.1
    np.testing.assert_allclose(model._members[0].weights["W"], W * omega, rtol=1e-2, atol=1e-6)
    np.testing.assert_allclose(model._members[0].weights["c"], c * omega, rtol=1e-2, atol=1e-6)

    model.set_params(reweight=True).fit(X, y)
    assert [it["settings"]["eps_upper"] for it in model.selection_] == [0.6, 0.3, 0.8]


@pytest.mark.parametrize("library", ["polars", "pandas", "numpy"])
def test_unlabelled_rows_reach_the_pretraining(parcels, library, monkeypatch):
    frame, labels = parcels
    X = {"polars": frame, "pandas": frame.to_pandas(), "numpy": np.array(frame.rows(), object)}[
        library
    ]
    seen, fit = [], NADE.fit
    monkeypatch.setattr(
        NADE, "fit", lambda it, X, **more: seen.append(len(X)) or fit(it, X, **more)
    )
    model = small().fit(X[:50], labels[:50], X_unlabeled=X[50:])
    assert seen == [600]
    assert model.predict(X).shape == (600,)


@pytest.mark.parametrize("container", [pl.DataFrame, pl.DataFrame.to_pandas])
def test_unlabelled_text_cannot_turn_numbers_into_labels(parcels, container):
    frame, labels = parcels
    text, blank = (
        container(frame.with_columns(weight=it))
        for it in (pl.col("weight").cast(pl.String), pl.lit(None))
    )
    with pytest.raises(InputError, match="'weight' holds numbers in X, and text in X_unlabeled"):
        small().fit(container(frame), labels, X_unlabeled=text)
    model = small(max_epochs=1).fit(container(frame), labels, X_unlabeled=blank)
    assert {it.name: it.kind for it in model._schema.columns}["weight"] == "real"


def test_weights_decide_between_conflicting_labels(bits):
    X, y = np.tile(bits[0][:100], (3, 1)), np.repeat(["a", "b", "c"], 100)
    model = small().fit(X, y, sample_weight=np.repeat([1, 4, 0], 100))
    assert list(model.classes_) == ["a", "b"]
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.8, abs=0.07)


def test_members_hold_out_different_rows_of_each_class():
    classes = np.repeat([0, 1, 2], [100, 40, 1])
    first, second = (held_out(classes, 0.2, fold, 0) for fold in (0, 1))
    assert list(np.bincount(classes, first)) == [20, 8, 0]
    assert not (first & second).any()


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"init": "pca"}, {}, "init, if it is no NADE"),
        ({"init": "rbm", "reweight": True}, {}, "applies to a NADE"),
        ({"force_reweight": True}, {}, "Use reweight=True"),
        ({"reweight": {"epsilon": 1}}, {}, "no setting"),
        ({"input_dropout": 1}, {}, "input_dropout must be"),
        ({"init": "random"}, {"X_unlabeled": np.zeros((2, 21))}, "Leave X_unlabeled out"),
        ({}, {"X_unlabeled": np.zeros((2, 20))}, "X_unlabeled has 20 columns"),
        ({}, {"X_unlabeled": np.full((2, 21), "1")}, "0 holds numbers in X, and text in X_unl"),
        ({}, {"X_unlabeled": pl.DataFrame(np.eye(21))}, "another kind of container"),
        ({"init": "random", "n_hidden": 10**9}, {}, "the limit is"),
        ({"kinds": "binary"}, {"X_unlabeled": 2 * np.eye(21)[::-1]}, "row 20, column 0: in X_unl"),
        ({}, {"X_val": np.zeros((2, 21))}, "both or neither"),
        ({"init": "random"}, {"X_val": np.zeros((2, 3)), "y_val": [0, 1]}, "X_val: X has 3"),
        ({}, {"X_val": np.zeros((2, 21)), "y_val": ["0", "1"]}, "in the same way"),
        ({}, {"y": [0] * 399 + [None]}, "row 399.*blank"),
        ({}, {"y": ["a"] * 399 + [1]}, "mixes text"),
        ({}, {"y": np.linspace(0, 1, 400)}, "continuous"),
    ],
)
def test_bad_input_is_explained_and_leaves_no_model(bits, options, arguments, message):
    model = small(**options)
    with pytest.raises(InputError, match=message):
        model.fit(**{"X": bits[0], "y": bits[1]} | arguments)
    with pytest.raises(NotFittedError):
        model.predict(bits[0])
