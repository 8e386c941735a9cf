"""Dask's own conversions of dtypes change no answer."""

import datetime as dt
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd

import nadekit.dask
from nadekit import NADE


def test_booleans_with_blanks_score_as_in_pandas(tmp_path):
    pd.DataFrame({"b": [True, False, None] * 20, "n": [1, 2, 2] * 20}).to_csv(
        tmp_path / "a.csv", index=False
    )
    X = pd.read_csv(tmp_path / "a.csv")
    model = NADE(max_epochs=1).fit(X)
    scores = nadekit.dask.score_samples(model, dd.read_csv(tmp_path / "a.csv")).compute()
    np.testing.assert_array_equal(scores, model.score_samples(X))


def test_samples_with_object_columns_go_to_parquet(tmp_path):
    pairs = [(True, False), (1, 7), ("a", "b"), (dt.date(2024, 1, 5), dt.date(2024, 1, 6))]
    pairs += [(Decimal("0.29"), Decimal("1.50")), (dt.time(9), dt.time(10))]
    X = pd.DataFrame({str(it): pd.Series([*it, None] * 30, dtype=object) for it in pairs})
    model = NADE(max_epochs=30, random_state=0).fit(X)
    nadekit.dask.sample(model, 50, random_state=0).to_parquet(tmp_path / "out")
    drawn = pd.read_parquet(tmp_path / "out")
    assert [set(drawn[name].dropna()) for name in X] == list(map(set, pairs))
