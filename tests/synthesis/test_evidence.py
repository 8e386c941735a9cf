from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import fisher_exact
from scipy.stats.contingency import association, crosstab

from nadekit import NADE, NADESynthesizer
from nadekit._tasks.evidence.distributions import cramers_v, cross_tables
from nadekit._tasks.evidence.features import Feature
from nadekit._tasks.evidence.measure import is_more_frequent
from nadekit._tasks.evidence.neighbours import Space

QUICK = NADE(n_hidden=8, max_epochs=1, n_jobs=1)
DECLARED = "fare > 0"


@cache
def trips(seed, n=600):
    rng = np.random.default_rng(seed)
    seconds = 86400 * rng.integers(60, size=n) + rng.normal(15 * 3600, 3 * 3600, n).astype(int)
    start, zone = (
        np.datetime64("2024-03-01", "us") + seconds.astype("m8[s]"),
        rng.integers(12, size=n),
    )
    minutes = rng.gamma(3, 5, n)
    return pl.DataFrame(
        {
            "id": [f"T{seed}-{it:04}" for it in range(n)],
            "first_name": rng.choice(["Anna", "Peter", "Maria", "John"], n),
            "start": start,
            "end": start + (60 * minutes).astype("m8[s]"),
            "zone": [f"zone {it}" for it in zone],
            "borough": np.array(["north", "south", "east"])[zone % 3],
            "rating": pl.Series(rng.normal(size=n)).scatter(np.arange(0, n, 5), None),
            "fare": (3 + minutes * rng.uniform(0.9, 1.1, n)).round(2),
        }
    )


@pytest.fixture(scope="module")
def model():
    return NADESynthesizer(QUICK, rules=[DECLARED, "auto"], random_state=0).fit(trips(0))


def results(model, synthetic, train=None, test=None):
    train, test = (trips(0), trips(1, 300)) if train is None else (train, test)
    return {name: rest for name, *rest in model.evaluate(train, test, synthetic=synthetic).rows()}


def failed(found):
    return {name for name, (*_, verdict) in found.items() if verdict == "fail"}


def test_new_real_rows_pass(model):
    found = results(model, trips(2))
    assert list(found) == [
        *("column shapes", "pairs of columns", "broken rules", "detector AUC"),
        *("train-on-synthetic accuracy", "copied rows", "near copies", "nearest-row share"),
        *("membership AUC", "real keys or personal values"),
    ]
    for value, reference, verdict in found.values():
        assert (value, verdict) == (pytest.approx(reference, abs=0.07), "pass")


def test_small_tables_of_real_rows_pass(model):
    for seed in (10, 13):
        train, test, other = (trips(seed + it, 30) for it in range(3))
        assert not failed(results(model, other, train, test))
    assert results(model, other, train, test[:5])["membership AUC"][2] == "too few rows"


def test_copies_with_slight_noise_fail_on_privacy_alone(model):
    noise = np.random.default_rng(0).normal(size=(2, 600))
    rows = trips(0).drop("id", "first_name")
    rows = rows.with_columns(rows["fare"] + 0.1 * noise[0], rows["rating"] + 0.02 * noise[1])
    found = results(model, rows)
    assert failed(found) == {"near copies", "nearest-row share", "membership AUC"}
    assert found["near copies"][:2] == pytest.approx([1, 0.05])
    # Half of the rows have their original among the 300 training rows that are searched.
    assert found["nearest-row share"][0] == pytest.approx(0.75, abs=0.05)
    assert found["membership AUC"][0] > 0.99


def test_near_copies_show_where_real_rows_repeat():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3)) * (rng.random((400, 1)) < 0.7)
    model, noisy = NADESynthesizer(QUICK, rules=None).fit(X[:300]), X[:300] + 1e-3
    value, reference, verdict = results(model, noisy, X[:300], X[300:])["near copies"]
    assert (value, reference, verdict) == (1, pytest.approx(0.3 + 0.05 * 0.7, abs=0.1), "fail")


def test_copies_real_keys_and_breaches_are_counted_in_any_spelling(model):
    copies = trips(0)[:30].with_columns(
        pl.col("id").str.to_lowercase(), pl.col("fare") * 3 / 3 + 1e-15
    )
    rows = pl.concat([copies, trips(2)[:569], trips(2)[569].with_columns(fare=-1.0)])
    found = results(model, rows.with_columns(pl.col("start").cast(pl.String)).reverse())
    assert found["copied rows"] == [30 / 600, 0, "fail"]
    assert found["real keys or personal values: id"] == [30 / 600, 0, "fail"]
    assert "real keys or personal values: first_name" not in found
    assert found[f"broken rules: {DECLARED}"] == [1 / 600, 0, "fail"]


