"""Learn the distribution of a table's rows with NADE."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nadekit._errors import DataWarning, EstimateWarning, InputError
from nadekit._format.names import ESTIMATOR_HOMES
from nadekit._version import __version__

if TYPE_CHECKING:
    from nadekit._baselines.bengio_net import BengioNet
    from nadekit._baselines.bernoulli_mixture import BernoulliMixture
    from nadekit._baselines.fvsbn import FVSBN
    from nadekit._baselines.rbm.estimators import RBM, MultinomialRBM, RBForest
    from nadekit._estimators.conv import ConvNADE
    from nadekit._estimators.ensemble import NADEEnsemble
    from nadekit._estimators.iterative import IterativeNADE
    from nadekit._estimators.nade import NADE
    from nadekit._loading import load
    from nadekit._pooling import pool
    from nadekit._reading import read_table
    from nadekit._tasks.classifier.estimator import NADEClassifier
    from nadekit._tasks.cleaning.estimator import NADECleaner
    from nadekit._tasks.documents import DocNADE
    from nadekit._tasks.features import ReweightedFeatures
    from nadekit._tasks.imputer import NADEImputer
    from nadekit._tasks.outliers import NADEOutlierDetector
    from nadekit._tasks.synthesis.estimator import NADESynthesizer

# Names load on first use, so that `nadekit --help` does not wait for scikit-learn.
_HOMES = ESTIMATOR_HOMES | {"load": "_loading", "pool": "_pooling", "read_table": "_reading"}
_SUBMODULES = ("datasets", "plots")
# These need extras, so `dir` leaves them out: `help` and editors touch all that it lists.
_BRIDGES = ("dask", "torch")

__all__ = [
    "FVSBN",
    "NADE",
    "RBM",
    "BengioNet",
    "BernoulliMixture",
    "ConvNADE",
    "DataWarning",
    "DocNADE",
    "EstimateWarning",
    "InputError",
    "IterativeNADE",
    "MultinomialRBM",
    "NADEClassifier",
    "NADECleaner",
    "NADEEnsemble",
    "NADEImputer",
    "NADEOutlierDetector",
    "NADESynthesizer",
    "RBForest",
    "ReweightedFeatures",
    "__version__",
    "load",
    "pool",
    "read_table",
]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES or name in _BRIDGES:
        return import_module(f"nadekit.{name}")
    if name in _HOMES:
        return getattr(import_module(f"nadekit.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'nadekit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES])
