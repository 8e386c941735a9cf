"""`where` and `probability`, against enumeration and against filtered free samples."""

import datetime as dt
import itertools
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from networks import assert_frequencies
from scipy.stats import ks_2samp

from nadekit import FVSBN, NADE, DataWarning, EstimateWarning, InputError, NADEEnsemble

SMALL = {"n_hidden": 16, "max_epochs": 15, "random_state": 0}
CONDITIONS = [
    "size > 7",
    "size >= 11 AND colour = 'red' AND NOT ok",
    "(size = 0 AND colour <> 'red') OR (size > 10 AND ok) OR (colour IS NULL AND size = 12)",
    "size % 5 = 0 AND colour IN ('red', 'blue')",
    "size < count * 2 - 4",
]


@pytest.fixture(scope="module")
def counts():
    rng, n = np.random.default_rng(0), 3000
    colour = rng.choice(3, n, p=[0.2, 0.3, 0.5])
    size = np.r_[np.arange(13), rng.binomial(12, 0.3 + 0.15 * colour[13:])]
    names = pl.Series(np.array(["red", "green", "blue"])[colour]).scatter(np.arange(100), None)
    ok, count = rng.random(n) < size / 12, rng.binomial(4, size / 12)
    return pl.DataFrame({"size": size, "colour": names, "ok": ok, "count": count})


@pytest.fixture(scope="module", params=["grid", "mixture", "ensemble"])
def small(request, counts):
    """A model, and every row that it can draw with its probability."""
    model = (
        NADEEnsemble(effort=0.01, random_state=0)
        if request.param == "ensemble"
        else NADE(numbers=request.param, **SMALL)
    )
    every = itertools.product(*(it.unique().to_list() for it in counts))
    rows = pl.DataFrame(list(every), counts.schema, orient="row")
    p = np.exp(model.fit(counts).score_samples(rows))
    return model, rows.with_columns(p=p / p.sum())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("where", CONDITIONS)
def test_probability_matches_enumeration(small, where):
    model, rows = small
    assert model.probability(where) == pytest.approx(
        rows.filter(pl.sql_expr(where))["p"].sum(), 1e-4
    )
    rows = rows.filter(count=3)
    expected = rows.filter(pl.sql_expr(where))["p"].sum() / rows["p"].sum()
    assert model.probability(where, given={"count": 3}) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("where", CONDITIONS)
def test_samples_match_enumeration(small, where):
    model, rows = small
    rows, drawn = rows.filter(pl.sql_expr(where)), model.sample(20_000, where=where, random_state=0)
    counted = rows.join(
        drawn.group_by(drawn.columns).len(), drawn.columns, "left", nulls_equal=True
    )
    assert counted["len"].sum() == 20_000
    assert_frequencies(
        counted["len"].fill_null(0).to_numpy(), (counted["p"] / rows["p"].sum()).to_numpy()
    )


def test_binary_models_take_conditions():
    X = np.random.default_rng(0).random((500, 8)) < np.linspace(0.02, 0.5, 8)
    every = np.array(list(itertools.product([False, True], repeat=8)))
    for model in NADE(**SMALL).fit(X), FVSBN(max_epochs=5).fit(X):
        where, p = "column_0 AND column_1 + column_2 = 2", np.exp(model.score_samples(every))
        assert model.probability(where) == pytest.approx(p[every[:, :3].all(axis=1)].sum(), 1e-4)
        assert model.sample(50, where=where)[:, :3].all()


@pytest.fixture(scope="module")
def trips():
    rng, n = np.random.default_rng(0), 3000
    start = np.datetime64("2024-03-01", "ms") + rng.integers(86_400 * 30, size=n).astype("m8[s]")
    km = rng.lognormal(1, 0.6, n)
    return pl.DataFrame(
        {
            "start": start,
            "stop": start + (120 * km + rng.integers(200, size=n)).astype("m8[s]"),
            "km": km,
            "fare": (3 + 2 * km + rng.exponential(1, n)).round(1),
            "seats": rng.integers(1, 5, n).astype(np.int8),
            "kind": np.where(km > 4, "far", "near"),
        }
    )


