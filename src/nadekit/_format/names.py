"""Every public estimator, and its module. A model file may name these and no others."""

from importlib import import_module
from typing import Any

ESTIMATOR_HOMES = {
    "NADE": "_estimators.nade",
    "NADEEnsemble": "_estimators.ensemble",
    "ConvNADE": "_estimators.conv",
    "IterativeNADE": "_estimators.iterative",
    "BengioNet": "_baselines.bengio_net",
    "BernoulliMixture": "_baselines.bernoulli_mixture",
    "FVSBN": "_baselines.fvsbn",
    "MultinomialRBM": "_baselines.rbm.estimators",
    "RBForest": "_baselines.rbm.estimators",
    "RBM": "_baselines.rbm.estimators",
    "DocNADE": "_tasks.documents",
    "NADEClassifier": "_tasks.classifier.estimator",
    "NADECleaner": "_tasks.cleaning.estimator",
    "NADEImputer": "_tasks.imputer",
    "NADEOutlierDetector": "_tasks.outliers",
    "NADESynthesizer": "_tasks.synthesis.estimator",
    "ReweightedFeatures": "_tasks.features",
}


class UnknownNameError(LookupError):
    """A model file names something that this release lacks. The argument says what."""


def estimator_class(name: str) -> Any:
    if name not in ESTIMATOR_HOMES:
        raise UnknownNameError(f"the class {name!r}")
    return getattr(import_module(f"nadekit.{ESTIMATOR_HOMES[name]}"), name)


def is_stored_class(candidate: type) -> bool:
    return candidate.__module__ == f"nadekit.{ESTIMATOR_HOMES.get(candidate.__name__)}"
