"""From a density model to the first layer of a classifier, and the inputs that layer expects."""

import warnings
from dataclasses import asdict, dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from nadekit._errors import DataWarning, InputError
from nadekit._kernels.layout import UNOBSERVED, Layout
from nadekit._kernels.sparse_layer import input_matrix
from nadekit._models.nade import NADE
from nadekit._models.network import Architecture, lay_out
from nadekit._models.rbm import RBM
from nadekit._tables.kinds import listing
from nadekit._tables.rows import Rows
from nadekit._tables.schema import Schema
from nadekit._tables.table import Table
from nadekit._tasks.perceptron import Layer
from nadekit._typing import Array, Float64, TableLike

# Pretraining stops at this many rows times epochs, or at that times the weights in W.
_ROW_VISITS, _WORK = 200_000, 8e10
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 20
# Any order gives better features, but needs an activation for each 0 as well as each 1.
_WIDEST_FOR_ANY_ORDER = 256


@dataclass(frozen=True)
class Inputs:
    """Turns a table into the inputs of a hidden layer, numbered as a NADE's rows of W are."""

    schema: Schema
    architecture: Architecture

    @property
    def layout(self) -> Layout:
        return lay_out(self.schema.modelled, self.architecture)

    @property
    def of_unseen_labels(self) -> Array:
        """The inputs that stand for a label that training never saw."""
        net = self.layout
        codes = [
            first + len(column.labels)
            for first, column in zip(net.columns["first_code"], self.schema.modelled, strict=True)
            if column.kind == "categorical"
        ]
        return net.input_row[codes]

    def rows(self, X: TableLike, owner: str) -> Rows:
        rows = self.schema.encode(Table(X), owner, filling=self.schema.missing != "refuse")
        if self.schema.missing == "value" and rows.has_unobserved():
            blank = np.any([rows.take(it)[0].min(0) == UNOBSERVED for it in rows.slices()], axis=0)
            names = listing(self.schema.modelled[index].name for index in np.flatnonzero(blank))
            message = f"column {names} had no blanks in training. Its blanks here add no input."
            warnings.warn(message, DataWarning, stacklevel=4)
        return rows

    def matrix(self, rows: Rows) -> Any:
        layout = self.layout
        parts = [input_matrix(layout, *rows.take(part)) for part in rows.slices()]
        return parts[0] if len(parts) == 1 else sparse.vstack(parts, "csr")

    def to_tree(self) -> dict[str, Any]:
        return {"schema": self.schema.to_tree(), "architecture": asdict(self.architecture)}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Inputs":
        return cls(Schema.from_tree(tree["schema"]), Architecture(**tree["architecture"]))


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
        return Inputs(model._schema, Architecture(len(layer.c))), layer
    weights = model._network.weights()
    if not len(weights["c"]):
        raise InputError("this NADE has no hidden layer to start from. Fit it with n_hidden=64.")
    inputs = Inputs(model._schema, model._network.architecture)
    layer = Layer(weights["W"], weights["c"])
    if inputs.architecture.sees_zeros and inputs.schema.missing != "unobserved":
        return _without_zeros(inputs, layer)
    return inputs, layer


def _without_zeros(inputs: Inputs, layer: Layer) -> tuple[Inputs, Layer]:
    """The same function of complete rows, in which a binary 0 adds nothing and costs nothing."""
    net, W = inputs.layout, layer.W.copy()
    is_bit = [column.is_bit for column in inputs.schema.modelled]
    zeros = net.input_row[net.columns["first_code"][is_bit]]
    W[zeros + 1] -= W[zeros]
    folded = Layer(np.delete(W, zeros, axis=0), layer.c + W[zeros].sum(axis=0))
    return Inputs(inputs.schema, replace(inputs.architecture, sees_zeros=False)), folded


def adopt_columns(estimator: Any, schema: Schema) -> None:
    """Set the attributes by which scikit-learn knows an estimator's columns."""
    estimator.n_features_in_ = len(schema.columns)
    if schema.is_named and all(isinstance(name, str) for name in schema.names):
        estimator.feature_names_in_ = np.array(schema.names, object)


def stacked(labelled: Table, unlabelled: Table) -> TableLike:
    """The rows of both tables, in one container."""
    remedy = "Give it the container, the columns and the dtypes of X."
    if (labelled.frame is None) != (unlabelled.frame is None):
        raise InputError(f"only one of X and X_unlabeled is a data frame. {remedy}")
    if labelled.frame is not None:
        if absent := [name for name in labelled.names if name not in unlabelled.names]:
            raise InputError(f"X_unlabeled lacks the column {listing(absent)}. {remedy}")
        frames = [
            labelled.frame,
            unlabelled.frame[:, list(map(unlabelled.names.index, labelled.names))],
        ]
        try:
            if labelled.container["library"] == "polars":
                import polars as pl

                return pl.concat([it.to_native() for it in frames], how="vertical_relaxed")
            return nw.concat(frames).to_native()
        except Exception as error:  # Each frame library has exceptions of its own.
            raise InputError(f"X_unlabeled cannot be joined to X ({error}). {remedy}") from error
    parts = [labelled.matrix, unlabelled.matrix]
    if len(labelled.names) != len(unlabelled.names):
        widths = f"{len(unlabelled.names)} columns, and X has {len(labelled.names)}"
        raise InputError(f"X_unlabeled has {widths}. {remedy}")
    if labelled.is_sparse or unlabelled.is_sparse:
        return sparse.vstack(list(map(sparse.csr_array, parts)), "csr")
    # NumPy would turn numbers that it joins to text into text.
    all_numbers = all(part.dtype.kind in "biuf" for part in parts)
    return np.concatenate(parts, dtype=None if all_numbers else object)
