"""What every model that runs on the network kernels shares."""

from typing import Any, ClassVar

from nadekit._estimators.base import DensityModel
from nadekit._estimators.queries import CellQueries
from nadekit._model import FittedModel


class AutoregressiveModel(CellQueries, DensityModel):
    """Fitting must store a `FittedModel` as `_model`."""

    _private: ClassVar[tuple[str, ...]] = ("_model",)

    def _export(self) -> dict[str, Any]:
        return super()._export() | self._model.to_dict()

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._model = FittedModel.from_dict(self._schema, state)