def test_a_lost_daily_cycle_negative_durations_and_wrong_boroughs_are_named(model):
    rng, rows = np.random.default_rng(0), trips(2).drop("id", "first_name")
    shift, error = (
        rng.integers(-it, it, 600).astype("m8[s]").astype("m8[us]") for it in (43200, 900)
    )
    rows = rows.with_columns(
        rows["start"] + shift,
        rows["end"] + shift + error,
        rows["borough"].scatter(np.arange(60), "north"),
    )
    found = results(model, rows)
    wrong = sum(int(it[5:]) % 3 > 0 for it in rows["zone"][:60])
    assert found["broken rules: zone -> borough"] == [wrong / 600, 0, "fail"]
    negative = (rows["end"] < rows["start"]).mean()
    assert found['broken rules: "end" >= start'] == [pytest.approx(negative), 0, "fail"]
    assert {"column shapes: start (hour of day)", "detector AUC"} <= failed(found)
    assert not {"column shapes: fare", "near copies", "membership AUC"} & failed(found)


def test_a_lost_dependence_fails_its_pair_and_the_accuracy_but_no_shape(model):
    found = failed(results(model, trips(2).with_columns(pl.col("fare").shuffle(0))))
    assert {"pairs of columns: fare with end - start", "train-on-synthetic accuracy: fare"} <= found
    assert "column shapes" not in found


def test_a_shape_is_the_total_variation_to_the_held_out_rows():
    def column(*counts):
        return np.repeat([0.0, 1, 2, np.nan], counts)[:, None]

    train, test, other = column(50, 30, 20, 0), column(20, 20, 10, 0), column(10, 30, 20, 40)
    model = NADESynthesizer(QUICK).fit(train)
    assert results(model, other, train, test)["column shapes"][:2] == pytest.approx([0.4, 0.1])


def test_its_own_rows_are_drawn_and_the_frame_is_of_the_users_library():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"user_id": range(120), "x": rng.random(120), "y": rng.random(120) < 0.5})
    model = NADESynthesizer(QUICK, random_state=0).fit(table[:90])
    found = model.evaluate(table[:90], table[90:])
    assert list(found) == ["measure", "value", "reference", "verdict"]
    values = found.set_index("measure")["value"]
    assert values["copied rows"] == values["real keys or personal values"] == 0
    with pytest.raises(ValueError, match="synthetic: the data lacks the column 'x'"):
        model.evaluate(table[:90], table[90:], synthetic=table[["y"]])
    with pytest.raises(ValueError, match=r"X_test.*'many' is not a number"):
        model.evaluate(table[:90], table[90:].assign(x="many"))


def test_a_table_with_no_modelled_column():
    table = pl.DataFrame({"email": [f"user{it}@firm.org" for it in range(40)]})
    found = results(NADESynthesizer(QUICK).fit(table[:30]), table[20:], table[:30], table[30:])
    assert found["real keys or personal values"] == [0.5, 0, "fail"]


def test_dependence_is_cramers_v():
    rng = np.random.default_rng(0)
    a = rng.integers(0, 4, 3000)
    columns = [a, (a + rng.integers(0, 2, 3000)) % 3, rng.integers(0, 2, 3000) * 2, a * 0]
    sizes = np.array([4, 3, 3, 1])
    found = cramers_v(cross_tables(np.column_stack(columns), sizes), sizes)
    for first, second in ((0, 1), (0, 2), (1, 2)):
        counts = crosstab(columns[first], columns[second]).count
        assert found[first, second] == pytest.approx(association(counts))
    np.testing.assert_allclose(found[:3, 3], 0, atol=1e-7)


def test_nearest_rows_match_a_plain_search():
    rng = np.random.default_rng(0)
    x, label = rng.normal(5, 3, 2600), rng.integers(3, size=2600).astype(float)
    features = [Feature("x", (0,), "number", x), Feature("y", (1,), "text", label, [*"abc"])]
    queries, rows = np.arange(100), np.arange(100, 2600)
    squares = cdist(x[queries, None], x[rows, None], "sqeuclidean") / (2 * x[rows].var())
    expected = (squares + (label[queries, None] != label[rows])).min(axis=1)
    np.testing.assert_allclose(Space(features, rows).nearest(queries, rows), expected, atol=1e-9)


def test_counts_are_compared_by_fishers_test():
    own, reference = np.arange(100) < 12, np.arange(300) < 15
    p = fisher_exact([[12, 88], [15, 285]], "greater").pvalue
    assert [is_more_frequent(own, reference, p * it) for it in (0.99, 1.01)] == [False, True]
