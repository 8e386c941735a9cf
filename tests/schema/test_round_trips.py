"""Samples and fills have the training data's dtypes, and lose no digit."""

import datetime as dt
import warnings
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dateutil import tz

import nadekit
from nadekit import NADE, DataWarning, InputError, NADEImputer

ACCOUNTS = [1234567890123456701, 1234567890123456702, 1234567890123456703]
PRICES = [Decimal("0.29"), Decimal("1200.10"), None]
MOMENTS = [dt.datetime(2024, 1, 31, 18, 30), dt.datetime(2024, 7, 1, 18, 30), None]
TIMES = [dt.time(9, 30), dt.time(17, 0, 1), None]
SPANS = [dt.timedelta(hours=29), dt.timedelta(seconds=-5), None]
LEVELS = pa.DictionaryArray.from_arrays(
    pa.array([2, 0, None], pa.int8()), ["low", "mid", "high"], ordered=True
)
ARROW = [
    *(pa.array(PRICES, it) for it in (pa.decimal128(8, 2), pa.decimal256(50, 2))),
    *(pa.array(MOMENTS, pa.timestamp("ms", it)) for it in ("+05:30", "-03:00", "Europe/Paris")),
    pa.array(["a", "b", None], pa.string()),
    pa.array(TIMES, pa.time32("s")),
    pa.array(SPANS, pa.duration("s")),
    LEVELS,
]
ZONES = [
    tz.gettz("Europe/Paris"),
    tz.tzoffset(None, 19800),
    tz.UTC,
    dt.timezone(-dt.timedelta(hours=3.5)),
]
FRAMES = [
    *(pa.table({"x": pa.concat_arrays([it] * 30)}) for it in ARROW),
    *(
        pa.table({"x": pa.concat_arrays([it] * 30)}).to_pandas(types_mapper=pd.ArrowDtype)
        for it in ARROW
    ),
    *(pd.DataFrame({"x": pd.to_datetime(MOMENTS * 30).tz_localize(it)}) for it in ZONES),
    *(pd.DataFrame({"x": it * 30}) for it in (PRICES, TIMES, SPANS)),
    *(pl.DataFrame({"x": it * 30}) for it in (PRICES, TIMES, SPANS)),
    pl.DataFrame({"x": pl.Series([1, 7, None] * 30, dtype=pl.Decimal(10, 0))}),
]


def fitted(X, **settings):
    return NADE(n_hidden=4, max_epochs=40, random_state=0, **settings).fit(X)


def dtype_of(frame):
    return frame["x"].type if isinstance(frame, pa.Table) else frame["x"].dtype


def values_of(frame):
    cells = frame["x"].to_pylist() if isinstance(frame, pa.Table) else frame["x"].to_list()
    return {None if pd.isna(cell) else cell for cell in cells}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("X", FRAMES, ids=lambda X: f"{type(X).__module__[:6]}-{dtype_of(X)}")
def test_dtypes_and_values_come_back(X, tmp_path):
    fitted(X).save(tmp_path / "model")
    model = nadekit.load(tmp_path / "model")
    drawn, filled = model.sample(100, random_state=0), model.impute(X)
    assert dtype_of(drawn) == dtype_of(filled) == dtype_of(X)
    assert values_of(drawn) >= values_of(X)
    assert values_of(filled) == values_of(X) - {None}
    found = nw.from_native(model.explain(X)).rows(named=True)
    assert 0 < len(found) < len(X)
    assert all(line["value"] != line["expected"] for line in found)


def test_objects_keep_their_time_zone():
    zone = dt.timezone(dt.timedelta(hours=2))
    moments = [dt.datetime(2024, 1, 1, hour, tzinfo=zone) for hour in (5, 9)]
    X = pd.DataFrame({"x": pd.Series([*moments, None] * 30, dtype=object)})
    model = fitted(X)
    for frame in model.sample(50, random_state=0), model.impute(X):
        assert dtype_of(frame) == np.dtype(object)
        assert values_of(frame) >= set(moments)
        assert {it.utcoffset() for it in frame["x"].dropna()} == {dt.timedelta(hours=2)}


def test_a_column_of_intervals_is_filled_with_its_own():
    X = pd.DataFrame({"x": pd.cut([1, np.nan, 5] * 30, [0, 2, 6])})
    assert dtype_of(fitted(X).impute(X)) == dtype_of(X)


def test_a_string_view_is_filled():
    X = pa.table({"x": pa.array(["a", "b", None] * 30, pa.string_view())})
    filled = fitted(X).impute(X)
    assert (dtype_of(filled), values_of(filled)) == (pa.string_view(), {"a", "b"})


def test_an_ordered_dictionary_keeps_its_order():
    X = pa.table({"x": pa.concat_arrays([LEVELS] * 30)})
    model = fitted(X)
    for frame in model.sample(50), model.impute(X):
        assert frame["x"].combine_chunks().dictionary.to_pylist() == ["low", "mid", "high"]


