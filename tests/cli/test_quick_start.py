"""Commands that only query a model do so without the slow imports, and give the same answers."""

import inspect
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nadekit
from nadekit._estimators.stored import SETTINGS, StoredModel
from nadekit._format.container import read_model, write_model
from nadekit._loading import load_for_queries


def test_queries_import_no_slow_library(fit, shops):
    fit("shops.csv")
    script = """
import sys
from nadekit._cli import main
for line in sys.argv[1:]:
    try:
        main([*line.split(), "-o", "out.csv"])
    except SystemExit as end:
        assert not end.code, line
print(*{"sklearn", "scipy", "matplotlib"} & set(sys.modules))
"""
    lines = ["score model.nade shops.csv --explain 1", "impute model.nade shops.csv"]
    lines += ["sample model.nade -n 5", "sample model.nade -n 5 --where staff>1"]
    lines += ["features model.nade shops.csv"]
    assert subprocess.check_output([sys.executable, "-c", script, *lines]).split() == []


@pytest.mark.parametrize("name", SETTINGS)
def test_a_stored_model_knows_every_saved_setting(name):
    assert SETTINGS[name] == inspect.signature(getattr(nadekit, name)).parameters.keys() - {
        "device"
    }


def test_a_stored_model_answers_as_its_estimator_does(tmp_path):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"x": rng.normal(size=80), "k": rng.choice(["a", "b", None], 80).tolist()})
    estimator = nadekit.NADE(max_epochs=2, random_state=0).fit(X)
    estimator.save(tmp_path / "model.nade")
    stored = load_for_queries(tmp_path / "model.nade")
    assert isinstance(stored, StoredModel)
    for query in ("score_samples", "transform"):
        np.testing.assert_array_equal(getattr(stored, query)(X), getattr(estimator, query)(X))
    assert stored.get_feature_names_out() == estimator.get_feature_names_out().tolist()
    assert_frame_equal(stored.impute(X), estimator.impute(X))
    assert_frame_equal(stored.sample(9, random_state=0), estimator.sample(9, random_state=0))


def test_a_newer_releases_setting_is_refused(run, fit, bits):
    fit("bits.csv")
    tree = read_model("model.nade")
    write_model("model.nade", tree | {"settings": tree["settings"] | {"novel": 1}})
    assert "newer release" in run("score", "model.nade", "bits.csv", status=2).err
