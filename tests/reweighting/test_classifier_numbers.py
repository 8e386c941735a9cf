"""The classifier's further inputs from numeric columns."""

import numpy as np
import pytest
from scipy.stats import rankdata

from nadekit import NADEClassifier
from nadekit._frames.table import Table
from nadekit._schema.schema import ColumnRules, Schema
from nadekit._tasks.classifier.numbers import NumericInputs, normalised


def fitted(X):
    """The inputs that are fitted to X, and its normalised numbers."""
    schema = Schema.fit(Table(X), ColumnRules("real", "value"), np.ones(len(X)))
    rows = schema.encode(Table(X))
    return NumericInputs.fit(schema, rows), normalised(schema, rows.values)


def test_the_hats_interpolate_the_rank():
    x = np.random.default_rng(0).lognormal(size=(2000, 1))
    x[:100] = np.nan
    numbers, u = fitted(x)
    hats = numbers.matrix(u).toarray()[:, :-1]
    assert not hats[:100].any()
    np.testing.assert_allclose(hats[100:].sum(axis=1), hats.max(), rtol=1e-5)
    ranks = hats[100:] @ np.linspace(0, 1, hats.shape[1]) / hats.max()
    np.testing.assert_allclose(ranks, rankdata(x[100:]) / 1900, atol=0.025)


def test_a_common_value_leaves_knots_for_the_others():
    x = np.r_[np.zeros(1800), np.arange(1, 201)][:, None]
    assert len(np.unique(fitted(x)[0].knots)) > 20


def test_numbers_are_decorrelated_despite_outliers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 1)) + rng.normal(size=(8000, 3)) * [0.1, 0.1, 1]
    X[:40, 0] *= -3
    numbers, u = fitted(X)
    whitened = np.sinh(numbers.matrix(u).toarray()[40:, -3:])
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(3), atol=0.15)


def test_a_blank_counts_as_its_conditional_mean():
    rng = np.random.default_rng(0)
    numbers, u = fitted(rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4)))
    covariance, mean = np.linalg.matrix_power(numbers.whitening, -2), numbers.mean
    blanks, filled = rng.random(u.shape) < 0.5, u.copy()
    for row, blank in zip(filled, blanks, strict=True):
        weights = np.linalg.solve(covariance[~blank][:, ~blank], (row - mean)[~blank])
        row[blank] = mean[blank] + covariance[blank][:, ~blank] @ weights
    found, expected = (numbers.matrix(it).toarray() for it in (np.where(blanks, np.nan, u), filled))
    np.testing.assert_allclose(found[:, -4:], expected[:, -4:], atol=1e-5)


@pytest.mark.parametrize("n_rows", [1, 2, 50])
def test_constant_and_equal_columns_give_finite_inputs(n_rows):
    x = np.arange(n_rows) / 7
    numbers, u = fitted(np.c_[x, x, np.ones(n_rows)])
    assert np.isfinite(numbers.matrix(np.r_[u, u + 1, u * np.nan]).data).all()


def test_the_classifier_learns_which_of_two_close_numbers_is_larger():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1)) + 0.02 * rng.normal(size=(3000, 2))
    y = X[:, 0] > X[:, 1]
    settings = {"n_hidden": 64, "n_members": 1, "max_epochs": 20, "generative": False}
    model = NADEClassifier(**settings, random_state=0).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.9
