"""Queries on numeric columns, against sums over a far finer grid."""

import warnings

import numpy as np
import polars as pl
import pytest
from scipy.stats import kstest

from nadekit import NADE

# Values that cover each column, and the width that each stands for.
GRIDS = {
    "size": (np.linspace(-10, 35, 4501), 0.01),
    "count": (np.arange(-200, 400), 1),
    "bonus": (np.append(0, np.arange(0.0025, 60, 0.005)), np.append(1, np.full(12_000, 0.005))),
}


def masses(model, row, name):
    x, widths = GRIDS[name]
    rows = row[np.zeros(len(x), int)].with_columns(pl.Series(name, x))
    return x, np.exp(model.score_samples(rows)) * widths


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_quadrature(number_model, numbers, name, place):
    row = numbers[place]
    x, p = masses(number_model, row, name)
    holed = row.with_columns(pl.lit(None, row[name].dtype).alias(name))
    assert number_model.score_samples(holed)[0] == pytest.approx(np.log(p.sum()), abs=0.01)

    cell = number_model.score_samples(row)[0] - np.log(p.sum())
    answer = number_model.conditional(row, name)
    assert number_model.score_cells(row)[0, row.columns.index(name)] == pytest.approx(
        cell, abs=0.01
    )
    assert answer.log_prob(row[name])[0] == pytest.approx(cell, abs=0.01)

    p = p * (x >= numbers[name].min()) * (x <= numbers[name].max())
    below, close = p.cumsum() / p.sum(), 0.03 * numbers[name].std()
    assert answer.mean()[0] == pytest.approx(p @ x / p.sum(), abs=close)
    expected = x[np.searchsorted(below, [0.1, 0.5, 0.9])]
    np.testing.assert_allclose(answer.quantile([0.1, 0.5, 0.9])[0], expected, atol=close)
    assert number_model.impute(holed)[name][0] == pytest.approx(expected[1], abs=close)

    given = row.drop(name).row(0, named=True)
    drawn = number_model.sample(5000, given=given, random_state=0)
    assert drawn.drop(name).unique().rows(named=True) == [given]
    for draws in (drawn[name].to_numpy(), answer.sample(5000, random_state=0)[0]):
        assert np.abs(np.searchsorted(np.sort(draws), x, "right") / 5000 - below).max() < 0.03


def test_several_numeric_blanks_are_filled_near_the_truth(number_model, numbers):
    holed = numbers.head(300).with_columns(pl.lit(None).alias(name) for name in GRIDS)
    filled = number_model.impute(holed)
    assert filled.schema == numbers.schema
    medians = filled.group_by("group").mean().sort("group")
    np.testing.assert_allclose(medians["size"], [14, 10], atol=0.3)
    np.testing.assert_allclose(medians["count"], [41, 30], atol=2)
    assert medians["bonus"][1] == 0 < medians["bonus"][0]

    drawn = pl.concat(number_model.impute(holed, n_draws=10, random_state=0))
    small = drawn.filter(group="small")
    assert kstest(small["size"], "norm", (10, 1.5)).statistic < 0.08
    # The real correlation is 0.63, of which a model of 3,000 rows learns most.
    own = number_model.sample(20_000, random_state=0).filter(group="small")
    filled, learnt = (it.select(pl.corr("size", "count")).item() for it in (small, own))
    assert 0.45 < learnt < 0.7
    assert filled == pytest.approx(learnt, abs=0.08)


def test_answers_depend_on_neither_batch_nor_threads(number_model, numbers, monkeypatch):
    rng = np.random.default_rng(0)
    holed = numbers.head(90).with_columns(
        pl.when(pl.Series(rng.random(90) < 0.5)).then(name) for name in numbers.columns
    )
    with warnings.catch_warnings(action="ignore"):
        filled, scores = number_model.impute(holed), number_model.score_samples(holed)
        drawn = number_model.impute(holed, n_draws=1, random_state=0)[0]
        monkeypatch.setattr(number_model, "n_jobs", 1)
        assert number_model.impute(holed[::-1][:50]).equals(filled[::-1][:50])
        np.testing.assert_allclose(number_model.score_samples(holed[30:]), scores[30:], atol=1e-12)
        assert number_model.impute(holed, n_draws=1, random_state=0)[0].equals(drawn)


def test_explanations_have_no_units(numbers):
    odd = numbers.head(20).with_columns(numbers["size"].head(20).scatter(0, 30.0))
    found = []
    for factor in (1.0, 1024.0):
        train, rows = (it.with_columns(pl.col("size") * factor) for it in (numbers, odd))
        found.append(NADE(n_hidden=32, max_epochs=3, random_state=0).fit(train).explain(rows))
    assert found[0]["column"].equals(found[1]["column"])
    np.testing.assert_allclose(found[0]["probability"], found[1]["probability"], atol=1e-3)
    assert found[0].row(0)[:4] == (0, 1, "size", "30")
    assert found[0]["probability"][0] < 1e-3


def test_a_surprising_blank_is_explained():
    rng = np.random.default_rng(0)
    employed = rng.random(2000) < 0.5
    salary = np.where(employed, rng.normal(5e4, 1e4, 2000), np.nan)
    X = pl.DataFrame(
        {"noise": rng.normal(size=2000), "employed": employed, "also": employed, "salary": salary}
    )
    model = NADE(max_epochs=20, random_state=0).fit(X)
    (line,) = model.explain(X.filter("employed")[0].with_columns(salary=None), top=1).rows(
        named=True
    )
    assert (line["column"], line["value"]) == ("salary", None)
    assert float(line["expected"]) == pytest.approx(5e4, rel=0.1)


@pytest.mark.parametrize(("name", "value"), [("size", 700.0), ("count", 9999), ("count", -9999)])
def test_a_gross_outlier_is_ranked_first(number_model, numbers, name, value):
    rows = numbers.head(50).with_columns(pl.lit(value).alias(name))
    assert (number_model.explain(rows, top=1)["column"] == name).mean() >= 0.9


def test_a_column_that_a_later_one_pins_down_gets_narrow_intervals():
    rng = np.random.default_rng(0)
    start = rng.integers(0, 1500, 3000)
    X = np.column_stack([start, start + rng.integers(1, 4, 3000)])
    model, every = NADE(order="natural", random_state=0).fit(X), np.arange(-500, 2000)
    for row in X[:5]:
        p = np.exp(model.score_samples(np.column_stack([every, np.full(len(every), row[1])])))
        expected = np.log(p[every == row[0]][0] / p.sum())
        assert model.score_cells([row])[0, 0] == pytest.approx(expected, abs=0.02)


def test_the_default_model_answers_about_early_columns(numbers):
    """It is trained mostly in one order, in which `group` and `size` come before `count`."""
    model = NADE(random_state=0).fit(numbers)
    drawn, own = model.sample(400_000, random_state=0), pl.col("count") == 36
    given = model.sample(5000, given={"count": 36}, random_state=0)
    for statistic in pl.col("group").eq("large").mean(), pl.col("size").std():
        expected = drawn.filter(own).select(statistic).item()
        assert given.select(statistic).item() == pytest.approx(expected, abs=0.05)