@pytest.fixture(scope="module", params=["grid", "mixture"])
def large(request, trips):
    model = NADE(numbers=request.param, **SMALL).fit(trips)
    return model, model.sample(400_000, random_state=0)


@pytest.mark.parametrize(
    "where",
    [
        "km > 9 AND seats < 3",
        "fare BETWEEN 10.05 AND 10.2",
        "km < 0.7 OR fare > 28",
        "start BETWEEN '2024-03-05 10:00:00' AND '2024-03-05 14:00:00'",
        "stop >= '2024-03-20 00:00:00' AND stop < '2024-03-20 05:00:00'",
        "fare > 4 * km + 5 AND kind = 'near'",
    ],
)
def test_rare_rows_match_filtered_ones(large, where):
    model, free = large
    condition = pl.sql_expr(where.replace("'2024", "TIMESTAMP '2024"))
    expected, drawn = free.filter(condition), model.sample(1000, where=where, random_state=0)
    assert 200 < len(expected) < len(free) / 16
    assert len(drawn.filter(condition).unique()) == 1000
    for name in "start", "km", "fare":
        assert ks_2samp(*(it[name].to_physical() for it in (drawn, expected))).pvalue > 1e-4
    with pytest.warns(EstimateWarning, match="standard error"):
        p = model.probability(where)
    assert p * len(free) == pytest.approx(
        len(expected), abs=4 * len(expected) ** 0.5 + 0.03 * len(expected)
    )


def test_a_very_rare_condition_returns_every_row(large):
    where = "start = '2024-03-09 03:00:07' AND km BETWEEN 2 AND 2.000001"
    rows = large[0].sample(300, where=where, given={"seats": 2}, random_state=0)
    assert rows["start"].unique().to_list() == [dt.datetime(2024, 3, 9, 3, 0, 7)]
    assert (rows["km"].is_between(2, 2.000001) & (rows["seats"] == 2)).sum() == 300


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("km > 5 AND km < 4", "no row can meet it"),
        ("seats = 2.5", "no row can meet it"),
        ("kind IS NULL", "no row can meet it"),
        ("km > fare AND fare > km", "only 0 of the many rows"),
        ("kind = 'Far'", "no category 'Far'. Did you mean 'far'"),
        ("miles > 3", "no column 'miles'"),
        (5, "must be an SQL expression"),
    ],
)
def test_an_impossible_condition_is_refused(large, where, message):
    with pytest.raises(InputError, match=message):
        large[0].sample(10, where=where)


def test_a_condition_outside_the_training_range_gets_a_warning(large):
    with pytest.warns(
        DataWarning, match=r"outside the training range of column 'seats' \(1 to 4\)"
    ):
        assert large[0].sample(100, where="seats > 300")["seats"].min() > 300
    with pytest.warns(DataWarning, match="outside the training range"):
        assert large[0].probability("km < -1") == 0
    with warnings.catch_warnings(action="error"):
        assert large[0].sample(100, where="seats > 300 OR seats = 4")["seats"].max() == 4


def test_a_frame_gets_one_row_each(large, trips):
    model, given = large[0], trips.select("km", "stop").head(300)
    rows = model.sample(given=given, random_state=0)
    assert rows.select(given.columns).equals(given)
    assert rows.schema == trips.schema
    assert np.corrcoef(rows["km"], rows["fare"])[0, 1] > 0.7
    rows = model.sample(
        300, given=given.select("km").to_pandas(), where="seats = 1", random_state=0
    )
    assert rows["km"].equals(given["km"])
    assert (rows["seats"] == 1).all()
    with pytest.raises(InputError, match="n is 5, but given has 300 rows"):
        model.sample(5, given=given)
    with pytest.raises(InputError, match="meets where 'km < 5' and row 1 of given"):
        model.sample(given=pd.DataFrame({"km": [1, 6]}), where="km < 5")
    with pytest.raises(InputError, match="no category 'odd'"):
        model.sample(given=pd.DataFrame({"kind": ["far", "odd"]}))
