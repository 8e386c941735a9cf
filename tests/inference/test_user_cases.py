"""Faults that users met in other libraries' queries, and tables that must come back unharmed."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from nadekit import NADE
from nadekit._errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")
ORDERS = pytest.mark.parametrize("order", ["auto", "natural", "any"])


@ORDERS
@pytest.mark.parametrize("step", [1, -1])
def test_a_blank_is_summed_out_first_or_last(order, step):
    rng = np.random.default_rng(0)
    X = (rng.random((400, 1)) < 0.3) ^ (rng.random((400, 2)) < 0.2)
    model = NADE(order=order, missing="unobserved", random_state=0).fit(X)
    blank, zero, one = np.exp(
        model.score_samples(np.array([[np.nan, 1], [0, 1], [1, 1]])[:, ::step])
    )
    assert blank == pytest.approx(zero + one, rel=1e-6)


def test_a_blank_where_training_had_none_is_summed_out_with_a_warning():
    model = NADE(random_state=0).fit(np.random.default_rng(0).random((400, 2)) < 0.3)
    with pytest.warns(DataWarning, match="summed out"):
        blank, zero, one = np.exp(model.score_samples([[None, 1], [0, 1], [1, 1]]))
    assert blank == pytest.approx(zero + one, rel=1e-6)


@pytest.mark.parametrize("order", ["natural", [3, 2, 1, 0], "any"])
def test_the_flipped_copy_is_named(order):
    bit, noise = np.random.default_rng(0).integers(0, 2, (2, 1000))
    model = NADE(order=order, random_state=0).fit(np.column_stack([bit, bit, bit, noise]))
    line = model.explain([[0, 1, 1, 0]]).row(0, named=True)
    assert (line["column"], line["value"], line["expected"]) == (0, 0, 1)
    assert line["probability"] < 0.05


@ORDERS
@pytest.mark.parametrize("n_noise", [1, 20])
def test_a_rare_condition_gets_every_row(order, n_noise):
    rng = np.random.default_rng(0)
    is_rare = rng.random(10_000) < 0.01
    X = pd.DataFrame(rng.integers(0, 2, (10_000, n_noise))).add_prefix("noise")
    X = X.assign(a=is_rare | (rng.random(10_000) < 0.2), last=np.where(is_rare, "rare", "usual"))
    rows = (
        NADE(order=order, random_state=0).fit(X).sample(500, given={"last": "rare"}, random_state=0)
    )
    assert rows["last"].tolist() == ["rare"] * 500
    # Among 20 columns of noise, 90 rare rows teach the model itself no more than this.
    assert rows["a"].mean() > (0.97 if n_noise == 1 else 0.8)
    assert n_noise == 1 or len(rows.drop_duplicates()) > 480


@pytest.mark.parametrize("order", ["auto", "natural"])
@pytest.mark.parametrize("missing", ["value", "unobserved"])
def test_labels_are_filled_from_a_later_number(order, missing):
    rng = np.random.default_rng(0)
    size = rng.uniform(0, 3, 1500)
    colour = pd.Categorical(np.array(["red", "green", "blue"])[size.astype(int)])
    X = pd.DataFrame({"colour": colour, "size": size.astype("f4")}, index=rng.permutation(1500) + 7)
    holed = X.assign(colour=X["colour"].mask(blank := rng.random(1500) < 0.2))
    filled = NADE(order=order, missing=missing, random_state=0).fit(holed).impute(holed)
    pd.testing.assert_frame_equal(filled[~blank], X[~blank])
    assert (filled["colour"] == X["colour"])[blank].mean() > 0.95
    assert holed["colour"].isna().sum() == blank.sum()


@pytest.fixture(scope="module")
def people():
    rng, n = np.random.default_rng(0), 200
    frame = pl.DataFrame(
        {
            "id": [f"p{number}" for number in range(n)],
            "town": rng.choice(["Oslo", "Bergen"], n),
            "size": pl.Series(rng.choice(["S", "L"], n), dtype=pl.Enum(["S", "L"])),
            "age": rng.integers(18, 90, n).astype("i2"),
            "height": rng.normal(170, 9, n).round(1).astype("f4"),
            "member": rng.random(n) < 0.5,
            "joined": np.datetime64("2020-01-01") + rng.integers(0, 900, n),
            "seen": np.datetime64("2024-01-01T00:00", "us")
            + rng.integers(0, 9000, n) * 3_600_000_000,
        }
    ).with_columns(pl.col("seen").dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Oslo"))
    return frame.with_columns(
        pl.when(pl.Series(rng.random(n) < 0.8)).then(it) for it in frame.columns
    )


@pytest.fixture(scope="module")
def people_model(people):
    return NADE(kinds={"id": "ignore"}, max_epochs=2, random_state=0).fit(people)


CONTAINERS = {
    "polars": lambda frame: frame,
    "arrow": lambda frame: frame.to_arrow(),
    "pandas": lambda frame: frame.to_pandas(),
    "pandas-nullable": lambda frame: frame.to_pandas().convert_dtypes(),
    "pandas-arrow": lambda frame: (
        frame.drop("size")
        .to_pandas(use_pyarrow_extension_array=True)
        .assign(size=frame["size"].to_pandas())
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("n_draws", [None, 2])
def test_impute_changes_blanks_alone(people, people_model, container, n_draws):
    X = CONTAINERS[container](people.with_columns(extra=pl.lit(None, pl.Float64))[:, ::-1])
    filled = people_model.impute(X, n_draws=n_draws)
    filled = filled[1] if n_draws else filled
    assert type(filled) is type(X)
    assert filled.schema == X.schema if hasattr(X, "schema") else filled.dtypes.equals(X.dtypes)
    before, after = (
        pl.from_pandas(it) if "pandas" in container else pl.DataFrame(it) for it in (X, filled)
    )
    for name in before.columns:
        seen = before[name].is_not_null()
        assert after[name].filter(seen).equals(before[name].filter(seen))
        assert after[name].null_count() == (
            before[name].null_count() if name in ("id", "extra") else 0
        )
    assert np.isfinite(people_model.score_samples(filled)).all()


@pytest.mark.parametrize("build", [pl.DataFrame, pd.DataFrame, pa.table])
@pytest.mark.parametrize("blank", [None, np.nan])
def test_a_row_of_blanks_gets_values_of_the_right_types(people, people_model, build, blank):
    filled = people_model.impute(build({name: [blank] for name in people.columns}))
    row = filled.iloc[0] if build is pd.DataFrame else pl.DataFrame(filled).row(0, named=True)
    assert row["town"] in ("Oslo", "Bergen")
    assert 18 <= row["age"] < 90
    assert isinstance(row["member"], bool | np.bool_)
    assert isinstance(row["joined"], dt.date)


@pytest.mark.parametrize("build", [np.array, sparse.csc_matrix, lambda X: np.array(X, object)])
def test_matrices_are_filled(build):
    bit = np.random.default_rng(0).integers(0, 2, 500)
    model = NADE(random_state=0).fit(np.column_stack([bit, bit]))
    X = build([[np.nan, 1], [0, np.nan], [1, 0]])
    filled = model.impute(X)
    assert type(filled) is type(X)
    assert (filled.toarray() if sparse.issparse(X) else filled).tolist() == [[1, 1], [0, 0], [1, 0]]


def test_given_cells_come_back_as_given(people_model):
    given = {"height": 171.25, "age": 200, "joined": dt.date(2021, 2, 3), "town": None}
    with pytest.warns(DataWarning, match="200 is outside the training range"):
        rows = pickle.loads(pickle.dumps(people_model)).sample(5, given=given)
    assert rows.select(list(given)).rows(named=True) == [given] * 5


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"twon": "Oslo"}, "no column 'twon'. Did you mean 'town'"),
        ({"town": "oslo"}, "no category 'oslo'. Did you mean 'Oslo'"),
        ({"id": "p1"}, "'id' is left out of the model"),
        ({"age": "old"}, "column 'age': 'old' is not a number"),
        ({"age": 1.5}, "column 'age': 1.5 is not a whole number"),
        ({"town": ["Oslo"]}, "needs one value"),
        ("town=Oslo", "must be a dict"),
    ],
)
def test_a_faulty_condition_is_explained(people_model, given, message):
    with pytest.raises(InputError, match=message):
        people_model.sample(1, given=given)


@pytest.mark.parametrize("container", ["polars", "arrow", "pandas"])
def test_explain_gives_a_frame_of_the_callers_library(people, people_model, container):
    X = CONTAINERS[container](people.head(3).with_columns(town=pl.lit("Rome")))
    with pytest.warns(DataWarning, match="Rome"):
        found = people_model.explain(X, top=100)
    assert type(found) is type(X)
    found = pd.DataFrame(found.to_pandas() if container != "pandas" else found)
    assert list(found) == [
        *("row", "rank", "column", "value", "probability", "expected", "expected_probability")
    ]
    assert (found["value"] != found["expected"]).all()
    assert found.query("column == 'town'")["value"].tolist() == ["Rome"] * 3
    assert found[["probability", "expected_probability"]].stack().between(0, 1).all()


def test_impute_leaves_the_callers_frame_alone(people, people_model):
    X = people.head(2).to_pandas().assign(town=[None, "Oslo"], age=[np.nan, 30])
    before, filled = X.copy(), people_model.impute(X)
    assert filled[["town", "age"]].notna().all(axis=None)
    filled.loc[1, ["id", "age"]] = "other", 31
    pd.testing.assert_frame_equal(X, before)
