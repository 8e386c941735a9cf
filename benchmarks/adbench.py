"""NADEOutlierDetector beside five of PyOD's detectors, on twenty of ADBench's tables.

Each method runs in one process of its own environment, which this file starts as a worker.
"""

import json
import subprocess
import sys
import time
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

OURS = "NADEOutlierDetector"
METHODS = [OURS, "KNN", "IForest", "ECOD", "LOF", "OCSVM"]
SETTINGS = {"clean": "Trained on normal rows", "mixed": "Outliers in the training rows"}


def ours(train, test, seed):
    from nadekit import NADEOutlierDetector

    return -NADEOutlierDetector(random_state=seed).fit(train).score_samples(test)


def peer(name, train, test, seed):
    detector = getattr(import_module(f"pyod.models.{name.lower()}"), name)()
    if name == "KNN":
        detector.set_params(n_neighbors=5, method="mean")
    if "random_state" in detector.get_params():
        detector.set_params(random_state=seed)
    scaler = StandardScaler().fit(train)
    detector.fit(scaler.transform(train))
    if test is train:  # These scores leave a row out of its own neighbours.
        return detector.decision_scores_
    return detector.decision_function(scaler.transform(test))


def trial(method, path, setting, seed):
    """The ROC AUC, and the CPU seconds to fit and score."""
    data = np.load(path)
    train, test, truth = data["train"], data["test"], data["test_y"]
    if setting == "mixed":
        truth = np.r_[np.zeros(len(train)), truth]
        train = test = np.vstack([train, test])
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        scores = ours(train, test, seed) if method == OURS else peer(method, train, test, seed)
    return roc_auc_score(truth, scores), time.process_time() - started


def work(method, jobs):
    trial(method, min((it[0] for it in jobs), key=lambda it: Path(it).stat().st_size), "clean", 0)
    for *job, output in jobs:  # The trial above loaded any compiled code.
        Path(output).write_text(json.dumps(trial(method, *job)))


def results(options, method, paths, setting):
    """An array (table, seed, 2) of `trial` results."""
    options.results.mkdir(parents=True, exist_ok=True)
    jobs = [
        (str(path), setting, seed, f"{options.results}/{method}-{path.stem}-{setting}-{seed}.json")
        for path in paths
        for seed in options.seeds
    ]
    if left := [job for job in jobs if options.again or not Path(job[-1]).exists()]:
        python = sys.executable if method == OURS else options.peers
        subprocess.run([python, "-P", __file__, "--worker", method, json.dumps(left)], check=True)
    found = [json.loads(Path(job[-1]).read_text()) for job in jobs]
    return np.reshape(found, (len(paths), len(options.seeds), 2))


def main():
    from table_trials import read_options
    from tables import data_path
    from timing import print_header, print_row

    every = {path.stem: path for path in sorted(data_path("anomaly/adbench").glob("*.npz"))}
    options = read_options(__doc__, METHODS, list(every))
    paths = [every[name] for name in options.tables]
    for setting, title in SETTINGS.items():
        found = np.array([results(options, it, paths, setting) for it in options.methods])
        areas, seconds = found.mean(axis=2).T
        print_header(title, *options.methods)
        for name, row in zip([*options.tables, "Mean"], [*areas, areas.mean(axis=0)], strict=True):
            print_row(name, *(f"{it:.3f}" for it in row))
        print_row("CPU seconds in all", *(f"{it:.0f}" for it in seconds.sum(axis=0)))
        print()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--worker"]:
        work(sys.argv[2], json.loads(sys.argv[3]))
    else:
        main()
