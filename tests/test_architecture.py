"""The claims of docs/develop that import-linter cannot check."""

import sys
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
from networks import mixed_frame
from toy_column import WeekdayColumn

import nadekit
from nadekit import NADE
from nadekit._schema.columns import COLUMN_TYPES


def depth_of_each_package():
    settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    return {name.strip(" ()"): at for at, it in enumerate(layers) for name in it.split("|")}


def test_no_call_under_score_samples_goes_up_a_layer():
    frame = mixed_frame()
    model = NADE(max_epochs=1, n_jobs=1).fit(frame)
    depths, calls = depth_of_each_package(), set()

    def package(frame):
        root, _, rest = frame.f_globals.get("__name__", "").partition(".")
        return rest.partition(".")[0] if root == "nadekit" else None

    def record(frame, event, _):
        caller = frame.f_back
        # These two only run the function that they are given.
        while caller and package(caller) in (None, "_threads", "_forks"):
            caller = caller.f_back
        if event == "call" and caller and package(frame):
            calls.add((package(caller), package(frame)))

    sys.setprofile(record)
    try:
        model.score_samples(frame)
    finally:
        sys.setprofile(None)
    path = {("_estimators", "_inference"), ("_inference", "_networks"), ("_networks", "_kernels")}
    assert path <= calls
    assert [(one, two) for one, two in calls if depths[two] < depths[one]] == []


def test_a_new_column_type_takes_one_file_and_one_line(tmp_path):
    COLUMN_TYPES.insert(0, WeekdayColumn)
    try:
        days = np.random.default_rng(0).choice(["Mon", "TUE", "sun"], 600)
        frame = pl.DataFrame({"day": days, "open": days != "sun"})
        NADE(kinds={"day": "weekday"}, random_state=0).fit(frame).save(tmp_path / "model")
        model = nadekit.load(tmp_path / "model")
    finally:
        COLUMN_TYPES.remove(WeekdayColumn)
    assert model.kinds_ == {"day": "weekday", "open": "binary"}
    every = pl.DataFrame({"day": WeekdayColumn.days * 2, "open": [False] * 7 + [True] * 7})
    np.testing.assert_allclose(np.exp(model.score_samples(every)).sum(), 1, rtol=1e-5)
    assert set(model.sample(300, random_state=0)["day"]) == {"mon", "tue", "sun"}
    unknown = pl.DataFrame({"day": [None], "open": [False]}, frame.schema)
    assert model.impute(unknown)["day"].to_list() == ["sun"]
