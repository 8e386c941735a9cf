"""Rubin's rules, and draws that carry the uncertainty of the fit."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.frozen import FrozenEstimator

from nadekit import NADE, InputError, NADEEnsemble, NADEImputer, pool


def test_a_case_worked_by_hand():
    """Within 2, between 1 and so total 10 / 3. Then r is 2 / 3, for 12.5 degrees of freedom."""
    estimate, error, (low, high), missing = pool([1, 2, 3], [1, 2, 3], level=0.9)
    assert (estimate, error) == pytest.approx((2, (10 / 3) ** 0.5))
    assert (low, high) == pytest.approx(stats.t.interval(0.9, 12.5, 2, error))
    assert missing == pytest.approx((2 / 3 + 2 / 15.5) / (1 + 2 / 3))


def test_equal_tables_give_the_plain_interval():
    result = pool([5, 5], [4, 4])
    assert result.interval == pytest.approx(stats.norm.interval(0.95, 5, 2))
    assert result.missing_information == 0
    assert pool([5, 5], [0, 0]) == (5, 0, (5, 5), 0)


def test_intervals_cover_the_truth_when_the_draws_are_exact():
    """The mean of 100 standard normal numbers, of which 40 are blank, in 4,000 data sets."""
    rng = np.random.default_rng(0)
    seen = rng.normal(0, 60**-0.5, 4000)
    filled = rng.normal(seen, (1 / 60 + 1 / 40) ** 0.5, (10, 4000))
    result = pool(0.6 * seen + 0.4 * filled, np.full((10, 4000), 0.01))
    low, high = result.interval
    assert ((low < 0) & (high > 0)).mean() == pytest.approx(0.95, abs=0.012)
    assert result.missing_information.mean() == pytest.approx(0.4, abs=0.04)


@pytest.mark.parametrize(
    ("estimates", "variances", "message"),
    [
        ([1], [1], "at least 2"),
        (np.ones((3, 2)), np.ones((3, 2, 2)), "its diagonal"),
        ([1, np.nan], [1, 1], "estimates is not finite for table 1"),
        ([1, 2], [1, -1], "squares of the standard errors"),
        ([1, "a"], [1, 1], "must be numbers"),
    ],
)
def test_bad_input_is_named(estimates, variances, message):
    with pytest.raises(InputError, match=message):
        pool(estimates, variances)


def holed(n_rows, n_seen):
    rng = np.random.default_rng(0)
    y = np.where(np.arange(n_rows) < n_seen, rng.normal(size=n_rows), np.nan)
    return pd.DataFrame({"group": rng.choice(["a", "b"], n_rows), "y": y})


def test_draws_carry_the_uncertainty_of_the_fit():
    """The mean of 100 seen numbers has the error 0.1. One model's draws would give 0.06."""
    X, imputer = holed(500, 100), NADEImputer(NADE(n_hidden=16), columns=["y"], random_state=0)
    tables = imputer.fit_sample(X, n_draws=30)
    result = pool([it["y"].mean() for it in tables], [it["y"].var() / 500 for it in tables])
    assert result.standard_error == pytest.approx(X["y"].sem(), rel=0.25)
    assert result.estimate == pytest.approx(X["y"].mean(), abs=0.06)
    for table in tables:
        pd.testing.assert_frame_equal(table[:100], X[:100])


@pytest.mark.parametrize("model", [NADE(max_epochs=2), NADEEnsemble(effort=0.01)])
def test_draws_are_repeatable_and_leave_a_frozen_model_alone(model):
    X = holed(60, 50)
    model = NADEImputer(model, random_state=0).fit(X).nade_
    before, n_records = model.score_samples(X[:50]), len(model.history_)
    imputer = NADEImputer(FrozenEstimator(model), random_state=0)
    first, again = (imputer.fit_sample(X, n_draws=2) for _ in range(2))
    assert first[1].equals(again[1])
    assert not first[0].equals(first[1])
    np.testing.assert_array_equal(model.score_samples(X[:50]), before)
    assert len(model.history_) == n_records
