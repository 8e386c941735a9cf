"""Every public estimator through a model file, and files from a newer release."""

import copy
import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator

import nadekit
from nadekit import NADE, NADEEnsemble
from nadekit._format import container
from nadekit._format.names import ESTIMATOR_HOMES

X = np.random.default_rng(0).integers(0, 2, (60, 5))
UNAVAILABLE = set() if find_spec("torch") else {"ConvNADE", "IterativeNADE"}
ANSWERS = """
import json, sys, numpy, nadekit
X = numpy.load(sys.argv[1])
for path in sys.argv[2:]:
    # Each file must open whatever was imported before it.
    for name in [it for it in sys.modules if it.startswith(("nadekit._baselines", "nadekit._tasks",
                                                            "nadekit._estimators.ensemble"))]:
        del sys.modules[name]
    model = nadekit.load(path)
    methods = ("predict_proba", "score_samples", "transform")
    method = next((it for it in methods if hasattr(model, it)), None)
    answer = getattr(model, method)(X) if method else model.sample(9, random_state=0)
    print(json.dumps([method, answer.tolist()]))
"""


def small(name):
    nade = NADE(n_hidden=4, max_epochs=2, random_state=0)
    tasks = ("NADECleaner", "NADEImputer", "NADEOutlierDetector", "NADESynthesizer")
    if name in (*tasks, "ReweightedFeatures"):
        return getattr(nadekit, name)(nade)
    model = getattr(nadekit, name)()
    wanted = {"max_epochs": 2, "n_hidden": 4, "effort": 0.01, "random_state": 0}
    wanted |= {"n_groups": 2, "n_trees": 2, "depth": 2, "image_shape": (1, 5)}
    return model.set_params(**{it: wanted[it] for it in wanted.keys() & model.get_params()})


@pytest.fixture(scope="module")
def fitted():
    ensemble, nade, rbm = (small(name).fit(X) for name in ("NADEEnsemble", "NADE", "RBM"))
    nested = [
        nadekit.NADEImputer(FrozenEstimator(ensemble)),
        nadekit.NADEOutlierDetector(FrozenEstimator(ensemble)),
        nadekit.NADEImputer(NADEEnsemble(effort=0.01)),
        nadekit.ReweightedFeatures(FrozenEstimator(nade)),
        small("NADEClassifier").set_params(init=FrozenEstimator(rbm)),
    ]
    names = [it for it in ESTIMATOR_HOMES if it not in UNAVAILABLE]
    return [model.fit(X, X[:, 0]) for model in [*nested, *map(small, names)]]


def test_every_estimator_opens_in_a_fresh_process(fitted, tmp_path):
    public = {it for it in nadekit.__all__ if hasattr(getattr(nadekit, it), "fit")}
    assert {type(model).__name__ for model in fitted} == public - UNAVAILABLE
    np.save(tmp_path / "X.npy", X)
    paths = [tmp_path / f"{index}.nade" for index in range(len(fitted))]
    for model, path in zip(fitted, paths, strict=True):
        model.save(path)
    command = [sys.executable, "-c", ANSWERS, tmp_path / "X.npy", *paths]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    for model, (method, answer) in zip(fitted, map(json.loads, lines), strict=True):
        expected = getattr(model, method)(X) if method else model.sample(9, random_state=0)
        np.testing.assert_allclose(answer, expected, rtol=1e-6)


def test_forgetting_a_fit_leaves_only_the_settings(fitted):
    for model in [*map(copy.deepcopy, fitted), NADE(prune=0.5).partial_fit(X)]:
        model._forget()
        assert vars(model).keys() == model.get_params(deep=False).keys()


@pytest.mark.parametrize(
    ("change", "unknown"),
    [
        (lambda tree: tree["settings"].update(depth=2), "the setting 'depth' of NADEImputer"),
        (lambda tree: tree["state"]["nade"]["settings"].update(depth=2), "'depth' of NADE,"),
        (lambda tree: tree["state"]["nade"].update({"class": "Flow"}), "the class 'Flow'"),
        (
            lambda tree: tree["state"]["nade"]["state"]["schema"]["columns"][0].update(kind="ip"),
            "the column kind 'ip'",
        ),
    ],
)
def test_a_newer_file_names_the_version_that_it_needs(change, unknown, tmp_path, monkeypatch):
    small("NADEImputer").fit(X).save(path := tmp_path / "model")
    change(tree := container.read_model(path))
    with monkeypatch.context() as patch:
        patch.setattr(container, "__version__", "9.1.0")
        container.write_model(path, tree)
    with pytest.raises(ValueError, match=f"newer release.*{unknown}.*Upgrade nadekit to 9.1.0"):
        nadekit.load(path)


def test_an_old_file_keeps_the_seed_of_its_estimates():
    model = nadekit.load(Path(__file__).parent / "fixtures" / "format-1-nade-table.nade")
    assert model._model.seed == 2513141255
