"""From a density model to the first layer of a classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from nadekit._baselines.rbm.estimators import RBM
from nadekit._errors import InputError
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._networks.shallow.layout import Architecture
from nadekit._tasks.classifier.inputs import Inputs
from nadekit._tasks.classifier.perceptron import Layer
from nadekit._typing import Float64, TableLike

# Pretraining stops at this many rows times epochs, or at that times the weights in W.
_ROW_VISITS, _WORK = 200_000, 8e10
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 20
# Any order gives better features, but needs an activation for each 0 as well as each 1.
_WIDEST_FOR_ANY_ORDER = 256


def budgeted_nade(n_rows: int, n_columns: int, n_hidden: int, *, one_order: bool) -> NADE:
    """A NADE that is meant for its hidden layer, and not for its likelihood."""
    # Direct weights and L1 would keep from that layer what the classifier needs there.
    return NADE(
        n_hidden=n_hidden,
        tied=True,
        direct=False,
        order="random" if one_order or n_columns > _WIDEST_FOR_ANY_ORDER else "any",
        n_orders=1,
        learning_rate=0.01,
        weight_decay=0.02,
        l1=0.0,
        batch_size=32 if n_rows < 5000 else 128,
        max_epochs=_epochs(n_rows, n_columns * n_hidden),
        patience=3,
    )


def budgeted_rbm(n_rows: int, n_columns: int, n_hidden: int) -> RBM:
    """An RBM trained by CD-1, for as long as `budgeted_nade`."""
    epochs = _epochs(n_rows, n_columns * n_hidden)
    return RBM(
        n_hidden=n_hidden, n_gibbs_steps=1, persistent=False, max_epochs=epochs, patience=None
    )


def _epochs(n_rows: int, n_weights: int) -> int:
    visits = min(_ROW_VISITS, _WORK / n_weights)
    return min(max(round(visits / n_rows), _FEWEST_EPOCHS), _MOST_EPOCHS)


def fit_pretrainer(
    model: Any, X: TableLike, X_val: TableLike | None, weights: Float64 | None
) -> Any:
    """The fitted model inside a frozen one; or else `model` itself, fitted in one order."""
    if isinstance(model, FrozenEstimator):
        check_is_fitted(model.estimator)
        return model.estimator
    if isinstance(model, NADE) and isinstance(model.order, str) and model.order == "auto":
        model.set_params(order="natural")
    return model.fit(X, X_val=X_val, sample_weight=weights)


def first_layer(model: Any) -> tuple[Inputs, Layer]:
    """What a fitted NADE or RBM hands to a classifier."""
    if not isinstance(model, NADE):
        layer = Layer(model.components_.T.copy(), model.intercept_hidden_.copy())
        return Inputs(internal.schema_of(model), Architecture(len(layer.c))), layer
    weights = internal.network_of(model).weights()
    if not len(weights["c"]):
        raise InputError("this NADE has no hidden layer to start from. Fit it with n_hidden=64.")
    inputs = Inputs(internal.schema_of(model), internal.network_of(model).architecture)
    layer = Layer(weights["W"], weights["c"])
    if inputs.architecture.sees_zeros and inputs.schema.missing != "unobserved":
        return _without_zeros(inputs, layer)
    return inputs, layer


def _without_zeros(inputs: Inputs, layer: Layer) -> tuple[Inputs, Layer]:
    """The same function of complete rows, in which a binary 0 adds nothing and costs nothing."""
    net, W = inputs.layout, layer.W.copy()
    is_bit = [column.is_bit for column in inputs.schema.variables]
    zeros = net.input_row[net.columns["first_code"][is_bit]]
    W[zeros + 1] -= W[zeros]
    folded = Layer(np.delete(W, zeros, axis=0), layer.c + W[zeros].sum(axis=0))
    return Inputs(inputs.schema, replace(inputs.architecture, sees_zeros=False)), folded
