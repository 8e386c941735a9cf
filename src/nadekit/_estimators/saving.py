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
from nadekit._format.names import UnknownNameError, estimator_class, is_stored_class
from nadekit._frames.frames import plain_label
from nadekit._schema.schema import Schema


class SavedEstimator(BaseEstimator):  # type: ignore[misc]
    """Subclasses supply `_export` and `_restore`. Their settings are saved for them."""

    # Its own fitted attributes whose names do not end in an underscore. Base classes list theirs.
    _private: ClassVar[tuple[str, ...]] = ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `nadekit.load` reads.

        A file that is already there is replaced whole, or not at all.
        """
        check_is_fitted(self)
        write_model(path, to_dict(self))

    def _check_fitted(self) -> None:
        check_is_fitted(self)

    def _export(self) -> dict[str, Any]:
        """The fitted state: dicts and lists of JSON values and arrays. See also `to_dict`."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def _forget(self) -> None:
        """Drop the fitted state."""
        private = {name for each in type(self).__mro__ for name in vars(each).get("_private", ())}
        for name in [name for name in vars(self) if name.endswith("_") or name in private]:
            delattr(self, name)

    def _adopt_columns(self, schema: Schema) -> None:
        """Set the attributes by which scikit-learn knows an estimator's columns."""
        self.n_features_in_ = len(schema.columns)
        if schema.is_named and all(isinstance(name, str) for name in schema.names):
            self.feature_names_in_ = np.array(schema.names, object)


def to_dict(model: SavedEstimator, *, fitted: bool = True) -> dict[str, Any]:
    """An estimator as `write_model` takes it. A user's subclass is saved as its nadekit base."""
    own = next(each for each in type(model).__mro__ if is_stored_class(each))
    # The device belongs to the machine: a file must open on one that has no GPU.
    names = [name for name in inspect.signature(own).parameters if name != "device"]
    return {
        "class": own.__name__,
        "settings": {name: _setting_to_tree(getattr(model, name)) for name in names},
        "state": model._export() if fitted else None,  # noqa: SLF001
    }


def from_dict(tree: Mapping[str, Any]) -> Any:
    """The estimator that `to_dict` described."""
    own = estimator_class(tree["class"])
    for name in tree["settings"].keys() - inspect.signature(own).parameters.keys():
        raise UnknownNameError(f"the setting {name!r} of {own.__name__}")
    model = own(**{name: _setting_from_tree(value) for name, value in tree["settings"].items()})
    if tree["state"] is not None:
        model._restore(tree["state"])  # noqa: SLF001
    return model


def _setting_to_tree(value: Any) -> Any:
    if isinstance(value, FrozenEstimator):
        return {"frozen": to_dict(value.estimator)}
    if isinstance(value, SavedEstimator):
        return {"estimator": to_dict(value, fitted=False)}
    if isinstance(value, Mapping):  # As pairs, since JSON would turn a key such as 3 into text.
        return {"pairs": [[plain_label(key), _setting_to_tree(it)] for key, it in value.items()]}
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
