"""scikit-learn's own checks of the imputer and the outlier detector."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from nadekit import NADE, NADEImputer, NADEOutlierDetector

SMALL = NADE(n_hidden=8, n_orders=2, n_components=2, max_epochs=3, n_jobs=1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([NADEImputer(SMALL), NADEOutlierDetector(SMALL)])
def test_estimator_checks(estimator, check):
    check(estimator)
