"""Kinds of column: how they are inferred, matched, scored and given back."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from networks import mixed_frame

import nadekit
from nadekit import NADE
from nadekit._errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")
FRAME = mixed_frame()
KINDS = {
    "bit": "binary",
    "real": "real",
    "label": "categorical",
    "count": "whole",
    "spiked": "spiked",
    "maybe": "binary",
    "day": "date",
}


def quick(**settings):
    return NADE(n_hidden=16, max_epochs=3, random_state=0, **settings)


@pytest.fixture(scope="module")
def model():
    return quick().fit(FRAME)


def test_kinds_are_inferred_and_accepted_back(model):
    assert model.kinds_ == KINDS
    again = quick(kinds=model.kinds_).fit(FRAME)
    np.testing.assert_array_equal(again.score_samples(FRAME), model.score_samples(FRAME))


def test_the_dtype_decides_between_whole_and_real():
    frame = pl.DataFrame({"whole": np.arange(50) * 2, "real": np.arange(50.0)})
    assert quick().fit(frame).kinds_ == {"whole": "whole", "real": "real"}


@pytest.mark.parametrize(
    "convert", [pl.DataFrame.to_arrow, lambda it: it.to_pandas(use_pyarrow_extension_array=True)]
)
def test_frame_libraries_agree(model, convert):
    expected = model.score_samples(FRAME)
    np.testing.assert_array_equal(model.score_samples(convert(FRAME)), expected)
    np.testing.assert_array_equal(quick().fit(convert(FRAME)).score_samples(FRAME), expected)


def test_columns_match_by_name_and_categories_by_label(model):
    other = FRAME.to_pandas().iloc[:, ::-1].assign(extra="x")
    other["label"] = pd.Categorical(other["label"], ["c", "unused", "a", "b"])
    np.testing.assert_array_equal(model.score_columns(other), model.score_columns(FRAME))
    with pytest.raises(InputError, match=r"lacks the column 'label'. Did you mean 'Label'"):
        model.score_samples(FRAME.rename({"label": "Label"}))


def test_scaling_a_real_column_moves_the_score_by_its_log():
    scaled = FRAME.with_columns(pl.col("real") * 1000)
    scores = [NADE(random_state=0).fit(it).score_samples(it) for it in (FRAME, scaled)]
    np.testing.assert_allclose(scores[0] - scores[1], np.log(1000), atol=1e-4)


def test_a_spike_and_a_whole_number_get_a_mass():
    rng = np.random.default_rng(0)
    spiked = rng.normal(50, 5, 4000) * (rng.random(4000) < 0.1)
    assert np.exp(
        NADE(random_state=0).fit(spiked[:, None]).score_samples([[0.0]])
    ) == pytest.approx(0.9, abs=0.02)
    counts = rng.poisson(30, (4000, 1))
    masses = np.exp(NADE(random_state=0).fit(counts).score_samples(np.arange(-99, 200)[:, None]))
    assert masses.sum() == pytest.approx(1, abs=1e-3)
    assert masses[99 + 30] == pytest.approx(0.0726, abs=0.01)


def typed_frame(n=300):
    rng = np.random.default_rng(0)
    hours = np.datetime64("2024-01-01T00", "ms") + rng.integers(0, 9000, n) * 3_600_000
    return FRAME.with_columns(
        small=rng.integers(0, 250, n).astype("u1"),
        price=rng.lognormal(size=n).round(2).astype("f4"),
        size=pl.Series(rng.choice(["S", "M", "L"], n), dtype=pl.Enum(["S", "M", "L"])),
        constant=pl.lit("same"),
        seen=pl.Series(hours).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda it: it,
        pl.DataFrame.to_pandas,
        lambda it: it.to_pandas().convert_dtypes(),
        lambda it: it.drop("size").to_arrow(),
    ],
    ids=["polars", "pandas", "nullable", "arrow"],
)
def test_samples_keep_names_dtypes_precision_and_bounds(convert, tmp_path):
    X = convert(original := typed_frame())
    quick().fit(X).save(tmp_path / "model")
    drawn = nadekit.load(tmp_path / "model").sample(2000, random_state=0)
    assert type(drawn) is type(X)
    if isinstance(X, pd.DataFrame):
        pd.testing.assert_series_equal(drawn.dtypes, X.dtypes)
    else:
        assert drawn.schema == X.schema
    drawn = pl.DataFrame(drawn)
    for name in ("real", "count", "spiked", "small", "price", "seen"):
        assert original[name].min() <= drawn[name].min() < drawn[name].max() <= original[name].max()
    cents = drawn["price"].to_numpy().astype(float) * 100
    np.testing.assert_allclose(cents, cents.round(), atol=1e-3)
    assert (drawn["seen"].dt.minute() == 0).all()
    assert drawn["constant"].unique().to_list() == ["same"]
    assert set(drawn["label"]) == {"a", "b", "c", None}


def test_training_needs_no_complete_row():
    bit = np.random.default_rng(0).integers(0, 2, 900)
    X = np.column_stack([bit] * 3).astype(float)
    X[np.arange(900), np.arange(900) % 3] = np.nan
    scores = NADE(missing="unobserved", random_state=0).fit(X).score_samples([[0] * 3, [1] * 3])
    assert np.exp(scores).sum() > 0.95


def test_a_column_of_blanks_is_left_out():
    with pytest.warns(DataWarning, match="'empty' is blank throughout"):
        fitted = quick().fit(FRAME.with_columns(empty=pl.lit(None, pl.Float64)))
    assert fitted.score_columns(FRAME)[:, -1].tolist() == [0] * len(FRAME)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"count": 1.5}, "column 'count': 1.5 is not a whole number"),
        ({"real": np.inf}, "column 'real': inf is infinite"),
        ({"real": pl.lit("tall")}, "column 'real': 'tall' is not a number"),
        ({"day": 7}, "column 'day': '7' is not a date"),
        ({"bit": 2}, "column 'bit': 2 is not 0 or 1"),
    ],
)
def test_a_cell_of_the_wrong_kind_is_named(model, change, message):
    with pytest.raises(InputError, match=f"row 0, {message}"):
        model.score_samples(FRAME.with_columns(**change))


def test_limits_are_checked_before_anything_is_allocated():
    with pytest.raises(InputError, match="limit is 100,000"):
        NADE().fit(np.zeros((2, 100_001), bool))
    with pytest.raises(InputError, match=r"limit is 250,000,000.*direct=False"):
        NADE(direct=True).fit(np.zeros((2, 50_000), bool))


def test_a_name_is_never_a_pattern():
    names = ["^a.*$", "*", "^.*$", "", "^b$", "^(c$", "d"]
    frame = pl.DataFrame([column.alias(name) for column, name in zip(FRAME, names, strict=True)])
    fitted = quick().fit(frame)
    np.testing.assert_array_equal(
        fitted.score_samples(frame), quick().fit(FRAME).score_samples(FRAME)
    )
    assert fitted.sample(3).columns == fitted.impute(frame).columns == frame.columns


@pytest.mark.parametrize(
    "convert",
    [
        lambda it: it,
        pl.DataFrame.to_arrow,
        pl.DataFrame.to_pandas,
        lambda it: it.to_pandas().convert_dtypes(),
        pl.DataFrame.rows,
    ],
)
def test_a_row_alone_scores_as_among_many(convert):
    frame = typed_frame().with_columns(code=pl.col("small") % 3)
    fitted = quick(kinds={"code": "categorical"}).fit(frame)
    alone = [fitted.score_samples(convert(frame[row]))[0] for row in range(25)]
    np.testing.assert_array_equal(alone, fitted.score_samples(convert(frame))[:25])
