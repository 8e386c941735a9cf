"""A cleaner that a release saved still finds what it found then.

Never write the file again. The Parquet file beside it has its made-up training rows.
"""

from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

import nadekit

PATH = Path(__file__).parent / "fixtures" / "format-2-cleaner.nade"


def test_an_old_file_finds_the_cells_that_it_lists():
    cleaner, rows = nadekit.load(PATH), pl.read_parquet(PATH.with_suffix(".parquet"))
    found, listed = (it.sort("row") for it in (cleaner.find(rows), cleaner.findings_))
    assert found["row"].to_list() == [10, 30, 50, 100, 101, 102, 103]
    assert_frame_equal(found, listed, abs_tol=1e-3)
    assert cleaner.transform(rows)[10, "city"] == "Berlin"