def test_a_parquet_file_keeps_its_fixed_offset(command):
    X = pa.table({"x": pa.array(MOMENTS * 30, pa.timestamp("us", "+05:30")), "n": [1, 2, 3] * 30})
    pq.write_table(X, "in.parquet")
    command("fit in.parquet -o m --max-epochs 40 --seed 0")
    for line, blank in ("sample m -n 50", {None}), ("impute m in.parquet", set()):
        command(f"{line} -o out.parquet")
        assert dtype_of(pq.read_table("out.parquet")) == dtype_of(X)
        assert values_of(pq.read_table("out.parquet")) >= values_of(X) - {None} | blank
        assert "2024-02-01T00:00:00" in command(line).out


@pytest.mark.parametrize("accounts", [ACCOUNTS, [5, -(2**62) - 1, 2**62 + 1]])
def test_long_integers_keep_every_digit(accounts):
    with pytest.warns(DataWarning, match="past 2..53"):
        model = fitted(pl.DataFrame({"x": accounts * 20}))
    assert values_of(model.sample(100, random_state=0)) == set(accounts)


def test_a_given_integer_keeps_every_digit():
    X = pl.DataFrame({"x": np.random.default_rng(0).integers(10**18, 2 * 10**18, 100)})
    with pytest.warns(DataWarning, match="rounded to about 15 digits"):
        model = fitted(X)
    assert values_of(model.sample(3, given={"x": 1234767188464136275})) == {1234767188464136275}


@pytest.mark.parametrize("dtype", ["int32", "float64", "Int64"])
def test_integers_that_are_declared_dates(dtype):
    days = pd.date_range("2022-06-01", periods=90)
    X = pd.DataFrame({"x": days.strftime("%Y%m%d").astype(int)}).astype(dtype)
    model = fitted(X, kinds={"x": "date"})
    drawn = model.sample(200, random_state=0)
    assert dtype_of(drawn) == dtype_of(X)
    assert values_of(drawn) <= values_of(X)
    np.testing.assert_array_equal(
        model.score_samples(X), model.score_samples(pd.DataFrame({"x": days}))
    )
    assert values_of(model.sample(given={"x": 20220629})) == {20220629}
    with pytest.raises(InputError, match="'20220631' is not a date"):
        model.score_samples(pd.DataFrame({"x": [20220631]}))


def test_set_output_keeps_the_dtypes_of_another_library():
    days = [dt.date(2024, 1, 5), dt.date(2024, 1, 5), None] * 10
    X = pl.DataFrame({"day": days, "n": [1, 2, 2] * 10, "key": [2**60 + 1, None, 3] * 10})
    imputer = NADEImputer(NADE(max_epochs=1, kinds={"key": "ignore"}))
    filled = imputer.set_output(transform="pandas").fit_transform(X)
    assert filled.iloc[2].tolist() == [dt.date(2024, 1, 5), 2, 3]
    assert (filled["n"].dtype, filled["key"][0]) == ("int64", 2**60 + 1)
    back = imputer.set_output(transform="polars").fit_transform(filled)
    assert back.equals(X.with_columns(pl.col("day").forward_fill()))


@pytest.mark.parametrize("kinds", [None, "real"])
@pytest.mark.parametrize("extremes", [[9.97e36] * 2, [-1e30, 1e9], [-999_999.0]])
def test_extreme_values_do_not_spoil_a_column(extremes, kinds):
    x = np.random.default_rng(0).normal(20, 1, 1000).round(2)
    x[: len(extremes)] = extremes
    X = pl.DataFrame({"x": x})
    with pytest.warns(DataWarning, match=r"'x' has -?[19].*far from its other values"):
        model = NADE(kinds=kinds, random_state=0).fit(X)
    for _ in range(2):
        drawn = model.sample(4000, random_state=0)["x"].to_numpy()
        np.testing.assert_allclose(np.quantile(drawn, [0.16, 0.5, 0.84]), [19, 20, 21], atol=0.3)
        assert np.abs(drawn - 20).max() < 5
        np.testing.assert_array_equal(drawn, drawn.round(2))
        model.partial_fit(X)
    assert np.isfinite(model.score_cells(X)).all()
    assert model.conditional(X[:1], "x").mean()[0] == pytest.approx(20, abs=0.3)


def test_a_heavy_tail_is_not_extreme():
    with warnings.catch_warnings(action="error"):
        fitted(np.random.default_rng(0).lognormal(0, 6, (1000, 1)))


def test_a_column_that_counts_the_rows_gets_a_warning():
    with pytest.warns(DataWarning, match=r"like a key.*kinds=\{'row': 'ignore'\}"):
        fitted(pl.DataFrame({"row": range(1, 41), "x": [0, 1] * 20}))
