"""impute, score --explain and sample --given."""

import csv
import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nadekit import NADE, RBM, NADEClassifier, NADEImputer, NADEOutlierDetector, read_table

HEADER = ["Note", "LAND", "city", "rent", "rooms", "lift", "built"]


@pytest.fixture(scope="module")
def flats():
    """The land settles the city, the lift and the decade, and roughly the rent and the rooms."""
    rng = np.random.default_rng(0)
    is_french = rng.random(600) < 0.5
    days = np.where(is_french, 0, 7300) + rng.integers(-1500, 1500, 600)
    return pl.DataFrame(
        {
            "land": np.where(is_french, "007", "=DE"),
            "city": np.where(is_french, "Paris", "a=b"),
            "rent": (np.where(is_french, 900, -500) + rng.normal(0, 150, 600)).round(3),
            "rooms": np.where(is_french, 2, 5),
            "lift": is_french,
            "built": np.datetime64("1980-01-01") + days,
        }
    )


@pytest.fixture(scope="module")
def model(flats, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "flats.nade"
    NADE(n_hidden=64, n_orders=2, random_state=0).fit(flats).save(path)
    return path


def save(*rows, separator=","):
    with Path("rows.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([HEADER, *rows])
    return "rows.csv"


def cells(result):
    return [list(row.values()) for row in result.rows]


ROWS = [
    ["first, of all", "007", "?", "9.00e2", "2.0", "Yes", "1980-03-01"],
    ["", "NA", " Paris ", "", "", "", ""],
    ["third", "", "a=b", "-500.0", "05", "no", "2000-03-01"],
]


def test_impute_fills_the_blanks_and_keeps_the_other_text(run, model):
    result = run("impute", model, save(*ROWS))
    first, second, third = cells(result)
    assert list(result.rows[0]) == HEADER
    assert first == [*ROWS[0][:2], "Paris", *ROWS[0][3:]]
    assert second[:3] + second[4:6] == ["", "007", " Paris ", "2", "Yes"]
    assert float(second[3]) == pytest.approx(900, abs=300)
    assert "1976" < second[6] < "1985"
    assert third == ["third", "'=DE", *ROWS[2][2:]]
    assert "blanks remain in 'Note'" in result.err
    assert "Filled 7 blanks in 6 columns" in result.err


@pytest.mark.parametrize(
    ("rent", "lift", "built", "patterns"),
    [
        ("901,5", "TRUE", "31.03.1980", (r"-\d+,\d+", "FALSE", r"\d\d\.\d\d\.\d{4}")),
        ("$901.5", "y", "3/31/1980", (r"-\$\d+\.\d+", "n", r"[1-9]\d?/[1-9]\d?/\d{4}")),
        ("1.001,5 €", "1", "19800331", (r"-[\d.]+,\d+ €", "0", r"\d{8}")),
        ("90.5%", "Yes", "29311", (r"-\d+\.\d+%", "No", r"3\d{4}")),
    ],
)
def test_fills_are_spelled_as_their_column_is(run, model, rent, lift, built, patterns):
    rows = ["a", "007", "Paris", rent, "2", lift, built], ["b", "=DE", "a=b", "", "5", "", ""]
    run("impute", model, save(*rows, separator=";"), "-o", "out.csv")
    run("impute", model, "rows.csv", "-o", "out.parquet")
    text = pl.read_csv("out.csv", separator=";", infer_schema=False)[1]
    for name, pattern in zip(("rent", "lift", "built"), patterns, strict=True):
        assert text[name].str.contains(f"^{pattern}$").all(), text[name]
    # The text reads back as the very values that were filled in.
    assert run("score", model, "out.csv").scores == run("score", model, "out.parquet").scores


def test_a_column_of_blanks_takes_the_files_decimal_mark(run, model):
    with Path("rows.csv").open("w") as file:
        file.write("area;land;city;rent;rooms;lift;built\n50,5;007;Paris;;2;;\n")
    row = next(csv.DictReader(run("impute", model, "rows.csv").out.splitlines(), delimiter=";"))
    assert float(row["rent"].replace(".", "x").replace(",", ".")) == pytest.approx(900, abs=300)
    assert row["lift"] == "true"
    assert dt.date.fromisoformat(row["built"]).year < 1990


def test_parquet_keeps_its_dtypes(run, model, flats):
    holed = flats.head(4).with_columns(pl.all().shift(1))
    holed = holed.cast({"city": pl.Categorical, "rent": pl.Float32, "rooms": pl.Int8})
    holed.write_parquet("rows.parquet")
    run("impute", model, "rows.parquet", "-o", "out.parquet")
    filled = pl.read_parquet("out.parquet")
    assert filled.schema == holed.schema
    assert filled[1:].equals(holed[1:])
    assert None not in filled.row(0)


def test_draws_are_numbered_copies(run, model):
    result = run("impute", model, save(*ROWS), "--draws", 3, "--seed", 1)
    assert [row["draw"] for row in result.rows] == list("111222333")
    assert [row["rent"] for row in result.rows[::3]] == ["9.00e2"] * 3
    assert len({row["rent"] for row in result.rows[1::3]}) == 3
    assert run("impute", model, "rows.csv", "--draws", 3, "--seed", 1).out == result.out
    assert run("impute", model, "rows.csv", "--draws", 3, "--seed", 2).out != result.out


def test_a_model_of_an_array_fills_and_explains_by_position(run):
    X = np.repeat(np.arange(200)[:, None] % 2, 3, axis=1)
    NADEImputer(NADE(n_hidden=64, learning_rate=0.05), random_state=0).fit(X).save("model.nade")
    Path("rows.csv").write_text("a,b,c\n1,,1\n0,0,\n1,0,0\n")
    assert cells(run("impute", "model.nade", "rows.csv")) == [
        list(it) for it in ("111", "000", "100")
    ]
    assert run("score", "model.nade", "rows.csv", "--explain", 1).rows[2]["odd_1_column"] == "a"
    np.save("rows.npy", [[1, np.nan, 1]])
    assert cells(run("impute", "model.nade", "rows.npy")) == [["1.0"] * 3]
    drawn = run("sample", "model.nade", "-n", 5, "--given", "column_0=1", "--given", "2=1")
    assert {row["column_0"] + row["column_2"] for row in drawn.rows} == {"11"}


def test_bootstrap_draws_keep_the_known_cells(run, model, flats):
    flats.with_columns(flats["rent"].clone().scatter([0, 1], None)).write_csv("flats.csv")
    assert "Add --draws" in run("impute", model, "flats.csv", "--bootstrap", status=2).err
    run("impute", model, "flats.csv", "--bootstrap", "--draws", 2, "--seed", 0, "-o", "out.csv")
    first, second = read_table("out.csv")["rent"].to_numpy().reshape(2, -1)
    np.testing.assert_array_equal([first[2:], second[2:]], [flats["rent"][2:]] * 2)
    assert 0 < abs(first - second)[:2].max() < 1000


def test_no_name_is_taken_for_a_pattern(run, fit):
    Path("rows.csv").write_text("^a.*$,*,^b$\n" + "x,1.5,yes\ny,2.5,no\n" * 20 + ",,no\ny,2.5,\n")
    fit("rows.csv")
    filled = run("impute", "model.nade", "rows.csv")
    assert list(filled.rows[0]) == ["^a.*$", "*", "^b$"]
    assert all(map(all, cells(filled)))
    found = run("score", "model.nade", "rows.csv", "--explain", 3).rows
    named = {row[f"odd_{rank}_column"] for row in found for rank in (1, 2, 3)}
    assert named - {""} == {"^a.*$", "*", "^b$"}


def test_explain_names_the_odd_cell_as_the_file_does(run, model):
    odd, sparse = ["x", "=DE", "Paris", "900", "2", "yes", "1980-03-01"], ["y", "007", *[""] * 5]
    result = run("score", model, save(odd, sparse), "--explain", 99)
    first, second = result.rows
    assert list(first)[len(HEADER) :][:2] == ["log_prob", "odd_1_column"]
    assert list(first)[-1] == "odd_6_expected_probability"
    found = [first[f"odd_1_{name}"] for name in ("column", "value", "expected")]
    assert found == ["LAND", "'=DE", "007"]
    assert float(first["odd_1_probability"]) < 0.1 < float(first["odd_1_expected_probability"])
    assert second["odd_2_column"] == ""
    for rank in range(1, 7):
        value, expected = first[f"odd_{rank}_value"], first[f"odd_{rank}_expected"]
        assert value != expected or not first[f"odd_{rank}_column"]
    assert result.scores == run("score", model, "rows.csv").scores


def test_top_gives_the_least_likely_rows_with_their_lines(run, model, flats):
    flats.write_csv("flats.csv")
    every = run("score", model, "flats.csv", "--explain", 1)
    top = run("score", model, "flats.csv", "--explain", 1, "--top", 5).rows
    places = np.argsort(every.scores, kind="stable")[:5]
    assert [int(row.pop("line")) for row in top] == (places + 2).tolist()
    for row, place in zip(top, places, strict=True):
        assert list(row.values())[:9] == list(every.rows[place].values())[:9]


def test_a_detector_ranks_by_its_own_score(run, model, flats):
    detector = NADEOutlierDetector(NADE(n_hidden=16, max_epochs=5), random_state=0).fit(flats)
    detector.save("detector.nade")
    rows = flats[:50].with_columns(flats["rent"][:50].scatter(7, 1e5))
    rows.write_csv("flats.csv")
    every, scores = run("score", "detector.nade", "flats.csv"), detector.score_samples(rows)
    np.testing.assert_allclose([float(row["score"]) for row in every.rows], scores, rtol=1e-6)
    np.testing.assert_allclose(every.scores, detector.nade_.score_samples(rows), rtol=1e-6)
    assert [row["is_outlier"] == "true" for row in every.rows] == list(detector.predict(rows) < 0)
    top = run("score", "detector.nade", "flats.csv", "--top", 99, "--explain", 1).rows
    assert [int(row["line"]) - 2 for row in top] == scores.argsort(kind="stable").tolist()
    assert (top[0]["line"], top[0]["odd_1_column"]) == ("9", "rent")
    rows.with_columns(rows["rooms"].cast(float).scatter(3, 2.5)).write_csv("flats.csv")
    (first,) = run("score", "detector.nade", "flats.csv", "--top", 1).rows
    assert (first["line"], first["log_prob"]) == ("5", "-inf")


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("land=007", "007"),
        ("City=Paris", "Paris"),
        ("rent=900.12345", 900.12345),
        ("rooms=2", 2),
        ("lift=yes", True),
        ("built=1980-03-01", dt.date(1980, 3, 1)),
    ],
)
def test_every_sample_has_the_given_value(run, model, flag, value):
    run("sample", model, "-n", 200, "--given", flag, "--seed", 0, "-o", "out.parquet")
    drawn = read_table("out.parquet")
    assert drawn[flag.split("=")[0].lower()].to_list() == [value] * 200
    assert (drawn["land"] == "007").mean() > 0.9


