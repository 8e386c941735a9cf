"""From a model file, or a name on the command line, to an estimator."""

import os
from importlib import import_module
from typing import Any

from nadekit._errors import InputError
from nadekit._estimators.saving import from_dict
from nadekit._format.container import ModelFileError, damaged, read_model
from nadekit._format.names import ESTIMATOR_HOMES

# The choices of `--model`.
DENSITY_MODELS = {
    "nade": "NADE",
    "ensemble": "NADEEnsemble",
    "fvsbn": "FVSBN",
    "bengio-net": "BengioNet",
    "mixture": "BernoulliMixture",
    "rbm": "RBM",
    "multinomial-rbm": "MultinomialRBM",
    "rbforest": "RBForest",
}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` wrote, in this release or any earlier one.

    The file holds arrays and JSON alone, so opening it runs none of its contents.
    """
    tree = read_model(path)
    if tree.get("class") not in ESTIMATOR_HOMES:
        raise ModelFileError(
            f"{path} holds a {tree.get('class')}, which this release does not have. "
            "Upgrade nadekit."
        )
    _class_named(tree["class"])
    try:
        return from_dict(tree)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise damaged(path, error) from error


def density_model(name: str) -> Any:
    """The class that `--model` names."""
    if name not in DENSITY_MODELS:
        raise InputError(f"there is no model {name!r}. Choose from {', '.join(DENSITY_MODELS)}.")
    return _class_named(DENSITY_MODELS[name])


def _class_named(name: str) -> Any:
    return getattr(import_module(f"nadekit.{ESTIMATOR_HOMES[name]}"), name)
