"""nadekit and its peers at three jobs, each with its defaults. `table_trials.py` runs this file.

It runs in the method's own environment, so it imports each library only when asked for it.
A method takes pandas frames and a seed, returns a frame, and times its work in `clock`.
"""

import json
import re
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

# miceforest has no default. Its README runs 2.
MICE_ITERATIONS = 2
SECONDS = {}


@contextmanager
def clock(stage):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    SECONDS[stage] = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}


def label_columns(frame):
    return [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]


def with_categories(frame):
    return frame.astype(dict.fromkeys(label_columns(frame), "category"))


def load_kernels(frame):
    """Compiling, or reading compiled code, is left out of the time as the peers' imports are."""
    from nadekit import NADE

    for n_layers in (1, 2):
        model = NADE(n_layers=n_layers, max_epochs=1, missing="unobserved").fit(frame.head(500))
        model.sample(2)
        model.impute(frame.head(50))


def nadekit_detector(train, test, seed):
    from nadekit import NADEOutlierDetector

    with clock("fit"):
        detector = NADEOutlierDetector(random_state=seed).fit(train)
    found = pd.DataFrame({"oddness": -detector.score_samples(test)})
    found["flagged"] = detector.predict(test) == -1
    if label_columns(train):
        reasons = detector.nade_.explain(test[found["flagged"]], top=3)
        blamed = reasons.pivot(index="row", columns="rank", values="column").add_prefix("blamed_")
        found = found.join(blamed.set_axis(found.index[found["flagged"]]))
    return found


def pyod_detector(name, train, test, seed):
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    detector = getattr(import_module(f"pyod.models.{name.lower()}"), name)()
    if "random_state" in detector.get_params():
        detector.set_params(random_state=seed)
    labels = label_columns(train)
    numbers = [name for name in train if name not in labels and train[name].nunique() > 2]
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), labels),
        (StandardScaler(), numbers),
        remainder="passthrough",
    )
    with clock("fit"):
        detector.fit(encoder.fit_transform(train))
    return pd.DataFrame({"oddness": detector.decision_function(encoder.transform(test))})


def nadekit_imputer(holed, seed, model_file=None):
    from nadekit import NADEImputer

    load_kernels(holed)
    with clock("fill"):
        imputer = NADEImputer(random_state=seed)
        filled = imputer.fit_transform(holed)
    imputer.save(model_file)
    return filled


def mice_forest(holed, seed, **settings):
    from miceforest import ImputationKernel

    # Its default matching stops at infinite log-odds where it warns of very rare categories.
    if any(holed[name].value_counts(normalize=True).min() < 0.002 for name in label_columns(holed)):
        settings["mean_match_strategy"] = dict.fromkeys(label_columns(holed), "fast")
    with clock("fill"):
        kernel = ImputationKernel(with_categories(holed), random_state=seed, **settings)
        kernel.mice(MICE_ITERATIONS)
        return kernel.complete_data()


def iterative_imputer(holed, seed, trees=False):
    """It takes numbers only, so labels go in as codes, and fills are rounded to the nearest."""
    import_module("sklearn.experimental.enable_iterative_imputer")
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.impute import IterativeImputer

    holed, labels = with_categories(holed), label_columns(holed)
    coded = holed.assign(**{name: holed[name].cat.codes.replace(-1, np.nan) for name in labels})
    with clock("fill"):
        forest = ExtraTreesRegressor(30, n_jobs=-1, random_state=seed)
        settings = {"estimator": forest, "max_iter": 4} if trees else {}
        imputer = IterativeImputer(random_state=seed, **settings).set_output(transform="pandas")
        filled = imputer.fit_transform(coded)
    for name in labels:
        known = holed[name].cat.categories
        filled[name] = known[filled[name].round().clip(0, len(known) - 1).astype(int)]
    return filled


def mode_and_median(holed, seed):
    labels = label_columns(holed)
    with clock("fill"):
        usual = {it: holed[it].mode()[0] if it in labels else holed[it].median() for it in holed}
        return holed.fillna(usual)


def nadekit_sampler(name, train, seed):
    model = getattr(import_module("nadekit"), name)(random_state=seed)
    load_kernels(train)
    with clock("fit"):
        model.fit(train)
    with clock("sample"):
        return model.sample(len(train), random_state=seed)


def tabular_argn(train, seed):
    from mostlyai.engine import TabularARGN

    with tempfile.TemporaryDirectory() as folder:
        with clock("fit"):
            model = TabularARGN(random_state=seed, workspace_dir=folder).fit(train)
        with clock("sample"):
            return model.sample(n_samples=len(train))


def gaussian_copula(train, seed):
    from sdv.metadata import Metadata
    from sdv.single_table import GaussianCopulaSynthesizer

    metadata = Metadata.detect_from_dataframes({"table": train}, infer_keys=None)
    # It would take columns such as `country` for personal ones, and make their values up.
    for name, dtype in train.dtypes.items():
        if not (pd.api.types.is_numeric_dtype(dtype) or dtype.kind == "M"):
            metadata.update_column(name, sdtype="categorical")
    with clock("fit"):
        model = GaussianCopulaSynthesizer(metadata)
        model.fit({"table": train})
    with clock("sample"):
        return model.sample(len(train))["table"]


METHODS = {
    "NADEOutlierDetector": nadekit_detector,
    **{name: partial(pyod_detector, name) for name in ("IForest", "ECOD", "KNN")},
    "NADEImputer": nadekit_imputer,
    "miceforest": mice_forest,
    "miceforest, no mean matching": partial(mice_forest, mean_match_candidates=0),
    "IterativeImputer": iterative_imputer,
    "IterativeImputer, extra trees": partial(iterative_imputer, trees=True),
    "mode and median": mode_and_median,
    **{name: partial(nadekit_sampler, name) for name in ("NADE", "NADESynthesizer")},
    "GaussianCopula": gaussian_copula,
    "TabularARGN": tabular_argn,
}

if __name__ == "__main__":
    method, seed, folder, *inputs = sys.argv[1:]
    options = {"model_file": Path(folder, "model.nade")} if method == "NADEImputer" else {}
    frames = [pq.read_table(it).to_pandas(date_as_object=False) for it in inputs]
    result = METHODS[method](*frames, int(seed), **options)
    result.to_parquet(Path(folder, "result.parquet"), index=False)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    Path(folder, "seconds.json").write_text(json.dumps(SECONDS | {"peak": peak}))
