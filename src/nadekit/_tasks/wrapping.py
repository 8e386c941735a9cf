"""What the imputer and the outlier detector share: the density model inside them."""

from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nadekit._errors import InputError
from nadekit._models.autoregressive import AutoregressiveModel
from nadekit._models.saving import SavedEstimator, from_tree, to_tree
from nadekit._models.settings import generator
from nadekit._tasks.pretraining import adopt_columns
from nadekit._typing import Seed, TableLike


class DensityTask(SavedEstimator):
    """A pipeline step with the settings `nade` and `random_state`, and the fitted `nade_`."""

    nade: Any
    random_state: Seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.nade, FrozenEstimator)

    def _fitted_nade(self, X: TableLike, default: Any, **settings: Any) -> Any:
        """The model inside a frozen `nade`; or a copy of `nade` or `default`, fitted to X."""
        given = self.nade.estimator if self._is_frozen else self.nade
        if given is not None and not (
            isinstance(given, AutoregressiveModel) and "missing" in given.get_params()
        ):
            raise InputError(
                f"nade must be a NADE or a NADEEnsemble, frozen or not: not {given!r}."
            )
        if self._is_frozen:
            check_is_fitted(given)
            return given
        model = clone(default if given is None else given)
        seed = model.random_state if self.random_state is None else self.random_state
        # A whole number, so that the fit's random choices can be made again.
        seed = seed if isinstance(seed, int) else int(generator(seed).integers(2**32))
        return model.set_params(random_state=seed, **settings).fit(X)

    def _adopt(self, nade: Any) -> None:
        self.nade_ = nade
        adopt_columns(self, nade._schema)

    def _export(self) -> dict[str, Any]:
        # A frozen model is in the file already, as a setting.
        is_a_setting = getattr(self.nade, "estimator", None) is self.nade_
        return {"nade": None if is_a_setting else to_tree(self.nade_)}

    def _restore(self, state: dict[str, Any]) -> None:
        self._adopt(self.nade.estimator if state["nade"] is None else from_tree(state["nade"]))
