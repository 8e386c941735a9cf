"""NADECleaner on tables whose errors are planted, so that the truth is known."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import nadekit
from nadekit import NADE, InputError, NADECleaner, NADEEnsemble

QUICK = NADE(n_hidden=32, max_epochs=15, n_jobs=1)
TINY = NADE(n_hidden=4, max_epochs=1, n_jobs=1)
LANDS = {"Paris": "FR", "Lyon": "FR", "Berlin": "DE", "Hamburg": "DE", "Madrid": "ES"}
# Each error's row, column and value, and how its reason starts.
PLANTED = [
    (10, "city", "Berlinn", "a typo"),
    (20, "city", "paris ", "a typo"),
    (30, "land", "FR", "differs from "),
    (40, "weight", 4130.0, "a slipped decimal point"),
    *((row, "age", 9999, "a placeholder") for row in range(100, 108)),
    (50, "total", 77.77, "breaks total = "),
    (60, "end", dt.date(1970, 1, 1), "breaks "),
]


def orders(n, seed):
    rng = np.random.default_rng(seed)
    city, height = rng.choice(list(LANDS), n), rng.normal(170, 10, n).round()
    city[[10, 20, 30]], height[40] = ["Berlin", "Paris", "Madrid"], 152
    weight = (height - 110 + rng.normal(0, 2, n)).round(1)
    weight[40] = 41.3
    price, count = rng.integers(100, 3000, n) / 100, rng.integers(1, 9, n)
    start = np.datetime64("2024-01-01") + rng.integers(0, 300, n)
    columns = {"id": np.arange(n), "city": city, "land": [LANDS[it] for it in city]}
    columns |= {"height": height, "weight": weight, "age": rng.integers(18, 80, n)}
    columns |= {"price": price, "count": count, "total": (price * count).round(2)}
    return pl.DataFrame(columns | {"start": start, "end": start + rng.integers(0, 60, n)})


def spoilt(clean):
    dirty = clean.clone()
    for row, column, value, _ in PLANTED:
        dirty[row, column] = value
    return dirty


def cells_of(findings):
    return {(it["row"], it["column"]): it for it in findings.iter_rows(named=True)}


@pytest.fixture(scope="module")
def fitted():
    clean = orders(1500, 0)
    clean[70, "city"], clean[70, "land"] = "Lisbon", "PT"
    cleaner = NADECleaner(QUICK, random_state=0)
    return clean, spoilt(clean), cleaner, cleaner.fit_transform(spoilt(clean))


@pytest.mark.parametrize(("row", "column", "value", "reason"), PLANTED[:5] + PLANTED[-2:])
def test_each_kind_of_error_is_found_and_named(fitted, row, column, value, reason):
    found = cells_of(fitted[2].findings_)[row, column]
    assert found["value"] == str(value).removesuffix(".0")
    assert found["reason"].startswith(reason)


def test_right_and_rare_cells_are_left_alone(fitted):
    found = fitted[2].findings_
    others = cells_of(found).keys() - {it[:2] for it in PLANTED}
    assert len(others) <= 3
    assert not {row for row, _ in others} & {70, *(it[0] for it in PLANTED)}
    assert found["probability"].is_sorted(descending=True)
    assert found["probability"].is_between(0.5, 1, closed="right").all()


def test_repairs_restore_the_truth_and_change_nothing_else(fitted):
    clean, dirty, cleaner, repaired = fitted
    for row, column in (10, "city"), (20, "city"), (30, "land"), (40, "weight"), (50, "total"):
        assert repaired[row, column] == clean[row, column]
    assert repaired["age"].is_between(18, 79).all()
    assert (repaired["end"] >= repaired["start"]).all()
    changed = {(row, it.name) for it in dirty for row in (it != repaired[it.name]).arg_true()}
    assert changed == cells_of(cleaner.findings_).keys()
    assert repaired.schema == dirty.schema
    assert_frame_equal(dirty, spoilt(clean))


def test_the_training_rows_get_the_same_findings_again_and_after_loading(fitted, tmp_path):
    _, dirty, cleaner, repaired = fitted
    cleaner.save(tmp_path / "cleaner.nade")
    loaded = nadekit.load(tmp_path / "cleaner.nade")
    for found in loaded.findings_, loaded.find(dirty):
        assert_frame_equal(found, cleaner.findings_)
    assert_frame_equal(loaded.transform(dirty[:200]), repaired[:200])


@pytest.mark.parametrize("container", [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_new_rows_in_other_containers(fitted, container):
    clean = orders(120, 1)
    dirty = container(spoilt(clean).select(reversed(clean.columns)))
    found, repaired = fitted[2].find(dirty), fitted[2].transform(dirty)
    assert type(found) is type(repaired) is type(dirty)
    assert cells_of(pl.DataFrame(found)).keys() >= {it[:2] for it in PLANTED}
    assert pa.table(repaired).schema == pa.table(dirty).schema
    assert pl.DataFrame(repaired)["total"].equals(clean["total"])


def test_a_higher_threshold_repairs_less(fitted, monkeypatch):
    _, dirty, cleaner, _ = fitted
    monkeypatch.setattr(cleaner, "threshold", 0.999)
    surest = cleaner.findings_.filter(pl.col("probability") > 0.999)
    assert 0 < len(surest) < len(cleaner.findings_)
    assert_frame_equal(cleaner.find(dirty), surest)
    monkeypatch.setattr(cleaner, "threshold", 1)
    assert_frame_equal(cleaner.transform(dirty), dirty)


def test_numbers_and_dates_as_text():
    dirty = orders(300, 2).select("age", "start").cast(pl.String)
    dirty[3, "age"], dirty[4, "age"], dirty[5, "start"] = "4o", "n/a", "2024-13-45"
    cleaner = NADECleaner(TINY, random_state=0)
    repaired = cleaner.fit_transform(dirty)
    reasons = {place: it["reason"] for place, it in cells_of(cleaner.findings_).items()}
    assert reasons == {(3, "age"): "not a number", (5, "start"): "not a date"}
    assert 18 <= int(repaired[3, "age"]) < 80
    assert dt.date.fromisoformat(repaired[5, "start"]).year == 2024


def test_reports_of_one_thing_outvote_a_wrong_one():
    shop = np.arange(600) % 40
    phones = np.array([f"555-{it * 7919 % 10_000:04}" for it in range(40)], object)[shop]
    dirty = pd.DataFrame({"shop": [f"shop {chr(65 + it) * 4}" for it in shop], "phone": phones})
    dirty = dirty.set_axis(np.arange(600)[::-1]).copy()
    dirty.iloc[[0, 40, 80, 1], 1] = [*["ask at the desk"] * 3, None]
    cleaner = NADECleaner(TINY, random_state=0)
    assert cleaner.fit_transform(dirty)["phone"].tolist() == phones.tolist()
    assert sorted(cleaner.findings_["row"]) == [0, 1, 40, 80]


def test_codes_that_count_upwards_are_no_typos():
    rng = np.random.default_rng(0)
    tickets = [f"PC {17_000 + it}" for it in rng.integers(0, 900, 800)]
    assert NADECleaner(TINY, random_state=0).fit([[it] for it in tickets]).findings_.is_empty()


def test_a_row_does_not_vouch_for_itself_and_the_reason_names_the_cell_against_it():
    """A network that trains for so long would remember the wrong rows. No rule covers them."""
    rng = np.random.default_rng(0)
    kind, noise = rng.choice(["mouse", "horse"], 600), 1 + rng.random(600)
    size = np.where(kind == "mouse", 20, 400) + rng.integers(0, 9, 600)
    rows = pl.DataFrame({"noise": noise, "kind": kind, "size": size, "food": size * 3 + noise})
    for row in range(6):
        rows[row, "kind"] = "horse" if kind[row] == "mouse" else "mouse"
    rows = rows.with_columns(pl.col("size") + rng.random(600))
    nade = NADE(max_epochs=60, patience=None, l1=0, n_hidden=32, n_jobs=1)
    found = NADECleaner(nade, random_state=0).fit(rows).findings_.sort("row")
    assert set(found["row", "suggestion"].rows()) <= set(enumerate(kind[:6]))
    assert len(found) >= 4
    first = found.row(0, named=True)
    assert first["reason"].startswith("does not fit its row, given ")
    assert f"size = {rows[first['row'], 'size']}" in first["reason"]
    assert "noise" not in first["reason"]


@pytest.mark.parametrize(
    "rows", [[[1.5, "a"]], [[1, 1]] * 30, [[np.nan, 1.0], [2.0, np.nan], [3.0, 5.0]], [[""], ["a"]]]
)
def test_tables_with_nothing_to_learn(rows):
    cleaner = NADECleaner(TINY, random_state=0)
    assert str(cleaner.fit_transform(rows).tolist()) == str(rows)
    assert cleaner.findings_.columns == [
        "row",
        "column",
        "value",
        "suggestion",
        "probability",
        "reason",
    ]


@pytest.mark.parametrize(
    ("cleaner", "message"),
    [
        (NADECleaner(threshold=2), "threshold must be"),
        (NADECleaner(NADEEnsemble()), "nade must be a NADE"),
        (NADECleaner(NADE(kinds="ignore")), "no column is left to check"),
    ],
)
def test_bad_settings(cleaner, message):
    with pytest.raises(InputError, match=message):
        cleaner.fit([[1, 2], [3, 4]])


def test_new_rows_need_the_checked_columns(fitted):
    assert fitted[2].find(fitted[0][:5].drop("id")).is_empty()
    with pytest.raises(InputError, match="lacks the column 'city'"):
        fitted[2].find(fitted[0].drop("city"))
