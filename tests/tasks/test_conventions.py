"""scikit-learn's own checks of the imputer and the outlier detector."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from nadekit import NADE, NADEImputer, NADEOutlierDetector

SMALL = NADE(n_hidden=8, n_orders=2, n_components=2, max_epochs=3, n_jobs=1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([NADEImputer(SMALL), NADEOutlierDetector(SMALL)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("task", [NADEImputer, NADEOutlierDetector])
def test_a_numpy_integer_is_the_same_seed_as_pythons(task):
    X = np.random.default_rng(0).normal(size=(40, 2))
    first, second = (task(SMALL, random_state=seed).fit(X).nade_ for seed in (3, np.int64(3)))
    np.testing.assert_array_equal(first.score_samples(X), second.score_samples(X))
