"""Files that a release wrote must give the same outputs for ever. Never write these again.

Each model has a Parquet file beside it, of synthetic rows and the `output` that it gave them.
"""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nadekit


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("format-1-classifier", "predict_proba"),
        ("format-2-classifier", "predict_proba"),
        ("format-1-features-hidden", "transform"),
        ("format-1-features-input", "transform"),
    ],
)
def test_a_file_gives_its_old_outputs(name, method, tmp_path):
    path = Path(__file__).with_name("fixtures") / f"{name}.nade"
    rows = pl.read_parquet(path.with_suffix(".parquet"))
    expected = rows.drop_in_place("output").to_numpy()
    nadekit.load(path).save(tmp_path / "again")
    for model in map(nadekit.load, (path, tmp_path / "again")):
        np.testing.assert_allclose(getattr(model, method)(rows), expected, atol=1e-5)
        if method == "predict_proba":
            assert model.generative_share_ > 0
            assert list(model.predict(rows)) == [
                ["late", "on time"][it] for it in expected.argmax(1)
            ]
