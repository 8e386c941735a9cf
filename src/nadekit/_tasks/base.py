"""What the estimators that are built on a density model share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from nadekit._estimators import internal
from nadekit._estimators.saving import SavedEstimator, from_dict, to_dict


class Task(SavedEstimator):
    """It takes the tables that NADE takes."""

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


class NADETask(Task):
    """It has the setting `nade`, which may be frozen, and keeps the fitted model as `nade_`."""

    nade: Any

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.nade, FrozenEstimator)

    def _adopt(self, nade: Any) -> None:
        self.nade_ = nade
        self._adopt_columns(internal.schema_of(nade))

    def _export(self) -> dict[str, Any]:
        # A frozen model is in the file already, as a setting.
        return {"nade": None if thawed(self.nade) is self.nade_ else to_dict(self.nade_)}

    def _restore(self, state: dict[str, Any]) -> None:
        self._adopt(self.nade.estimator if state["nade"] is None else from_dict(state["nade"]))


def thawed(setting: Any) -> Any:
    """The estimator inside a frozen one. Any other setting is left as it is."""
    return setting.estimator if isinstance(setting, FrozenEstimator) else setting
