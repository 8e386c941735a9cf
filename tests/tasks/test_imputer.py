import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from nadekit import NADE, NADEImputer
from nadekit._errors import InputError


def fruit(n=1000):
    """The colour follows a later numeric column. Returns the truth, and it with blanks."""
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=n)
    truth = pd.DataFrame(
        {
            "colour": pd.Categorical(np.array(["red", "green", "blue"])[kind]),
            "pips": pd.array(2 * kind, "Int16"),
            "size": (10 * kind + rng.normal(size=n)).astype("float32"),
        },
        index=rng.permutation(n) + 5000,
    )
    # A row loses one cell at most, so the others settle it.
    return truth, truth.mask(rng.integers(5, size=(n, 1)) == np.arange(3))


TRUTH, HOLED = fruit()


@pytest.fixture(scope="module")
def imputer():
    return NADEImputer(random_state=0).fit(HOLED)


def test_it_learns_from_incomplete_rows_and_keeps_the_frame(imputer):
    filled, blank = imputer.transform(HOLED), HOLED.isna()
    pd.testing.assert_frame_equal(filled.mask(blank), HOLED)
    for name in ("colour", "pips"):
        assert (filled[name] == TRUTH[name])[blank[name]].mean() > 0.95
    assert (filled["size"] - TRUTH["size"])[blank["size"]].abs().mean() < 1


def test_a_blank_is_never_an_outcome():
    given = NADE(n_hidden=8, max_epochs=2, missing="value")
    imputer = NADEImputer(given).fit(HOLED)
    assert not imputer.nade_.sample(200).isna().any(axis=None)
    assert (given.missing, hasattr(given, "kinds_")) == ("value", False)


def test_either_seed_makes_the_fit_repeatable():
    small = {"n_hidden": 8, "max_epochs": 2}
    own = NADEImputer(NADE(random_state=1, **small), random_state=2).fit_transform(HOLED)
    for seed in (2, 3):
        assert NADEImputer(NADE(random_state=seed, **small)).fit_transform(HOLED).equals(own) == (
            seed == 2
        )


def test_it_starts_a_pipeline(imputer):
    coded = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    frozen = NADEImputer(FrozenEstimator(imputer.nade_))
    pipeline = clone(make_pipeline(frozen, coded, LogisticRegression()))
    is_green = TRUTH["colour"] == "green"
    assert pipeline.fit(HOLED, is_green).score(HOLED, is_green) > 0.98
    assert pipeline[0].nade_ is imputer.nade_
    assert pipeline[0].get_feature_names_out().tolist() == list(HOLED)


def test_columns_in_another_order_are_refused(imputer):
    with pytest.raises(InputError, match="in that order"):
        imputer.transform(HOLED[["size", "pips", "colour"]])


def test_an_id_column_passes_through_with_its_blanks():
    rows = HOLED[:100].assign(name=[None, *(f"n{number}" for number in range(99))])
    with pytest.warns(UserWarning, match="looks like an ID"):
        filled = NADEImputer(NADE(n_hidden=8, max_epochs=1)).fit_transform(rows)
    assert filled.isna().sum().tolist() == [0, 0, 0, 1]