def test_a_given_value_may_hold_an_equals_sign(run, model):
    result = run("sample", model, "-n", 2, "--given", "land==DE", "--given", "city=a=b")
    assert [row[:2] for row in cells(result)] == [["'=DE", "a=b"]] * 2


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("city", "Write COL=VALUE"),
        ("citty=Paris", "no column 'citty'. Did you mean 'city'?"),
        ("city=Pariss", "no category 'Pariss'. Did you mean 'Paris'?"),
        ("city=", "never blank"),
        ("rent=1,5", "column 'rent': '1,5' is not a number"),
        ("rent=>60", "takes one value for each column. For a range"),
        ("rent>=60", "takes one value for each column. For a range"),
        ("rent>60", "takes one value for each column. For a range"),
        ("rooms=2.5", "not a whole number"),
        ("built=01/02/1980", "not a date such as 2024-12-31"),
        ("lift=no", "'lift' twice"),
    ],
)
def test_a_bad_condition_is_named(run, model, flag, message):
    flags = ("--given", "lift=yes", "--given", flag)
    assert message in run("sample", model, "-n", 1, *flags, status=2).err


def test_a_model_that_lacks_the_query_is_refused(run, bits):
    RBM(n_hidden=2, max_epochs=1).fit(bits).save("rbm.nade")
    classifier = NADEClassifier(init="random", max_epochs=1, n_members=1, generative=False)
    classifier.fit(bits, bits[:, 0]).save("classifier.nade")
    for job, command in {
        "RBM, which cannot fill blanks": "impute rbm.nade bits.csv",
        "RBM, which cannot explain": "score rbm.nade bits.csv --explain 1",
        "RBM, which cannot draw rows under --given": "sample rbm.nade -n 1 --given 0=1",
        "NADEClassifier, which cannot score": "score classifier.nade bits.csv",
        "NADEClassifier, which cannot draw": "report classifier.nade bits.csv -o page.html",
    }.items():
        assert job in run(*command.split(), status=2).err


def test_impute_names_a_bad_cell_and_spares_its_input(run, model):
    save(ROWS[0], ["", "007", "", "", "2.5", "", ""])
    assert "rows.csv, line 3, column 'rooms'" in run("impute", model, "rows.csv", status=2).err
    assert "would overwrite" in run("impute", model, "rows.csv", "-o", "rows.csv", status=2).err
