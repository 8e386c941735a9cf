"""How the rest of nadekit reaches a density estimator, without adding to its public names.

No other module uses an estimator's private attributes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:  # Commands that only query a model must not wait for scikit-learn.
    import numpy as np

    from nadekit._data.base import DataSource
    from nadekit._estimators.autoregressive import AutoregressiveModel
    from nadekit._estimators.base import DensityModel
    from nadekit._estimators.nade import NADE
    from nadekit._estimators.queries import CellQueries, RowQueries
    from nadekit._inference.reference import Reference
    from nadekit._model import FittedModel
    from nadekit._networks.shallow.network import ShallowNetwork
    from nadekit._rows import Rows
    from nadekit._schema.schema import ColumnRules, Schema
    from nadekit._training.checkpoint import Checkpoint
    from nadekit._typing import Float32, TableLike


def check_settings(estimator: DensityModel) -> None:
    estimator._check_all_settings()


def column_rules_of(estimator: DensityModel) -> ColumnRules:
    return estimator._column_rules


def streams(estimator: DensityModel) -> bool:
    """Whether it can train on rows that are not all in memory."""
    return estimator._streams


def is_resumable(estimator: DensityModel) -> bool:
    return estimator._resumable


def fit_source(
    estimator: DensityModel,
    source: DataSource,
    rng: np.random.Generator | None = None,
    checkpoint: Checkpoint | None = None,
) -> None:
    """Fit it. Without `rng`, its `random_state` seeds the fit."""
    estimator._fit_source(source, rng, checkpoint)


def initialise(nade: NADE, X: TableLike, rng: np.random.Generator) -> None:
    """Give it the columns of X and its initial weights, without training."""
    nade._initialise(X, None, rng)


def install(nade: AutoregressiveModel, model: FittedModel, n_parameters: int) -> None:
    """Make it a fitted estimator of a model that it did not train."""
    nade._adopt(model.schema)
    nade._model, nade.n_parameters_, nade.history_ = model, n_parameters, []


def name_of(estimator: Any) -> str:
    """Its class, as messages name it."""
    return getattr(estimator, "_name", type(estimator).__name__)


def schema_of(estimator: Any) -> Schema:
    estimator._check_fitted()
    return cast("Schema", estimator._schema)


def encode_rows(estimator: RowQueries, X: TableLike) -> Rows:
    return estimator._encode(X)


def model_of(estimator: CellQueries) -> FittedModel:
    estimator._check_fitted()
    return estimator._model


def reference_of(estimator: CellQueries) -> Reference | None:
    """Its summary of held-out rows, if its fit made one."""
    return getattr(estimator, "_reference", None)


def network_of(nade: NADE) -> ShallowNetwork:
    return nade._network


def direct_mask_of(nade: NADE) -> Float32 | None:
    """Ones for the parameters that may be non-zero, or None if all may."""
    return nade._network.direct_mask(nade._links)
