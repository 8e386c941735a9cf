"""Columns of awkward dtypes and values keep their meaning on the way in and out."""

import datetime as dt
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nadekit import NADE
from nadekit._errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")


def quick(X, **settings):
    return NADE(n_hidden=16, max_epochs=2, random_state=0, **settings).fit(X)


def ask_everything(model, X, column):
    assert np.isfinite(model.score_cells(X)).all()
    assert model.explain(X).shape[1] == 7
    assert len(model.conditional(X, column).sample()) == len(X)


@pytest.mark.parametrize("sentinel", [999_999_999, 1e9])
def test_a_few_sentinels_do_not_swamp_a_column(sentinel):
    weights = np.random.default_rng(0).normal(70, 10, (2000, 1)).astype(type(sentinel))
    weights[:10] = sentinel
    with pytest.warns(DataWarning, match="far from its other values"):
        drawn = NADE(random_state=0).fit(weights).sample(2000, random_state=0)
    np.testing.assert_allclose(np.quantile(drawn, [0.16, 0.5, 0.84]), [60, 70, 80], atol=2.5)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York", "America/Sao_Paulo"])
def test_local_days_stay_days(zone):
    days = pd.date_range("2018-01-01", periods=400).delete(307)  # Sao Paulo skipped that midnight.
    X = pd.DataFrame({"day": days.tz_localize(zone)})
    model = quick(X)
    drawn = model.sample(4000, random_state=0)["day"]
    assert drawn.dtype == X["day"].dtype
    assert (drawn.dt.hour[drawn.dt.date != dt.date(2018, 11, 4)] == 0).all()
    in_utc = X.assign(day=X["day"].dt.tz_convert("UTC"))
    np.testing.assert_array_equal(model.score_samples(in_utc), model.score_samples(X))
    assert model.sample(given={"day": X["day"][200]})["day"][0] == X["day"][200]


def test_a_fill_is_the_same_moment_in_any_zone():
    moments = pd.Series(pd.date_range("2020-01-01", periods=99, freq="h", tz="Asia/Tokyo"))
    model, holed = quick(moments.to_frame("at")), moments.mask(moments.index == 0)
    fills = [
        model.impute(holed.dt.tz_convert(it).to_frame("at"))["at"] for it in ("UTC", "Europe/Oslo")
    ]
    assert [str(it.dt.tz) for it in fills] == ["UTC", "Europe/Oslo"]
    assert fills[0][0] == fills[1][0] == model.impute(holed.to_frame("at"))["at"][0]
    with pytest.warns(DataWarning, match="'at' has no time zone, unlike in training"):
        model.score_samples(moments.dt.tz_localize(None).to_frame("at"))


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(pd.to_datetime(["2021-01-01", "2021-02-01"] * 20)),
        pd.Categorical([dt.date(2021, 1, 1), dt.date(2021, 2, 1)] * 20),
        pd.cut(np.arange(40), 3),
        pd.array([dt.time(9), dt.time(17, 30)] * 20, object),
        pd.array(["a", "b"] * 20, pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
    ],
    ids=lambda column: str(column.dtype)[:12],
)
def test_fills_are_the_columns_own_labels(column):
    X = pd.DataFrame({"x": column})
    holed = X.copy()
    holed["x"] = X["x"].array.take(np.append(-1, np.arange(1, 40)), allow_fill=True)
    filled = quick(X).impute(holed)
    assert filled["x"][0] in list(X["x"])
    assert filled["x"][1:].tolist() == X["x"][1:].tolist()
    assert filled["x"].dtype == holed["x"].dtype


