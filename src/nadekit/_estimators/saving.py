"""What every estimator that has a model file shares."""

import inspect
import os
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from nadekit._format.container import write_model
from nadekit._frames.frames import plain_label


class SavedEstimator(BaseEstimator):  # type: ignore[misc]
    """Subclasses supply `_export` and `_restore`. Their settings are saved for them."""

    # Only nadekit's own classes, by name: a file cannot name anything else to be built.
    _classes: ClassVar[dict[str, type["SavedEstimator"]]] = {}
    # Fitted attributes whose names do not end in an underscore.
    _private: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("nadekit."):
            SavedEstimator._classes[cls.__name__] = cls

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `nadekit.load` reads.

        A file that is already there is replaced whole, or not at all.
        """
        check_is_fitted(self)
        write_model(path, to_dict(self))

    def _export(self) -> dict[str, Any]:
        """The fitted state: dicts and lists of JSON values and arrays. See also `to_dict`."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def _forget(self) -> None:
        """Drop the fitted state."""
        for name in [name for name in vars(self) if name.endswith("_") or name in self._private]:
            delattr(self, name)


def to_dict(model: SavedEstimator, *, fitted: bool = True) -> dict[str, Any]:
    """A model as `_storage` takes it. One estimator's `_export` may hold another's tree."""
    own = next(each for each in type(model).__mro__ if each in SavedEstimator._classes.values())
    # The device belongs to the machine: a file must open on one that has no GPU.
    names = [name for name in inspect.signature(own).parameters if name != "device"]
    return {
        "class": own.__name__,
        "settings": {name: _setting_to_tree(getattr(model, name)) for name in names},
        "state": model._export() if fitted else None,
    }


def from_dict(tree: Mapping[str, Any]) -> Any:
    settings = {name: _setting_from_tree(value) for name, value in tree["settings"].items()}
    model = SavedEstimator._classes[tree["class"]](**settings)
    if tree["state"] is not None:
        model._restore(tree["state"])
    return model


def _setting_to_tree(value: Any) -> Any:
    if isinstance(value, FrozenEstimator):
        return {"frozen": to_dict(value.estimator)}
    if isinstance(value, SavedEstimator):
        return {"estimator": to_dict(value, fitted=False)}
    if isinstance(value, Mapping):  # As pairs, since JSON would turn a key such as 3 into text.
        return {
            "pairs": [[plain_label(key), _setting_to_tree(item)] for key, item in value.items()]
        }
    if value is None or isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if not isinstance(value, str) and np.iterable(value):
        return [_setting_to_tree(item) for item in value]
    return plain_label(value)


def _setting_from_tree(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "pairs" in value:
        return {key: _setting_from_tree(item) for key, item in value["pairs"]}
    if "frozen" in value:
        return FrozenEstimator(from_dict(value["frozen"]))
    return from_dict(value["estimator"])
