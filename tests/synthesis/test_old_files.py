"""A synthesizer that a release saved keeps its rules, its keys and its guards.

Never write the file again. The Parquet file beside it has its made-up training rows.
"""

from pathlib import Path

import polars as pl

import nadekit

PATH = Path(__file__).parent / "fixtures" / "format-2-synthesizer.nade"


def test_an_old_file_draws_as_it_did():
    real = pl.read_parquet(PATH.with_suffix(".parquet"))
    rows = nadekit.load(PATH).sample(5000, random_state=0)
    assert rows.schema == real.schema
    assert rows["id"].to_list() == list(range(400, 5400))
    assert set(rows["first_name"]).isdisjoint(real["first_name"])
    assert rows.join(real, ["town", "state"], "anti").is_empty()
    assert (rows["total"] == rows["a"] + rows["b"]).all()
    assert rows.filter(state="n")["b"].max() == 0
    modelled = real.drop("id", "first_name")
    unique = modelled.filter(modelled.is_unique())
    assert len(unique) > 20
    assert rows.join(unique, unique.columns).is_empty()