def test_times_of_day_are_filled_in_polars():
    X = pl.DataFrame({"x": [None, *[dt.time(9), dt.time(9), dt.time(17, 30)] * 20]})
    assert quick(X).impute(X).equals(X.fill_null(dt.time(9)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("missing", ["value", "unobserved"])
def test_an_outcome_that_was_held_out_can_be_drawn(seed, missing):
    X = pl.DataFrame(
        {"bit": [0, 1] * 10, "real": [2.5] + [None] * 19, "label": ["a"] + [None] * 19}
    )
    model = NADE(max_epochs=1, validation_fraction=0.5, missing=missing, random_state=seed).fit(X)
    assert model.impute(X, columns=["real", "label"]).drop("bit").unique().rows() == [(2.5, "a")]
    ask_everything(model, X, "real")


@pytest.mark.parametrize(
    "x", [2**64 - 1 - np.arange(5, dtype="u8"), -(2**63) + np.arange(5) * 2**40]
)
def test_huge_integers(x):
    X = pl.DataFrame({"x": np.tile(x, 8)})
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        models = quick(X), quick(X, kinds="whole")
    for model in models:
        ask_everything(model, X, "x")


@pytest.mark.parametrize("declared", [["1", "2", "x"], [1, 2, 300], [1, 2, 2.5], [1, 2, np.nan]])
def test_declared_labels_need_not_fit_the_dtype(declared):
    X = pd.DataFrame({"c": np.array([1, 2] * 20, "i1")})
    model = quick(X, kinds={"c": declared})
    assert len(set(model.conditional(X, "c").categories)) == 3 - (declared[2] != declared[2])
    assert set(model.sample(50)["c"].astype(float)) == {1, 2}


def test_a_given_number_need_not_fit_the_dtype():
    model = quick(
        pl.DataFrame({"u": np.arange(40, dtype="u1") * 2, "day": np.arange(40).astype("M8[D]")})
    )
    with pytest.warns(DataWarning, match="outside the training range"):
        assert [model.sample(given={"u": it})["u"][0] for it in (-5, 300)] == [-5, 300]
    with pytest.raises(InputError, match="'day' counts whole days"):
        model.sample(given={"day": "1970-01-05 13:00"})


def test_odd_python_objects():
    model = quick([[True], [1], ["a"]] * 20)
    assert model.score_samples([[1], [True], ["a"]])[1] == model.score_samples([[True]])[0]
    assert quick(np.array([[b"caf\xe9"], [b"tea"]] * 20)).kinds_ == {0: "categorical"}
    with pytest.raises(InputError, match=r"row 0, column 0: .* too large"):
        quick([[10**400], [1]])
    X = pd.DataFrame({("a", "x"): [0, 1] * 20, ("a", "y"): [1, 0] * 20})
    assert quick(X).conditional(X, ("a", "x")).probabilities.shape == (40, 2)


def test_later_batches_widen_the_bounds_and_never_add_blanks():
    model = NADE(random_state=0).partial_fit(
        pl.DataFrame({"n": range(0, 200, 2), "c": ["a", "b"] * 50})
    )
    later = pl.DataFrame({"n": range(200, 300), "c": ["a", "new"] * 50})
    earlier = model.conditional(later.drop("c"), "c")
    before = earlier.log_prob("a")
    with pytest.warns(DataWarning, match="not seen in training"):
        drawn = [model.partial_fit(later) for _ in range(40)][-1].sample(500, random_state=0)
    assert drawn["n"].median() > 200
    assert set(drawn["c"]) <= {"a", "b"}
    np.testing.assert_array_equal(earlier.log_prob("a"), before)


def test_blanks_in_a_later_batch_are_never_read_as_zeros():
    rng = np.random.default_rng(0)
    complete = (rng.random((500, 1)) < 0.8).repeat(2, axis=1).astype(float)
    holed = np.where((rng.random((500, 1)) < 0.6) & [True, False], np.nan, complete)
    model = NADE(missing="unobserved", order="natural", random_state=0).partial_fit(complete)
    for _ in range(20):
        model.partial_fit(holed)
    assert np.exp(model.score_samples([[0, 1]])[0]) < 0.02
    with pytest.warns(DataWarning), pytest.raises(InputError, match="missing='unobserved'"):
        NADE().partial_fit(complete).partial_fit(holed)
