"""Times have daily and weekly cycles, and a later date is a gap since an earlier one."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from networks import assert_frequencies

import nadekit
from nadekit import NADE, EstimateWarning

START = np.datetime64("2024-03-06T05:00", "ms")
MINUTE = dt.timedelta(minutes=1)


def minutes(x):
    return START + np.asarray(x).astype("m8[m]")


@pytest.fixture(scope="module")
def trips():
    """Work trips are on weekday mornings, and take two minutes for each kilometre."""
    rng, n = np.random.default_rng(0), 4000
    at = pl.Series(minutes(rng.integers(60 * 24 * 45, size=n * 8)))
    is_work = (at.dt.weekday() <= 5) & at.dt.hour().is_between(7, 9)
    at = pl.concat([at.filter(is_work)[: n // 2], at.filter(~is_work)[: n // 2]])
    km = rng.lognormal(2, 0.5, n).round(1)
    end = at + pl.Series((2 * km + rng.integers(4, size=n)).astype("m8[m]").astype("m8[ms]"))
    return pl.DataFrame({"end": end, "start": at, "km": km, "work": np.arange(n) < n // 2})


@pytest.fixture(scope="module")
def model(trips, tmp_path_factory):
    NADE(n_hidden=64, random_state=0).fit(trips).save(path := tmp_path_factory.mktemp("m") / "m")
    return nadekit.load(path)


@pytest.mark.parametrize(("n_days", "step"), [(31, 15), (4, 1), (400, 60 * 24), (300, 60)])
def test_times_sum_to_1_and_samples_match(n_days, step):
    rng, n_steps = np.random.default_rng(0), n_days * 24 * 60 // step
    offsets = (n_steps * rng.beta(2, 1.2, 3000)).astype(int) * step + 19 * 60
    model = NADE(n_hidden=4, max_epochs=2, random_state=0).fit(
        pl.DataFrame({"at": minutes(offsets)})
    )
    assert model._schema.modelled[0].cycle is not None
    unit = 1 if step < 60 else step
    every = np.arange(-10 * n_steps * step, 11 * n_steps * step, unit) + 19 * 60
    p = np.exp(model.score_samples(pl.DataFrame({"at": minutes(every)})))
    assert p.sum() == pytest.approx(1, abs=1e-4)
    inside = (offsets.min() <= every) & (every <= offsets.max()) & ((every - 19 * 60) % step == 0)
    drawn = model.sample(200_000, random_state=0)["at"].to_numpy()
    places = np.searchsorted(minutes(every[inside]), drawn)
    np.testing.assert_array_equal(minutes(every[inside])[places], drawn)
    p = p[inside] / p[inside].sum()
    assert_frequencies(np.bincount(places, minlength=len(p)), p)
    found = model.conditional({}, "at").quantile([0.1, 0.5, 0.9])[0]
    shares = p.cumsum()[np.searchsorted(minutes(every[inside]), found)]
    np.testing.assert_allclose(shares, [0.1, 0.5, 0.9], atol=0.02)


@pytest.mark.parametrize("unit", ["s", "ms", "us"])
def test_fine_times_keep_their_weekdays_and_hours(unit):
    rng, n = np.random.default_rng(0), 3000
    hours = 24 * rng.integers(35, size=n) + rng.binomial(23, 0.5, n)
    within = rng.integers(np.timedelta64(1, "h") // np.timedelta64(1, unit), size=n)
    at = START.astype("M8[us]") + hours.astype("m8[h]") + within.astype(f"m8[{unit}]")
    real = pl.DataFrame({"at": at})
    drawn = NADE(n_hidden=4, max_epochs=3, random_state=0).fit(real).sample(20_000, random_state=0)
    for part in pl.col("at").dt.weekday(), pl.col("at").dt.hour(), pl.col("at").dt.minute() // 10:
        p, q = (np.bincount(it.select(part)["at"], minlength=24) / len(it) for it in (real, drawn))
        assert np.abs(p - q).sum() / 2 < 0.05


@pytest.mark.parametrize(
    ("kind", "every"),
    [
        ("time", [dt.time(hour, minute) for hour in range(24) for minute in range(60)]),
        ("duration", [it * MINUTE for it in range(-50_000, 50_000)]),
    ],
)
def test_times_of_day_and_durations_sum_to_1(kind, every):
    middle = len(every) // 2 + np.random.default_rng(0).normal(0, 90, 2000).astype(int)
    X = pl.DataFrame({"x": every})
    model = NADE(n_hidden=4, max_epochs=2, random_state=0).fit(X[middle])
    assert model.kinds_ == {"x": kind}
    assert np.exp(model.score_samples(X)).sum() == pytest.approx(1, abs=1e-3)


def test_dates_that_gather_on_a_few_days_keep_them():
    firsts = [dt.date(2020 + month // 12, month % 12 + 1, 1) for month in range(36)]
    drawn = NADE(max_epochs=2).fit(pl.DataFrame({"day": firsts * 30})).sample(2000, random_state=0)
    assert drawn["day"].is_in(firsts).mean() > 0.99


def test_samples_keep_the_cycles_and_the_gap(model, trips):
    drawn = model.sample(4000, random_state=0)
    start = drawn["start"].dt
    assert (drawn["work"] == ((start.weekday() <= 5) & start.hour().is_between(7, 9))).mean() > 0.93
    taken = (drawn["end"] - drawn["start"]).dt.total_minutes()
    assert taken.min() >= 0
    assert np.corrcoef(taken, drawn["km"])[0, 1] > 0.95
    assert trips["end"].min() <= drawn["end"].min() < drawn["end"].max() <= trips["end"].max()


def test_a_later_date_sums_to_1_given_the_rest(model, trips):
    row = trips[7]
    every = row[[0] * 20_000].with_columns(
        end=pl.col("start") + pl.int_range(-10_000, 10_000) * MINUTE
    )
    joint = np.exp(model.score_samples(every))
    found = model.conditional(every.drop("end"), "end").log_prob(every["end"].to_numpy())
    np.testing.assert_allclose(
        found[9900:10_100], np.log(joint / joint.sum())[9900:10_100], atol=1e-3
    )


@pytest.mark.parametrize("hidden", [["end"], ["start"], ["start", "end"]])
def test_either_date_is_filled_from_the_other(model, trips, hidden):
    truth = trips[::40]
    holed = truth.with_columns(pl.lit(None, truth["end"].dtype).alias(it) for it in hidden)
    for filled in model.impute(holed), *model.impute(holed, n_draws=1, random_state=0):
        assert filled.drop(hidden).equals(truth.drop(hidden))
        error = (filled["end"] - filled["start"]) - (truth["end"] - truth["start"])
        assert error.abs().median() <= 2 * MINUTE


def test_either_date_may_be_given_or_asked_about(model, trips):
    row = trips.row(7, named=True)
    for name, other in ("start", "end"), ("end", "start"):
        drawn = model.sample(50, given={name: row[name], "km": row["km"]}, random_state=0)
        assert (drawn[name] == row[name]).all()
        assert abs(drawn[other].median() - row[other]) <= 3 * MINUTE
        found = model.conditional(trips[7], other)
        assert found.is_exact.tolist() == [other == "end"]
        for x in found.quantile(0.5), found.mean(), np.sort(found.sample(9, random_state=0))[:, 4]:
            assert abs(x[0].item() - row[other]) <= 3 * MINUTE
        cell = model.score_cells(trips[7])[0, trips.columns.index(other)]
        close = 1e-4 if found.is_exact[0] else 1
        assert cell == pytest.approx(found.log_prob(row[other])[0], abs=close)


def test_a_row_without_the_earlier_date_gets_an_estimate(model, trips):
    holed = trips[::200].with_columns(start=pl.lit(None, trips["start"].dtype))
    with pytest.warns(UserWarning, match="summed out"), pytest.warns(EstimateWarning):
        estimates = model.score_samples(holed)
    before = pl.int_range(pl.len()) % 300 * MINUTE
    every = holed[np.arange(20).repeat(300)].with_columns(start=pl.col("end") - before)
    truth = np.log(np.exp(model.score_samples(every)).reshape(20, 300).sum(axis=1))
    assert np.median(np.abs(estimates - truth)) < 0.3


def test_a_wrong_end_is_explained(model, trips):
    row = trips[7]
    found = model.explain(row.with_columns(pl.col("end") + 300 * MINUTE), top=2)
    assert set(found["column"]) == {"start", "end"}
    expected = dt.datetime.fromisoformat(found.filter(column="end")["expected"][0])
    assert abs(expected - row["end"][0]) <= 3 * MINUTE
