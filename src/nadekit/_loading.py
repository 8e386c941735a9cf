"""From a model file, or a name on the command line, to an estimator."""

import os
from typing import Any

from nadekit._errors import InputError
from nadekit._estimators.stored import StoredModel
from nadekit._format.container import build_model
from nadekit._format.names import estimator_class

# The choices of `--model`.
DENSITY_MODELS = {
    "nade": "NADE",
    "ensemble": "NADEEnsemble",
    "iterative": "IterativeNADE",
    "conv": "ConvNADE",
    "fvsbn": "FVSBN",
    "bengio-net": "BengioNet",
    "mixture": "BernoulliMixture",
    "rbm": "RBM",
    "multinomial-rbm": "MultinomialRBM",
    "rbforest": "RBForest",
}
_MODELS = DENSITY_MODELS | {"docnade": "DocNADE"}  # Its rows are documents.


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` wrote, in this release or any earlier one.

    The file holds arrays and JSON alone, so opening it runs none of its contents.
    """
    return build_model(path, _estimator)


def load_for_queries(path: str | os.PathLike[str]) -> Any:
    """As `load`, but a NADE or an ensemble comes as a `StoredModel`, which is quicker."""
    return build_model(
        path, lambda it: StoredModel(it) if StoredModel.supports(it) else _estimator(it)
    )


def _estimator(tree: Any) -> Any:
    from nadekit._estimators.saving import from_dict

    return from_dict(tree)


def density_model(name: str) -> Any:
    """The class that `--model` names."""
    if name not in _MODELS:
        raise InputError(f"there is no model {name!r}. Choose from {', '.join(_MODELS)}.")
    return estimator_class(_MODELS[name])
