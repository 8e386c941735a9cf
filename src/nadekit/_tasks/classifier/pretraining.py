"""The classifier's initial hidden layer, as its settings `init` and `reweight` decide."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from nadekit._baselines.rbm.estimators import RBM
from nadekit._checks import check_choice
from nadekit._errors import CellError, InputError, naming
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._frames.table import Table
from nadekit._networks.shallow.layout import Architecture
from nadekit._rows import Rows
from nadekit._schema.schema import ColumnRules, Schema
from nadekit._tasks import reweighting
from nadekit._tasks.base import unfrozen
from nadekit._tasks.classifier.inputs import Inputs
from nadekit._tasks.classifier.perceptron import Layer
from nadekit._tasks.classifier.stacking import stacked
from nadekit._tasks.reweighting import NO_REWEIGHTING, Reweighting
from nadekit._typing import Float64, TableLike

# Pretraining stops at this many rows times epochs, or at that times the weights in W.
_ROW_VISITS, _WORK = 200_000, 8e10
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 20
# Any order gives better features, but needs an activation for each 0 as well as each 1.
_WIDEST_FOR_ANY_ORDER = 256
_KNOTS = 6
# A NADE of numbers has large weights. Scaled down, its ReLUs give the same features and adapt more.
_SCALE_FOR_NUMBERS = 0.2


def check_init(classifier: Any, has_unlabelled: bool) -> None:
    """Check the settings of a `NADEClassifier` that decide its initial hidden layer."""
    source = unfrozen(classifier.init)
    if not isinstance(source, NADE | RBM):
        check_choice("init, if it is no NADE or RBM,", source, "nade", "rbm", "random")
    elif classifier.kinds is not None:
        raise InputError("init is an estimator, with kinds of its own. Leave kinds out here.")
    if _reweightings(classifier.reweight) and not (isinstance(source, NADE) or source == "nade"):
        raise InputError("reweight applies to a NADE. Use init='nade' or reweight=False.")
    check_choice("force_reweight", classifier.force_reweight, False, True)
    if classifier.force_reweight and not _reweightings(classifier.reweight)[1:]:
        raise InputError("force_reweight needs weights other than 1. Use reweight=True.")
    if source == "rbm" and classifier.kinds is not None:
        raise InputError("an RBM takes binary columns only. Leave kinds out.")
    if has_unlabelled and (isinstance(classifier.init, FrozenEstimator) or source == "random"):
        raise InputError("this init is not pretrained here. Leave X_unlabeled out.")
    check_choice("activation", classifier.activation, "relu", "sigmoid")


def initial_layers(
    classifier: Any,
    X: TableLike,
    X_val: TableLike | None,
    X_unlabeled: TableLike | None,
    weights: Float64,
    rng: np.random.Generator,
) -> tuple[Inputs, Rows, dict[Reweighting, Layer | int]]:
    """Pretrain. Return the layer's inputs, X's rows, and the layer under each reweighting.

    A number stands for a random layer of that width. Reweighting is equations 20 to 22.
    """
    table, n_labelled, owner = Table(X), len(weights), type(classifier).__name__
    if classifier.init == "random":
        n_hidden = classifier.n_hidden
        architecture = Architecture(n_hidden, classifier.activation, n_knots=_KNOTS)
        inputs = Inputs(
            Schema.fit(table, ColumnRules(classifier.kinds, "value"), weights), architecture
        )
        return inputs, inputs.rows(X, owner).weighted(weights), {NO_REWEIGHTING: n_hidden}
    X_all, all_weights = X, weights
    if X_unlabeled is not None:
        with naming("X_unlabeled"):
            unlabelled = Table(X_unlabeled)
        X_all, all_weights = stacked(table, unlabelled), np.r_[weights, np.ones(unlabelled.n_rows)]
    model = make_pretrainer(classifier, int(np.count_nonzero(all_weights)), len(table.names), rng)
    try:
        model = fit_pretrainer(model, X_all, X_val, all_weights)
    except CellError as error:
        if error.row < n_labelled or error.argument == "X_val":
            raise
        place = (error.row - n_labelled, error.column)
        raise CellError(*place, error.problem, error.remedy, "X_unlabeled") from None
    inputs, layer = first_layer(model)
    if classifier.init == "nade" and inputs.schema.slots and inputs.layout.relu:
        layer = layer.scaled(_SCALE_FOR_NUMBERS)
    rows = inputs.rows(X, owner).weighted(weights)
    layers: dict[Reweighting, Layer | int] = {}
    if not classifier.force_reweight:
        layers[NO_REWEIGHTING] = layer
    for settings in _reweightings(classifier.reweight)[1:]:
        layers[settings] = layer.scaled(reweighting.mean_unit_weights(model, rows, settings))
    return inputs, rows, layers


def make_pretrainer(classifier: Any, n_rows: int, n_columns: int, rng: np.random.Generator) -> Any:
    """The density model that `init` names, which is not yet fitted unless it is frozen."""
    seed = int(rng.integers(2**32))
    if not isinstance(classifier.init, str):
        model = clone(classifier.init)
        is_unseeded = not isinstance(model, FrozenEstimator) and model.random_state is None
        return model.set_params(random_state=seed) if is_unseeded else model
    visits = min(_ROW_VISITS, _WORK / (n_columns * classifier.n_hidden))
    n_epochs = min(max(round(visits / n_rows), _FEWEST_EPOCHS), _MOST_EPOCHS)
    shared = {name: getattr(classifier, name) for name in ("n_hidden", "n_jobs", "verbose")}
    shared |= {"max_epochs": n_epochs, "random_state": seed}
    if classifier.init == "rbm":
        return RBM(n_gibbs_steps=1, persistent=False, patience=None, **shared)
    one_order = _reweightings(classifier.reweight) or n_columns > _WIDEST_FOR_ANY_ORDER
    # Direct weights and L1 would keep from the hidden layer what the classifier needs there.
    return NADE(
        activation=classifier.activation,
        tied=True,
        direct=False,
        order="random" if one_order else "any",
        n_orders=1,
        n_layers=1,
        numbers="mixture",
        learning_rate=0.01,
        weight_decay=0.02,
        l1=0.0,
        batch_size=32 if n_rows < 5000 else 128,
        patience=3,
        kinds=classifier.kinds,
        **shared,
    )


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
    """The inputs and the hidden layer of a fitted NADE or RBM."""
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


def _reweightings(reweight: Any) -> list[Reweighting]:
    """The candidates, with "no reweighting" first; or none, if there is no choice to make."""
    if isinstance(reweight, Mapping):
        return reweighting.with_no_reweighting(reweighting.expand_grid(reweight))
    check_choice("reweight, if it is no dict,", reweight, False, True)
    return reweighting.with_no_reweighting(reweighting.PAPER_SETTINGS) if reweight else []
