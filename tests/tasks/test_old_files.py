"""Files that a release wrote must give the same outputs for ever. Never write these again.

Each model has a Parquet file beside it, of synthetic rows and what it made of them.
"""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nadekit


def old_and_saved_again(name, folder):
    path = Path(__file__).with_name("fixtures") / f"{name}.nade"
    nadekit.load(path).save(folder / "again")
    table = pl.read_parquet(path.with_suffix(".parquet"))
    rows, outputs = table.drop("output"), table["output"].struct.unnest()
    return [(nadekit.load(each), rows, outputs) for each in (path, folder / "again")]


def test_an_imputer_gives_its_old_fills(tmp_path):
    for imputer, rows, filled in old_and_saved_again("format-1-imputer", tmp_path):
        assert rows.null_count().to_numpy().all()
        assert_frame_equal(imputer.transform(rows), filled, abs_tol=0.011)


@pytest.mark.filterwarnings("ignore:column 'city' has values that were not seen")
@pytest.mark.parametrize("version", [1, 2])
def test_a_detector_gives_its_old_scores(tmp_path, version):
    for detector, rows, outputs in old_and_saved_again(f"format-{version}-detector", tmp_path):
        np.testing.assert_allclose(detector.score_samples(rows), outputs["score"], atol=1e-3)
        np.testing.assert_allclose(detector.tail_percentile(rows), outputs["percentile"])
        np.testing.assert_array_equal(detector.predict(rows), outputs["flag"])
        assert set(outputs["flag"]) == {-1, 1}
