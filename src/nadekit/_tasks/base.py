"""What the estimators that are built on a density model share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import generator
from nadekit._errors import InputError
from nadekit._estimators import internal
from nadekit._estimators.saving import SavedEstimator, from_dict, to_dict
from nadekit._estimators.table_model import TableModel
from nadekit._typing import Seed, TableLike


class Task(SavedEstimator):
    """An estimator that takes the tables that NADE takes."""

    # Fitted attributes that the model file holds as they are, named without the underscore.
    _saved: ClassVar[tuple[str, ...]] = ()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A fit starts from nothing, and leaves nothing if it fails."""
        self._forget()
        try:
            yield
        except BaseException:
            self._forget()
            raise

    def _export(self) -> dict[str, Any]:
        return {name: getattr(self, f"{name}_") for name in self._saved}

    def _restore(self, state: dict[str, Any]) -> None:
        self.__dict__.update({f"{name}_": state[name] for name in self._saved})


class NADETask(Task):
    """A task whose setting `nade` may be frozen, and whose fitted model is `nade_`."""

    nade: Any

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.nade, FrozenEstimator)

    def _adopt(self, nade: Any) -> None:
        self.nade_ = nade
        self._adopt_columns(internal.schema_of(nade))

    def _export(self) -> dict[str, Any]:
        # A frozen model is in the file already, as a setting.
        tree = None if unfrozen(self.nade) is self.nade_ else to_dict(self.nade_)
        return {"nade": tree} | super()._export()

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._adopt(self.nade.estimator if state["nade"] is None else from_dict(state["nade"]))


class DensityTask(NADETask):
    """The base of the imputer and the outlier detector, whose `nade` may be an ensemble."""

    random_state: Seed

    @property
    def _smooth_numbers(self) -> dict[str, str]:
        """The setting for Gaussian mixtures in place of a grid, unless `nade` has chosen."""
        return {"numbers": "mixture"} if getattr(self.nade, "numbers", "auto") == "auto" else {}

    def _fitted_nade(self, X: TableLike, default: Any, **settings: Any) -> Any:
        """The model inside a frozen `nade`; or a copy of `nade` or `default`, fitted to X."""
        given = unfrozen(self.nade)
        if not isinstance(given, TableModel | None):
            raise InputError(
                f"nade must be a NADE or a NADEEnsemble, frozen or not: not {given!r}."
            )
        if self._is_frozen:
            check_is_fitted(given)
            return given
        model = clone(default if given is None else given)
        seed = model.random_state if self.random_state is None else self.random_state
        # A whole number, so that the fit's random choices can be made again.
        seed = seed if isinstance(seed, int | np.integer) else int(generator(seed).integers(2**32))
        return model.set_params(random_state=seed, **settings).fit(X)


def unfrozen(setting: Any) -> Any:
    """The estimator inside a `FrozenEstimator`, or any other setting as it is."""
    return setting.estimator if isinstance(setting, FrozenEstimator) else setting
