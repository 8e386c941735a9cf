"""Summaries of parts give the schema that the whole table gives, in bounded memory."""

import datetime as dt
import functools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nadekit import DataWarning, InputError
from nadekit._frames.table import Table
from nadekit._schema.schema import ColumnRules, Schema
from nadekit._schema.table_summary import TableSummary

RULES = ColumnRules(None, "value", "grid")


def summary_of(parts, kinds=None):
    each = (TableSummary.of(Table(part), kinds, np.ones(len(part))) for part in parts)
    return functools.reduce(TableSummary.merged, each)


def test_a_small_table_s_summary_is_exact(people):
    frame = people(600).sort("hours")
    first = dt.datetime(2024, 1, 1)
    frame = frame.with_columns(
        late_blank=pl.when(pl.int_range(600) < 590).then(1.5),
        early_blank=pl.when(pl.int_range(600) > 300).then(pl.lit("x")),
        late_two=pl.int_range(600) // 299,
        day=pl.Series([first + dt.timedelta(days) for days in range(600)]),
        hour=pl.Series([first] * 599 + [first + dt.timedelta(hours=5)]),
    ).with_columns(local_day=pl.col("day").dt.replace_time_zone("Europe/London"))
    whole = Schema.fit(Table(frame), RULES, np.ones(600))
    found = Schema.from_summary(summary_of(frame.iter_slices(70)), RULES)
    np.testing.assert_equal(found.to_dict(), whole.to_dict())
    assert whole.columns[-1].zone == "Europe/London"


def test_many_distinct_values_stay_bounded_and_keep_their_shape():
    rng = np.random.default_rng(0)
    x = np.sort(np.where(rng.random(400_000) < 0.1, 0, rng.lognormal(3, 1, 400_000).round(6)))
    frame = pl.DataFrame({"x": x})
    summary = summary_of(frame.iter_slices(50_000))
    assert len(pickle.dumps(summary)) < 2e6
    found = Schema.from_summary(summary, RULES).columns[0]
    exact = Schema.fit(Table(frame), RULES, np.ones(len(x))).columns[0]
    assert (found.kind, found.labels, found.decimals) == ("spiked", [0], 6)
    assert (found.low, found.high) == (0, x.max())
    usual = np.quantile(x, [0.2, 0.5, 0.9, 0.99])
    assert found.normalisation.normalise(usual) == pytest.approx(
        exact.normalisation.normalise(usual), abs=0.05
    )


def test_ids_are_told_from_too_many_categories_without_keeping_them():
    labels = pl.DataFrame({"id": np.arange(30_000).astype(str), "bit": [0, 1] * 15_000})
    summary = summary_of(labels.iter_slices(12_000))
    assert summary.columns[0].labels.count == pytest.approx(30_000, rel=0.03)
    assert not summary.columns[0].labels.seen
    with pytest.warns(DataWarning, match="looks like an ID"):
        Schema.from_summary(summary, RULES)
    with pytest.raises(InputError, match=r"about [0-9,]+ distinct values, and the limit"):
        Schema.from_summary(summary.merged(summary).merged(summary), RULES)


def test_parts_may_widen_a_dtype_but_not_change_its_meaning():
    whole, real, text = (pd.DataFrame({"x": it}) for it in ([1, 2], [0.5, 3.0], ["a", "b"]))
    assert Schema.from_summary(summary_of([whole, real]), RULES).columns[0].kind == "real"
    narrow_first = summary_of([whole.astype("int8"), whole * 1000])
    assert narrow_first.columns[0].dtype["numpy"] == "int64"
    with pytest.raises(InputError, match="integer values in some rows and string"):
        summary_of([whole, text])
    labels = Schema.from_summary(summary_of([whole, text], "categorical"), RULES).columns[0].labels
    assert labels == [1, 2, "a", "b"]
