"""Rules are found where they hold, and not where chance explains them."""

import numpy as np
import polars as pl
import pytest

from nadekit import DataWarning
from nadekit._frames.table import Table
from nadekit._rules.finding import MAX_COLUMNS, find_rules


def found(data):
    table = Table(pl.DataFrame(data))
    return [it.text for it in find_rules([table.column(at) for at in range(len(table.names))])]


def test_each_kind_of_rule_is_found(orders):
    assert set(found(orders)) == {
        "shop -> region",
        'stock = "left" + sold',
        "net = price * count",
        "due >= ordered",
        "total >= net + tip",
        "payment <> 'cash' OR tip = 0",
        "status = 'cancelled' OR reason IS NULL",
        "reason IS NOT NULL OR status <> 'cancelled'",
    }


@pytest.mark.parametrize("n_rows", [5, 30, 200, 2000])
@pytest.mark.parametrize("seed", range(3))
def test_shuffled_columns_have_no_rule(orders, n_rows, seed):
    rng, rows = np.random.default_rng(seed), orders.head(n_rows)
    assert found([it[rng.permutation(n_rows)] for it in rows]) == []


def test_copies_of_rows_are_no_evidence(orders):
    rng = np.random.default_rng(0)
    shuffled = pl.DataFrame(it[rng.permutation(300)] for it in orders.head(300))
    assert found(pl.concat([shuffled] * 5)) == []


def test_one_breach_is_enough(orders):
    late = orders[0].with_columns(region=pl.lit("?"), due=pl.col("ordered") - pl.duration(days=1))
    assert {"shop -> region", "due >= ordered"}.isdisjoint(found(pl.concat([orders, late])))


def test_a_determinant_that_adds_nothing_is_left_out():
    a, b, c, d = np.random.default_rng(0).integers(5, size=(4, 3000))
    rules = found({"a": a, "b": b, "c": c, "d": d, "e": ((a * b + c) % 5).astype(str)})
    assert "a, b, c -> e" in rules
    assert not any("d" in it for it in rules)


def test_a_rule_that_follows_from_two_others_is_left_out():
    town = np.random.default_rng(0).integers(60, size=1000).astype(float)
    labels = {"town": town, "county": town // 5, "state": town // 20}
    assert found({name: it.astype(str) for name, it in labels.items()}) == [
        "county -> state",
        "town -> county",
    ]


@pytest.mark.parametrize(
    ("formula", "rule"),
    [
        (lambda a, b: (a * b).round(2), "c = ROUND(a * b, 2)"),
        (lambda a, b: (a / b).round(3), "c = ROUND(a / b, 3)"),
        (lambda a, b: a / b, "c = a / b"),
        (lambda a, b: 1.8 * a + 32, "c = 1.8 * a + 32"),
        (lambda a, b: 100 - a - b, "100 = c + a + b"),
        (lambda a, b: (a + b).astype(np.float32), "c = a + b"),
        (lambda a, b: np.where(a > 5, np.nan, a + b), "c = a + b"),
    ],
)
def test_formulas(formula, rule):
    a, b = np.random.default_rng(0).uniform(1, 9, (2, 500)).round(2)
    assert found({"a": a, "b": b, "c": formula(a, b)})[0] == rule


def test_a_date_is_another_plus_a_count_of_days():
    rng = np.random.default_rng(0)
    start, nights = (
        np.datetime64("2024-01-01") + rng.integers(300, size=500),
        rng.integers(1, 15, 500),
    )
    assert found({"start": start, "nights": nights, "stop": start + nights}) == [
        "stop = start + nights"
    ]


def test_a_rare_term_of_a_sum_is_found():
    rng, n = np.random.default_rng(0), 30_000
    a, b, rare = rng.integers(500, size=n), rng.integers(500, size=n), (rng.random(n) < 1e-3) * 1
    assert found({"a": a, "b": b, "rare": rare, "all_": a + b + rare})[0] == "all_ = a + b + rare"


def test_the_search_stops_at_its_limit():
    x = np.random.default_rng(0).normal(size=(200, MAX_COLUMNS + 2)).round(2)
    x[:, 3], x[:, -1] = x[:, 1], x[:, 2]
    with pytest.warns(DataWarning, match="first 500 of 502 columns"):
        assert found(x) == ["column_3 = column_1"]
