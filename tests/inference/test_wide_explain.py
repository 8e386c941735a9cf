"""In a wide table, `explain` judges only the cells that a quick estimate picks."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nadekit import NADE
from nadekit._inference import explain

N_COLUMNS = 70


@pytest.fixture(scope="module")
def wide():
    """Every column follows one factor. Even ones are labels."""
    rng = np.random.default_rng(0)
    z = rng.choice([-3.0, 3.0], (400, 1)) + rng.normal(size=(400, N_COLUMNS))
    signs = np.where(z > 0, "high", "low")
    X = pl.DataFrame({f"c{at}": (z.round() if at % 2 else signs)[:, at] for at in range(N_COLUMNS)})
    return X, NADE(
        n_hidden=32, max_epochs=15, missing="unobserved", n_orders=1, random_state=0
    ).fit(X)


@pytest.mark.parametrize("name", ["c0", "c1", "c68", "c69"])
def test_a_wrong_cell_is_found_with_its_exact_figures(wide, name):
    X, model = wide
    own = pl.col(name)
    wrong = own.replace({"high": "low", "low": "high"}) if X[name].dtype == pl.String else own * -4
    rows = X.filter(own.is_in(["high"] if X[name].dtype == pl.String else [3.0]))[:4]
    rows = rows.with_columns(wrong)
    found, exact = (model.explain(rows, top=top).filter(column=name) for top in (2, N_COLUMNS))
    assert len(found) == len(rows)
    assert_frame_equal(found, exact)


def test_only_observed_cells_of_a_wide_table_are_picked(wide):
    X, model = wide
    codes, values = model._encode(X[:3].with_columns(c0=None, c1=None)).take()
    for top, count in ((1, 21), (4, N_COLUMNS - 2)):
        chosen = explain._candidates(model._model, codes, values, top)
        assert chosen.sum(axis=1).tolist() == [count] * 3
        assert not chosen[:, :2].any()
